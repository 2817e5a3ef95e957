# SPDX-License-Identifier: GPL-2.0
"""How the benchmarks print."""

import click
from rich import box
from rich.console import Console
from rich.table import Column, Table


def progress(text: str) -> None:
    click.echo(f"ngpoll: {text}", err=True)


def new_table(title: str, first_column: str, *columns: str) -> Table:
    right = (Column(name, justify="right") for name in columns)
    return Table(first_column, *right, title=title, title_justify="left", box=box.MARKDOWN)


def print_table(table: Table) -> None:
    Console(width=140, highlight=False, markup=False).print(table)
