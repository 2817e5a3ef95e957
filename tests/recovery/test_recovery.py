# SPDX-License-Identifier: GPL-2.0
"""Faults that QEMU's drive can have, under a verifying load on every path."""

import errno
import re

import pytest

from ngvm.machine import Drive, Machine, Namespace
from rig import CONTROLLER, FIRST, NODE, PCI
from workload import (
    GONE,
    INTERRUPTED,
    PATHS,
    all_found_it_gone,
    check_afterwards,
    lengths,
    start_load,
    under_load,
    wipe,
)

MACHINE = Machine(iommu="translate")
DRIVER = "/sys/bus/pci/drivers/ngpoll"
BAD_SECTOR = Machine([Drive([Namespace(bad_sector=4096)])])
UNRECOVERED_READ_ERROR, WRITE_FAULT = 0x281, 0x280


@lengths(4, 40)
def test_resets_one_after_another_and_all_at_once(guest, length):
    guest.load()
    reset = f"echo 1 >{CONTROLLER}/reset_controller"
    with under_load(guest, INTERRUPTED) as outcome:
        for _ in range(length):
            guest.run(f"{reset}; sleep 0.1")
        guest.run(f"for i in 1 2 3 4; do (nvme reset /dev/nvme64 && {reset}) & pids+=($!); done;"
                  "for pid in ${pids[@]}; do wait $pid; done")  # fmt: skip
    assert length + 2 <= outcome.starts <= length + 8


def test_a_function_reset_through_sysfs(guest):
    guest.load()
    with under_load(guest, INTERRUPTED) as outcome:
        guest.run(f"echo flr >{PCI}/reset_method; echo 1 >{PCI}/reset")
    assert outcome.starts == 1
    guest.take_log()


def test_a_stall_below_the_timeout_costs_nothing(guest):
    guest.load()
    with under_load(guest) as outcome, guest.throttled(bytes_per_second=100_000):
        guest.run("sleep 3")
    assert outcome.starts == 0


def test_a_stall_past_the_timeout_brings_aborts_and_then_a_reset(guest):
    """No command need fail: while QEMU's drive stops, it may complete nearly all that it holds."""
    guest.load(parameters="io_timeout=1")
    with (
        under_load(guest, INTERRUPTED, 0x7) as outcome,
        guest.trace("pci_nvme_admin_cmd") as commands,
        guest.throttled(bytes_per_second=25_000),
    ):
        guest.eventually(lambda: "resetting the controller" in guest.console(), "the reset")
    assert outcome.starts >= 1
    assert any("opc 0x8 " in command for command in commands)
    named = r"nvme64: queue \d: command \w+ \((opcode 0x0[12]|read or write)\) timed out"
    assert re.search(named + " after 1000 ms; aborting it", guest.take_log())


def test_a_drive_that_loses_bus_mastering_is_reset(guest):
    guest.load()
    with under_load(guest, INTERRUPTED, 0x4, 0x4004, 0x4013) as outcome:
        guest.run(f"setpci -s {FIRST} COMMAND=0:4")
    assert outcome.starts == 1
    assert all(INTERRUPTED in failures for failures in outcome.by_path.values())
    assert "the controller has failed" in guest.take_log()


def test_masked_interrupts_only_slow_the_io(guest):
    guest.load()
    with under_load(guest) as outcome:
        guest.mask_interrupts(FIRST)
        assert guest.send(via="admin", opcode=6, cdw10=1, len=4096)["res"] == 0
    guest.mask_interrupts(FIRST, False)
    assert outcome.starts == 0
    assert "a completion raised no interrupt" in guest.take_log()


def test_the_admin_queue_is_polled_once_it_has_lost_an_interrupt(guest):
    guest.load()
    guest.mask_interrupts(FIRST)
    assert guest.send(via="admin", opcode=6, cdw10=1, len=4096)["res"] == 0
    guest.mask_interrupts(FIRST, False)
    assert "queue 0: a completion raised no interrupt; polling for more" in guest.take_log()


