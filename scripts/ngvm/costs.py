# SPDX-License-Identifier: GPL-2.0
"""What only the emulator can count: doorbells, system calls and empty polls for each I/O."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from rich.table import Table

from ngpoll.compare.contenders import CONTENDERS as BY_NAME
from ngpoll.results import Contender

from . import spdk
from .boot import kernels
from .count import DRIVE, Cost, Counter
from .output import new_table, progress


@dataclass
class Row:
    cost: Cost
    untranslated: float
    system_calls: float
    empty_poll: float | None


CONTENDERS = [each for each in BY_NAME.values() if each.tool == "ngbench"]
SPDK = BY_NAME["spdk-perf"]
CONTENDERS += [SPDK] * spdk.has_perf()
WORKLOAD = "512-byte random reads, depth 128, batch 32, one core"
INTREE, POLLER = BY_NAME["intree-uring-cmd"], BY_NAME["vfio"]


def command(contender: Contender) -> str:
    if contender == SPDK:
        return spdk.perf("-q128 -o512 -w randread -t3600 --io-queue-size 1024")
    engine = {"dedicated": "uring_cmd --dedicated", "libaio": "libaio -p0"}
    return f"ngbench --engine {engine.get(contender.engine, contender.engine)} -b512 {DRIVE}"


def each_in_its_guest(kernel: str, iommu: str, window: int) -> Iterator[tuple[Contender, Counter]]:
    for driver, group in groupby(CONTENDERS, lambda contender: contender.driver):
        progress(f"booting a guest for the {driver} driver, with iommu={iommu}")
        with Counter(driver, kernel, iommu, window) as counter:
            for contender in group:
                place = CONTENDERS.index(contender) + 1
                progress(f"measuring {contender.title} ({place} of {len(CONTENDERS)})")
                if contender == SPDK:
                    counter.guest.run(spdk.SET_UP)
                yield contender, counter


def measure(kernel: str, window: int) -> dict[Contender, Row]:
    untranslated = {
        contender: counter.instructions(command(contender))
        for contender, counter in each_in_its_guest(kernel, "pt", window)
    }
    rows = {}
    for contender, counter in each_in_its_guest(kernel, "translate", window):
        rows[contender] = Row(
            counter.cost(command(contender)),
            untranslated[contender],
            counter.system_calls(command(contender)),
            counter.empty_poll(contender.engine)
            if contender.engine not in ("libaio", "dedicated", "spdk")
            else None,
        )
    return rows


def method(kernel: str) -> str:
    theirs = f"; {spdk.version()}" if SPDK in CONTENDERS else ""
    return f"QEMU, Linux {kernels()[kernel]}, translating IOMMU{theirs}"


def comparison(rows: dict[Contender, Row], kernel: str) -> Table:
    table = new_table(
        f"Cost per I/O, EMULATED ({method(kernel)})\n{WORKLOAD}",
        "Contender",
        "Instructions",
        "System calls",
        "Doorbells",
        "Empty poll",
        "In-tree / this",
        "This / poller",
        "iommu=pt",
    )
    for contender, row in rows.items():
        instructions = row.cost.instructions
        table.add_row(
            contender.title,
            f"{instructions:.0f}",
            f"{row.system_calls:.3f}",
            f"{row.cost.doorbells:.3f}",
            "-" if row.empty_poll is None else f"{row.empty_poll:.0f}",
            f"{rows[INTREE].cost.instructions / instructions:.2f}",
            f"{instructions / rows[POLLER].cost.instructions:.2f}",
            f"{row.untranslated:.0f}",
        )
    table.caption = (
        "The ratios are of instructions; in-tree means its io_uring_cmd. An empty poll is in "
        "instructions too, and the last column is the first with iommu=pt. "
        "None of this is IOPS, or a claim about physical drives."
    )
    table.caption_justify = "left"
    return table
