# SPDX-License-Identifier: GPL-2.0
"""Faults that QEMU's drive cannot have, injected by the driver's debug build."""

import errno
import json
import re

import pytest

from injection import FIRMWARE_STARTING, INTERNAL_ERROR, RESET, await_log, inject, load, raise_event
from ngvm.machine import Drive, Machine, Namespace
from rig import CONTROLLER, DISK, FIRST, NODE, PARAMETERS, QUEUES, trace_field
from workload import BLOCK_PATHS, GONE, INTERRUPTED, all_found_it_gone, lengths, under_load

FORMATS = [Namespace(), Namespace(properties={"ms": 8}), Namespace(properties={"zoned": "on"})]
FORMATS[2].properties["zoned.zone_size"] = 1 << 20
MACHINE = Machine([Drive(FORMATS)], iommu="translate")
DRIVER = "/sys/bus/pci/drivers/ngpoll"
IDENTIFY = {"via": "admin", "opcode": 6, "cdw10": 1, "len": 4096}


@pytest.mark.parametrize("fault", ["lost", "stale", "unknown"])
def test_a_completion_that_never_comes_costs_an_abort_a_reset_and_its_command(guest, fault):
    load(guest, "io_timeout=2")
    with under_load(guest, INTERRUPTED) as outcome:
        inject(guest, **{fault: 20})
        await_log(guest, "resetting the controller")
    # Each block path has 8 requests out, which may be among the 20 and are sent again.
    assert outcome.failures[INTERRUPTED] >= 20 - 8 * len(BLOCK_PATHS)
    log = guest.take_log()
    assert log.index("aborting it") < log.index("resetting the controller")
    assert ("unknown command" in log) == (fault != "lost")


@pytest.mark.parametrize("via", ["ioctl", "irq", "poll", "batch", "batch-irq"])
def test_a_completion_that_comes_after_its_abort_counts(guest, via):
    load(guest, "io_timeout=2 inject_late_ms=3400")
    inject(guest, late=1)
    with guest.trace("pci_nvme_admin_cmd", "*_start_success") as events:
        assert guest.send(via=via)["res"] == 0
    assert sum("opc 0x8 " in event for event in events) == 1
    assert not any("start_success" in event for event in events)
    assert "aborting it" in guest.take_log()


def test_repeated_completions_end_no_command_twice(guest):
    load(guest)
    with under_load(guest) as outcome:
        inject(guest, repeated=300)
        guest.eventually(lambda: guest.read(f"{PARAMETERS}/inject_repeated") == "0", "the repeats")
    assert outcome.starts == 0
    assert "ignoring a completion for unknown command" in guest.take_log()


@pytest.mark.parametrize(
    ("faults", "starts", "function_resets"),
    [({}, 1, 0), ({"never_ready": 1}, 2, 1), ({"never_stops": 1}, 1, 1)],
)
def test_a_fatal_status_climbs_as_far_as_it_must(guest, faults, starts, function_resets):
    load(guest)
    with under_load(guest, INTERRUPTED) as outcome:
        inject(guest, **faults, fatal=1, lost=1)
        await_log(guest, "resetting the controller")
    assert outcome.starts == starts
    assert guest.take_log().count("resetting the PCI function") == function_resets


@pytest.mark.slow
def test_a_controller_that_never_becomes_ready_fails_everything_at_last(guest):
    load(guest)
    with under_load(guest, INTERRUPTED, GONE) as outcome:
        inject(guest, never_ready=100, fatal=1, lost=1)
        await_log(guest, "disabling the controller; bind it again")
    assert all_found_it_gone(outcome)
    assert (outcome.starts, guest.read(f"{CONTROLLER}/state")) == (2, "dead")
    assert guest.send()["res"] == guest.send(**IDENTIFY)["res"] == -errno.ENODEV
    assert guest.attempt(RESET).status != 0

    inject(guest, never_ready=0)
    guest.run(f"ngpoll bind {FIRST}")
    assert guest.send()["res"] == 0
    guest.take_log()


@pytest.mark.slow
def test_probe_gives_up_on_a_controller_that_does_not_start_and_resets_one_that_does_not_stop(
    guest,
):
    load(guest, "inject_never_ready=1")
    assert guest.driver_of(FIRST) is None
    assert "did not start within" in guest.take_log()
    inject(guest, never_stops=1)
    guest.run(f"echo {FIRST} >{DRIVER}/bind")
    assert "resetting the PCI function" in guest.take_log()
    assert guest.send()["res"] == 0


