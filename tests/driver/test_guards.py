# SPDX-License-Identifier: GPL-2.0
"""What keeps a writer, or a change of driver, off a drive that somebody else relies on."""

import errno
import json

import pytest

from ngvm.boot import BUILD
from ngvm.machine import Drive, Machine, Namespace
from rig import DISK, FIRST, NOBODY, NODE, PCI, SECOND

# Two controllers lead to one namespace. The third is another drive.
MACHINE = Machine(
    [
        Drive(subsystem={}),
        Drive([], {"subsys": "subsystem0", "serial": "NGPOLL0"}),
        Drive([Namespace(null=True)]),
    ]
)
SAME_NODE, SAME_DISK, OTHER_NODE = "/dev/ng65n1", "/dev/nvme65n1", "/dev/ng66n1"
WRITE = "ngbench --rw randwrite --destroy-data"
FIO = f"fio --name=w --ioengine={BUILD}/lib/ngpoll-fio.so --rw=randwrite --size=1m"


def claim(guest, node, key=0):
    job, result = guest.start_and_read(f"exec hold {node} claim {key}")
    return job, int(result)


def end(*jobs):
    for job in jobs:
        job.signal("KILL")
        job.wait()


def opens_alone(guest, disk):
    result = guest.attempt(f"mkswap {disk}")
    assert not result.status or "busy" in result.stderr
    return not result.status


def test_a_claim_keeps_out_every_other_but_those_with_its_key(guest):
    guest.load()
    for key, others in ((0, [0, 7]), (7, [0, 8])):
        first, result = claim(guest, NODE, key)
        tries = [claim(guest, node, other) for node in (NODE, SAME_NODE) for other in others]
        assert [result, *(result for _, result in tries)] == [0] + [-errno.EBUSY] * 4
        end(first, *(job for job, _ in tries))

    jobs, results = zip(
        claim(guest, NODE, 7), claim(guest, SAME_NODE, 7), claim(guest, OTHER_NODE), strict=True
    )
    assert results == (0, 0, 0)
    end(jobs[0])
    assert not opens_alone(guest, DISK)
    end(*jobs[1:])
    assert opens_alone(guest, DISK)


def test_a_second_writer_is_refused_and_the_jobs_of_one_fio_run_are_not(guest):
    guest.load()
    job = guest.start_io(f"exec {WRITE} -d1 {NODE}", "wr_operations")
    for target in (NODE, f"--engine batch {SAME_NODE}", SAME_DISK):
        assert "will not write to" in guest.refusal(f"{WRITE} -r1 {target}")
    assert "will not write to" in guest.attempt(f"{FIO} --filename={NODE}").stderr
    end(job)
    guest.await_close()
    for options in ("", "--create_serialize=0"):
        guest.run(f"{FIO} --filename={NODE} --numjobs=3 --time_based --runtime=1 {options}")


def test_a_claim_covers_a_controller_that_is_bound_after_it(guest):
    guest.load(parameters=f"devices={FIRST},{SECOND}")
    guest.run(f"echo {SECOND} >/sys/bus/pci/drivers/ngpoll/unbind")
    job, _ = claim(guest, NODE)
    guest.run(f"echo {SECOND} >/sys/bus/pci/drivers/ngpoll/bind")
    assert not opens_alone(guest, SAME_DISK)
    end(job)
    assert opens_alone(guest, SAME_DISK)


@pytest.mark.parametrize("driver", ["ngpoll", "nvme", "vfio-pci"])
def test_a_mount_through_one_controller_keeps_writers_off_the_other(guest, driver):
    guest.load(parameters=f"devices={FIRST}")
    guest.run("sysctl vm.nr_hugepages=4")
    guest.run_ngpoll(f"bind --driver {driver} {SECOND}")
    second = guest.describe(SECOND) if driver != "vfio-pci" else {}
    ways = [(DISK, name) for name in (SECOND, second.get("block_node")) if name]
    ways += [(second["block_node"], name) for name in (NODE, DISK) if second]
    guest.run(f"mkfs.ext4 -qF {DISK}")
    for mounted, target in ways:
        guest.run(f"mount -o ro {mounted} /mnt")
        message = guest.attempt(f"{WRITE} --ios 1 {target}").stderr
        guest.run("umount /mnt")
        assert "will not write to" in message
        assert mounted in message
    for mounted, target in ways[::2]:
        job = guest.start_io(f"exec {WRITE} -d1 {target}", "wr_operations")
        assert not opens_alone(guest, mounted)
        job.signal("INT")
        assert job.wait().status == 0
    guest.run("echo | tee /sys/bus/pci/devices/*/driver_override")


