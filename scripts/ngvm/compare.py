# SPDX-License-Identifier: GPL-2.0
"""make compare: every contender on the same emulated drive, in one table."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import click
from rich import box
from rich.console import Console
from rich.table import Column, Table

from .boot import DEFAULT_KERNEL, build_project, kernels
from .count import DRIVE, Cost, Counter
from .guest import CommandError, GuestError
from .machine import IOMMU_MODES


@dataclass(frozen=True)
class Contender:
    name: str
    driver: str
    engine: str
    polls: bool = True
    options: str = ""

    @property
    def command(self) -> str:
        return f"ngbench --engine {self.engine} -b512 -p{self.polls:d} {self.options} {DRIVE}"


@dataclass
class Row:
    cost: Cost
    translated: Cost
    system_calls: float
    empty_poll: float | None


INTREE = Contender("in-tree, io_uring_cmd", "nvme", "uring_cmd")
POLLER = Contender("VFIO poller", "vfio-pci", "vfio")
CONTENDERS = (
    Contender("in-tree, libaio", "nvme", "libaio", polls=False),
    Contender("in-tree, io_uring", "nvme", "uring"),
    INTREE,
    Contender("ngpoll, libaio", "ngpoll", "libaio", polls=False),
    Contender("ngpoll, io_uring", "ngpoll", "uring"),
    Contender("ngpoll, io_uring_cmd", "ngpoll", "uring_cmd"),
    Contender("ngpoll, dedicated queue", "ngpoll", "uring_cmd", options="--dedicated"),
    Contender("ngpoll, batch ring", "ngpoll", "batch"),
    POLLER,
)


def progress(text: str) -> None:
    click.echo(f"ngpoll: {text}", err=True)


def each_in_its_guest(kernel: str, iommu: str, window: int) -> Iterator[tuple[Contender, Counter]]:
    for driver, group in groupby(CONTENDERS, lambda contender: contender.driver):
        progress(f"booting a guest for the {driver} driver, with iommu={iommu}")
        with Counter(driver, kernel, iommu, window) as counter:
            for contender in group:
                place = CONTENDERS.index(contender) + 1
                progress(f"measuring {contender.name} ({place} of {len(CONTENDERS)})")
                yield contender, counter


def measure(kernel: str, iommu: str, window: int) -> dict[Contender, Row]:
    rows = {}
    for contender, counter in each_in_its_guest(kernel, iommu, window):
        cost = counter.cost(contender.command)
        rows[contender] = Row(
            cost,
            cost,
            counter.system_calls(contender.command),
            counter.empty_poll(contender.engine)
            if contender.polls and not contender.options
            else None,
        )
    if iommu != "translate":
        for contender, counter in each_in_its_guest(kernel, "translate", window):
            rows[contender].translated = counter.cost(contender.command)
    return rows


def new_table(title: str, first_column: str, *columns: str) -> Table:
    right = (Column(name, justify="right") for name in columns)
    return Table(first_column, *right, title=title, title_justify="left", box=box.MARKDOWN)


def print_table(table: Table) -> None:
    Console(width=140, highlight=False, markup=False).print(table)


def comparison(rows: dict[Contender, Row], kernel: str, iommu: str) -> Table:
    table = new_table(
        f"Cost per I/O, EMULATED (QEMU, Linux {kernels()[kernel]}, iommu={iommu})\n"
        "512-byte random reads, depth 128, batch 32, one core",
        "Contender",
        "Instructions",
        "System calls",
        "Doorbells",
        "Empty poll",
        "In-tree / this",
        "This / poller",
        "Translating",
    )
    for contender, row in rows.items():
        instructions = row.cost.instructions
        table.add_row(
            contender.name,
            f"{instructions:.0f}",
            f"{row.system_calls:.3f}",
            f"{row.cost.doorbells:.3f}",
            "-" if row.empty_poll is None else f"{row.empty_poll:.0f}",
            f"{rows[INTREE].cost.instructions / instructions:.2f}",
            f"{instructions / rows[POLLER].cost.instructions:.2f}",
            f"{row.translated.instructions:.0f}",
        )
    table.caption = (
        "The ratios are of instructions; in-tree means its io_uring_cmd. An empty poll is in "
        "instructions too, and the last column is the first behind a translating IOMMU. "
        "None of this is IOPS, or a claim about physical drives."
    )
    table.caption_justify = "left"
    return table


@click.command()
@click.option(
    "--iommu", type=click.Choice([mode for mode in IOMMU_MODES if mode != "off"]), default="pt"
)
@click.option("--ios", type=click.IntRange(1000), default=100_000, help="I/Os in each count.")
@click.option("--kernel", type=click.Choice(list(kernels())), default=DEFAULT_KERNEL)
def main(iommu: str, ios: int, kernel: str) -> None:
    """Count what an I/O costs on the in-tree driver, on ngpoll and on the VFIO poller."""
    progress("building the driver and the tools")
    build_project(kernel)
    try:
        print_table(comparison(measure(kernel, iommu, ios), kernel, iommu))
    except (GuestError, CommandError) as error:
        sys.exit(f"ngpoll: {error}")


if __name__ == "__main__":
    main()
