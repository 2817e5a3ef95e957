# SPDX-License-Identifier: GPL-2.0
"""One result against an earlier one."""

from dataclasses import dataclass

from msgspec.structs import replace

from .. import Refusal
from ..results import Point, Result
from ..values import plural
from ..workloads import workload_text
from .flags import result_flags
from .intervals import CONFIDENCE, Ratio, Sample, looks
from .summary import Row, rows_of
from .tables import Table, figure_text

# A metric's name, and the sign of a change for the better.
METRICS = {"iops": ("IOPS", 1), "latency_ns": ("Mean latency, ns", -1)}
NOTE = (
    "A verdict goes by the tolerance and the repeats' ranges, so that it catches a loss early. "
    "A change is shown beyond chance only if its interval leaves out 0."
)


@dataclass
class Verdict:
    table: Table
    worse: int
    differences: list[str]


def _judge(metric: str, old: Row, new: Row | None, tolerance: float, rivals: int) -> list[str]:
    """A change counts if it passes the tolerance, and the two sets of repeats do not overlap."""
    (name, sign), before = METRICS[metric], old.mean(metric) or 0
    if not new:
        return ["WORSE", name, figure_text(before), "-", "not measured", "-"]
    after = new.mean(metric) or 0
    change, olds, news = after / before - 1, old.repeats[metric], new.repeats[metric]
    apart = max(news) < min(olds) or min(news) > max(olds)
    word = "better" if change * sign > 0 else "WORSE"
    word = "same" if abs(change) <= tolerance else word if apart else "unclear"
    ends = Ratio(Sample.of(news), Sample.of(olds), rivals).interval
    interval = f"{ends[0] - 1:+.1%} to {ends[1] - 1:+.1%}" if ends else "-"
    return [word, name, figure_text(before), figure_text(after), f"{change:+.1%}", interval]


def _setup(result: Result) -> dict[str, str]:
    drives = ", ".join(f"{drive.model} {drive.firmware}" for drive in result.drives)
    return (
        result.system
        | result.software
        | {
            "host": result.host,
            "drives": drives,
            "flags": " ".join(result_flags(result)),
        }
    )


def _unlabelled(point: Point) -> Point:
    return replace(point, case="")


def compare_results(baseline: Result, result: Result, tolerance: float) -> Verdict:
    new_rows: dict[Point, Row | None] = dict.fromkeys(map(_unlabelled, result.points))
    new_rows |= {_unlabelled(row.point): row for row in rows_of(result)}
    lines, unmatched, rivals = [], 0, looks(baseline) + looks(result)
    for old in rows_of(baseline):
        point = _unlabelled(old.point)
        new = new_rows.get(point)
        unmatched += point not in new_rows
        for metric in METRICS if point in new_rows else ():
            if old.mean(metric) and (metric in new.repeats if new else metric == "iops"):
                what = [point.plan, point.contender, workload_text(point.workload)]
                lines.append(what + _judge(metric, old, new, tolerance, rivals))
    if not lines:
        raise Refusal(
            "the two results have no point in common. Run the same plan on as many drives."
        )

    header = ["Plan", "Contender", "Workload", "Verdict", "Figure", "Baseline", "Now", "Change"]
    header.append(f"{CONFIDENCE:.0%} interval")
    before, after = _setup(baseline), _setup(result)
    notes = [
        f"{name} differs: {value!r} then, {after.get(name)!r} now"
        for name, value in before.items()
        if value != after.get(name)
    ]
    if unmatched:
        notes.append(f"The result lacks {plural(unmatched, 'point')} of the baseline.")
    table = Table("Against the baseline", header, lines, text_columns=5, note=NOTE)
    return Verdict(table, sum(line[3] == "WORSE" for line in lines), notes)
