# SPDX-License-Identifier: GPL-2.0
"""What a report says, whatever it is then written as. All of its strings are plain text."""

from collections import Counter
from dataclasses import dataclass

from ..results import Result
from ..values import duration_text, plural
from ..workloads import workload_text
from . import tables
from .conclusions import conclusion
from .flags import MEANINGS, flag_rows, result_flags
from .intervals import looks
from .setup_tables import recipe, setup_tables
from .summary import Case, Row, cases_of, grouped, rows_of
from .tables import Table


@dataclass
class Part:
    case: Case
    title: str
    workload: str
    conclusion: str
    tables: list[Table]


@dataclass
class Section:
    """One result file."""

    result: Result
    title: str
    rows: list[Row]
    parts: list[Part]
    warnings: list[str]
    omissions: list[str]
    setup: list[Table]
    recipe: list[tuple[str, str]]

    @property
    def flags(self) -> list[str]:
        return result_flags(self.result)


@dataclass
class Document:
    sections: list[Section]
    overview: Table | None


def _part(result: Result, case: Case) -> Part:
    plan, workloads = case.plan, [row.point.workload for row in case.rows]
    varying = [
        name
        for name in workloads[0].__struct_fields__
        if len({getattr(workload, name) for workload in workloads}) > 1
    ]
    method = (
        f"{plural(plan.repeats, 'repeat')} of {duration_text(plan.runtime_ms / 1000)}, after a "
        f"ramp of {duration_text(plan.ramp_ms / 1000)}"
    )
    if any(len(row.runs) > plan.repeats for row in case.rows):
        method += ", and more of the noisy points"
    return Part(
        case,
        f"{plan.title}: {case.label}" if case.label else plan.title,
        f"{workload_text(workloads[0], varying)}; {method}",
        conclusion(case, looks(result)),
        [*([tables.pivot(case)] if plan.x else []), *tables.details(case)],
    )


def _omissions(result: Result) -> list[str]:
    causes = Counter(
        (result.points[run.point].contender, run.outcome, run.cause)
        for run in result.runs
        if not run.figures
    )
    notes = [
        f"{name}, {plural(count, 'run')} {outcome}: {cause}"
        for (name, outcome, cause), count in sorted(causes.items())
    ]
    return notes + result.skipped


def _section(result: Result) -> Section:
    rows = rows_of(result)
    flag_rows(result, rows)
    cases = cases_of(result, rows)
    raised = {flag for case in cases for row in case.rows for flag in row.flags}
    raised.update(result_flags(result))
    warnings = [f"{name}: {meaning}" for name, meaning in MEANINGS.items() if name in raised]
    repeats = {plan.name: plan.repeats for plan in result.plans}
    planned = sum(run.repeat < repeats[result.points[run.point].plan] for run in result.runs)
    if (lacking := sum(repeats[point.plan] for point in result.points) - planned) > 0:
        warnings.append(f"unfinished: {plural(lacking, 'run')} to go. Use compare --resume.")
    return Section(
        result,
        f"{result.host}, {result.started}",
        rows,
        [_part(result, case) for case in cases],
        warnings,
        _omissions(result),
        setup_tables(result, rows),
        recipe(result),
    )


def _overview(sections: list[Section]) -> Table:
    cells = [
        [part.title, section.title, " ".join(section.flags), part.conclusion]
        for section in sections
        for part in section.parts
    ]
    by_part = grouped(cells, lambda row: row[0])
    rows = [row for group in by_part.values() for row in group]
    return Table(
        "All results", ["Experiment", "Result", "Flags", "Conclusion"], rows, text_columns=4
    )


def compose(results: list[Result]) -> Document:
    """Of several copies of one result, the most complete counts."""
    copies = grouped(results, lambda result: result.id).values()
    sections = [_section(max(same, key=lambda result: len(result.runs))) for same in copies]
    return Document(sections, _overview(sections) if len(sections) > 1 else None)
