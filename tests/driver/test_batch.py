# SPDX-License-Identifier: GPL-2.0
"""The batch ring in the hands of a user without privilege, who can hurt nobody else."""

import errno
from contextlib import contextmanager

import pytest

from ngvm.machine import Machine
from rig import FIRST, NOBODY, NODE, named_results

MACHINE = Machine(iommu="translate")
BLOCKS = b"".join(bytes([block % 251]) * 512 for block in range(256))
IOPOLL, SQPOLL, DEFER_TASKRUN = 1, 2, 3 << 12
# Slots for three commands, so that the ones after those wait and take the general way.
SHALLOW = "io_queue_depth=4"

both_modes = pytest.mark.parametrize("mode", ["poll", "irq"])


@contextmanager
def user_leaves_nothing_behind(guest, parameters=""):
    guest.store(0, BLOCKS)
    guest.load(parameters=parameters)
    guest.run(f"chmod a+r {NODE}")
    writes = guest.block_stats()["wr_operations"]
    with guest.iommu_traffic() as traffic:
        yield
        guest.await_close()
    assert traffic.mapped == traffic.unmapped > 0
    assert guest.pinned_pages() == 0
    assert guest.leased_queues() == []
    assert guest.block_stats()["wr_operations"] == writes


def case(name, mode, count=""):
    return f"{NOBODY} batch-cases {name} {NODE} {mode} {count}"


@both_modes
def test_a_call_past_a_limit_is_refused_at_once(guest, mode):
    # With one queue to lease, a refused setup that kept it would fail the good one.
    with user_leaves_nothing_behind(guest, "dedicated_queues=1"):
        results = named_results(guest.run(case("bad-calls", mode)))
    invalid = ["no entries", "too many entries", "flags", "reserved", "lease flags", "private map"]
    invalid += ["long map", "offset map", "reserved buffer", "empty buffer", "unaligned buffer"]
    faulty = ["read-only setup", "kernel buffer", "read-only buffer", "unmapped buffer"]
    assert results == {
        **dict.fromkeys(invalid, -errno.EINVAL),
        **dict.fromkeys(faulty, -errno.EFAULT),
        **dict.fromkeys(["unregister 0", "unregister 257", "unregister again"], -errno.ENOENT),
        "version": -errno.EPROTONOSUPPORT,
        "kick on the node": -errno.ENOTTY,
        "too many vectors": -errno.EINVAL,
        "entries": 32768,
        "features": 15 if mode == "irq" else 11,
        "huge buffer": -errno.E2BIG,
        "last handle": 255,
        "one more": -errno.ENOSPC,
        "unregister": 0,
        "reused handle": 7,
    }


@pytest.mark.every_kernel
@pytest.mark.parametrize(("mode", "parameters"), [("poll", "use_sgl=0"), ("irq", "use_sgl=1")])
def test_a_bad_entry_gets_an_error_and_never_reaches_the_drive(guest, mode, parameters):
    with user_leaves_nothing_behind(guest, parameters), guest.trace("pci_nvme_io_cmd") as sent:
        results = named_results(guest.run(case("bad-entries", mode)))
    outside = ["free handle", "one dword over", "past the end", "wrapping offset"]
    outside += ["wrapping length", "metadata handle"]
    invalid = ["no handle", "odd offset", "overlong", "longest", "other namespace", "flags"]
    assert results == {
        **dict.fromkeys(outside, -errno.EFAULT),
        **dict.fromkeys([*invalid, "metadata"], -errno.EINVAL),
        **dict.fromkeys(["write", "vendor opcode"], -errno.EACCES),
        "last place": 0,
        "past the drive": 0x4080,
    }
    assert len(sent) == 2


@pytest.mark.parametrize("name", ["memlock", "wild-indices"])
def test_limits_and_indices(guest, name):
    with user_leaves_nothing_behind(guest):
        guest.run(case(name, "poll"))


@pytest.mark.parametrize(("mode", "parameters"), [("poll", "use_sgl=0"), ("irq", SHALLOW)])
def test_entries_that_are_rewritten_during_a_kick_hurt_only_their_owner(guest, mode, parameters):
    with user_leaves_nothing_behind(guest, parameters):
        succeeded, refused = map(int, guest.run(case("scribble", mode, 3000)).split())
    assert succeeded > 0
    assert refused > 0


