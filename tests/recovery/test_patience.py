# SPDX-License-Identifier: GPL-2.0
"""A trouble that passes leaves nothing behind, and holds up only what it must."""

import errno
import json

import pytest

from generate import RESET as RESET_REQUEST
from injection import FIRMWARE_STARTING, RESET, await_log, inject, load, raise_event
from ngvm.machine import Drive, Machine, Namespace
from rig import CONTROLLER, DISK, NODE, PARAMETERS, trace_field
from workload import INTERRUPTED, STARTS, under_load

BAD_SECTOR = 100_000
MACHINE = Machine([Drive([Namespace(), Namespace(bad_sector=BAD_SECTOR)])], iommu="translate")
SECOND_NODE, SECOND_DISK = "/dev/ng64n2", "/dev/nvme64n2"
MANY = 1 << 30
READ = "dd of=/dev/null bs=4k count=1 iflag=direct status=none if="
FORMAT = "send /dev/nvme64 opcode=0x80 len=0"
IDENTIFY, SET_FEATURES, CREATE_CQ = 0x06, 0x09, 0x05


def result_of(job):
    return json.loads(job.wait().stdout)["res"]


def await_loss(guest):
    guest.eventually(lambda: guest.read(f"{PARAMETERS}/inject_lost") == "0", "the loss")


def await_waiting(guest):
    guest.eventually(guest.waiting, "a command to wait")


def test_io_waits_for_a_namespace_that_is_not_ready_and_the_others_go_on(guest):
    load(guest)
    with under_load(guest, INTERRUPTED):
        inject(guest, nsid=1, not_ready=MANY)
        guest.run(f"{RESET}; {READ}{SECOND_DISK}; sleep 4", timeout=20)
        await_waiting(guest)
        inject(guest, not_ready=0)


def test_a_namespace_that_stays_away_fails_its_io_in_time_and_comes_back_by_itself(guest):
    load(guest, "admin_timeout=2")
    inject(guest, not_ready=MANY)
    guest.run(RESET)
    assert guest.send()["res"] == -errno.ENODEV
    assert "namespace 1 is still not ready" in guest.take_log()
    inject(guest, not_ready=0)
    guest.eventually(lambda: guest.send()["res"] == 0, "the namespace to return", timeout=20)


def test_a_slow_reset_does_not_use_up_the_time_that_a_namespace_has_to_be_ready(guest):
    load(guest, "admin_timeout=4")
    absent = f"{PARAMETERS}/inject_absent"
    inject(guest, nsid=1, not_ready=MANY)
    read = guest.run(
        f"{RESET}; echo {MANY} >{absent}; {RESET} & sleep 4; echo 0 >{absent}; wait;"
        f"send {NODE} & sleep 1; echo 0 >{PARAMETERS}/inject_not_ready; wait"
    )
    assert json.loads(read)["res"] == 0


def test_a_format_that_a_reset_cuts_short_leaves_no_old_blocks_in_the_cache(guest):
    load(guest, "admin_timeout=1")
    guest.store(8 << 20, b"old")
    read = f"dd if={DISK} bs=1M skip=8 count=1 status=none | tr -d '\\0'"
    inject(guest, on_admin=1, lost=1)
    output = guest.run(f"exec 3<{DISK}; {read}; {FORMAT} via=admin nsid=1; {read}")
    assert (output.count("old"), f'"res": {-errno.EINTR}' in output) == (1, True)
    guest.take_log()


def test_a_final_refusal_fails_io_at_once(guest):
    load(guest)
    inject(guest, nsid=1, final=1, not_ready=1)
    assert json.loads(guest.run(f"{RESET}; send {NODE}", timeout=20))["res"] == -errno.ENODEV
    assert "refuses to identify namespace 1" in guest.take_log()


def test_a_namespace_that_is_not_ready_at_probe_gets_its_nodes_later(guest):
    load(guest, f"inject_not_ready={MANY}")
    assert guest.nodes() == {"nvme64"}
    inject(guest, not_ready=0)
    guest.eventually(lambda: len(guest.nodes()) == 5, "the nodes", timeout=10)


def test_each_allocation_for_a_new_namespace_is_tried_again(guest):
    for nth in range(1, 100):
        guest.unload()
        load(guest, "inject_nsid=2 inject_final=1 inject_not_ready=1")
        guest.run(
            f"echo {nth} >{PARAMETERS}/inject_failure; echo 1 >{CONTROLLER}/rescan_controller"
        )
        guest.eventually(lambda: len(guest.nodes()) == 5, f"the nodes after failure {nth}", 10)
        if guest.read(f"{PARAMETERS}/inject_failure") != "0":
            break
    assert nth > 4
    guest.take_log()


def test_a_reset_and_a_scan_need_no_memory_and_no_mapping(guest):
    load(guest)
    inject(guest, shortage=1)
    guest.run(f"{RESET}; echo 1 >{CONTROLLER}/rescan_controller", timeout=20)
    inject(guest, shortage=0)
    assert guest.send()["res"] == 0


