# SPDX-License-Identifier: GPL-2.0
"""The command line of ngpoll top, and its loop."""

import itertools
import os
import select
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress

import click
import msgspec
from rich.console import Console, Group
from rich.live import Live

from .. import Refusal
from ..drives import Drive, all_drives, complete_drive, find_drive
from ..options import number
from ..values import Kind
from .activity import DriveActivity, Monitor
from .view import table_of

NO_DRIVE = 'no drive is on ngpoll. "ngpoll list" shows the drives, and "ngpoll bind" moves one.'
TITLE_LINES = 2
Readings = Iterator[list[DriveActivity]]


def _named(names: tuple[str, ...]) -> list[Drive]:
    drives = list(dict.fromkeys(map(find_drive, names)))
    for drive in drives:
        if drive.driver != "ngpoll":
            raise Refusal(
                f"{drive.address} is on {drive.driver or 'no driver'}, and only ngpoll has these "
                f"counters. Move it with: ngpoll bind {drive.address}"
            )
    if not any(drive.driver == "ngpoll" for drive in drives or all_drives()):
        raise Refusal(NO_DRIVE)
    return drives


def _readings(drives: list[Drive], seconds: float, quits: Callable[[float], object]) -> Readings:
    monitor = Monitor()
    monitor.read(drives or all_drives())
    while not quits(seconds):
        yield monitor.read(drives or all_drives())


def _q_within(seconds: float) -> bool:
    end = time.monotonic() + seconds
    while select.select([sys.stdin], [], [], max(end - time.monotonic(), 0))[0]:
        if os.read(sys.stdin.fileno(), 1).lower() in (b"q", b""):
            return True
    return False


def _show_live(console: Console, drives: list[Drive], seconds: float, every_queue: bool) -> None:
    with ExitStack() as stack:
        if keyboard := sys.stdin.isatty():
            settings = termios.tcgetattr(sys.stdin)
            stack.callback(termios.tcsetattr, sys.stdin, termios.TCSANOW, settings)
            tty.setcbreak(sys.stdin)
        live = stack.enter_context(Live(console=console, screen=True, auto_refresh=False))
        title = f"ngpoll top, every {seconds:g} s. {'q' if keyboard else 'Ctrl-C'} quits.\n"
        live.update(title, refresh=True)
        for activity in _readings(drives, seconds, _q_within if keyboard else time.sleep):
            rows = console.height - TITLE_LINES
            view = table_of(activity, every_queue, rows) if activity else NO_DRIVE
            live.update(Group(title, view), refresh=True)


@click.command()
@click.argument("names", metavar="[DRIVE...]", nargs=-1, shell_complete=complete_drive)
@click.option(
    "-d",
    "--interval",
    type=number(Kind.TIME, 100, 86_400_000),
    default="1s",
    metavar="TIME",
    help="The time that the rates are taken over (1s).",
)
@click.option(
    "-n",
    "--count",
    type=number(Kind.COUNT, 1, sys.maxsize),
    metavar="N",
    help="Print so many tables, one below the other, and end.",
)
@click.option("--all", "every_queue", is_flag=True, help="Show the idle queues too.")
@click.option("--json", "as_json", is_flag=True, help="Print one interval as JSON, and end.")
def top(
    names: tuple[str, ...], interval: int, count: int | None, every_queue: bool, as_json: bool
) -> None:
    """Watch the drives that are on ngpoll, and their queues."""
    if as_json and count:
        raise click.UsageError("--json prints one interval. Leave -n out.")
    drives, seconds = _named(names), interval / 1000
    # A drive's text and a process's name are never markup.
    console = Console(markup=False, emoji=False, highlight=False)
    with suppress(KeyboardInterrupt):
        if sys.stdout.isatty() and not (count or as_json):
            _show_live(console, drives, seconds, every_queue)
            return
        for activity in itertools.islice(
            _readings(drives, seconds, time.sleep), count or (1 if as_json else None)
        ):
            if as_json:
                click.echo(msgspec.json.format(msgspec.json.encode(activity)))
            else:
                console.print(table_of(activity, every_queue), "")