@pytest.mark.parametrize("ended_by", ["its timeout", "a user's reset"])
def test_a_format_that_hangs_is_ended_and_io_goes_on(guest, ended_by):
    load(guest, f"admin_timeout={2 if ended_by == 'its timeout' else 1000}")
    with under_load(guest, INTERRUPTED) as outcome:
        inject(guest, on_admin=1, lost=1)
        job = guest.start("send /dev/nvme64 via=admin opcode=0x80 nsid=2 cdw10=1 len=0")
        if ended_by == "a user's reset":
            guest.eventually(lambda: "opcode 0x80" in guest.read(QUEUES), "the format")
            guest.run(RESET)
        assert json.loads(job.wait().stdout)["res"] == -errno.EINTR
    assert outcome.starts == 1
    guest.take_log()


def test_a_lease_whose_command_hangs_fails_and_does_not_try_again(guest):
    load(guest, "admin_timeout=2")
    inject(guest, on_admin=1, lost=1)
    hung, again, _ = map(int, guest.run(f"batch-cases leases {NODE} irq 1").split())
    assert hung == -errno.EIO
    assert again > 0
    assert guest.take_log().count("resetting the controller") == 1


def test_a_lease_during_which_the_controller_dies_gets_enodev(guest):
    load(guest, "admin_timeout=2")
    inject(guest, on_admin=1, lost=1, never_stops=2)
    assert int(guest.run(f"batch-cases leases {NODE} irq 1").split()[0]) == -errno.ENODEV
    assert "disabling the controller" in guest.take_log()


def test_a_command_of_the_bring_up_that_hangs_leads_to_a_function_reset(guest):
    load(guest, "admin_timeout=2")
    with under_load(guest, INTERRUPTED) as outcome:
        inject(guest, on_admin=1, lost=2)
        guest.run(RESET)
    assert outcome.starts == 3
    assert guest.take_log().count("resetting the PCI function") == 1


def test_files_leases_and_rings_outlive_a_reset_that_yields_fewer_queues(guest):
    load(guest, "map_cache_mb=1")
    with under_load(guest, INTERRUPTED):
        inject(guest, queues=1)
        guest.run(RESET)
        with guest.trace("pci_nvme_io_cmd") as redirected:
            guest.run("sleep 2")
        assert guest.read(QUEUES).count("redirected") == 7
        inject(guest, queues=0)
        guest.run(RESET)
        with guest.trace("pci_nvme_io_cmd") as after:
            guest.run("sleep 1")
        assert "redirected" not in guest.read(QUEUES)
    assert {trace_field(event, "sqid") for event in redirected} == {1}
    assert {trace_field(event, "sqid") for event in after} > {1}

    with under_load(guest, INTERRUPTED):
        inject(guest, queues=3)
        guest.run(RESET)
    paths = ["block", "poll", "batch", "irq"]
    with under_load(guest, INTERRUPTED, GONE, 0x8, paths=paths) as outcome:
        assert "no dedicated queue is left" in guest.refusal(f"ngbench --dedicated {NODE}")
        inject(guest, queues=1)
        guest.run(f"{RESET}; sleep 1; echo {FIRST} >{DRIVER}/unbind")
    assert all_found_it_gone(outcome)
    assert "did not give back 7 of its queues" in guest.take_log()


def test_after_a_format_a_zoned_disk_takes_writes_from_the_start(guest):
    """QEMU refuses to format zones, so passthrough empties one, and the success is injected."""
    load(guest)
    write = "dd if=/dev/zero of=/dev/nvme64n3 bs=4k count=2 oflag=direct status=none"
    guest.run(f"{write}; nvme zns reset-zone /dev/ng64n3 -s 0")
    inject(guest, admin_success=1)
    with guest.trace("pci_nvme_io_cmd") as commands:
        assert guest.send("/dev/nvme64", via="admin", opcode=0x80, nsid=3, len=0)["res"] == 0
    assert not any("opc 0x79" in command for command in commands)
    guest.run(f"{write}; blkzone reset /dev/nvme64n3")


def failing_each(guest, command):
    """Run a command once for each allocation or mapping in it, which then fails."""
    failure = f"{PARAMETERS}/inject_failure"
    return guest.run(
        f"for ((n = 1; ; n++)); do echo $n >{failure}; {command}; left=$(< {failure});"
        f"((left == 0)) || break; done; echo 0 >{failure}",
        timeout=900,
    ).splitlines()


@pytest.mark.machine(Machine([Drive(properties={"dbcs": "on"})], iommu="translate"))
def test_each_allocation_and_mapping_of_probe_can_fail(guest):
    load(guest, "dedicated_queues=1 inject_host_memory=2048 io_queue_depth=8")
    unbind = f"echo {FIRST} >{DRIVER}/unbind"
    guest.run(unbind)
    with guest.iommu_traffic() as traffic:
        probes = failing_each(
            guest, f"echo {FIRST} >{DRIVER}/bind && {unbind} && echo ok || echo no"
        )
        guest.run(f"echo {FIRST} >{DRIVER}/bind")
        assert guest.send()["res"] == 0
        guest.run(unbind)
    assert probes.count("no") > 10
    assert probes.count("ok") > 10
    assert traffic.mapped == traffic.unmapped
    guest.take_log()


