# SPDX-License-Identifier: GPL-2.0
"""ngpoll list, bind and unbind."""

import json

import pytest

from ngvm.boot import BUILD
from ngvm.machine import Drive, Machine
from rig import DISK, FIRST, NOBODY, NODE, SECOND

HOSTILE_SERIAL = "[bold]$(id) :cat:"
MACHINE = Machine([Drive(), Drive(properties={"serial": HOSTILE_SERIAL})])


@pytest.fixture
def disk(guest):
    """The first drive's block node. The in-tree driver has both drives, and ngpoll is loaded."""
    guest.load("nvme")
    guest.load()
    yield guest.describe(FIRST)["block_node"]
    guest.run("echo | tee /sys/bus/pci/devices/*/driver_override")


def refusal(guest, command):
    arguments = command.removeprefix("ngpoll ")
    result = guest.attempt(command) if arguments == command else guest.ngpoll(arguments)
    assert result.status == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def test_a_drive_moves_through_all_three_drivers_with_its_data(guest, disk):
    region = f"--verify --seed 5 --size 1m --ios 256 {FIRST}"
    guest.run("sysctl vm.nr_hugepages=4")
    guest.bench(f"--rw write --destroy-data {region}")
    for command, driver in [
        (f"bind {disk}", "ngpoll"),
        ("bind --driver VFIO nvme64", "vfio-pci"),
        ("bind 01:00.0", "ngpoll"),
        ("bind 01:00.0", "ngpoll"),
        (f"unbind {NODE}", "nvme"),
    ]:
        assert f"{FIRST} is bound to {driver}" in guest.run_ngpoll(f"{command}")
        assert guest.bench(f"--rw read {region}")["ngbench"]["drives"][0]["driver"] == driver
    assert guest.driver_of(SECOND) == "nvme"
    assert guest.read(f"/sys/bus/pci/devices/{FIRST}/driver_override") == "(null)"


@pytest.mark.parametrize(("driver", "module"), [("ngpoll", "ngpoll"), ("vfio-pci", "vfio_pci")])
def test_once_its_driver_is_unloaded_a_drive_is_free_for_another(guest, disk, driver, module):
    guest.run_ngpoll(f"bind --driver {driver} {FIRST}")
    guest.run(f"rmmod {module}; echo {FIRST} >/sys/bus/pci/drivers_probe")
    assert guest.driver_of(FIRST) == "nvme"


def test_bind_gives_each_drive_its_own_queue_counts_and_keeps_its_name(guest, disk):
    def counts():
        return guest.read("/sys/class/ngpoll/*/{poll,dedicated}_queues").split()

    guest.run_ngpoll(f"bind --poll-queues 3 {SECOND}")
    guest.run_ngpoll(f"bind {FIRST}")
    assert counts() == ["3", "1", "4", "4"]
    assert NODE in guest.run_ngpoll(f"bind --dedicated-queues 0x9 {SECOND}")
    guest.run_ngpoll(f"unbind {FIRST} {SECOND}")
    guest.run_ngpoll(f"bind {FIRST} {SECOND}")
    assert counts() == ["3", "1", "9", "4"]

    holder, _ = guest.start_and_read(f"exec 3<{NODE}; echo held; exec sleep 600")
    guest.run_ngpoll(f"bind --poll-queues 3 {SECOND}")
    assert "is in use" in refusal(guest, f"ngpoll bind --poll-queues 2 {SECOND}")
    holder.signal("KILL")
    holder.wait()
    assert "room for only poll_queues=63" in guest.ngpoll(f"bind --poll-queues 99 {FIRST}").stderr
    for wrong, message in (("65536", "65535"), ("1 --driver nvme", "are ngpoll's")):
        assert message in guest.ngpoll(f"bind {FIRST} --poll-queues {wrong}").stderr


def test_the_tools_say_when_ngpoll_is_loaded_and_the_drive_is_not_on_it(guest, disk):
    remedy = f"To measure ngpoll, run: ngpoll bind {FIRST}"
    assert "ngpoll is loaded, but has no drive" in guest.run_ngpoll("list")
    assert remedy in guest.attempt(f"scripts/one-core-peak.sh -r0.1 {disk}").stderr
    fio = f"fio --name=a --ioengine={BUILD}/lib/ngpoll-fio.so --ngpoll_engine=auto --size=4k"
    assert remedy in guest.attempt(f"{fio} --filename={disk}").stderr
    assert "only ngpoll has these counters" in refusal(guest, f"ngpoll top {disk}")
    assert "no drive is on ngpoll" in refusal(guest, "ngpoll top")
    guest.run("rmmod ngpoll")
    assert "ngpoll" not in guest.attempt(f"ngbench --ios 1 {disk}").stderr


