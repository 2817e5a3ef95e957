# SPDX-License-Identifier: GPL-2.0
"""The one statement that a case leads with, which claims only what its repeats show."""

import math

from .intervals import CONFIDENCE, MOST_REPEATS, Ratio, Sample
from .summary import Case, Row
from .tables import AXES, figure_text

REFERENCES = ("intree-uring-cmd", "spdk-perf", "vfio")
METHOD = (
    f"A ratio is stated only if its {CONFIDENCE:.0%} interval leaves out 1. The interval comes "
    "from the repeats, and allows for the best of several figures having been picked."
)


def _ratio_text(ratio: Ratio, other: str) -> str:
    if not ratio.interval:
        return f"No difference from {other} was shown: one repeat cannot show one, and 3 may."
    if ratio.is_shown:
        low, high = ratio.interval
        # Enough digits to tell the nearer end from 1.
        digits = min(max(2, math.ceil(-math.log10(min(abs(low - 1), abs(high - 1))))), 6)
        value, least, most = (f"{each:.{digits}f}" for each in (ratio.value, low, high))
        return f"That is {value} times that of {other} ({least} to {most})."
    needed = ratio.repeats_needed
    advice = f"about {needed} repeats could" if needed else f"even {MOST_REPEATS} repeats would not"
    return f"No difference from {other} was shown; {advice} tell."


def conclusion(case: Case, looks: int) -> str:
    """The best of ngpoll's rows, or of all if it has none, beside the usual yardsticks."""
    metric, what, choose = {
        "latency": ("latency_ns", "µs of mean latency", min),
        "cpu": ("cpu_ns", "ns of CPU per I/O", min),
    }.get(next(iter(case.plan.charts), ""), ("iops", "IOPS", max))

    def figure(row: Row) -> float:
        return row.mean(metric) or 0

    shown = [row for row in case.rows if figure(row)]
    if not shown:
        return "No run gave this figure."
    leaders = [row for row in shown if row.contender.driver == "ngpoll"] or shown
    lead = choose(leaders, key=figure)
    entrants = {*REFERENCES, *(row.contender.name for row in leaders)}
    rivals = looks * sum(row.contender.name in entrants for row in case.all_rows)

    where = f" at {AXES[case.plan.x].lower()} {case.x(lead)}" if case.plan.x else ""
    value = figure_text(figure(lead) / (1000 if metric == "latency_ns" else 1))
    sentences = [f"{lead.contender.title}: {value} {what}{where}."]
    for name in REFERENCES:
        rows = [row for row in shown if row.contender.name == name != lead.contender.name]
        if rows:
            other = choose(rows, key=figure)
            ratio = Ratio(Sample.of(lead.repeats[metric]), Sample.of(other.repeats[metric]), rivals)
            sentences.append(_ratio_text(ratio, other.contender.title))
    return " ".join(sentences)
