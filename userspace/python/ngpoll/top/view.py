# SPDX-License-Identifier: GPL-2.0
"""The table of ngpoll top. It fits 80 columns."""

from collections.abc import Sequence

from rich.table import Column, Table

from ..values import plural
from .activity import DriveActivity, Load, QueueActivity

FIGURES = ("IOPS", "MiB/s", "Depth", "Waiting", "Errors")


def _short(number: float) -> str:
    """At most five characters, up to a hundred million."""
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= max(size * 0.9995, 10_000):
            return f"{number / size:.3g}{unit}"
    return f"{number:.0f}"


def _figures(load: Load) -> list[str]:
    mib = load.bytes_per_second / 2**20
    bandwidth = f"{mib:.1f}" if 0 < mib < 100 else f"{mib:.0f}"
    return [_short(load.iops), bandwidth, *map(_short, (load.depth, load.waiting, load.errors))]


def _holder(queue: QueueActivity) -> str:
    if queue.holder:
        return f"{queue.holder.name} ({queue.holder.pid})"
    return "an unknown process" if queue.leased else ""


def _kind(queue: QueueActivity) -> str:
    return "dedicated" if queue.dedicated else "polled" if queue.polled else "interrupt"


def _health(drive: DriveActivity) -> str:
    state = [] if drive.state == "live" else [drive.state]
    temperature = [] if drive.celsius is None else [f"{drive.celsius:.0f} C"]
    return ", ".join([*state, *temperature, plural(drive.resets, "reset")])


def _is_idle(queue: QueueActivity) -> bool:
    return not (queue.iops or queue.depth or queue.waiting or queue.errors or queue.leased)


def _busiest(queues: list[QueueActivity], count: int) -> list[QueueActivity]:
    return sorted(queues, key=lambda queue: (-queue.waiting, -queue.iops))[: max(count, 0)]


def table_of(drives: Sequence[DriveActivity], every_queue: bool, rows: int | None = None) -> Table:
    """In so many `rows`, the queues give way to the drives."""
    wanted = [q for drive in drives for q in drive.queues if every_queue or not _is_idle(q)]
    room = len(wanted) if rows is None else rows - 1 - len(drives)
    shown = set(map(id, wanted if len(wanted) <= room else _busiest(wanted, room - 1)))
    table = Table(
        Column("Drive, queue", no_wrap=True, min_width=14),
        *(Column(title, justify="right", no_wrap=True, min_width=5) for title in FIGURES),
        Column("Health, holder", no_wrap=True, ratio=1),
        box=None,
        padding=(0, 2, 0, 0),
        pad_edge=False,
        expand=True,
    )
    for drive in drives:
        place = drive.address.removeprefix("0000:")
        style = "bold" if drive.state == "live" else "bold red"
        table.add_row(f"{drive.name} {place}", *_figures(drive), _health(drive), style=style)
        for queue in drive.queues:
            if id(queue) in shown:
                table.add_row(f"{queue.id:4} {_kind(queue)}", *_figures(queue), _holder(queue))
    if hidden := len(wanted) - len(shown):
        table.add_row(plural(hidden, "more queue"))
    return table
