# SPDX-License-Identifier: GPL-2.0
"""Data is right through every kind of buffer and ring, by PRPs and by SGLs."""

import errno
import json
import random

import pytest

from ngvm.machine import Drive, Machine, Namespace
from rig import NODE, RING_KINDS

LIMIT = 512 << 10
pytestmark = pytest.mark.keeps_driver
MACHINE = Machine([Drive(), Drive([Namespace(block_size=4096)])])
TRANSLATING = Machine(iommu="translate")
BOUNCING = Machine(iommu="off", kernel_options="swiotlb=2048,force")
LARGEST_MDTS = Machine([Drive(properties={"mdts": 9})])
POINTERS = {"sgl": "use_sgl=1", "prp": "use_sgl=0"}


def fio_verifies(guest, node, smallest, largest, options):
    """Every size from `smallest` to `largest` may come up, and both of those do."""
    jobs = [f"--name={size} --bs={size} --size={8 * size}" for size in (smallest, largest)]
    jobs.append(f"--name=between --bsrange={smallest}-{largest} --size={12 * largest}")
    report = json.loads(
        guest.run(
            f"fio --output-format=json --filename={node} --ioengine=io_uring_cmd --cmd_type=nvme "
            "--thread --stonewall --rw=randwrite --iodepth=16 --iodepth_batch_submit=8 "
            f"--verify=crc32c --verify_fatal=1 --verify_state_save=0 {options} {' '.join(jobs)}"
        )
    )
    assert len(report["jobs"]) == 3
    for job in report["jobs"]:
        assert job["error"] == 0
        assert job["read"]["io_bytes"] == job["write"]["io_bytes"] > 0


@pytest.mark.parametrize("pointers", POINTERS)
@pytest.mark.parametrize("fixed", [0, 1])
@pytest.mark.parametrize("polled", [0, 1])
@pytest.mark.parametrize("block_size", [512, 4096])
def test_fio_writes_and_verifies_up_to_the_transfer_limit(
    guest, block_size, polled, fixed, pointers
):
    address = "01:00.0" if block_size == 512 else "02:00.0"
    guest.load(parameters=f"devices={address} {POINTERS[pointers]}")
    assert guest.read("/sys/class/ngpoll/nvme64/max_transfer_bytes") == str(LIMIT)
    with guest.trace("pci_nvme_map_sgl") as sgls:
        fio_verifies(guest, NODE, block_size, LIMIT, f"--hipri={polled} --fixedbufs={fixed}")
    assert bool(sgls) == (pointers == "sgl")


@pytest.mark.parametrize("polled", [0, 1])
def test_fio_verifies_through_a_kernel_submission_thread(guest, polled):
    guest.load()
    fio_verifies(guest, NODE, 512, LIMIT, f"--hipri={polled} --sqthread_poll=1")


