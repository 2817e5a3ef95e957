# SPDX-License-Identifier: GPL-2.0
"""make compare: the exact counts, and then "ngpoll compare" in a guest with an emulated drive."""

import shutil
import sys

import click

from ngpoll import results
from ngpoll.report.command import write_report

from . import costs, picture, programs, spdk
from .boot import DEFAULT_KERNEL, MODULE, PROJECT, build_project, kernels
from .count import DEADLINE_SECONDS, DRIVE, Counter
from .guest import CommandError, GuestError
from .output import print_table, progress

OUTPUT = PROJECT / "build/compare"
# A second of the guest's is a billion instructions, which take the emulator many.
HARNESS = (
    f"ngpoll compare --module {MODULE} --no-html "
    f"--ramp 10ms --runtime 100ms --repeats 3 --output /run/jobs/result.json {DRIVE}"
)


def count_contenders(kernel: str, ios: int) -> None:
    if spdk.SPDK_DIR and not spdk.has_perf():
        progress("SPDK is left out, since SPDK_DIR has no build/bin/spdk_nvme_perf; build that")
    rows = costs.measure(kernel, ios)
    print_table(costs.comparison(rows, kernel))
    counts = {contender: row.cost.instructions for contender, row in rows.items()}
    picture.draw(counts, f"{costs.WORKLOAD}\n{costs.method(kernel)}", OUTPUT / "instructions.png")


def run_harness(kernel: str, iommu: str) -> None:
    with Counter("nvme", kernel, iommu) as counter:
        job, shown = counter.run_when_idle(HARNESS), 0

        def has_ended() -> bool:
            nonlocal shown
            text = job.stderr.read_text()
            click.echo(text[shown:], nl=False, err=True)
            shown = len(text)
            return not job.running()

        counter.guest.wait_until(has_ended, "the comparison", DEADLINE_SECONDS)
        if job.wait().status:
            raise CommandError(f"the comparison failed\n{job.wait().stdout}")
        shutil.copy(counter.guest.exchange / "result.json", OUTPUT)
    write_report([results.load(OUTPUT / "result.json")], terminal=True, html=OUTPUT / "report.html")
    click.echo("The guest runs one instruction each ns, so its CPU time counts instructions.\n")


@click.command()
@click.option(
    "--iommu", type=click.Choice(programs.IOMMUS), default="translate", help="For the HTML report."
)
@click.option("--ios", type=click.IntRange(1000), default=100_000, help="I/Os in each count.")
@click.option("--kernel", type=click.Choice(list(kernels())), default=DEFAULT_KERNEL)
@click.option("--counts/--no-counts", default=True, help="Count from outside the guest as well.")
def main(iommu: str, ios: int, kernel: str, counts: bool) -> None:
    """Measure what an I/O costs on the in-tree driver, on ngpoll and on the VFIO poller."""
    progress("building the driver and the tools")
    build_project(kernel)
    OUTPUT.mkdir(exist_ok=True)
    try:
        if counts:
            pairs = programs.measure(programs.HEADLINE, kernel, ios)
            print_table(programs.comparison(pairs, kernel))
            count_contenders(kernel, ios)
        run_harness(kernel, iommu)
    except (GuestError, CommandError) as error:
        sys.exit(f"ngpoll: {error}")
    progress(f"the report is {OUTPUT.relative_to(PROJECT)}/report.html")


if __name__ == "__main__":
    main()
