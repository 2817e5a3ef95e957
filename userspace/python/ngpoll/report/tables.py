# SPDX-License-Identifier: GPL-2.0
"""A report's tables, as plain text cells."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from .summary import Case, Row, grouped

AXES = {
    "drives": "Drives",
    "cores": "Cores",
    "threads": "Threads",
    "depth": "Depth",
    "batch": "Batch",
    "io_size": "I/O size",
    "read_percent": "Read percentage",
}
# A column's title, and what its metric is divided by.
COLUMNS = {
    "mib_per_second": ("MiB/s", 1),
    "cpu_ns": ("CPU ns per I/O", 1),
    "latency_ns": ("Mean latency µs", 1000),
}
LATENCY_COLUMNS = {
    "p90_ns": ("P90 µs", 1000),
    "p99_ns": ("P99 µs", 1000),
    "p9999_ns": ("P99.99 µs", 1000),
    "deviation_ns": ("Deviation µs", 1000),
    "submission_ns": ("Submission µs", 1000),
    "completion_ns": ("Completion µs", 1000),
}
CPU_COLUMNS = {
    "user_cpus": ("User CPUs", 1),
    "system_cpus": ("System CPUs", 1),
    "switches_per_io": ("Context switches per I/O", 1),
}
PEAK_MARK = "★"


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """So many columns at the left are not numbers."""
    is_detail: bool = False
    """Another table gives its gist."""
    note: str = ""


def figure_text(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{1 if abs(value) >= 10 else 2}f}"


def _scaled(row: Row, metric: str, divisor: int) -> str:
    value = row.mean(metric)
    return figure_text(None if value is None else value / divisor)


def _over_leanest(case: Case) -> dict[int, float]:
    """CPU per I/O beyond that of the cheapest tool on the same driver and interface."""
    extra: dict[int, float] = {}
    timed = (row for row in case.rows if row.mean("cpu_ns"))
    paths = grouped(timed, lambda row: (row.contender.driver, row.contender.engine, case.x(row)))
    for rivals in paths.values():
        costs = {id(row): row.mean("cpu_ns") or 0 for row in rivals}
        if len(costs) > 1:
            extra |= {key: cost - min(costs.values()) for key, cost in costs.items()}
    return extra


def _table(case: Case, title: str, columns: dict[str, Callable[[Row], str]], note: str) -> Table:
    """A line for each row, without the columns that no row has a figure for."""
    rows = [row for series in case.by_contender.values() for row in series]
    cells = {"Contender": [row.contender.title for row in rows]}
    for axis in filter(None, (case.plan.x, case.plan.best_of)):
        cells[AXES[axis]] = [str(getattr(row.point.workload, axis)) for row in rows]
    for name, text in columns.items():
        if set(column := list(map(text, rows))) - {"-", ""}:
            cells[name] = column
    lines = list(map(list, zip(*cells.values(), strict=True)))
    return Table(title, list(cells), lines, is_detail=bool(case.plan.x), note=note)


def _figures(columns: dict[str, tuple[str, int]]) -> dict[str, Callable[[Row], str]]:
    return {
        title: partial(_scaled, metric=metric, divisor=divisor)
        for metric, (title, divisor) in columns.items()
    }


def details(case: Case) -> list[Table]:
    extra = _over_leanest(case)
    columns: dict[str, Callable[[Row], str]] = {
        "IOPS": lambda row: figure_text(row.iops),
        "Spread": lambda row: "-" if row.spread is None else f"±{row.spread:.1%}",
        "Repeats": lambda row: str(len(row.runs)),
        **_figures(COLUMNS),
        "Over leanest tool": lambda row: figure_text(extra.get(id(row))),
        "Flags": lambda row: " ".join(row.flags),
    }
    note = "Each figure is the mean of the repeats. Spread is the standard deviation of their IOPS."
    if extra:
        note += (
            ' "Over leanest tool" is the CPU ns per I/O beyond those of the cheapest benchmark '
            "program on the same driver and interface."
        )
    tables = [_table(case, "Every figure", columns, note)]
    if any(row.point.workload.latency == "detail" for row in case.rows):
        parts = "Submission and completion add up to the mean. P99 is the 99th percentile."
        latency = {"latency_ns": COLUMNS["latency_ns"]} | LATENCY_COLUMNS
        cpus = "The whole machine's, in numbers of CPUs that were busy."
        tables.append(_table(case, "Latency", _figures(latency), parts))
        tables.append(_table(case, "CPU use", _figures(CPU_COLUMNS), cpus))
    return tables


def pivot(case: Case) -> Table:
    columns = {}
    for contender, series in case.by_contender.items():
        peak = max(series, key=lambda row: row.iops)
        columns[contender.title] = {
            case.x(row): f"{PEAK_MARK} " * (row is peak) + figure_text(row.iops) for row in series
        }
    rows = [
        [str(x), *(column.get(x, "-") for column in columns.values())]
        for x in sorted({case.x(row) for row in case.rows})
    ]
    title = f"IOPS; {PEAK_MARK} marks each column's peak"
    return Table(title, [AXES[case.plan.x or "depth"], *columns], rows)