def round_trip(guest, length, **settings):
    """Check a write and a read against the drive's image, so that two faults cannot cancel."""
    generator = random.Random(f"{length}{settings}")
    data = guest.exchange / "data"
    command = {"len": length, "cdw10": 5, "cdw12": length // 512 - 1, "data": "/run/jobs/data"}
    good = {"res": 0, "result": 0, "guards_intact": True}

    data.write_bytes(written := generator.randbytes(length))
    assert guest.send(opcode=1, **command, **settings) == good
    assert guest.stored(5 * 512, length) == written
    guest.store(5 * 512, stored := generator.randbytes(length))
    assert guest.send(opcode=2, **command, **settings) == good
    assert data.read_bytes() == stored


@pytest.mark.parametrize("pointers", POINTERS)
@pytest.mark.parametrize(
    ("via", "fixed"), [("poll", 0), ("poll", 1), ("irq", 0), ("irq", 1), ("batch", 1)]
)
def test_buffers_that_start_and_end_anywhere_in_a_page(guest, via, fixed, pointers):
    guest.load(parameters=POINTERS[pointers])
    for offset, length in [
        (3584, 512),
        (3588, 512),
        (4, 4096),
        (0, 8192),
        (4, 8192),
        (4092, LIMIT),
    ]:
        round_trip(guest, length, via=via, offset=offset, fixed=fixed)


@pytest.mark.parametrize("pointers", POINTERS)
@pytest.mark.parametrize("via", ["poll", "irq", "ioctl64"])
def test_a_buffer_at_an_odd_address_is_bounced(guest, via, pointers):
    guest.load(parameters=POINTERS[pointers])
    for offset, length, fixed in [(1, 512, 0), (4095, 512, 1), (2, 65536, 1), (3, LIMIT, 0)]:
        round_trip(guest, length, via=via, offset=offset, fixed=fixed)
    assert guest.pinned_pages() == 0


@pytest.mark.parametrize("pointers", POINTERS)
@pytest.mark.parametrize("via", ["poll", "irq", "ioctl64"])
def test_vectors_of_any_size_and_spacing(guest, via, pointers):
    guest.load(parameters=POINTERS[pointers])
    for length, piece, gap in [
        (16384, 4096, 4096),
        (8192, 512, 64),
        (1024, 7, 3),
        (LIMIT, 512, 4),
        (512, 512, 0),
        (16384, 16384, 0),
    ]:
        round_trip(guest, length, via=via, piece=piece, gap=gap)
    assert guest.pinned_pages() == 0


@pytest.mark.every_kernel
def test_registered_vectors_work_where_the_kernel_has_them(guest, kernel):
    guest.load()
    if kernel.startswith("6.12"):
        assert guest.send(fixed=1, piece=256)["res"] == -errno.EINVAL
    else:
        round_trip(guest, 16384, fixed=1, piece=1024, gap=512)
        round_trip(guest, 1024, fixed=1, piece=7, gap=3, via="irq")


@pytest.mark.every_kernel
@pytest.mark.parametrize("via", ["poll-hybrid", "irq-mixed", "poll-mixed"])
def test_the_newer_kinds_of_ring_work_where_the_kernel_has_them(guest, kernel, via):
    guest.load()
    if kernel.startswith("6.12"):
        assert guest.attempt(f"send {NODE} via={via}").status != 0
    else:
        round_trip(guest, 4096, via=via, fixed=1)


@pytest.mark.parametrize("pointers", POINTERS)
@pytest.mark.parametrize("memory", ["huge", "file"])
def test_huge_and_file_backed_buffers(guest, memory, pointers):
    guest.load(parameters=POINTERS[pointers])
    guest.run("sysctl vm.nr_hugepages=2")
    for offset, fixed in [(0, 0), (516, 1), (1, 0)]:
        round_trip(guest, 65536, memory=memory, offset=offset, fixed=fixed)


@pytest.mark.every_kernel
@pytest.mark.parametrize("via", [*RING_KINDS, "ioctl", "ioctl64", "submit"])
def test_every_way_in_moves_the_data(guest, via):
    guest.load()
    round_trip(guest, 12288, via=via, direct=1)
    round_trip(guest, 512, via=via, fixed=1, **{"async": 1})


@pytest.mark.parametrize("kind", ["poll", "irq"])
def test_io_never_lands_in_new_memory_at_a_registered_buffers_address(guest, kind):
    guest.load()
    assert guest.attempt(f"ring-cases remap {NODE} {kind}").stderr == ""
    assert guest.stored(0, 16384) == b"d" * 16384


@pytest.mark.parametrize("kind", ["poll", "irq"])
def test_a_single_vector_must_be_readable_and_hold_its_command(guest, kind):
    guest.load()
    results = map(int, guest.run(f"ring-cases vectors {NODE} {kind}").split())
    assert list(results) == [0, -errno.EINVAL, *[-errno.EFAULT] * 4]
    assert guest.pinned_pages() == 0


@pytest.mark.parametrize(
    ("case", "kind"), [("scribble", "poll"), ("scribble", "irq"), ("scribble-unregistered", "irq")]
)
def test_an_entry_rewritten_during_submission_never_reads_past_its_buffer(guest, case, kind):
    guest.load(parameters=POINTERS["prp"])
    succeeded, refused = map(int, guest.run(f"ring-cases {case} {NODE} {kind} 20000").split())
    assert succeeded
    assert refused
    assert succeeded + refused == 20000


@pytest.mark.machine(TRANSLATING)
@pytest.mark.parametrize("pointers", POINTERS)
def test_behind_a_translating_iommu_every_mapping_is_undone(guest, pointers):
    guest.load(parameters=POINTERS[pointers])
    limit = int(guest.read("/sys/class/ngpoll/nvme64/max_transfer_bytes"))
    with guest.iommu_traffic() as traffic:
        for length in (512, 8192, limit):
            round_trip(guest, length, offset=4092)
            round_trip(guest, length, fixed=1, via="irq")
            round_trip(guest, length, offset=4092, via="batch")
    assert traffic.mapped == traffic.unmapped > 6 * limit
    fio_verifies(guest, NODE, 512, limit, "--hipri=1 --fixedbufs=1")


@pytest.mark.slow
@pytest.mark.machine(BOUNCING)
@pytest.mark.parametrize("pointers", POINTERS)
def test_commands_wait_for_bounce_space_when_it_runs_out(guest, pointers):
    guest.load(parameters=POINTERS[pointers])
    round_trip(guest, 512, fixed=1)
    round_trip(guest, 65536, offset=2052)
    # 16 MiB in flight, through 4 MiB of bounce space.
    load = f"-b128k -d128 -s128 --rw randwrite --destroy-data --verify --ios 256 {NODE}"
    guest.bench(load)
    guest.bench(f"--engine batch {load}")
    warnings = guest.take_log("--level=warn+").splitlines()
    assert all("swiotlb buffer is full" in line for line in warnings)


@pytest.mark.slow
@pytest.mark.machine(LARGEST_MDTS)
@pytest.mark.parametrize("pointers", POINTERS)
def test_a_prp_list_that_fills_its_page(guest, pointers):
    guest.load(parameters=POINTERS[pointers])
    round_trip(guest, 2 << 20, fixed=1)
    round_trip(guest, 2 << 20, offset=512)
