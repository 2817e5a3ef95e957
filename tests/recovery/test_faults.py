# SPDX-License-Identifier: GPL-2.0
"""Every command ends, whatever becomes of its process or its drive."""

import errno
import json

import pytest

from ngvm.machine import Machine
from rig import FIRST, NODE, RING_KINDS

MACHINE = Machine(iommu="translate")
STATE = "/sys/class/ngpoll/nvme64/state"
# A drive that cannot reach memory fetches no command, and reports a fatal status.
STALL = f"setpci -s {FIRST} COMMAND=0:4"
ABORTED = 0x7


def assert_nothing_is_left(guest):
    guest.await_close()
    guest.eventually(lambda: guest.pinned_pages() == 0, "the pins to go")
    guest.eventually(guest.nothing_runs, "the guest to go idle")
    assert guest.send()["res"] == 0
    guest.unload()


@pytest.mark.parametrize("kind", RING_KINDS)
def test_exit_without_reaping_on_a_slow_drive_leaves_nothing_behind(guest, kind):
    guest.load(parameters="io_queue_depth=16")
    before = guest.block_stats()["rd_operations"]
    with guest.throttled(bytes_per_second=5 * 8192):
        job = guest.start(f"ring-cases abandon {NODE} {kind} 40")
        guest.wait_until(lambda: guest.block_stats()["rd_operations"] > before, "the first read")
        assert guest.pinned_pages() > 0
        assert job.wait().status == 0
    assert_nothing_is_left(guest)


@pytest.mark.every_kernel
@pytest.mark.parametrize(("case", "kind"), [("abandon", "poll-sqpoll"), ("exec", "poll")])
def test_a_task_can_leave_while_an_interrupt_reaps_its_polled_commands(guest, case, kind):
    """In both cases io_uring polls until the ring is empty, and runs no task work meanwhile."""
    guest.load(parameters="poll_queues=0")
    before = guest.block_stats()["rd_operations"]
    with guest.throttled(bytes_per_second=10 * 8192):
        guest.run(f"ring-cases {case} {NODE} {kind} 40")
    assert_nothing_is_left(guest)
    assert guest.block_stats()["rd_operations"] > before + 40


@pytest.mark.parametrize(
    "options", ["", "-p0", "-B0 -b32k", "-p0 -B0", "--sqpoll", "--no-defer-taskrun", "-n2 -d2048"]
)
def test_kill_9_with_io_in_flight_leaves_nothing_behind(guest, options):
    guest.load()
    job = guest.start_io(f"exec ngbench {options} {NODE}", ios=300)
    job.signal("KILL")
    assert job.wait().status == 137
    assert_nothing_is_left(guest)


@pytest.mark.parametrize("kind", ["poll", "irq-defer"])
def test_a_failed_controller_ends_what_was_sent_and_runs_what_waited(guest, kind):
    guest.load(parameters="io_queue_depth=8")
    guest.run(STALL)
    results = guest.run(f"taskset -c 0 ring-cases burst {NODE} {kind} 20").split()
    assert sorted(map(int, results)) == [-errno.EINTR] * 7 + [0] * 13
    assert "resetting the controller" in guest.take_log()
    assert_nothing_is_left(guest)


@pytest.mark.parametrize("via", ["poll", "ioctl"])
@pytest.mark.parametrize(("default", "own", "shown"), [(1, 0, 1000), (30, 200, 200)])
def test_a_missed_deadline_ends_its_command_and_the_next_one_runs(guest, via, default, own, shown):
    guest.load(parameters=f"io_timeout={default}")
    read = {"node": NODE, "via": via, "timeout_ms": own}
    with guest.throttled(bytes_per_second=64):
        first, late = guest.send_all([read] * 2)
    assert (first["res"], guest.send()["res"]) == (0, 0)
    assert late["res"] in (-errno.EINTR, ABORTED)
    assert f"timed out after {shown} ms" in guest.take_log()


def test_a_polled_command_that_nobody_reaps_does_not_time_out(guest):
    guest.load(parameters="io_timeout=1")
    job = guest.start_io(f"exec ngbench {NODE}", ios=300)
    job.signal("STOP")
    guest.run("sleep 3")
    job.signal("CONT")
    job.signal("INT")
    assert job.wait().status == 0
    assert guest.read(STATE) == "live"


def test_time_on_the_backlog_does_not_count_against_a_command(guest):
    guest.load(parameters="io_timeout=2 io_queue_depth=2")
    with guest.throttled(bytes_per_second=5120):
        assert guest.run(f"ring-cases burst {NODE} irq 50").split() == ["0"] * 50


def test_a_command_that_waited_out_a_format_is_checked_again(guest):
    guest.load(parameters="use_sgl=0 io_queue_depth=2")
    with guest.throttled(bytes_per_second=1024):
        burst = guest.start_io(f"ring-cases burst {NODE} irq 100")
        assert guest.send(via="admin", opcode=0x80, cdw10=4, len=0)["res"] == 0
        results = [int(line) for line in burst.wait().stdout.split()]
    assert guest.send(via="admin", opcode=0x80, len=0)["res"] == 0
    served = results.count(0)
    assert 0 < served < 100
    assert results == [0] * served + [-errno.EINVAL] * (100 - served)


@pytest.mark.parametrize("polled", [0, 1])
def test_unbinding_under_writes_fails_them_and_reports_only_what_the_drive_did(guest, polled):
    guest.load()
    before = guest.block_stats()["wr_operations"]
    job = guest.start_io(
        f"ngbench -p{polled} -n2 -B0 --rw randwrite --destroy-data --json - {NODE}",
        "wr_operations",
        ios=500,
    )
    guest.run(f"echo {FIRST} >/sys/bus/pci/drivers/ngpoll/unbind")
    result = job.wait()
    assert result.status == 1
    acknowledged = sum(job["write"]["total_ios"] for job in json.loads(result.stdout)["jobs"])
    assert 0 < acknowledged <= guest.block_stats()["wr_operations"] - before
    guest.run(f"echo {FIRST} >/sys/bus/pci/drivers/ngpoll/bind")
    assert_nothing_is_left(guest)
