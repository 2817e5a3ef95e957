# SPDX-License-Identifier: GPL-2.0
"""make targets: the project's speed and memory targets, measured in one run."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import click

from . import programs, spdk
from .boot import BUILD, DEFAULT_KERNEL, build_project, kernels
from .count import DRIVE, FREE_KIB, SHORT_PAGE_LISTS, Cost, Counter
from .drivers import load_script
from .guest import Guest
from .machine import Machine
from .output import new_table, print_table, progress

NGBENCH = f"ngbench -b512 {DRIVE}"
BATCH = "ngbench -b512 --engine batch"
DISK = "/dev/nvme64n1"
NODES = {"nvme": "/dev/ng0n1", "ngpoll": "/dev/ng64n1"}
FIO = (
    "fio --name=cost --thread --rw=randread --bs=512 --norandommap --time_based --runtime=1d "
    "--iodepth=128 --iodepth_batch_submit=32 --iodepth_batch_complete_min=32 "
    "--iodepth_batch_complete_max=128 --gtod_reduce=1"
)
NEWEST_KERNEL = "7.3"
# Each I/O costs the emulator a round trip at depth 1.
SHALLOW_WINDOW = 60_000
# Two counts of the same run differ by up to this much.
SPREAD = 1.005
# Runs of different shapes also differ in how their batches fall.
SCALE_SPREAD = 1.1


class Targets:
    def __init__(self) -> None:
        self.missed: list[str] = []
        self.table = new_table(
            f"Targets, EMULATED (QEMU, Linux {kernels()[DEFAULT_KERNEL]} and iommu=pt by default)",
            "What", "Figures", "Result", "Target", "Met",
        )  # fmt: skip

    def _judge(self, what: str, figures: str, value: float, target: str, met: bool) -> None:
        self.table.add_row(what, figures, f"{value:.4g}", target, "yes" if met else "NO")
        self.missed += [] if met else [what]

    def note(self, what: str, cost: Cost) -> None:
        self.table.add_row(what, "", f"{cost.instructions:.0f}")

    def leave_out(self, what: str, why: str) -> None:
        self.table.add_row(what, f"left out: {why}")

    def at_most(self, what: str, value: float, limit: float, figures: str = "") -> None:
        self._judge(what, figures, value, f"<= {limit:.4g}", value <= limit)

    def ratio_at_most(self, what: str, above: Cost, below: Cost, limit: float) -> None:
        self.at_most(what, above.instructions / below.instructions, limit, fraction(above, below))

    def ratio_at_least(self, what: str, above: Cost, below: Cost, least: float) -> None:
        value = above.instructions / below.instructions
        self._judge(what, fraction(above, below), value, f">= {least}", value >= least)

    def gain(self, what: str, pair: programs.Pair, least: float) -> None:
        figures = f"{pair.intree:.0f} / {pair.ngpoll:.0f}"
        self._judge(what, figures, pair.gain, f">= {least}", pair.gain >= least)


def fraction(above: Cost, below: Cost) -> str:
    return f"{above.instructions:.0f} / {below.instructions:.0f}"


@dataclass
class Passthrough:
    t_io_uring: Cost
    t_io_uring_depth_1: Cost
    ngbench: Cost
    empty_poll: float


def measure_passthrough(driver: str) -> Passthrough:
    with Counter(driver, DEFAULT_KERNEL) as counter:
        return Passthrough(
            empty_poll=counter.empty_poll("uring_cmd"),
            ngbench=counter.cost(NGBENCH),
            t_io_uring=counter.cost(programs.POLLED.command(driver)),
            t_io_uring_depth_1=counter.cost(
                f"{programs.POLLED.command(driver)} -d1", SHALLOW_WINDOW
            ),
        )


def on_both_drivers(kernel: str, iommu: str, parameters: str = "") -> tuple[Cost, Cost]:
    """What t/io_uring costs on the in-tree driver, and on ngpoll with `parameters`."""
    build_project(kernel)
    with Counter("nvme", kernel, iommu) as counter:
        theirs = counter.cost(programs.POLLED.command("nvme"))
    with Counter("ngpoll", kernel, iommu, parameters=parameters) as counter:
        return theirs, counter.cost(programs.POLLED.command("ngpoll"))


def defaults(targets: Targets) -> None:
    """Real programs, with default parameters. The newest kernel must gain alike."""
    most = {
        (programs.POLLED, "translate"): 1300,
        (programs.ORDINARY, "translate"): 2100,
        (programs.POLLED, "pt"): 1050,
        (programs.ORDINARY, "pt"): 1750,
    }
    least_gain = {
        programs.POLLED: 3.4,
        programs.ORDINARY: 2.6,
        programs.QEMU: 1.35,
        programs.BLOCK: 1.45,
    }
    for kernel in (DEFAULT_KERNEL, NEWEST_KERNEL):
        pairs = programs.measure(programs.HEADLINE, kernel)
        print_table(programs.comparison(pairs, kernel))
        for program, least in least_gain.items():
            targets.gain(f"{program.title}, lazy, on {kernel}", pairs["translate"][program], least)
        for (program, iommu), limit in most.items() if kernel == DEFAULT_KERNEL else ():
            what = f"{program.title}, {iommu}, instructions"
            targets.at_most(what, pairs[iommu][program].ngpoll, limit)


def shapes(targets: Targets) -> None:
    """Other sizes, writes, large pools and files: none may be dearer than in-tree."""
    pairs = programs.measure(programs.SHAPES, DEFAULT_KERNEL)
    print_table(programs.comparison(pairs, DEFAULT_KERNEL))
    for iommu, by_program in pairs.items():
        least = min(by_program, key=lambda program: by_program[program].gain)
        targets.gain(f"Least gain, {iommu}: {least.title}", by_program[least], 1)
    uncached = programs.count(
        programs.POOLS, "ngpoll", DEFAULT_KERNEL, "translate", parameters="lazy_unmap=0"
    )
    for program, without in uncached.items():
        cost = pairs["translate"][program].ngpoll
        what = f"{program.title}: cache / none"
        targets.at_most(what, cost / without, 1.03, f"{cost:.0f} / {without:.0f}")


def standard(targets: Targets) -> None:
    intree, ours = measure_passthrough("nvme"), measure_passthrough("ngpoll")
    for depth, theirs, mine, least in (
        ("128", intree.t_io_uring, ours.t_io_uring, 2.1),
        ("1", intree.t_io_uring_depth_1, ours.t_io_uring_depth_1, 2.0),
        (f"128 on {NEWEST_KERNEL}", *on_both_drivers(NEWEST_KERNEL, "pt"), 1.9),
    ):
        targets.ratio_at_least(
            f"t/io_uring at depth {depth}: in-tree / ngpoll", theirs, mine, least
        )
    targets.at_most("t/io_uring, instructions per I/O", ours.t_io_uring.instructions, 1050)
    targets.at_most(
        "Doorbell writes per I/O", ours.t_io_uring.doorbells, intree.t_io_uring.doorbells
    )
    targets.at_most("Instructions per empty poll", ours.empty_poll, intree.empty_poll)
    for name, driver in (("in-tree", intree), ("ngpoll", ours)):
        targets.ratio_at_most(
            f"ngbench / t/io_uring, {name}", driver.ngbench, driver.t_io_uring, 1.03
        )


def lasting(targets: Targets) -> None:
    for kernel, least in ((DEFAULT_KERNEL, 3.4), (NEWEST_KERNEL, 3.0)):
        theirs, ours = on_both_drivers(kernel, "translate", "map_cache_mb=64")
        what = f"t/io_uring, translating, map_cache_mb=64, on {kernel}: in-tree / ngpoll"
        targets.ratio_at_least(what, theirs, ours, least)
        if kernel == DEFAULT_KERNEL:
            targets.at_most("The same, instructions per I/O", ours.instructions, 1150)


def dedicated(targets: Targets) -> None:
    with Counter("ngpoll", DEFAULT_KERNEL) as counter:
        leased, shared = counter.cost(f"{NGBENCH} --dedicated"), counter.cost(NGBENCH)
    targets.ratio_at_most("Dedicated queue / shared queue", leased, shared, SPREAD)


def batch(targets: Targets) -> None:
    with Counter("vfio-pci", DEFAULT_KERNEL) as counter:
        poller, timed_poller = counter.cost(NGBENCH), counter.cost(f"{NGBENCH} -t1")
    with Counter("ngpoll", DEFAULT_KERNEL) as counter:
        plain, timed = counter.cost(f"{BATCH} {DRIVE}"), counter.cost(f"{BATCH} -t1 {DRIVE}")
        shallow = counter.cost(f"{BATCH} -t1 -d1 {DRIVE}", SHALLOW_WINDOW)
    with Counter("ngpoll", DEFAULT_KERNEL, "translate") as counter:
        translated = counter.cost(f"{BATCH} {DRIVE}")
    with Counter("ngpoll", DEFAULT_KERNEL, drive_count=8) as counter:
        drives = " ".join(counter.every_namespace())
        eight = counter.cost(f"{BATCH} -d{8 * 128} -s{8 * 32} -c{8 * 32} {drives}")

    with_latency = f"{timed_poller.instructions:.0f} with -t1"
    targets.at_most("VFIO poller, instructions per I/O", poller.instructions, 120, with_latency)
    for what, cost in (("Batch ring", plain), ("Batch ring, translating", translated)):
        over_poller = f"{cost.instructions / poller.instructions:.2f} times the poller"
        targets.at_most(what, cost.instructions, 200, over_poller)
    targets.at_most("Batch ring with -t1", timed.instructions, 350)
    targets.at_most("Batch ring at depth 1 with -t1", shallow.instructions, 1096)
    targets.ratio_at_most("Batch ring, 8 drives / one drive", eight, plain, 1.15)


def library(targets: Targets) -> None:
    """What a storage engine asks of the batch ring."""
    with Counter("ngpoll", DEFAULT_KERNEL) as counter:
        counter.guest.run(f"set-partition add {DISK} 1 {1 << 20} {8 << 30}")
        for what, command, limit in (
            ("Batch ring, into the caller's pool", f"{BATCH} --pool {DRIVE}", 220),
            ("Batch ring, on a partition", f"{BATCH} {DISK}p1", 220),
            ("Batch ring, 4 KiB writes of four vectors", f"gather-writes {DRIVE}", 450),
        ):
            targets.at_most(what, counter.instructions(command), limit)
        targets.at_most("Batch ring, an empty poll", counter.empty_poll("batch"), 170)


def iostats(targets: Targets) -> None:
    """The other groups have iostats=0. The default is 1."""
    with Counter("ngpoll", DEFAULT_KERNEL) as counter:
        for what, command, window in (
            (programs.POLLED.title, programs.POLLED.command("ngpoll"), None),
            (programs.ORDINARY.title, programs.ORDINARY.command("ngpoll"), None),
            ("Batch ring", f"{BATCH} {DRIVE}", None),
            ("Batch ring, interrupts", f"{BATCH} -p0 {DRIVE}", None),
            ("Batch ring at depth 1", f"{BATCH} -d1 {DRIVE}", SHALLOW_WINDOW),
        ):
            costs = []
            for setting in (1, 0):
                counter.guest.run(f"echo {setting} >/sys/block/nvme64n1/queue/iostats")
                costs.append(counter.cost(command, window))
            targets.ratio_at_most(f"{what}: iostats=1 / iostats=0", costs[0], costs[1], 1.05)


def bdev(targets: Targets) -> None:
    what = "bdevperf: our bdev / SPDK's own driver"
    if not spdk.SPDK_DIR:
        targets.leave_out(what, "no SPDK_DIR")
        return
    costs = []
    ours: dict[str, object] = {"name": "disk", "drive": DRIVE}
    theirs: dict[str, object] = {"name": "disk", "trtype": "pcie", "traddr": f"0000:{DRIVE}"}
    for driver, script, options in (
        ("ngpoll", spdk.configure("bdev_ngpoll_create", ours), "--no-pci"),
        ("vfio-pci", spdk.configure("bdev_nvme_attach_controller", theirs), ""),
    ):
        with Counter(driver, DEFAULT_KERNEL) as counter:
            counter.guest.run(script)
            costs.append(counter.cost(spdk.bdevperf(f"{options} -q128 -o512 -w randread -t3600")))
    targets.ratio_at_most(what, costs[0], costs[1], 1)


def block(targets: Targets) -> None:
    commands = {"io_uring": f"{NGBENCH} --engine uring", "libaio": f"{NGBENCH} --engine libaio -p0"}
    costs = {}
    for driver in ("nvme", "ngpoll"):
        with Counter(driver, DEFAULT_KERNEL) as counter:
            costs[driver] = {name: counter.cost(command) for name, command in commands.items()}
    for name in commands:
        what = f"Block node, {name}: ngpoll / in-tree"
        targets.ratio_at_most(what, costs["ngpoll"][name], costs["nvme"][name], 1)


def fio(targets: Targets) -> None:
    engine = f"{FIO} --ioengine={BUILD}/lib/ngpoll-fio.so --ngpoll_engine"
    own = f"{FIO} --ioengine=io_uring_cmd --hipri --fixedbufs --registerfiles"
    for what, driver, command in (
        ("fio's io_uring_cmd, in-tree", "nvme", f"{own} --filename={NODES['nvme']}"),
        ("fio's io_uring_cmd, ngpoll", "ngpoll", f"{own} --filename={NODES['ngpoll']}"),
        ("fio, batch", "ngpoll", f"{engine}=batch --filename={NODES['ngpoll']}"),
        ("fio, vfio", "vfio-pci", f"{engine}=vfio --filename='01\\:00.0'"),
    ):
        with Counter(driver, DEFAULT_KERNEL) as counter:
            targets.note(what, counter.cost(command))


def kib_per_queue() -> float:
    """The free memory that more queues take, once large I/O has filled their spare lists."""
    machine = Machine(cpus=1)
    with Guest(machine, deadline=600) as guest:
        guest.run(SHORT_PAGE_LISTS)

        def free_kib(polled: int, io_size: str) -> float:
            load = load_script("ngpoll", machine, f"poll_queues={polled} dedicated_queues=0")
            run = f"ngbench -B0 -b{io_size} --ios 500 {DRIVE} &>/dev/null"
            script = f"{load}; {run}; {FREE_KIB}; rmmod ngpoll"
            return median(int(guest.run(script)) for _ in range(3))

        free_kib(1, "128k")
        few, many, filled = free_kib(1, "512"), free_kib(61, "512"), free_kib(61, "128k")
    return (few - many) / 60 + max(many - filled, 0)


def memory(targets: Targets) -> None:
    targets.at_most("Driver memory per queue, KiB", kib_per_queue(), 512)


def scale_of_work(targets: Targets) -> None:
    with Counter("ngpoll", DEFAULT_KERNEL) as counter:
        for what, option, few, many in (
            ("commands", "-d", 3277, 32768),
            ("threads", "-p0 -d8 -n", 26, 256),
        ):
            usual, large = (counter.cost(f"{NGBENCH} {option}{count}") for count in (few, many))
            targets.ratio_at_most(f"Per I/O, {many} {what} / {few}", large, usual, SCALE_SPREAD)


def cost_and_loading(drives: int = 1, namespaces: int = 1) -> tuple[Cost, tuple[int, int]]:
    with Counter("ngpoll", DEFAULT_KERNEL, drive_count=drives, namespaces=namespaces) as counter:
        # One batch size for all: io_uring allocates for each command past the 128th of a batch.
        line = f"ngbench -b512 -d768 -s192 -c192 {' '.join(counter.every_namespace())}"
        return counter.cost(line), counter.loading()


def scale_of_hardware(targets: Targets, what: str, few: int, many: int) -> None:
    costs, loadings = zip(*(cost_and_loading(**{what: n}) for n in (few, many)), strict=True)
    title = f"{many} {what} / {few}"
    targets.ratio_at_most(f"Per I/O, {title}", costs[1], costs[0], SCALE_SPREAD)
    for unit, usual, large in zip(("instructions", "KiB"), *loadings, strict=True):
        growth = many / few * SCALE_SPREAD
        targets.at_most(f"Loading, {unit}, {title}", large / usual, growth, f"{large} / {usual}")


def scale(targets: Targets) -> None:
    """Ten times the load may cost ten times as much, and so as much for each I/O."""
    scale_of_work(targets)
    scale_of_hardware(targets, "drives", 3, 32)
    scale_of_hardware(targets, "namespaces", 6, 64)


GROUPS: dict[str, Callable[[Targets], None]] = {
    group.__name__: group
    for group in (
        *(defaults, shapes, standard, lasting, dedicated, batch, library, bdev),
        *(iostats, block, fio, memory, scale),
    )
}


@click.command()
@click.argument("groups", nargs=-1, type=click.Choice(list(GROUPS)))
def main(groups: tuple[str, ...]) -> None:
    """Measure the named groups of targets, or all of them. Fails if one is missed."""
    build_project()
    targets = Targets()
    for name in groups or GROUPS:
        progress(f"measuring the group {name}")
        GROUPS[name](targets)
    print_table(targets.table)
    if targets.missed:
        sys.exit(f"ngpoll: missed: {'; '.join(targets.missed)}")


if __name__ == "__main__":
    main()