@pytest.mark.parametrize(
    ("use", "release", "named"),
    [
        (
            "mkfs.ext4 -qF $disk; mkdir -p '/mnt/a b'; mount $disk '/mnt/a b'",
            "umount $disk",
            "$disk is mounted on '/mnt/a b'",
        ),
        (
            "mkfs.ext4 -qF ${disk}p1; mount ${disk}p1 /mnt",
            "umount /mnt",
            "$diskp1 is mounted on '/mnt'",
        ),
        ("mkswap $disk; swapon $disk", "swapoff $disk", "$disk is swap"),
        (
            'modprobe dm-mod; dmsetup create vg-lv --noudevsync --table "0 64 linear $disk 0"',
            "dmsetup remove --noudevsync vg-lv",
            "$disk is held by dm-0 (vg-lv)",
        ),
        (
            "modprobe md-mod; echo md7 >/sys/module/md_mod/parameters/new_array;"
            "cd /sys/block/md7/md; echo none >metadata_version;"
            "cat /sys/block/${disk##*/}/dev >new_dev",
            "echo clear >/sys/block/md7/md/array_state",
            "$disk is held by md7",
        ),
        ("modprobe loop; losetup /dev/loop0 $disk", "losetup -D", "$disk is held by loop0"),
        (
            "sleep 600 <$disk &>/dev/null & until pgrep -x sleep; do :; done",
            "pkill sleep",
            "$disk is open in sleep (pid ",
        ),
        (
            'mkfs.ext4 -qF $disk; unshare -m sh -c "mount $disk /mnt; exec sleep 600" &'
            "until pgrep -x sleep; do :; done",
            "pkill sleep",
            "the kernel holds $disk",
        ),
    ],
    ids=["mounted", "partition", "swap", "dm", "md", "loop", "open", "container"],
)
def test_a_drive_in_use_is_refused_and_its_user_is_named(guest, disk, use, release, named):
    if "p1" in use:
        guest.partition(disk)
    guest.run(f"disk={disk}; {use}")
    guest.take_log()
    assert named.replace("$disk", disk) in refusal(guest, f"ngpoll bind {FIRST}")
    assert guest.driver_of(FIRST) == "nvme"
    guest.run(f"disk={disk}; {release}")


@pytest.mark.parametrize(("driver", "node"), [("ngpoll", NODE), ("vfio-pci", "/dev/vfio/")])
def test_a_drive_under_a_benchmark_is_not_taken_away(guest, disk, driver, node):
    guest.run("sysctl vm.nr_hugepages=4")
    guest.run_ngpoll(f"bind --driver {driver} {FIRST}")
    with guest.throttled(bytes_per_second=100 * 4096):
        job = guest.start_io(f"exec ngbench -d1 {FIRST}")
        message = refusal(guest, f"ngpoll unbind {FIRST}")
        job.signal("INT")
        assert job.wait().status == 0
    assert f"is in use: {node}" in message
    assert "is open in ngbench" in message


@pytest.mark.slow
def test_a_drive_that_a_program_holds_through_uio_is_not_taken_away(guest, disk):
    pci = f"/sys/bus/pci/devices/{FIRST}"
    guest.run(
        f"modprobe uio_pci_generic; echo uio_pci_generic >{pci}/driver_override;"
        f"echo {FIRST} >{pci}/driver/unbind; echo {FIRST} >/sys/bus/pci/drivers_probe"
    )
    assert "/dev/uio0 is open in" in refusal(guest, f"exec 9</dev/uio0; ngpoll bind {FIRST}")
    guest.run(f"ngpoll unbind {FIRST}; rmmod uio_pci_generic")
    assert guest.driver_of(FIRST) == "nvme"


def test_every_name_of_a_drive_means_that_drive(guest, disk):
    controller = disk.removeprefix("/dev/").removesuffix("n1")
    guest.run(f"mkdir -p /dev/disk/by-id; ln -sf {disk} /dev/disk/by-id/nvme-QEMU")
    names = f"01:00.0 {FIRST} {controller} {disk} {disk.replace('nvme', 'ng')} NGPOLL0 ngpoll0"
    lines = guest.run_ngpoll(f"bind {names} /dev/disk/by-id/nvme-QEMU").splitlines()
    assert lines == [f"{FIRST} is bound to ngpoll /dev/nvme64 {NODE} {DISK}"]


@pytest.mark.slow
def test_one_bad_name_moves_no_drive(guest, disk):
    assert "no NVMe controller at 0000:0a:00.0" in refusal(guest, f"ngpoll bind {FIRST} 0A:00.0")
    assert "/dev/null is not" in refusal(guest, "ngpoll bind /dev/null")
    assert "only root" in refusal(guest, f"{NOBODY} ngpoll bind {FIRST}")
    guest.run("rmmod ngpoll")
    assert "insmod ngpoll.ko" in refusal(guest, f"ngpoll bind {FIRST}")
    assert guest.driver_of(FIRST) == "nvme"


def test_a_drive_that_the_new_driver_turns_down_goes_back(guest, disk):
    guest.run("mount --bind /dev/full /sys/bus/pci/drivers/ngpoll/bind")
    message = refusal(guest, f"ngpoll bind {FIRST}")
    guest.run("umount /sys/bus/pci/drivers/ngpoll/bind")
    assert f"ngpoll did not take {FIRST}" in message
    assert "now bound to nvme" in message
    assert guest.driver_of(FIRST) == "nvme"


@pytest.mark.slow
def test_list_shows_drivers_nodes_and_users_and_keeps_a_drives_text_as_text(guest, disk):
    guest.run_ngpoll(f"bind '{HOSTILE_SERIAL}'")
    first, second = json.loads(guest.run(f"sleep 60 <{disk} & ngpoll list --json; kill $!"))
    assert (first["address"], first["driver"], first["serial"]) == (FIRST, "nvme", "NGPOLL0")
    assert disk in first["nodes"]
    assert "is open in sleep" in first["users"][0]
    assert (second["driver"], second["users"]) == ("ngpoll", [])
    assert second["nodes"] == ["/dev/nvme64", NODE, DISK]
    assert HOSTILE_SERIAL in guest.run_ngpoll("list")
