# SPDX-License-Identifier: GPL-2.0
"""How the drive's queues are shared out, and what happens when one is full."""

import pytest

from ngvm.boot import SANITIZER_KERNEL
from ngvm.machine import Drive, Machine, Namespace
from rig import DEEPEST_RING, FIRST, NODE, RING_KINDS, total, trace_field

OFFERED = 8
CPUS = 4
MACHINE = Machine([Drive([Namespace(null=True)], {"max_ioqpairs": OFFERED})], cpus=CPUS)


def load_and_list_queues(guest, parameters):
    """Return the IDs of the interrupt queues and of the polled ones, from the device's side."""
    with guest.trace("pci_nvme_create_cq") as events:
        guest.load(parameters=parameters)
    return [
        [trace_field(event, "cqid") for event in events if trace_field(event, "ien") == interrupts]
        for interrupts in (1, 0)
    ]


def queues_used(guest, command):
    with guest.trace("pci_nvme_io_cmd") as events:
        guest.run(command)
    return {trace_field(event, "sqid") for event in events}


@pytest.mark.parametrize(
    ("asked", "kept", "interrupt", "polled", "dedicated"),
    [
        (0, 0, [1, 2, 3, 4], [], []),
        (1, 2, [1, 6, 7, 8], [2], [3, 4, 5]),
        (4, 1, [1, 8], [2, 3, 4, 5], [6, 7]),
        (2, 50, [1], [2, 3], [4, 5, 6, 7, 8]),
        (50, 4, [1], [2, 3, 4, 5, 6, 7, 8], []),
    ],
)
def test_queues_are_shared_out_in_order_and_spread_over_the_cpus(
    guest, asked, kept, interrupt, polled, dedicated
):
    parameters = f"poll_queues={asked} dedicated_queues={kept}"
    assert load_and_list_queues(guest, parameters) == [interrupt, polled + dedicated]
    assert guest.read("/sys/class/ngpoll/nvme64/poll_queues") == str(len(polled))
    assert guest.read("/sys/class/ngpoll/nvme64/dedicated_queues") == str(min(kept, len(dedicated)))

    for kind, expected in (("poll", polled or interrupt), ("irq", interrupt)):
        by_cpu = [
            queues_used(guest, f"taskset -c {cpu} ring-cases burst {NODE} {kind} 8")
            for cpu in range(CPUS)
        ]
        assert all(len(used) == 1 and used <= set(expected) for used in by_cpu)
        assert len(set.union(*by_cpu)) == min(len(expected), CPUS)


@pytest.mark.parametrize(("kind", "interrupts"), [("poll", False), ("irq", True)])
def test_only_an_interrupt_ring_raises_interrupts(guest, kind, interrupts):
    guest.load()
    with guest.trace("pci_nvme_irq_msix") as events:
        guest.run(f"ring-cases burst {NODE} {kind} 64")
    assert bool(events) == interrupts


@pytest.mark.parametrize(("commands", "doorbells"), [(1, 1), (3, 1), (32, 1), (100, 4)])
def test_a_batch_rings_one_doorbell_and_a_polled_queue_acknowledges_none(
    guest, commands, doorbells
):
    def rung():
        with guest.trace("pci_nvme_mmio_doorbell_*") as events:
            guest.run(f"ring-cases burst {NODE} poll {commands}")
        return [event.split()[0] for event in events]

    guest.load()
    # The watchdog rings one more if its round falls into the submission.
    assert ["pci_nvme_mmio_doorbell_sq"] * doorbells in (rung() for _ in range(3))


@pytest.mark.parametrize("kind", RING_KINDS)
@pytest.mark.parametrize("depth", [2, 7])
def test_commands_past_a_full_queue_wait_and_keep_their_order(guest, kind, depth):
    guest.load(parameters=f"io_queue_depth={depth}")
    with guest.trace("pci_nvme_read") as events:
        results = guest.run(f"taskset -c 1 ring-cases burst {NODE} {kind} 300").split()
    assert results == ["0"] * 300
    if "sqpoll" not in kind or kind.startswith("poll"):
        assert [trace_field(event, "lba") for event in events] == list(range(300))