def test_a_cpu_goes_offline_with_commands_in_flight_and_waiting(guest):
    guest.load(parameters="io_queue_depth=8")
    online = "/sys/devices/system/cpu/cpu1/online"
    with under_load(guest) as outcome:
        with guest.throttled(bytes_per_second=100_000):
            burst = guest.start(f"taskset -c 1 ring-cases burst {NODE} irq 2000")
            guest.wait_until(lambda: burst.stderr.stat().st_size, "the submission")
            guest.run(f"echo 0 >{online}")
        assert burst.wait().stdout.split() == ["0"] * 2000
        guest.run(f"echo 1 >{online}")
    assert outcome.starts == 0
    assert "a completion raised no interrupt" in guest.take_log()


@pytest.mark.machine(BAD_SECTOR)
def test_a_media_error_fails_only_its_own_command(guest):
    guest.load()
    bad = [{"node": NODE, "via": via, "cdw10": 4096} for via in ("ioctl", "poll", "irq")]
    with under_load(guest, paths=PATHS[:-1]) as outcome:
        bad.append({"node": NODE, "via": "batch", "cdw10": 4096})
        replies = guest.send_all([command | {"opcode": op} for op in (2, 1) for command in bad])
    assert [reply["res"] for reply in replies] == [UNRECOVERED_READ_ERROR] * 4 + [WRITE_FAULT] * 4
    assert outcome.starts == 0


@pytest.mark.slow
@pytest.mark.machine(Machine([Drive([Namespace(), Namespace()], subsystem={})]))
def test_a_format_of_its_neighbour_pauses_the_load_and_a_detach_ends_it(guest):
    guest.load()
    with under_load(guest):
        guest.run("nvme format /dev/nvme64 -n 2 --lbaf 4 --force")
    with under_load(guest, GONE, 0x400B, 0x4002) as outcome:
        guest.run("nvme detach-ns /dev/nvme64 -n 1 -c 0")
    assert all_found_it_gone(outcome)
    guest.take_log()


@lengths(3, 10)
def test_kills(guest, length):
    guest.load()
    wipe(guest)
    with guest.iommu_traffic() as traffic:
        for _ in range(length):
            start_load(guest).signal("KILL")
            check_afterwards(guest)
    assert length > 3 or traffic.mapped == traffic.unmapped, "only a short run fits in the trace"
    with under_load(guest, fresh=False):
        assert len(guest.leased_queues()) == 4
    guest.eventually(guest.nothing_runs, "the guest to go idle")


REMOVALS = {
    "unbind": (f"echo {FIRST} >{DRIVER}/unbind", f"echo {FIRST} >{DRIVER}/bind"),
    "remove": (f"echo 1 >{PCI}/remove", "echo 1 >/sys/bus/pci/rescan"),
    "unbind in a reset": (
        f"echo 1 >{CONTROLLER}/reset_controller & sleep 0.02; echo {FIRST} >{DRIVER}/unbind",
        f"echo {FIRST} >{DRIVER}/bind",
    ),
}


@pytest.mark.parametrize("how", REMOVALS)
@lengths(1, 3)
def test_removal_by_software_and_the_drives_return(guest, how, length):
    guest.load()
    wipe(guest)
    away, back = REMOVALS[how]
    for _ in range(length):
        with (
            under_load(guest, GONE, INTERRUPTED, 0x8, 0x7, fresh=False) as outcome,
            guest.trace("pci_nvme_mmio_shutdown_set") as shutdowns,
        ):
            guest.run(away)
            assert guest.nodes() == set()
        assert all_found_it_gone(outcome)
        assert len(shutdowns) == 1
        guest.run(back)
    assert guest.send()["res"] == 0


@lengths(2, 6)
def test_loads_and_unloads(guest, length):
    wipe(guest)
    for _ in range(length):
        guest.load(parameters="map_cache_mb=1")
        with under_load(guest, fresh=False):
            assert "in use" in guest.attempt("rmmod ngpoll").stderr
        guest.unload()


@pytest.mark.machine(Machine([Drive(properties={"max_ioqpairs": 2})], iommu="translate"))
def test_leases_change_their_mode_while_the_controller_resets(guest):
    """With room for one dedicated queue, each lease has to create it again."""
    guest.load(parameters="poll_queues=0 dedicated_queues=1")
    resets = guest.start(f"while echo 1 >{CONTROLLER}/reset_controller; do sleep 0.05; done")
    commands = [{"node": NODE, "via": via} for via in ("batch", "batch-irq")]
    results = {guest.send(**command)["res"] for command in commands * 15}
    assert resets.running()
    resets.signal("KILL")
    assert results <= {0, -errno.EINTR}
    assert 0 in results
