# SPDX-License-Identifier: GPL-2.0
"""Dedicated queues: who gets one, what goes to it, and when it comes back."""

import errno

import pytest

from ngvm.machine import Drive, Machine, Namespace
from rig import FIRST, NOBODY, NODE, total, trace_field

MACHINE = Machine([Drive([Namespace(null=True)])])
DEDICATED = [3, 4, 5, 6]


@pytest.mark.parametrize("mode", ["poll", "irq"])
def test_a_user_leases_until_none_is_left_and_a_close_returns_one(guest, mode):
    guest.load()
    guest.run(f"chmod a+r {NODE}")
    results = guest.run(f"{NOBODY} batch-cases leases {NODE} {mode} 5").split()
    assert list(map(int, results)) == [*DEDICATED, -errno.EBUSY, -errno.EEXIST, DEDICATED[0]]
    assert guest.leased_queues() == []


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


def test_one_queue_changes_mode_from_lease_to_lease_and_keeps_it_through_a_reset(guest):
    guest.load(parameters="dedicated_queues=1 poll_queues=0")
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
        refused = guest.flood("poll")
        with guest.trace("pci_nvme_mmio_doorbell_sq") as doorbells:
            assert guest.send(via=via, **lease)["res"] == 0
        waiting = int(guest.read(f"{shared}/backlogged")) - int(guest.read(f"{shared}/submitted"))
        guest.run(f"echo {FIRST} >/sys/bus/pci/drivers/ngpoll/unbind")
    assert refused > 0
    assert waiting > 60000
    assert DEDICATED[0] in [trace_field(event, "sqid") for event in doorbells]


@pytest.mark.parametrize(
    ("driver", "parameters", "options", "message"),
    [
        ("ngpoll", "", "--dedicated -n5", "no dedicated queue is left on /dev/ng64n1, which has 4"),
        ("ngpoll", "dedicated_queues=0", "--engine batch", "with dedicated_queues=1 or more"),
        ("nvme", "", "-u1 --dedicated", "no dedicated queues under the uring_cmd engine and the"),
        ("nvme", "", "--engine batch", f"is bound to nvme. Move it: ngpoll bind {FIRST}"),
    ],
)
def test_a_lease_that_cannot_be_had_is_refused_with_the_remedy(
    guest, driver, parameters, options, message
):
    guest.load(driver, parameters)
    assert message in guest.refusal(f"ngbench {options} {FIRST}")
