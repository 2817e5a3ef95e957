# SPDX-License-Identifier: GPL-2.0
"""Reasons to doubt a figure."""

from ..results import BUSY_CPUS, NOISY, Result
from .summary import Row, grouped

LEAST_WRITTEN = 0.9
LINK_SHARE = 0.8
DEEP = 32
SAME_SPEED = 0.97
IDLE_SHARE = 0.8
LEAST_OVERLAP = 0.9

MEANINGS = {
    "emulated": "The drives are emulated. The figures are not those of any physical drive.",
    "virtual": "The machine is virtual, so interrupts and doorbells cost more than on hardware.",
    "empty": "A drive is partly empty, and answers such reads without its media. Precondition it.",
    "unsteady": "Random writes had not reached a steady state.",
    "link": "The PCIe link was at least 80% full, so it set the limit and not the software.",
    "drive": "The drives probably set the limit: the CPUs had time to spare at a deep queue, or "
    "different drivers came within 3% of the best. Add drives.",
    "busy": "Other work was using the CPUs just before a run.",
    "apart": "A run's processes were measured at partly different times, so their sum is too "
    "high. Lengthen the run time.",
    "noisy": "The repeats deviate by more than 5%.",
    "short": "A run gave no CPU figure, since its tool took about as long to start and end as to "
    "measure. Lengthen the run time.",
    "parts": "The time to submit, which is sampled, came out above the whole latency. So the "
    "latency's parts are left out.",
}


def _own_flags(result: Result, row: Row) -> dict[str, bool]:
    workload = row.point.workload
    drives = result.drives[: workload.drives]
    slowest_link = min(drive.link_bytes_per_second for drive in drives)
    # The link carries reads and writes in opposite directions.
    one_way = max(workload.read_percent, 100 - workload.read_percent) / 100
    traffic = row.iops * workload.io_size * one_way / workload.drives
    cpus = min(max(len(run.cpus) for run in row.runs.values()), workload.threads)
    busy = row.mean("busy_cpus")
    figures = [run.figures for run in row.runs.values() if run.figures]
    return {
        "empty": workload.read_percent > 0
        and any(d.written_share is not None and d.written_share < LEAST_WRITTEN for d in drives),
        "unsteady": workload.writes
        and not any(each.kind == "steady" and each.reached for each in result.preconditioning),
        "link": 0 < LINK_SHARE * slowest_link <= traffic and not any(d.emulated for d in drives),
        "drive": workload.depth >= DEEP and busy is not None and busy < IDLE_SHARE * cpus,
        "busy": any(run.background_cpus >= BUSY_CPUS for run in row.runs.values()),
        "apart": any(each.overlap is not None and each.overlap < LEAST_OVERLAP for each in figures),
        "noisy": (row.spread or 0) > NOISY,
        "short": any(each.cpu is None for each in figures),
        "parts": "submission_ns" not in row.repeats
        and any(each.submission_ns is not None for each in figures),
    }


def flag_rows(result: Result, rows: list[Row]) -> None:
    for workload, rivals in grouped(rows, lambda row: row.point.workload).items():
        best = max(row.iops for row in rivals)
        drivers = {row.contender.driver for row in rivals if row.iops >= SAME_SPEED * best}
        for row in rivals:
            flags = _own_flags(result, row)
            is_tied = len(drivers) > 1 and row.iops >= SAME_SPEED * best
            flags["drive"] |= workload.depth >= DEEP and is_tied
            row.flags = [name for name, raised in flags.items() if raised]


def result_flags(result: Result) -> list[str]:
    if any(drive.emulated for drive in result.drives):
        return ["emulated"]
    return ["virtual"] * (result.system.get("virtual") == "yes")
