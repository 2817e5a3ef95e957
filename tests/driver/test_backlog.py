# SPDX-License-Identifier: GPL-2.0
"""Commands that wait for a slot die with their submitter, take turns, and hold bounded memory."""

import pytest

from ngvm.boot import SANITIZER_KERNEL
from ngvm.machine import Drive, Machine, Namespace
from rig import CONTROLLER, DISK, NOBODY, NODE, QUEUES, trace_field

MACHINE = Machine()
WRITES = 200
TEN_A_SECOND = 10 * 512
OTHER_USER = "setpriv --reuid 1000 --regid 1000 --clear-groups"


def writes(guest):
    return guest.block_stats()["wr_operations"]


def writes_that_outlive(guest, ending, kind):
    """The drive is slow only until the submitter has gone, so what is left would then be sent."""
    before = writes(guest)
    with guest.throttled(TEN_A_SECOND):
        job = guest.start_and_read(f"exec taskset -c 1 waiters {ending} {NODE} {kind} {WRITES}")[0]
        if ending == "stay":
            job.signal("KILL")
        if ending in ("exec", "close"):
            guest.eventually(lambda: not guest.waiting(), "the waiting writes to be dropped")
        else:
            job.wait()
    guest.eventually(lambda: not guest.waiting(), "the backlog to empty")
    guest.run("pkill -x 'waiters|sleep' || true")
    job.wait()
    return writes(guest) - before


@pytest.mark.every_kernel
@pytest.mark.parametrize(
    ("ending", "kinds"),
    [
        ("exit", "irq poll-defer irq-sqpoll irq-async batch"),
        ("stay", "irq-defer poll poll-sqpoll ioctl batch-uring"),
        ("exec", "irq poll batch-irq batch-uring"),
        ("close", "irq poll poll-defer irq-sqpoll batch"),
        ("fork", "irq poll batch-irq"),
    ],
    ids=["exit", "kill", "exec", "close", "a child keeps the ring"],
)
def test_writes_that_have_not_reached_the_drive_die_with_their_submitter(guest, ending, kinds):
    guest.load(parameters="io_queue_depth=4")
    sent = {kind: writes_that_outlive(guest, ending, kind) for kind in kinds.split()}
    assert all(0 < count < WRITES / 2 for count in sent.values()), sent


def test_waiting_writes_outlive_a_thread_that_only_passed_them_on(guest):
    """An idle io_uring worker exits after five seconds."""
    guest.load(parameters="io_queue_depth=2")
    with guest.throttled(TEN_A_SECOND):
        guest.run(f"waiters reap {NODE} irq-async 80; waiters thread {NODE} batch 10")


def test_a_block_request_outlives_its_submitter(guest):
    guest.load(parameters="io_queue_depth=2")
    guest.store(1 << 20, b"old")
    write = f"dd if=/dev/zero of={DISK} bs=512 seek=2048 count=1 oflag=direct status=none"
    with guest.throttled(bytes_per_second=128):
        flood, _ = guest.flood("irq", 3)
        before = guest.read(f"{CONTROLLER}/queue*/backlogged")
        writer = guest.start(f"exec taskset -c 1 {write}")
        guest.eventually(
            lambda: guest.read(f"{CONTROLLER}/queue*/backlogged") != before, "the write to wait"
        )
        writer.signal("KILL")
        flood.signal("KILL")
        assert writer.wait().status == 137
    assert guest.stored(1 << 20, 3) == bytes(3)


def test_a_dead_process_lets_go_of_a_stalled_queue_and_a_killed_call_returns(guest):
    guest.load(parameters="io_queue_depth=2 io_timeout=300")
    with guest.throttled(bytes_per_second=2):
        for kind in ("irq", "ioctl"):
            job, _ = guest.start_and_read(f"exec taskset -c 1 waiters stay {NODE} {kind} 50")
            guest.eventually(lambda: guest.waiting() >= 45, "the writes to wait")
            job.signal("KILL")
            job.wait(10)
            guest.eventually(lambda: not guest.waiting(), "the backlog to empty", timeout=10)
        assert "in_flight=1" in guest.read(QUEUES).partition("queue 1")[2]


@pytest.mark.parametrize(
    ("other", "files"),
    [
        (f"{OTHER_USER} ngbench {NODE}", 32),
        (f"ngbench {DISK}", 32),
        (f"{NOBODY} ngbench {NODE}", 1),
    ],
    ids=["another user", "the block layer", "another file"],
)
def test_a_flood_leaves_others_half_of_the_free_slots(guest, other, files):
    guest.load(parameters="io_queue_depth=8")
    with guest.throttled(100 * 512):
        flood, _ = guest.flood("irq", 4096 // files, files)
        with guest.trace("pci_nvme_read") as reads:
            guest.run(f"taskset -c 1 {other} -p0 -b1k -d40 -s40 -c1 --ios 40", timeout=30)
        assert guest.waiting() > 100
        flood.signal("KILL")
    theirs = [place for place, read in enumerate(reads) if trace_field(read, "nlb") == 2]
    assert len(theirs) == 40
    assert 1.5 * 40 < theirs[-1] - theirs[0] < 4 * 40


def available_mib(guest):
    return int(guest.run("awk '/MemAvailable/ { print $2 }' /proc/meminfo")) // 1024


@pytest.mark.parametrize(
    ("each", "size", "offset"),
    [(512, 128 << 10, 1), (512, 512 << 10, 0), (8192, 512, "fixed")],
    ids=["copies", "pins", "entries"],
)
def test_a_flood_on_many_files_holds_a_bounded_share_of_memory(guest, each, size, offset):
    files = 24
    # The sanitizers add red zones and a record of their own to each small object.
    share = 1 / 2 if guest.machine.kernel == SANITIZER_KERNEL else 1 / 4
    guest.load(parameters="io_queue_depth=2")
    before, accepted = available_mib(guest), []
    for _ in range(2):
        with guest.throttled(bytes_per_second=size):
            flood, refused = guest.flood("irq", each, files, size, offset)
            assert before - available_mib(guest) < MACHINE.memory_mib * share
            accepted.append(each * files - refused)
            for user in (0, 1000):
                copied = {"via": "irq", "offset": 1, "opener": user, "mode": "r"}
                assert guest.send(**copied)["res"] == 0
            flood.signal("KILL")
        guest.await_close()
    assert 500 < accepted[0] < each * files
    # All of the budget has come back.
    assert accepted[1] == pytest.approx(accepted[0], rel=0.1)


@pytest.mark.parametrize(
    ("each", "size", "offset"),
    [(2048, 128 << 10, 1), (16384, 512 << 10, "fixed")],
    ids=["copies", "lists"],
)
@pytest.mark.machine(Machine([Drive([Namespace(null=True)])], memory_mib=512))
def test_what_ended_commands_hold_is_bounded_though_nobody_reaps_them(guest, each, size, offset):
    guest.load()
    flood, refused = guest.flood("irq-defer", each, 1, size, offset)
    flood.signal("KILL")
    assert refused > each / 2
