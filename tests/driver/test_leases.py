# SPDX-License-Identifier: GPL-2.0
"""Dedicated queues: who gets one, what goes to it, and when it comes back."""

import errno

import pytest

from ngvm.machine import Drive, Machine, Namespace
from rig import FIRST, NOBODY, NODE, PARAMETERS, total, trace_field

MACHINE = Machine([Drive([Namespace(null=True)])])
DEDICATED = [3, 4, 5, 6]


@pytest.mark.parametrize("mode", ["poll", "irq"])
def test_a_user_leases_until_none_is_left_and_a_close_returns_one(guest, mode):
    guest.load()
    guest.run(f"chmod a+r {NODE}")
    results = guest.run(f"{NOBODY} batch-cases leases {NODE} {mode} 5").split()
    assert list(map(int, results)) == [*DEDICATED, -errno.EBUSY, -errno.EEXIST, DEDICATED[0]]
    assert guest.leased_queues() == []


def hold_leases(guest, uid, count):
    """Returns how each lease went: 0, or the error."""
    guest.run(f"chmod a+rw {NODE}")
    _, line = guest.start_and_read(f"exec setpriv --reuid {uid} hold {NODE} leases {count}")
    return [min(int(result), 0) for result in line.split()]


@pytest.mark.parametrize(
    ("parameters", "for_users"),
    [("", 4), ("poll_queues=60 dedicated_queues=4", 2)],
    ids=["by default", "on a drive with room for three"],
)
def test_users_without_privilege_leave_a_queue_for_root(guest, parameters, for_users):
    guest.load(parameters=parameters)
    assert hold_leases(guest, 1000, for_users + 1) == [0] * for_users + [-errno.EBUSY]
    assert hold_leases(guest, 1001, 1) == [-errno.EBUSY]
    assert total(guest.bench(f"--engine batch --ios 10 {NODE}"), "read") == 10
    guest.run("pkill -x hold")


def test_the_administrator_can_bound_each_users_share(guest):
    guest.load()
    guest.run(f"echo 1 >{PARAMETERS}/max_user_queues")
    for uid in (1000, 1001):
        assert hold_leases(guest, uid, 2) == [0, -errno.EDQUOT]
    assert "max_user_queues" in guest.refusal(f"setpriv --reuid 1000 ngbench --dedicated {NODE}")
    assert hold_leases(guest, 0, 2) == [0, 0]
    guest.run("pkill -x hold")


@pytest.mark.parametrize(
    ("lease", "via", "on_its_own_queue"),
    [
        ("poll", "poll", True),
        ("poll", "irq", False),
        ("poll", "ioctl", False),
        ("irq", "irq", True),
        ("irq", "ioctl", True),
        ("irq", "poll", True),
    ],
)
def test_commands_of_either_kind_complete_under_either_lease(guest, lease, via, on_its_own_queue):
    guest.load(parameters="dedicated_queues=1")
    with guest.trace("pci_nvme_io_cmd", "pci_nvme_irq_msix") as events:
        assert guest.send(via=via, lease=int(lease == "irq"))["res"] == 0
    (command,) = [event for event in events if "io_cmd" in event]
    assert (trace_field(command, "sqid") == DEDICATED[0]) == on_its_own_queue
    assert ("irq_msix" in events[-1]) == (via != "poll" or lease == "irq")


@pytest.mark.machine(Machine([Drive([Namespace(null=True)], {"max_ioqpairs": 2})]))
def test_one_queue_changes_mode_from_lease_to_lease_and_keeps_it_through_a_reset(guest):
    guest.load(parameters="poll_queues=0 dedicated_queues=1")
    with guest.trace("pci_nvme_create_cq") as events:
        for options in ("--dedicated -p0", "--engine batch -p0", "--dedicated", "--engine batch"):
            report = guest.bench(f"{options} --ios 300 {NODE}")
            assert report["ngbench"]["polled"] == ("-p0" not in options)
            assert report["ngbench"]["dedicated"]
        job = guest.start_io(f"exec ngbench --dedicated -p0 {NODE}", ios=100)
        assert guest.leased_queues() == [2]
        guest.run("nvme reset /dev/nvme64")
        job.signal("INT")
        assert job.wait().status == 0
    modes = [trace_field(event, "ien") for event in events if trace_field(event, "cqid") == 2]
    assert modes == [1, 0, 1, 1]


@pytest.mark.parametrize("options", ["--dedicated", "--dedicated -p0", "--engine batch -d2048"])
def test_a_killed_process_returns_its_queues(guest, options):
    guest.load()
    job = guest.start_io(f"exec ngbench -n4 -b512 {options} {NODE}", ios=300)
    assert guest.leased_queues() == DEDICATED
    job.signal("KILL")
    guest.eventually(lambda: guest.leased_queues() == [], "the queues to come back")
    assert total(guest.bench(f"-n4 -b512 {options} --ios 50 {NODE}"), "read") == 200
    guest.eventually(lambda: guest.pinned_pages() == 0, "the pins to go")


@pytest.mark.parametrize("via", ["poll", "batch"])
def test_a_dedicated_queues_doorbell_rings_while_another_files_backlog_is_full(guest, via):
    guest.load(parameters="io_queue_depth=8")
    lease = {"lease": 0} if via == "poll" else {}
    shared = "/sys/class/ngpoll/nvme64/queue2"
    with guest.throttled(bytes_per_second=5120):
        flood, _ = guest.flood("poll", 4096)
        with guest.trace("pci_nvme_mmio_doorbell_sq") as doorbells:
            assert guest.send(via=via, **lease)["res"] == 0
        waiting = int(guest.read(f"{shared}/backlogged")) - int(guest.read(f"{shared}/submitted"))
        guest.run(f"echo {FIRST} >/sys/bus/pci/drivers/ngpoll/unbind")
    flood.signal("KILL")
    assert waiting > 3000
    assert DEDICATED[0] in [trace_field(event, "sqid") for event in doorbells]


@pytest.mark.parametrize(
    ("driver", "parameters", "options", "message"),
    [
        (
            "ngpoll",
            "",
            "--dedicated -n5",
            "5 dedicated queues are needed on /dev/ng64n1, which has 4",
        ),
        ("ngpoll", "dedicated_queues=0", "--engine batch", "bind --dedicated-queues 1 0000:01"),
        ("nvme", "", "-u1 --dedicated", "no dedicated queues under the uring_cmd engine and the"),
        ("nvme", "", "--engine batch", f"is bound to nvme. Move it: ngpoll bind {FIRST}"),
    ],
)
def test_a_lease_that_cannot_be_had_is_refused_with_the_remedy(
    guest, driver, parameters, options, message
):
    guest.load(driver, parameters)
    assert message in guest.refusal(f"ngbench {options} {FIRST}")


@pytest.mark.machine(Machine([Drive(properties={"max_ioqpairs": 10})]))
def test_the_remedy_for_too_few_queues_is_one_that_works(guest):
    guest.load()
    bench = f"ngbench --engine batch --ios 10 {NODE}"
    assert "room for no more than 8. Each" in guest.refusal(f"{bench} -n9")
    guest.run_ngpoll(guest.refusal(f"{bench} -n8").rpartition(": ngpoll ")[2].strip())
    guest.run(f"{bench} -n8")
