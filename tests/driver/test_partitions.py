# SPDX-License-Identifier: GPL-2.0
"""A batch ring on a partition sees that partition alone."""

import errno
import json

import pytest

from ngvm.boot import BUILD
from ngvm.machine import Drive, Machine, Namespace
from rig import CONTROLLER, DISK, FIRST, NOBODY, NODE, PARAMETERS, named_results, trace_field
from workload import GONE, INTERRUPTED, lengths, under_load

MIB = 1 << 20
SIZE = 16 * MIB
# Two controllers lead to one namespace.
MACHINE = Machine(
    [
        Drive([Namespace(SIZE)], subsystem={}),
        Drive([], {"subsys": "subsystem0", "serial": "NGPOLL0"}),
    ],
    iommu="translate",
)
PARTITION, SAME_DISK = f"{DISK}p1", "/dev/nvme65n1"
START, BLOCKS = 2049, 300
OUT_OF_RANGE = 0x4080
WRITE = "ngbench --engine batch --rw randwrite --destroy-data"


def load(guest, parameters="", start=START * 512, size=BLOCKS * 512):
    guest.store(0, bytes(SIZE))
    guest.load(parameters=parameters)
    guest.run(f"set-partition add {DISK} 1 {start} {size}")


def run_model(guest, seed, steps, mode):
    """Returns how many blocks the drive, and the model, have deallocated."""
    with guest.trace("pci_nvme_dsm_deallocate", "pci_nvme_read", "pci_nvme_write") as events:
        expected = guest.run(f"partition-model {seed} {steps} {DISK} {START} {BLOCKS} {mode}", 900)
    deallocated = 0
    for event in events:
        lba, blocks = trace_field(event, "s?lba"), trace_field(event, "nlb")
        assert START <= lba <= lba + blocks <= START + BLOCKS, event
        deallocated += blocks * ("deallocate" in event)
    assert len(events) > steps / 2
    return deallocated, int(expected)


@lengths(300, 2000)
@pytest.mark.parametrize(
    ("seed", "mode", "parameters"),
    [(1, "poll", ""), (2, "irq", "io_queue_depth=4"), (3, "poll", "use_sgl=0")],
)
def test_seeded_commands_end_as_a_model_says(guest, length, seed, mode, parameters):
    load(guest, parameters)
    deallocated, expected = run_model(guest, seed + length, length, mode)
    assert deallocated == expected > 0
    model = (guest.exchange / "model").read_bytes()
    assert guest.stored(0, SIZE) == (bytes(START * 512) + model).ljust(SIZE, b"\0")
    assert any(model)


def test_ranges_that_are_rewritten_during_a_kick_stay_inside(guest):
    load(guest)
    assert run_model(guest, 4, 400, "scribble")[0] > 0


@pytest.mark.every_kernel
def test_a_partitions_file_takes_few_calls_and_claims_for_a_writer(guest):
    load(guest)
    results = named_results(guest.run(f"batch-memory-cases partition-calls {PARTITION} {DISK}"))
    assert results == {
        **dict.fromkeys(["flags", "reserved"], -errno.EINVAL),
        **dict.fromkeys(["whole disk", "passthrough", "lease"], -errno.ENOTTY),
        **dict.fromkeys(["write by a reader", "format"], -errno.EACCES),
        **dict.fromkeys(["second writer", "other key", "while its ring lives"], -errno.EBUSY),
        **dict.fromkeys(["identify", "same key", "shared", "afterwards"], 0),
        "write-only": -errno.EBADF,
    }


@pytest.mark.parametrize(
    ("change", "later"),
    [
        (f"set-partition resize {DISK} 1 {START * 512} {5 * 512}", [0, 0] + [OUT_OF_RANGE] * 3),
        (f"blockdev --setro {PARTITION}", [-errno.EROFS] * 5),
    ],
    ids=["shrunk", "read-only"],
)
def test_a_write_that_has_waited_is_checked_again(guest, change, later):
    load(guest, "io_queue_depth=4")
    with guest.throttled(bytes_per_second=256):
        job, _ = guest.start_and_read(f"batch-memory-cases waiting-writes {PARTITION}")
        guest.run(change)
    assert list(map(int, job.wait().stdout.split()[1:])) == [0, 0, 0, *later]


def test_a_ring_follows_a_format_and_refuses_protection_information(guest):
    def formatted(cdw10):
        return guest.send(via="admin", opcode=0x80, cdw10=cdw10, len=0)["res"] == 0

    # The partition starts inside a block of 4 KiB.
    load(guest, f"devices={FIRST}")
    holder, _ = guest.start_and_read(f"exec 3<{PARTITION}; echo; exec sleep 1000")
    assert formatted(4)
    assert "LBA Out of Range" in guest.attempt(f"ngbench --engine batch {PARTITION}").stderr
    assert formatted(1 | 1 << 5)
    assert "has protection information" in guest.refusal(f"ngbench --engine batch {PARTITION}")
    assert formatted(0)
    holder.signal("KILL")
    holder.wait()
    guest.take_log()


