# SPDX-License-Identifier: GPL-2.0
"""The command line of ngpoll report."""

import sys
from collections.abc import Callable
from pathlib import Path

import click

from .. import Refusal, results, values
from ..options import explained
from ..results import Result
from . import text
from .anonymous import anonymous
from .document import Document, compose
from .regression import compare_results

WORSE = 3
FILE = click.Path(dir_okay=False, path_type=Path)
STANDARD_OUTPUT = Path("-")


def _html(document: Document) -> str:
    # Importing matplotlib takes longer than all else.
    from .page import html

    return html(document)


def _write(path: Path | None, render: Callable[[Document], str], document: Document) -> None:
    if path == STANDARD_OUTPUT:
        sys.stdout.write(render(document))
    elif path:
        path.write_text(render(document), "utf-8", newline="")
        click.echo(f"Wrote {path}", err=True)


def write_report(
    loaded: list[Result],
    terminal: bool,
    html: Path | None = None,
    markdown: Path | None = None,
    csv: Path | None = None,
) -> None:
    document = compose(loaded)
    if terminal:
        text.print_report(document)
    _write(markdown, text.markdown, document)
    _write(csv, text.comma_separated, document)
    _write(html, _html, document)


def _check_outputs(outputs: list[Path]) -> None:
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise Refusal("two outputs have the same name. Give each its own.")
    for path in outputs:
        if path.is_block_device() or (path.is_file() and _is_result(path)):
            raise Refusal(f"{path} is a result file or a disk. Name another file to write.")
        if not path.parent.is_dir():
            raise Refusal(f"there is no directory {path.parent}. Make it, or name another file.")


def _is_result(path: Path) -> bool:
    with path.open("rb") as file:
        return f'"{results.FORMAT}"'.encode() in file.read(4096)


def _tolerance(typed: str) -> float:
    share = float(typed.strip().removesuffix("%")) / 100
    if not 0 <= share <= 1:
        raise ValueError(f"{typed!r} is not from 0% to 100%")
    return share


@click.command()
@click.argument("files", metavar="RESULT...", nargs=-1, required=True, type=FILE)
@click.option("--html", type=FILE, help="Write one page with the charts. - is standard output.")
@click.option("--markdown", type=FILE, help="Write Markdown.")
@click.option("--csv", type=FILE, help="Write a line for each point.")
@click.option(
    "--anonymous", "hide", is_flag=True, help="Leave out the hosts' names and serial numbers."
)
@click.option("--baseline", type=FILE, help="Compare one RESULT with this earlier one.")
@click.option(
    "--tolerance",
    type=explained(_tolerance),
    metavar="PERCENT",
    default="5%",
    show_default=True,
    help="The change from the baseline that does not count.",
)
def report(
    files: tuple[Path, ...],
    baseline: Path | None,
    tolerance: float,
    hide: bool,
    **outputs: Path | None,
) -> None:
    """Show the results of "ngpoll compare", from one host or from many.

    With --baseline, the exit status is 3 if a figure has become worse.
    """
    chosen = [path for path in outputs.values() if path]
    if baseline and (len(files) > 1 or STANDARD_OUTPUT in chosen):
        raise Refusal("--baseline takes one RESULT, and prints to standard output itself.")
    _check_outputs(chosen)
    loaded = [results.load(path) for path in filter(None, (*files, baseline))]
    loaded = anonymous(loaded) if hide else loaded
    verdict = compare_results(loaded.pop(), loaded[0], tolerance) if baseline else None
    write_report(loaded, not chosen and not verdict, **outputs)
    if verdict:
        text.print_table(verdict.table)
        for difference in verdict.differences:
            click.echo(values.printable(difference))
        click.echo(f"{verdict.worse} of {len(verdict.table.rows)} figures are worse.")
        sys.exit(WORSE if verdict.worse else 0)
