# SPDX-License-Identifier: GPL-2.0
"""make traffic: the cache lines that an I/O writes, and its locked instructions, on two CPUs."""

import mmap
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from tempfile import NamedTemporaryFile
from typing import Any

import click
import numpy
from numpy.typing import NDArray

from .boot import BUILD, DEFAULT_KERNEL, PROJECT, build_project
from .costs import CONTENDERS, command
from .count import Counter
from .output import new_table, print_table, progress
from .symbols import Symbols

STORE = numpy.dtype([("instruction", "u8"), ("line", "u4"), ("cpu", "u2"), ("locked", "u2")])
ROOM = 60_000_000
BATCH = 32
# A line that a CPU writes less often belongs to the timer tick or to a worker, not to the I/O.
LEAST_STORES_PER_IO = 0.005
LEAST_READS = 1000
Stores = NDArray[Any]


@contextmanager
def store_log() -> Iterator[tuple[str, mmap.mmap]]:
    """Yield QEMU's -plugin option, and the log that the plugin fills."""
    plugin = BUILD / "stores.so"
    source = PROJECT / "scripts/ngvm/plugin/stores.c"
    subprocess.run(["cc", "-O2", "-Wall", "-shared", "-fPIC", "-o", plugin, source], check=True)
    with NamedTemporaryFile() as file:
        file.truncate((ROOM + 1) * STORE.itemsize)
        yield f"{plugin},log={file.name}", mmap.mmap(file.fileno(), 0)


def reads_by_cpu(stores: Stores, reads: int) -> Stores:
    """The emulator gives the CPUs unequal turns."""
    return numpy.bincount(stores["cpu"], minlength=2) * (reads / len(stores))


def record(counter: Counter, log: mmap.mmap, line: str, ios: int) -> tuple[Stores, int, Symbols]:
    """Follow `ios` reads at a time, until each CPU has made its part of them."""
    header = numpy.frombuffer(log, "u8", 2)
    with counter.stopped_under(line) as (job, symbols):
        header[:] = ROOM, 0
        reads = 0
        while True:
            reads += counter.sample(job, ios)[1]
            if header[1] == ROOM:
                sys.exit("ngpoll: the log of stores filled before both CPUs had run. Lower --ios.")
            stores = numpy.frombuffer(log, STORE, int(header[1]), STORE.itemsize)
            if min(reads_by_cpu(stores, reads)) >= LEAST_READS:
                break
        header[0] = 0
    return stores, reads, symbols


def lines_per_io(stores: Stores, reads: int) -> float:
    """Each line counts once in a batch's worth of a CPU's stores."""
    step = len(stores) * BATCH // reads
    in_order = stores["line"][numpy.argsort(stores["cpu"], kind="stable")]
    batches = in_order[: len(in_order) // step * step].reshape(-1, step)
    return float(numpy.mean([len(numpy.unique(batch)) for batch in batches])) / BATCH


def shared_stores(stores: Stores, reads: int) -> Stores:
    own_reads = reads_by_cpu(stores, reads)

    def busy_lines(cpu: int) -> Stores:
        lines, counts = numpy.unique(stores["line"][stores["cpu"] == cpu], return_counts=True)
        busy: Stores = lines[counts >= LEAST_STORES_PER_IO * own_reads[cpu]]
        return busy

    lines = numpy.intersect1d(busy_lines(0), busy_lines(1))
    shared: Stores = stores[numpy.isin(stores["line"], lines)]
    return shared


@click.command()
@click.option("--ios", type=click.IntRange(1000), default=20_000, help="I/Os to follow.")
@click.argument("names", nargs=-1, type=click.Choice([each.name for each in CONTENDERS]))
def main(ios: int, names: tuple[str, ...]) -> None:
    """Follow the named contenders, or all. Fails if ngpoll.ko shares a line."""
    build_project()
    table = new_table(
        "Memory traffic per I/O, EMULATED: a thread and a queue on each of two CPUs",
        "Contender", "Lines written", "Locked instructions", "Stores to shared lines", "By",
    )  # fmt: skip
    chosen = [each for each in CONTENDERS if not names or each.name in names]
    we_share = False
    with store_log() as (plugin, log):
        for driver, group in groupby(chosen, lambda contender: contender.driver):
            parameters = "" if driver == "vfio-pci" else "poll_queues=2"
            with Counter(
                driver, DEFAULT_KERNEL, parameters=parameters, cpus=2, plugin=plugin
            ) as counter:
                for contender in group:
                    progress(f"following {contender.title}")
                    stores, reads, symbols = record(counter, log, f"{command(contender)} -n2", ios)
                    shared = shared_stores(stores, reads)
                    writers = {symbols.at(int(at)) for at in numpy.unique(shared["instruction"])}
                    we_share |= any(owner == "ngpoll.ko" for _, _, owner in writers)
                    table.add_row(
                        contender.title,
                        f"{lines_per_io(stores, reads):.1f}",
                        f"{stores['locked'].sum() / reads:.2f}",
                        f"{len(shared) / reads:.3f}",
                        ", ".join(sorted(function for _, function, _ in writers)[:4]),
                    )
    print_table(table)
    if we_share:
        sys.exit("ngpoll: the driver writes a cache line from both CPUs")


if __name__ == "__main__":
    main()
