# SPDX-License-Identifier: GPL-2.0
"""A set-up that cannot work is refused before the run, with the cause and the remedy."""

import json

import pytest

from ngvm.machine import Drive, Machine, Namespace
from rig import FIRST, NOBODY, NODE, SECOND

SHARED_SLOT = {"bus": "pcie.0", "multifunction": "on", "serial": "TWIN"}
pytestmark = pytest.mark.sequential
MACHINE = Machine(
    [
        Drive(properties={"mdts": 5, "max_ioqpairs": 2, "mqes": 255}),
        Drive([Namespace(), Namespace(block_size=4096)]),
        Drive(properties=SHARED_SLOT | {"addr": "1a.0"}),
        Drive(properties=SHARED_SLOT | {"addr": "1a.1", "serial": "twin"}),
    ]
)
ONLY_FIRST = f"devices={FIRST}"
WITHOUT_IPC_LOCK = "setpriv --bounding-set -ipc_lock"


@pytest.mark.parametrize(
    ("driver", "engine"),
    [
        ("ngpoll", "uring_cmd"),
        ("ngpoll", "batch"),
        ("nvme", "uring_cmd"),
        ("nvme", "uring"),
        ("vfio-pci", "vfio"),
    ],
)
def test_a_polled_io_over_the_transfer_limit_names_the_limit(guest, driver, engine):
    counts = "poll_queues=0 dedicated_queues=1" if engine == "batch" else "poll_queues=1"
    guest.load(driver, counts * (driver == "ngpoll"))
    message = guest.refusal(f"ngbench --engine {engine} -p1 -b1m -d4 {FIRST}")
    assert "an I/O of 1 MiB is over the transfer limit" in message
    assert "which is 128 KiB" in message
    guest.bench(f"--engine {engine} -p1 -b128k -d4 --ios 8 {FIRST}")


def test_a_user_without_access_learns_which_step_was_refused(guest):
    guest.load(parameters=ONLY_FIRST)
    message = guest.refusal(f"{NOBODY} ngbench {NODE}")
    assert f"cannot open {NODE}: Permission denied. Run as root, or give this user" in message
    guest.run(f"chmod a+r {NODE}")
    guest.bench(f"--ios 100 {NODE}", prefix=NOBODY)
    write = f"{NOBODY} ngbench --rw write --destroy-data {NODE}"
    assert f"cannot open {NODE}: Permission denied" in guest.refusal(write)


def test_disabled_io_uring_names_the_setting(guest):
    guest.load(parameters=ONLY_FIRST)
    guest.run("sysctl kernel.io_uring_disabled=2")
    message = guest.refusal(f"ngbench {NODE}")
    guest.run("sysctl kernel.io_uring_disabled=0")
    assert "cannot create an io_uring: kernel.io_uring_disabled is 2" in message
    assert "sysctl kernel.io_uring_disabled=0" in message


@pytest.mark.parametrize(
    ("driver", "engine"), [("ngpoll", "uring_cmd"), ("nvme", "uring_cmd"), ("nvme", "uring")]
)
def test_a_run_without_polled_queues_completes_and_is_not_called_polled(guest, driver, engine):
    guest.load(driver, "poll_queues=0")
    result = guest.attempt(f"ngbench --engine {engine} -p1 --ios 200 --json - {FIRST}")
    assert result.status == 0
    assert json.loads(result.stdout)["ngbench"]["polled"] is False
    assert "polled=0" in result.stderr
    assert "this run is not polled" in result.stderr
    assert ("--poll-queues 1" if driver == "ngpoll" else "nvme.poll_queues") in result.stderr


@pytest.mark.parametrize(
    ("driver", "engine"), [("ngpoll", "uring_cmd"), ("ngpoll", "batch"), ("vfio-pci", "vfio")]
)
def test_a_low_memlock_limit_gives_the_need_the_limit_and_the_remedy(guest, driver, engine):
    counts = "poll_queues=0 dedicated_queues=1" if engine == "batch" else "poll_queues=1"
    guest.load(driver, counts * (driver == "ngpoll"))
    run = f"--engine {engine} -b8k -d128 {FIRST}"
    message = guest.refusal(f"ulimit -l 64; {WITHOUT_IPC_LOCK} ngbench {run}")
    need = 1024 if engine == "uring_cmd" else 2048
    assert f"register {need // 1024} MiB of buffers: the locked-memory limit is 64 KiB" in message
    assert f"ulimit -l {need}" in message
    guest.eventually(lambda: guest.pinned_pages() == 0, "the pins to go")
    guest.bench(f"--ios 10 {run}", prefix=f"ulimit -l {2 * need}; {WITHOUT_IPC_LOCK}")
    guest.take_log()


