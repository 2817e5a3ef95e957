# SPDX-License-Identifier: GPL-2.0
"""A report for a terminal, as Markdown and as CSV. Each keeps others' text from acting."""

import csv
import io
import re
import sys

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable

from ..results import Workload
from ..values import printable
from .conclusions import METHOD
from .document import Document
from .tables import COLUMNS, CPU_COLUMNS, LATENCY_COLUMNS, Table

CSV_METRICS = ["iops", *COLUMNS, "busy_cpus", *LATENCY_COLUMNS, *CPU_COLUMNS]
# These come last, so that the earlier columns keep their places.
CSV_REGION = ("offset", "size")
NARROWEST_CELL = 10


def _console(width: int | None) -> Console:
    return Console(markup=False, emoji=False, highlight=False, width=width)


def print_table(table: Table) -> None:
    columns = (
        Column(
            printable(title), justify="left" if i < table.text_columns else "right", overflow="fold"
        )
        for i, title in enumerate(table.header)
    )
    shown = RichTable(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in table.rows:
        shown.add_row(*map(printable, row))
    # A pipe is as wide as it needs to be, and no terminal may squeeze a column away.
    width = _console(None).width if sys.stdout.isatty() else 1000
    _console(max(width, NARROWEST_CELL * len(table.header))).print(shown)
    print(f"{table.note}\n" if table.note else "")


def print_report(document: Document) -> None:
    if document.overview:
        print_table(document.overview)
    for section in document.sections:
        print(printable(f"== {section.title} {' '.join(section.flags).upper()}"))
        for part in section.parts:
            print("", *map(printable, (part.title, part.workload, part.conclusion)), "", sep="\n")
            for table in part.tables:
                if not table.is_detail:
                    print_table(table)
        for note in [METHOD] * bool(section.parts) + section.warnings + section.omissions:
            print(printable(note))


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~&#$!@]|:(?=\S)|(?<=www)\.)", r"\\\1", printable(text))


def _markdown_table(table: Table) -> list[str]:
    rule = ["---" if i < table.text_columns else "--:" for i in range(len(table.header))]
    rows = [map(_escaped, table.header), rule, *(map(_escaped, row) for row in table.rows)]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return [f"{_escaped(table.title)}:", lines, *[_escaped(table.note)] * bool(table.note)]


def markdown(document: Document) -> str:
    blocks = ["# NVMe comparison"]
    blocks += _markdown_table(document.overview) if document.overview else []
    for section in document.sections:
        blocks.append(f"## {_escaped(section.title)}")
        blocks += [f"> {_escaped(warning)}" for warning in section.warnings]
        for part in section.parts:
            blocks += [f"### {_escaped(part.title)}", f"**{_escaped(part.conclusion)}**"]
            blocks.append(f"Workload: {_escaped(part.workload)}.")
            blocks += [block for table in part.tables for block in _markdown_table(table)]
        if section.omissions:
            blocks += ["### Not measured", "\n".join(f"- {_escaped(n)}" for n in section.omissions)]
        blocks += ["### Set-up", _escaped(METHOD)]
        for title, text in section.recipe:
            code = "\n".join(f"    {printable(line)}" for line in text.splitlines())
            blocks += [f"{_escaped(title)}:", code]
        blocks += [block for table in section.setup for block in _markdown_table(table)]
    return "\n\n".join(blocks) + "\n"


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def comma_separated(document: Document) -> str:
    """Every point, also those that best_of leaves out of the other forms."""
    out = io.StringIO()
    # Quoted, since some spreadsheets split at semicolons too.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    fields = [name for name in Workload.__struct_fields__ if name not in CSV_REGION]
    origin = ["host", "result", "started", "models", "plan", "case", "contender"]
    summary = ["iops_min", "iops_max", "flags", "runs"]
    writer.writerow([*origin, *fields, *CSV_METRICS, *summary, *CSV_REGION])
    for section in document.sections:
        result = section.result
        for row in section.rows:
            point = row.point
            models = dict.fromkeys(drive.model for drive in result.drives[: point.workload.drives])
            cells: list[object] = [result.host, result.id, result.started, ", ".join(models)]
            cells += [point.plan, point.case, point.contender]
            cells += [getattr(point.workload, name) for name in fields]
            cells += [row.mean(metric) for metric in CSV_METRICS]
            cells += [min(row.repeats["iops"]), max(row.repeats["iops"])]
            cells += [" ".join(section.flags + row.flags), " ".join(map(str, row.runs))]
            cells += [getattr(point.workload, name) for name in CSV_REGION]
            writer.writerow(map(_cell, cells))
    return out.getvalue()