def test_a_fio_run_that_only_reads_through_vfio_keeps_no_writer_off(guest):
    guest.load(parameters=f"devices={FIRST}")
    guest.load("vfio-pci")
    read = "--ngpoll_engine=vfio --thread --rw=randread --time_based --runtime=600"
    job = guest.start_io(f"exec {FIO} {read} --filename='02\\:00.0'", ios=100)
    assert opens_alone(guest, DISK)
    end(job)


def test_nothing_writes_to_a_disk_that_was_set_read_only(guest):
    guest.load()
    guest.store(0, b"k" * 4096)
    ways = [{"via": via} for via in ("ioctl", "submit", "irq", "poll", "batch")]
    ways += [{"via": "poll", "fixed": 1}, {"via": "ioctl", "node": DISK, "mode": "r"}]
    ways = [{"node": NODE} | way for way in ways]
    deallocate = {"opcode": 9, "cdw11": 4, "len": 16, "fill": 0, "hex": "0000000008"}
    changes = [way | {"opcode": 1} for way in ways]
    changes += [ways[0] | change for change in (deallocate, {"opcode": 8, "len": 0})]
    changes += [
        {"node": "/dev/nvme64", "via": via, "opcode": 0x80, "len": 0, "nsid": nsid}
        for via, nsid in (("admin", 1), ("irq-admin", 0xFFFFFFFF))
    ]
    harmless = [*ways, ways[0] | {"opcode": 0, "len": 0}]
    harmless.append(ways[0] | {"opcode": 5, "hex": "6b" * 512})

    guest.run(f"blockdev --setro {DISK}; nvme reset /dev/nvme64")
    assert {reply["res"] for reply in guest.send_all(changes)} == {-errno.EROFS}
    assert {reply["res"] for reply in guest.send_all(harmless)} == {0}
    assert "blockdev --setrw" in guest.refusal(f"{WRITE} {NODE}")
    assert guest.stored(0, 4096) == b"k" * 4096
    guest.run(f"blockdev --setrw {DISK}")
    assert {reply["res"] for reply in guest.send_all(changes)} == {0}

    guest.partition(DISK)
    guest.run(f"blockdev --setro {DISK}p1")
    assert guest.send(f"{DISK}p1", via="ioctl", opcode=1, mode="r")["res"] == -errno.EROFS
    guest.store(0, bytes(512))


@pytest.mark.parametrize("engine", ["batch", "batch -d2048", "uring_cmd"])
def test_a_writer_that_is_running_stops_when_its_disk_is_set_read_only(guest, engine):
    guest.load()
    job = guest.start_io(f"exec {WRITE} -b512 --engine {engine} {NODE}", "wr_operations")
    guest.run(f"blockdev --setro {DISK}")
    assert "Read-only file system" in job.wait(30).stderr


@pytest.mark.parametrize(
    ("what", "named"),
    [("ring", "is open in hold"), ("mapping", "is open in hold"), ("hidden", "has open files")],
)
def test_a_drive_is_in_use_however_it_is_held(guest, what, named):
    guest.load()
    job, _ = guest.start_and_read(f"exec hold {NODE} {what}")
    assert named in guest.ngpoll(f"unbind {FIRST}").stderr
    assert guest.driver_of(FIRST) == "ngpoll"
    assert json.loads(guest.run(f"{NOBODY} ngpoll list --json"))[0]["in_use"] is True
    end(job)


def test_without_root_a_drive_is_known_to_be_free_only_if_its_driver_says_so(guest):
    guest.load(parameters=f"devices={FIRST},{SECOND}")
    guest.run_ngpoll("bind --driver nvme 03:00.0")
    drives = json.loads(guest.run(f"{NOBODY} ngpoll list --json"))
    assert [drive["in_use"] for drive in drives] == [False, False, None]
    assert guest.run(f"{NOBODY} ngpoll list").count("unknown") == 1


VIRTUAL = {"sriov_max_vfs": 1, "sriov_vq_flexible": 2, "sriov_vi_flexible": 1}


@pytest.mark.machine(Machine([Drive(properties=VIRTUAL, subsystem={})]))
def test_a_physical_function_with_virtual_functions_is_not_taken(guest):
    guest.load("nvme")
    guest.load()
    guest.run(f"echo 0 >{PCI}/sriov_drivers_autoprobe; echo 1 >{PCI}/sriov_numvfs")
    for command in ("bind", "compare --dry-run"):
        assert "has virtual functions" in guest.ngpoll(f"{command} {FIRST}").stderr
    assert guest.driver_of(FIRST) == "nvme"
    guest.run(f"echo ngpoll >{PCI}/driver_override; echo {FIRST} >{PCI}/driver/unbind")
    assert guest.attempt(f"echo {FIRST} >/sys/bus/pci/drivers/ngpoll/bind").status != 0
    assert "set sriov_numvfs to 0" in guest.take_log()
    assert "sriov_numvfs is 1" in guest.run_ngpoll("list")