@pytest.mark.sequential
def test_a_service_without_root_runs_beside_a_mounted_file_system(guest):
    load(guest, start=MIB, size=MIB)
    guest.run(
        f"set-partition add {DISK} 2 {2 * MIB} {8 * MIB}; mkfs.ext4 -q {DISK}p2;"
        f"mount {DISK}p2 /mnt; cp /usr/bin/bash /mnt; sync; chown 65534 {PARTITION}"
    )
    assert "partition_group" in guest.refusal(f"{NOBODY} {WRITE} {PARTITION}")
    guest.run(f"echo 65534 >{PARAMETERS}/partition_group")
    assert "Permission denied" in guest.refusal(f"{NOBODY} {WRITE} {DISK}p2")
    assert f"will not write to {DISK}p2" in guest.refusal(f"{WRITE} {DISK}p2")
    guest.run(f"{NOBODY} {WRITE} -n2 -d8 --verify --rw write --ios 128 {PARTITION}")
    assert all(any(guest.stored(at, 4096)) for at in range(MIB, 2 * MIB, 4096))
    past = guest.attempt(f"ngbench --engine batch --past-end --offset 1m --size 1m {PARTITION}")
    assert "LBA Out of Range" in past.stderr

    jobs = "--size=512k --offset_increment=512k --numjobs=2 --verify=crc32c --verify_state_save=0"
    report = guest.run(
        f"{NOBODY} fio --output-format=json --ioengine={BUILD}/lib/ngpoll-fio.so --name=w {jobs} "
        f"--filename={PARTITION} --rw=randwrite --bs=16k --iodepth=4 --fsync=8 "
        f"--name=t --stonewall --filename={PARTITION} --rw=trim --bs=256k"
    )
    # fio first warns of jobs that verify on one file.
    assert [job["error"] for job in json.loads(report[report.index("{") :])["jobs"]] == [0] * 3
    guest.run(f"umount /mnt; e2fsck -fn {DISK}p2; debugfs -R 'cat bash' {DISK}p2 | cmp - /bin/bash")
    assert guest.stored(0, MIB) == bytes(MIB)
    guest.take_log()


def test_a_claim_covers_the_partition_on_every_controller_and_no_other(guest):
    load(guest, start=MIB, size=MIB)
    for disk, number in ((DISK, 2), (SAME_DISK, 1), (SAME_DISK, 2)):
        guest.run(f"set-partition add {disk} {number} {number * MIB} {MIB}")
    job = guest.start_io(f"exec {WRITE} -d1 {PARTITION}", "wr_operations")
    for node in (PARTITION, f"{SAME_DISK}p1", NODE):
        assert "will not write to" in guest.refusal(f"{WRITE} {node}")
    for node in (PARTITION, f"{SAME_DISK}p1", SAME_DISK):
        assert "busy" in guest.attempt(f"mkswap {node}").stderr
    guest.run(f"mkswap {SAME_DISK}p2; {WRITE} --ios 1 {DISK}p2")
    assert "busy" in guest.attempt(f"blockdev --rereadpt {DISK}").stderr
    job.signal("INT")
    assert job.wait().status == 0
    guest.run(f"mkswap {SAME_DISK}p1; blockdev --setro {PARTITION}")
    assert f"blockdev --setrw {PARTITION}" in guest.refusal(f"{WRITE} {PARTITION}")


def test_the_page_cache_neither_undoes_a_rings_writes_nor_hides_them(guest):
    load(guest, start=MIB, size=MIB)
    sums = guest.run(
        f"exec 3<{PARTITION}; head -c 8k <(yes) >{PARTITION};"
        f"{WRITE} --rw write --ios 1 {PARTITION} >&2; head -c 8k {PARTITION} | md5sum; sync;"
        f"dd if={PARTITION} bs=8k count=1 iflag=direct | md5sum"
    )
    assert len(set(sums.splitlines())) == 1
    assert b"y\ny\n" not in guest.stored(MIB, 4096)
    assert guest.stored(MIB + 4096, 4096) == b"y\n" * 2048


def test_rings_on_a_partition_outlive_resets_and_end_with_the_drive(guest):
    load(guest, f"devices={FIRST}", start=0, size=2 * MIB)
    with under_load(
        guest, INTERRUPTED, GONE, paths=["batch", "batch-irq"], drive=PARTITION
    ) as outcome:
        # An Identify on a partition's file waits for the reset too.
        guest.run(
            f"for i in 1 2 3; do echo 1 >{CONTROLLER}/reset_controller; done &"
            f'while [ -n "$(jobs -r)" ]; do ngbench --engine batch --describe {PARTITION}; done'
        )
        guest.run(f"echo {FIRST} >/sys/bus/pci/drivers/ngpoll/unbind")
    assert outcome.starts == 3
    assert all(GONE in failures for failures in outcome.by_path.values())
    guest.take_log()
