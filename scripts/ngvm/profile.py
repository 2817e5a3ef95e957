# SPDX-License-Identifier: GPL-2.0
"""make profile: which functions an I/O's instructions are spent in."""

import collections
import shlex
import sys

import click

from .boot import DEFAULT_KERNEL, build_project, kernels
from .count import DRIVE, Counter
from .guest import CommandError, GuestError
from .machine import IOMMU_MODES
from .output import new_table, print_table

SMALLEST_SHOWN = 0.5


@click.command()
@click.option("--driver", type=click.Choice(["ngpoll", "nvme", "vfio-pci"]), default="ngpoll")
@click.option("--parameters", default="", help="For the driver's module.")
@click.option("--iommu", type=click.Choice(list(IOMMU_MODES)), default="pt")
@click.option("--ios", type=click.IntRange(100), default=2000, help="I/Os to follow.")
@click.option("--kernel", type=click.Choice(list(kernels())), default=DEFAULT_KERNEL)
@click.argument("command", nargs=-1)
def main(
    driver: str, parameters: str, iommu: str, ios: int, kernel: str, command: tuple[str, ...]
) -> None:
    """Profile COMMAND, which must read until it is interrupted. The default is ngbench -b512."""
    line = shlex.join(command) or f"ngbench -b512 {DRIVE}"
    build_project(kernel)
    functions: dict[tuple[str, str], float] = collections.defaultdict(float)
    try:
        with Counter(driver, kernel, iommu, parameters=parameters) as counter:
            for ((_, function, owner), _), count in counter.profile(line, ios).items():
                functions[function, owner] += count
    except (GuestError, CommandError) as error:
        sys.exit(f"ngpoll: {error}")

    table = new_table(f"Instructions per I/O, EMULATED: {line}", "Function", "In", "Instructions")
    for (function, owner), count in sorted(functions.items(), key=lambda item: -item[1]):
        if count >= SMALLEST_SHOWN:
            table.add_row(function, owner, f"{count:.1f}")
    table.add_row("All", "", f"{sum(functions.values()):.1f}")
    print_table(table)


if __name__ == "__main__":
    main()
