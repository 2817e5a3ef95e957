# SPDX-License-Identifier: GPL-2.0
"""From runs to rows: the repeats of each point taken together."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, stdev
from typing import TypeVar

from ..results import Contender, Figures, Plan, Point, Result, Run

Item = TypeVar("Item")
Key = TypeVar("Key")


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _metrics_of(figures: Figures, point: Point) -> dict[str, float | None]:
    metrics = {
        "iops": figures.iops,
        "mib_per_second": figures.iops * point.workload.io_size / 2**20,
        "latency_ns": figures.latency_ns,
        "deviation_ns": figures.deviation_ns,
        "p90_ns": figures.p90_ns,
        "p99_ns": figures.p99_ns,
        "p9999_ns": figures.p9999_ns,
    }
    # Only a sample of the submissions is timed, so their mean can exceed that of all I/Os.
    if figures.submission_ns is not None and figures.submission_ns <= (figures.latency_ns or 0):
        metrics["submission_ns"] = figures.submission_ns
        metrics["completion_ns"] = (figures.latency_ns or 0) - figures.submission_ns
    if (cpu := figures.cpu) and figures.iops:
        metrics |= {
            "cpu_ns": cpu.busy_cpus / figures.iops * 1e9,
            "busy_cpus": cpu.busy_cpus,
            "user_cpus": cpu.user_cpus,
            "system_cpus": cpu.system_cpus,
            "switches_per_io": cpu.switches_per_second / figures.iops,
        }
    return metrics


@dataclass
class Row:
    point: Point
    contender: Contender
    runs: dict[int, Run]
    """The measured ones, by their place in the result's list."""
    flags: list[str] = field(default_factory=list)

    @cached_property
    def repeats(self) -> dict[str, list[float]]:
        """Each metric's value in each run that has it."""
        repeats = defaultdict(list)
        for figures in filter(None, (run.figures for run in self.runs.values())):
            for name, value in _metrics_of(figures, self.point).items():
                if value is not None:
                    repeats[name].append(value)
        # The parts add up to the whole only if they are from the same runs.
        for part in ("submission_ns", "completion_ns"):
            if len(repeats.get(part, [])) != len(repeats.get("latency_ns", [])):
                repeats.pop(part, None)
        return dict(repeats)

    def mean(self, metric: str) -> float | None:
        return fmean(self.repeats[metric]) if metric in self.repeats else None

    @property
    def iops(self) -> float:
        return self.mean("iops") or 0

    @property
    def spread(self) -> float | None:
        """The standard deviation of the repeats' IOPS, as a share of their mean."""
        return stdev(self.repeats["iops"]) / self.iops if len(self.runs) > 1 and self.iops else None

    @property
    def window_means(self) -> Counter[int]:
        windows: Counter[int] = Counter()
        for figures in filter(None, (run.figures for run in self.runs.values())):
            windows.update(dict(figures.window_means_ns))
        return windows


@dataclass
class Case:
    """Rows that differ only in their contender and along the plan's x."""

    plan: Plan
    label: str
    rows: list[Row]
    all_rows: list[Row]
    """With those that best_of has left out."""

    def x(self, row: Row) -> int:
        return int(getattr(row.point.workload, self.plan.x)) if self.plan.x else 0

    @property
    def by_contender(self) -> dict[Contender, list[Row]]:
        return grouped(sorted(self.rows, key=self.x), lambda row: row.contender)


def rows_of(result: Result) -> list[Row]:
    """One for each point that has been measured."""
    contenders = {contender.name: contender for contender in result.contenders}
    measured = ((index, run) for index, run in enumerate(result.runs) if run.figures)
    by_point = grouped(measured, lambda pair: pair[1].point)
    return [
        Row(point, contenders[point.contender], dict(by_point[index]))
        for index, point in enumerate(result.points)
        if index in by_point
    ]


def cases_of(result: Result, rows: list[Row]) -> list[Case]:
    plans = {plan.name: plan for plan in result.plans}
    cases = [
        Case(plans[name], label, group, group)
        for (name, label), group in grouped(rows, lambda r: (r.point.plan, r.point.case)).items()
    ]
    for case in cases:
        if case.plan.best_of:
            case.rows = [
                max(rivals, key=lambda row: row.iops)
                for series in case.by_contender.values()
                for rivals in grouped(series, case.x).values()
            ]
    return cases
