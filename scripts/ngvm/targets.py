# SPDX-License-Identifier: GPL-2.0
"""make targets: the project's speed and memory targets, measured in one run."""

import sys
from dataclasses import dataclass
from statistics import median

from .boot import DEFAULT_KERNEL, build_project, kernels
from .compare import new_table, print_table, progress
from .count import DRIVE, Cost, Counter
from .drivers import load_script
from .guest import Guest
from .machine import Machine

NGBENCH = f"ngbench -b512 {DRIVE}"
T_IO_URING = "/opt/fio/t/io_uring -u1 -O0 -p1 -b512 {node}"
NODES = {"nvme": "/dev/ng0n1", "ngpoll": "/dev/ng64n1"}
NEWEST_KERNEL = "7.3"
# Each I/O costs the emulator a round trip at depth 1.
SHALLOW_WINDOW = 20_000


@dataclass
class Passthrough:
    t_io_uring: Cost
    t_io_uring_depth_1: Cost
    ngbench: Cost
    empty_poll: float


def measure_passthrough(driver: str) -> Passthrough:
    progress(f"measuring the {driver} driver")
    t_io_uring = T_IO_URING.format(node=NODES[driver])
    with Counter(driver, DEFAULT_KERNEL) as counter:
        return Passthrough(
            empty_poll=counter.empty_poll("uring_cmd"),
            ngbench=counter.cost(NGBENCH),
            t_io_uring=counter.cost(t_io_uring),
            t_io_uring_depth_1=counter.cost(f"{t_io_uring} -d1", SHALLOW_WINDOW),
        )


def on_newest_kernel(driver: str) -> Cost:
    progress(f"measuring the {driver} driver on Linux {NEWEST_KERNEL}")
    build_project(NEWEST_KERNEL)
    with Counter(driver, NEWEST_KERNEL) as counter:
        return counter.cost(T_IO_URING.format(node=NODES[driver]))


def kib_per_queue() -> float:
    """The free memory that more queues take, once large I/O has filled their spare lists."""
    progress("measuring the driver's memory")
    machine = Machine(cpus=1)
    free = "sleep 1; sysctl -q vm.drop_caches=3 vm.stat_refresh=1; grep MemFree /proc/meminfo"
    # Pages on the per-CPU lists count as taken, so those lists are kept short.
    with Guest(machine, deadline=600) as guest:
        guest.run("sysctl vm.percpu_pagelist_high_fraction=1000000")

        def free_kib(polled: int, io_size: str) -> float:
            load = load_script("ngpoll", machine, f"poll_queues={polled}")
            run = f"ngbench -B0 -b{io_size} --ios 500 {DRIVE} &>/dev/null"
            script = f"{load}; {run}; {free}; rmmod ngpoll"
            return median(int(guest.run(script).split()[1]) for _ in range(3))

        free_kib(1, "128k")
        few, many, filled = free_kib(1, "512"), free_kib(61, "512"), free_kib(61, "128k")
    return (few - many) / 60 + max(many - filled, 0)


def main() -> None:
    build_project()
    intree = measure_passthrough("nvme")
    ours = measure_passthrough("ngpoll")
    progress("measuring the VFIO poller")
    with Counter("vfio-pci", DEFAULT_KERNEL) as counter:
        poller, timed_poller = counter.cost(NGBENCH), counter.cost(f"{NGBENCH} -t1")
    memory = kib_per_queue()

    table = new_table(
        f"Targets, EMULATED (QEMU, Linux {kernels()[DEFAULT_KERNEL]} unless named, iommu=pt)",
        "What", "Figures", "Result", "Target", "Met",
    )  # fmt: skip
    missed = []

    def at_most(what: str, value: float, limit: float, figures: str = "") -> None:
        row(what, figures, value, f"<= {limit:.4g}", value <= limit)

    def row(what: str, figures: str, value: float, target: str, met: bool) -> None:
        table.add_row(what, figures, f"{value:.4g}", target, "yes" if met else "NO")
        missed.extend([] if met else [what])

    def ratio(above: Cost, below: Cost) -> tuple[str, float]:
        figures = f"{above.instructions:.0f} / {below.instructions:.0f}"
        return figures, above.instructions / below.instructions

    for depth, theirs, mine, least in (
        ("128", intree.t_io_uring, ours.t_io_uring, 2.1),
        ("1", intree.t_io_uring_depth_1, ours.t_io_uring_depth_1, 2.0),
        (f"128 on {NEWEST_KERNEL}", on_newest_kernel("nvme"), on_newest_kernel("ngpoll"), 1.9),
    ):
        figures, value = ratio(theirs, mine)
        what = f"t/io_uring at depth {depth}: in-tree / ngpoll"
        row(what, figures, value, f">= {least}", value >= least)
    at_most("Doorbell writes per I/O", ours.t_io_uring.doorbells, intree.t_io_uring.doorbells)
    at_most("Instructions per empty poll", ours.empty_poll, intree.empty_poll)
    for name, driver in (("in-tree", intree), ("ngpoll", ours)):
        figures, value = ratio(driver.ngbench, driver.t_io_uring)
        at_most(f"ngbench / t/io_uring, {name}", value, 1.03, figures)
    with_latency = f"{timed_poller.instructions:.0f} with -t1"
    at_most("VFIO poller, instructions per I/O", poller.instructions, 150, with_latency)
    at_most("Driver memory per queue, KiB", memory, 512)
    print_table(table)
    if missed:
        sys.exit(f"ngpoll: missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