def test_a_bring_up_outwaits_a_drive_that_turns_its_commands_away(guest):
    load(guest)
    for opcode in (IDENTIFY, SET_FEATURES, CREATE_CQ):
        inject(guest, refused_opcode=opcode, refusals=MANY)
        with guest.trace(STARTS) as starts:
            guest.run(f"{RESET} & sleep 1; echo 0 >{PARAMETERS}/inject_refusals; wait $!")
        assert (len(starts), guest.send()["res"]) == (1, 0)


def test_a_block_request_outwaits_a_namespace_that_says_it_is_not_ready(guest):
    load(guest)
    inject(guest, io_not_ready=MANY)
    guest.run(f"{READ}{DISK} & sleep 1; echo 0 >{PARAMETERS}/inject_io_not_ready; wait $!")


def test_registers_that_read_as_all_ones_for_a_while_cost_nothing(guest):
    load(guest, "inject_late_ms=2500")
    with guest.trace(STARTS) as starts:
        inject(guest, absent=MANY, late=1)
        assert guest.send(via="irq")["res"] == 0
    assert (starts, guest.read(f"{CONTROLLER}/state")) == ([], "live")
    assert int(guest.read(f"{PARAMETERS}/inject_absent")) < MANY
    guest.run(f"{RESET} & sleep 1; echo 0 >{PARAMETERS}/inject_absent; wait $!")
    assert guest.send()["res"] == 0


def test_registers_that_read_as_all_ones_past_a_timeout_disable_the_drive(guest):
    load(guest, "io_timeout=1")
    inject(guest, absent=MANY, lost=1)
    assert guest.send(via="irq")["res"] == -errno.EINTR
    assert guest.read(f"{CONTROLLER}/state") == "dead"
    guest.take_log()


def lose_a_command(guest, options):
    inject(guest, lost=1)
    job = guest.start(f"send {SECOND_NODE} nsid=2 via=ioctl {options}")
    await_loss(guest)
    return job


def test_a_long_command_holds_up_no_scan_and_no_other_namespace(guest):
    load(guest)
    lost = lose_a_command(guest, "timeout_ms=4000000000")
    backlogged = f"cat {CONTROLLER}/queue*/backlogged"
    job = guest.start_io(f"exec ngbench -d8 {NODE}")
    guest.run("for i in 1 2 3; do nvme ns-rescan /dev/nvme64; done", timeout=20)
    job.signal("INT")
    assert (job.wait().status, set(guest.run(backlogged).split())) == (0, {"0"})
    assert '"res": 0' in guest.run(f"{FORMAT} via=admin nsid=1", timeout=20)

    for via in ("admin", "irq-admin"):
        with guest.trace("pci_nvme_format_set") as formats:
            held_up = guest.start(f"exec {FORMAT} via={via} nsid=2")
            guest.run(f"sleep 1; {READ}{DISK}; nvme ns-rescan /dev/nvme64", timeout=20)
            paused = guest.start(f"send {SECOND_NODE} nsid=2")
            await_waiting(guest)
            held_up.signal("KILL")
            assert held_up.wait(10).status == 137
            assert result_of(paused) == 0
        assert formats == []
    guest.run(RESET)
    assert result_of(lost) == -errno.EINTR


def test_a_rescan_that_waits_for_the_drive_can_be_killed(guest):
    load(guest)
    inject(guest, on_admin=1, lost=1)
    job = guest.start("exec nvme ns-rescan /dev/nvme64")
    await_loss(guest)
    job.signal("KILL")
    assert job.wait(20).status == 137
    guest.run(f"{READ}{DISK}; {RESET}", timeout=20)


def test_a_timeout_without_privilege_is_cut_to_ten_times_the_default(guest):
    load(guest, "io_timeout=1")
    lost = lose_a_command(guest, "timeout_ms=86400000 uid=65534")
    await_log(guest, "timed out after 10000 ms")
    guest.run(RESET)
    assert result_of(lost) == -errno.EINTR
    guest.take_log()


def test_a_format_that_a_reset_sets_free_holds_up_no_other_namespace(guest):
    load(guest)
    lost = lose_a_command(guest, "timeout_ms=4000000000")
    held_up = guest.start(f"{FORMAT} via=admin nsid=2")
    guest.run("sleep 1")
    with guest.trace("pci_nvme_identify_ns", "pci_nvme_format_set") as events:
        guest.run(RESET)
        assert (result_of(lost), result_of(held_up)) == (-errno.EINTR, 0)
    assert ["format" in event for event in events[:3]] == [False, False, True]


def test_a_reset_is_refused_during_a_commit_that_activates_firmware(guest):
    load(guest, "admin_timeout=8")
    inject(guest, on_admin=1, lost=1)
    job = guest.start("send /dev/nvme64 via=admin opcode=0x10 nsid=0 cdw10=0x18 len=0")
    await_loss(guest)
    assert "busy" in guest.attempt(RESET).stderr
    assert result_of(job) == -errno.EINTR
    guest.take_log()