def test_too_few_huge_pages_gives_the_need_what_is_free_and_the_setting(guest):
    guest.load("vfio-pci")
    message = guest.refusal(f"sysctl vm.nr_hugepages=2; ngbench -b64k {FIRST}")
    assert "needs 5 huge pages of 2 MiB, and 2 are free" in message
    guest.bench(f"-b64k --ios 10 {FIRST}", prefix=f"{message.rpartition(': ')[2].strip()};")


def test_a_shared_iommu_group_lists_the_other_devices(guest):
    guest.load(parameters="devices=00:1a.1")
    guest.load("vfio-pci")
    message = guest.refusal("ngbench 00:1a.0")
    assert "shares IOMMU group" in message
    assert "with 0000:00:1a.1 (ngpoll)" in message


def test_the_vfio_engine_states_the_drives_queue_limits(guest):
    guest.load("vfio-pci")
    assert "all 2 I/O queues of" in guest.refusal(f"ngbench -n3 {FIRST}")
    assert "holds 255 commands" in guest.refusal(f"ngbench -d256 {FIRST}")
    assert "has no interrupts" in guest.refusal(f"ngbench -p0 {FIRST}")
    guest.bench(f"-n2 -d255 -s255 --ios 2000 {FIRST}")


def test_a_named_engine_never_falls_back(guest):
    guest.load(parameters=ONLY_FIRST)
    guest.partition("/dev/nvme64n1")
    assert "needs a whole NVMe namespace" in guest.refusal("ngbench -u1 /dev/nvme64n1p1")
    assert "ngpoll bind --driver vfio-pci" in guest.refusal(f"ngbench --engine vfio {NODE}")
    assert "is bound to no driver" in guest.refusal(f"ngbench {SECOND}")
    assert "chose the uring_cmd engine" in guest.attempt(f"ngbench --ios 1 {NODE}").stderr


@pytest.mark.parametrize("driver", ["nvme", "ngpoll"])
def test_every_name_of_a_drive_gives_the_same_namespace(guest, driver):
    guest.load(driver)
    (controller,) = guest.run(f"ls /sys/bus/pci/devices/{FIRST}/{driver}").split()
    generic = f"ng{controller.removeprefix('nvme')}n1"
    node = f"/dev/{controller}n1" if driver == "nvme" else f"/dev/{generic}"
    guest.run(f"mkdir -p /dev/disk/by-id; ln -sf ../../..{node} /dev/disk/by-id/nvme-QEMU")
    names = ["01:00.0", FIRST, f"{FIRST}/1", controller, f"/dev/{controller}", generic, node]
    names += [f"/dev/{generic}", "/dev/disk/by-id/nvme-QEMU", "NGPOLL0", "ngpoll0"]
    described = guest.run(f"ngbench -u1 --describe {' '.join(names)}").strip().split("\n\n")
    assert len(described) == len(names)
    assert set(described) == {described[0]}
    assert f"path=/dev/{generic}\n" in described[0]
    assert "address=0000:00:1a.0" in guest.run("ngbench --describe 0000:00:1A.0")


def test_an_ambiguous_name_lists_the_choices(guest):
    guest.load(parameters=f"devices={SECOND},00:1a.0,00:1a.1")
    message = guest.refusal(f"ngbench {SECOND}")
    assert "has 2 namespaces. Name one of them: /dev/ng66n1, /dev/ng66n2" in message
    assert "2 controllers have the serial number Twin" in guest.refusal("ngbench Twin")
    assert "block_size=4096" in guest.run(f"ngbench --describe {SECOND}/2")
    assert "has blocks of 4 KiB" in guest.refusal(f"ngbench -b512 {SECOND}/2")

    guest.switch("vfio-pci")
    assert f"Name one, as in {SECOND}/1" in guest.refusal(f"ngbench {SECOND}")
    assert "block_size=4096" in guest.run(f"ngbench --describe {SECOND}/2")


def test_writes_stay_off_a_mounted_disk_and_inside_a_partition(guest):
    guest.load("nvme")
    disk = guest.describe(FIRST)["block_node"]
    guest.partition(disk)
    guest.run(f"mkfs.ext4 -q {disk}p1; mount {disk}p1 /mnt")
    write = "ngbench --rw write --destroy-data --ios 10"
    for engine in ("uring_cmd", "uring"):
        assert f"will not write to {disk}" in guest.refusal(f"{write} --engine {engine} {FIRST}")
    guest.run("umount /mnt")
    assert "needs a whole NVMe namespace" in guest.refusal(f"{write} -u1 {disk}p1")
    assert "would overwrite a drive" in guest.refusal(f"ngbench --json {disk} {SECOND}/1")
    guest.run(f"{write} {disk}p1")
    assert guest.stored(512, 2047 * 512) == bytes(2047 * 512)