def test_one_interrupt_ends_the_commands_of_two_rings_each_in_its_own(guest):
    guest.load()
    guest.mask_interrupts(FIRST)
    job = guest.start_io(f"taskset -c 0 ring-cases idle-ring {NODE} irq-defer 2", ios=4)
    guest.mask_interrupts(FIRST, masked=False)
    assert job.wait(30).status == 0


def test_a_ring_that_never_polls_holds_up_no_other(guest):
    guest.load(parameters="io_queue_depth=8")
    before = guest.block_stats()["rd_operations"]
    guest.run(f"ring-cases idle-ring {NODE} poll 2000", timeout=60)
    assert guest.block_stats()["rd_operations"] == before + 4000


def leave_a_backlog(guest, kernel):
    """The sanitizer kernel needs minutes to end a deep one, and takes that for a hang."""
    return guest.flood("irq", 2048 if kernel == SANITIZER_KERNEL else DEEPEST_RING, files=2)[0]


@pytest.mark.machine(Machine())
def test_an_unbind_ends_a_full_backlog_without_sending_it(guest, kernel):
    guest.load(parameters="io_queue_depth=8")
    with guest.throttled(bytes_per_second=5120):
        flood = leave_a_backlog(guest, kernel)
        before = guest.block_stats()["rd_operations"]
        guest.run(f"echo {FIRST} >/sys/bus/pci/drivers/ngpoll/unbind")
    flood.signal("KILL")
    guest.await_close()
    assert guest.block_stats()["rd_operations"] < before + 1000


@pytest.mark.machine(Machine())
def test_a_full_backlog_that_a_format_has_outdated_ends_without_reaching_the_drive(guest, kernel):
    guest.load(parameters="io_queue_depth=8")
    with guest.throttled(bytes_per_second=5120):
        flood = leave_a_backlog(guest, kernel)
        with guest.trace("pci_nvme_read", "pci_nvme_format_set") as events:
            guest.run("send /dev/nvme64 via=admin opcode=0x80 nsid=1 cdw10=4 len=0")
            guest.eventually(lambda: not guest.waiting(), "the backlog's end")
    flood.signal("KILL")
    (formatted,) = (place for place, event in enumerate(events) if "format" in event)
    # The disk's own reads, for its partition table, are few.
    assert len(events[formatted:]) < 100
    guest.take_log()


@pytest.mark.parametrize("options", ["-b512", "-b4k -B0", "-b64k -d16", "-b64k -d16 -B0 -p0"])
def test_a_steady_load_makes_the_driver_allocate_nothing(guest, options):
    guest.load()
    trace = guest.run(
        "cd /sys/kernel/tracing; : >trace; echo 4096 >buffer_size_kb;"
        "echo 1 >events/kmem/kmalloc/enable;"
        f"taskset -c 1 ngbench {options} --ios 2000 {NODE} >/dev/null;"
        "echo 0 >events/kmem/kmalloc/enable; grep -c '\\[ngpoll\\]' trace"
    )
    # The open file, and two for each scatter list until there is one for each I/O in flight.
    assert 1 <= int(trace) <= 3 + 2 * 16


@pytest.mark.parametrize(
    "_",
    [
        pytest.param(name, marks=pytest.mark.machine(machine))
        for name, machine in {
            "one vector": Machine([Drive(properties={"msix_qsize": 1})]),
            "one queue": Machine([Drive(properties={"max_ioqpairs": 1, "mqes": 15})]),
            "legacy interrupt": Machine(iommu="off", kernel_options="pci=nomsi"),
        }.items()
    ],
)
def test_a_drive_with_few_resources_serves_both_kinds_of_ring(guest, _):
    guest.load()
    assert guest.run(f"ring-cases burst {NODE} poll 100").split() == ["0"] * 100
    report = guest.bench(f"-p0 -n2 --rw randwrite --destroy-data --verify --ios 300 {NODE}")
    assert total(report, "write") == 600
    if guest.read("/sys/class/ngpoll/nvme64/dedicated_queues") != "0":
        assert total(guest.bench(f"--engine batch -p0 --ios 300 {NODE}"), "read") == 300