@pytest.mark.parametrize("name", ["unregister", "unmap", "fork"])
@pytest.mark.parametrize(("mode", "parameters"), [("poll", ""), ("irq", SHALLOW)])
def test_memory_that_is_taken_away_under_reads(guest, name, mode, parameters):
    with user_leaves_nothing_behind(guest, parameters), guest.throttled(bytes_per_second=1024):
        guest.run(case(name, mode, 6))


@both_modes
def test_a_killed_process_waits_for_what_the_drive_has_and_drops_the_rest(guest, mode):
    before = guest.block_stats()["rd_operations"]
    with user_leaves_nothing_behind(guest, SHALLOW), guest.throttled(bytes_per_second=1024):
        assert guest.attempt(f"exec {case('die', mode, 1000)}").status == 137
        served = guest.block_stats()["rd_operations"] - before
        assert guest.leased_queues() == []
    assert 1 + 3 <= served < 20
    assert guest.block_stats()["rd_operations"] == before + served


@both_modes
def test_only_a_ring_with_interrupts_sleeps_and_a_signal_ends_either_wait(guest, mode):
    with user_leaves_nothing_behind(guest), guest.throttled(bytes_per_second=1024):
        guest.run(case("sleep", mode))


@both_modes
def test_a_wait_goes_on_after_the_process_was_stopped(guest, mode):
    with user_leaves_nothing_behind(guest), guest.throttled(bytes_per_second=1024):
        guest.run(case("stop", mode))


@pytest.mark.every_kernel
@both_modes
@pytest.mark.parametrize("flags", [0, IOPOLL, DEFER_TASKRUN, IOPOLL | DEFER_TASKRUN, SQPOLL])
def test_io_uring_kicks_and_a_ring_that_exits_under_one(guest, mode, flags):
    with user_leaves_nothing_behind(guest), guest.throttled(bytes_per_second=2048):
        guest.run(case("uring-kicks", mode, flags))


@pytest.mark.every_kernel
def test_one_poll_finishes_all_kicks_where_it_would_visit_all(guest, kernel):
    with user_leaves_nothing_behind(guest):
        finished = int(guest.run(case("many-kicks", "poll", 4096)))
    assert finished == (4096 if kernel.startswith("7.") else 1)


def statuses_around(guest, mode, action):
    with guest.throttled(bytes_per_second=2048):
        job = guest.start_io(case("linger", mode, 60), ios=2)
        guest.run(action)
    return [int(line) for line in job.wait().stdout.split()]


@both_modes
def test_a_ring_and_its_buffers_survive_a_reset(guest, mode):
    with user_leaves_nothing_behind(guest, SHALLOW), guest.trace("*_start_success") as starts:
        statuses = statuses_around(guest, mode, "nvme reset /dev/nvme64")
    assert len(starts) == 1
    assert statuses == [0] * 60


@both_modes
def test_unbinding_ends_every_entry_and_takes_the_mappings_back(guest, mode):
    with guest.iommu_traffic() as traffic:
        guest.store(0, BLOCKS)
        guest.load(parameters=SHALLOW)
        guest.run(f"chmod a+r {NODE}")
        statuses = statuses_around(guest, mode, f"echo {FIRST} >/sys/bus/pci/drivers/ngpoll/unbind")
    assert traffic.mapped == traffic.unmapped
    assert len(statuses) == 60
    assert statuses.count(-errno.ENODEV) > 0
    assert guest.pinned_pages() == 0


def test_a_ring_follows_a_format(guest):
    guest.load(parameters="use_sgl=0")
    job = guest.start_io(f"ngbench --engine batch -b512 {NODE}", ios=100)
    assert guest.send(via="admin", opcode=0x80, cdw10=4, len=0)["res"] == 0
    result = job.wait()
    assert guest.send(via="admin", opcode=0x80, len=0)["res"] == 0
    assert f"failed with errno {errno.EINVAL}" in result.stderr


def test_reads_and_writes_cost_no_mapping(guest):
    guest.load()
    with guest.iommu_traffic() as traffic:
        guest.bench(f"--engine batch -b64k -d8 --rw randrw --destroy-data --ios 300 {NODE}")
    # The buffer, and the Identify pages that ngbench reads.
    assert 1 <= traffic.calls < 10


@pytest.mark.parametrize(("commands", "size"), [(1, 512), (32, 512), (128, 4096)])
def test_a_kick_rings_one_doorbell(guest, commands, size):
    guest.load()
    with guest.trace("pci_nvme_mmio_doorbell_*") as events:
        guest.bench(f"--engine batch -b{size} -s{commands} --ios {commands} {NODE}")
    assert sum("qid 0 " not in event for event in events) == 1