def test_a_reset_lets_an_admin_command_finish(guest):
    load(guest, "inject_late_ms=1000")
    inject(guest, on_admin=1, late=1)
    job = guest.start(
        f"{{ until [ $(<{PARAMETERS}/inject_late) = 0 ]; do :; done; {RESET}; }} &"
        f"{FORMAT} via=irq-admin nsid=2; wait"
    )
    assert result_of(job) == 0


def test_a_reset_is_refused_while_new_firmware_starts(guest):
    load(guest, "inject_paused_ms=8000")
    reset = {"via": "request", "request": RESET_REQUEST}
    watcher = guest.watch_queues("paused")
    raise_event(guest, FIRMWARE_STARTING)
    watcher.wait()
    assert guest.send("/dev/nvme64", **reset)["res"] == -errno.EBUSY
    assert guest.send()["res"] == 0
    assert guest.send("/dev/nvme64", **reset)["res"] == 0


@pytest.mark.parametrize("no_sgl", [0, 1])
def test_lower_limits_are_adopted_and_waiting_block_requests_are_split(guest, no_sgl):
    load(guest)
    guest.run("head -c 1M /dev/urandom >/run/jobs/data")
    inject(guest, nsid=1, not_ready=MANY)
    guest.run(RESET)
    block = guest.start(f"dd if=/run/jobs/data of={DISK} bs=1M oflag=direct")
    too_long = guest.start(f"send {NODE} len=65536 cdw12=127")
    gaps = guest.start(f"send {NODE} via=irq len=2048 cdw12=3 piece=512 gap=64")
    guest.eventually(lambda: guest.waiting() >= 10, "the wait")
    with guest.trace("pci_nvme_write", "pci_nvme_map_sgl") as events:
        inject(guest, mdts=2, no_sgl=no_sgl)
        guest.run(RESET)
        inject(guest, not_ready=0)
        assert block.wait().status == 0
        assert (result_of(too_long), result_of(gaps)) == (-errno.EINVAL, -errno.EINTR * no_sgl)
    sizes = [trace_field(event, "count") for event in events if "write" in event]
    assert (max(sizes), sum(sizes)) == (16384, 1 << 20)
    assert any("sgl" in event for event in events) != no_sgl
    assert guest.stored(0, 1 << 20) == (guest.exchange / "data").read_bytes()
    guest.run("nvme ns-rescan /dev/nvme64")
    assert guest.read("/sys/block/nvme64n1/queue/max_hw_sectors_kb") == "16"
    sizes = [{"node": NODE, "via": "batch", "len": n * 512, "cdw12": n - 1} for n in (32, 33)]
    assert [reply["res"] for reply in guest.send_all(sizes)] == [0, -errno.EINVAL]


@pytest.mark.parametrize("options", ["-p0", "-p1"])
def test_a_failed_block_request_fails_where_batches_take_positive_errors(guest, options):
    """The debug build's blk_mq_add_to_batch() is that of Linux 6.12.16."""
    load(guest)
    job = f"--ioengine=io_uring --hipri={options[-1]} --offset={BAD_SECTOR * 512} --size=512"
    read = guest.attempt(f"fio --name=r --filename={SECOND_DISK} --direct=1 --bs=512 {job}")
    assert "io_u error" in read.stderr
    guest.take_log()


def timeouts(guest):
    files = f"{PARAMETERS}/{{io,admin}}_timeout /sys/block/nvme64n1/queue/io_timeout"
    return list(map(int, guest.run(f"cat {files}").split()))


@pytest.mark.every_kernel
def test_timeouts_that_are_not_set_are_nvme_cores_in_either_order_of_loading(guest):
    core = "modprobe nvme-core io_timeout=4294967295 admin_timeout=77"
    guest.run("modprobe -r nvme-core")
    guest.load()
    assert timeouts(guest) == [30, 60, 30_000]
    guest.run(core)
    assert timeouts(guest) == [86400, 77, 86_400_000]
    guest.switch("ngpoll")
    assert timeouts(guest) == [86400, 77, 86_400_000]
    guest.switch("ngpoll", "io_timeout=30")
    guest.run(f"modprobe -r nvme-core; {core}; modprobe -r nvme-core")
    assert timeouts(guest) == [30, 77, 30_000]


def test_a_disks_own_timeout_governs_its_requests_and_outlasts_the_parameter(guest):
    load(guest, "inject_late_ms=2600")
    guest.run(f"echo 1500 >/sys/block/nvme64n1/queue/io_timeout; echo 40 >{PARAMETERS}/io_timeout")
    assert guest.run("cat /sys/block/nvme64n*/queue/io_timeout").split() == ["1500", "40000"]
    inject(guest, late=1)
    guest.run(f"{READ}{DISK}")
    assert "timed out after 1500 ms" in guest.take_log()