@pytest.mark.parametrize(
    "command",
    [
        f"{NODE} via=poll",
        f"{NODE} via=irq offset=1 len=16384 cdw12=31",
        f"{NODE} via=ioctl64 len=16384 cdw12=31 piece=512 gap=64",
        f"{NODE} via=poll fixed=1 len=16384 cdw12=31",
        "/dev/ng64n2 nsid=2 via=batch len=16384 cdw12=31 mlen=256",
        "/dev/nvme64 via=admin opcode=2 cdw10=0x7f0002 len=512",
    ],
)
def test_each_allocation_and_mapping_of_a_submission_can_fail(guest, command):
    load(guest, "use_sgl=0 map_cache_mb=1")
    with guest.iommu_traffic() as traffic:
        replies = failing_each(guest, f"send {command} 2>&1 || true")
        guest.await_close()
    for reply in replies:
        assert re.search(r'"res": (0|-12),.*"guards_intact": true|Cannot allocate memory', reply)
    assert '"res": 0' in replies[-1]
    assert len(replies) > 2
    assert traffic.mapped == traffic.unmapped
    assert guest.pinned_pages() == 0


def test_each_allocation_for_a_pool_with_vectors_on_a_partition_can_fail(guest):
    load(guest, "use_sgl=0")
    guest.run(f"set-partition add {DISK} 1 4096 65536")
    with guest.iommu_traffic() as traffic:
        replies = failing_each(guest, f"engine-cases brief batch {DISK}p1 1 2>&1 || true")
        guest.await_close()
    for reply in replies:
        assert re.search("Success|Cannot allocate memory|out of memory", reply)
    assert "Success" in replies[-1]
    assert len(replies) > 20
    assert traffic.mapped == traffic.unmapped
    assert guest.pinned_pages() == 0
    assert guest.leased_queues() == []


@pytest.mark.slow
def test_a_shortage_of_mappings_under_load_fails_commands_and_nothing_else(guest):
    load(guest)
    with under_load(guest, -errno.ENOMEM) as outcome:
        guest.run(f"for i in {{1..3000}}; do echo 1 >{PARAMETERS}/inject_failure; done")
        inject(guest, failure=0)
    assert outcome.starts == 0


@lengths(16, 64)
def test_absurd_identify_data_and_logs_leave_the_kernel_whole(guest, length):
    load(guest, "max_host_mem_size_mb=8")
    bound = 0
    for seed in range(1, length + 1):
        inject(guest, lies=seed)
        guest.attempt(f"echo 1 >{CONTROLLER}/rescan_controller; echo {FIRST} >{DRIVER}/unbind")
        bound += guest.attempt(f"echo {FIRST} >{DRIVER}/bind").status == 0
        guest.attempt(f"grep -rs . {CONTROLLER}/ >/dev/null; {RESET}")
    assert bound > 0
    guest.take_log()


@pytest.mark.parametrize(("limit_mb", "pages"), [(128, 2500), (8, 2048), (4, None)])
def test_host_memory_is_given_again_after_a_reset_and_taken_back(guest, limit_mb, pages):
    with guest.kernel_trace() as sent, guest.iommu_traffic() as traffic:
        load(guest, f"inject_host_memory=2500 max_host_mem_size_mb={limit_mb}")
        guest.run(f"echo 1 >/sys/kernel/tracing/events/ngpoll/ngpoll_submit/enable; {RESET}")
        guest.run(f"echo {FIRST} >{DRIVER}/unbind")
    settings = re.findall(r"opcode=0x09 nsid=0 cdw10=0xd cdw11=(\w+) cdw12=(\w+)", "\n".join(sent))
    assert settings == ([("0x1", hex(pages)), ("0x0", "0x0")] if pages else [])
    assert traffic.mapped == traffic.unmapped > (pages or 0) * 4096
    assert ("goes without the 5000 KiB" in guest.take_log()) == (not pages)


def test_io_waits_while_new_firmware_starts(guest):
    load(guest, "inject_paused_ms=8000")
    with guest.trace("pci_nvme_get_log") as logs, under_load(guest) as outcome:
        watcher = guest.watch_queues("paused", 8)
        raise_event(guest, FIRMWARE_STARTING)
        assert watcher.wait(60).stdout.count("paused") == 8
        guest.eventually(lambda: "paused" not in guest.read(QUEUES), "the pause's end")
    assert outcome.starts == 0
    assert sum("lid 0x3 " in log for log in logs) == 1


@pytest.mark.parametrize("event", [FIRMWARE_STARTING, INTERNAL_ERROR])
def test_firmware_that_does_not_start_and_an_internal_error_bring_a_reset(guest, event):
    load(guest, "inject_paused_ms=20000 admin_timeout=2")
    with under_load(guest, INTERRUPTED) as outcome:
        raise_event(guest, event)
        await_log(guest, "resetting the controller")
    assert outcome.starts == 1
    guest.take_log()
