# SPDX-License-Identifier: GPL-2.0
"""The command line."""

import json
import os
import sys
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from . import Refusal, options, queue_counts
from .binding import DRIVERS, move
from .drives import Drive, all_drives, complete_drive, find_drive
from .lock import system_lock
from .usage import sees_all_users, users_of
from .values import Kind

QUEUE_COUNT = options.number(Kind.COUNT, 0, 65535)
# Imported only when they are used, since some take a second to load.
LATE_COMMANDS = {
    "compare": ".compare.command",
    "doctor": ".doctor",
    "one-core-peak": ".peak",
    "report": ".report.command",
    "top": ".top.command",
}


class Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return sorted([*self.commands, *LATE_COMMANDS])

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in LATE_COMMANDS:
            return self.commands.get(name)
        module = import_module(LATE_COMMANDS[name], __package__)
        command: click.Command = getattr(module, name.replace("-", "_"))
        return command

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (Refusal, OSError) as error:
            click.echo(f"ngpoll: {error}", err=True)
            sys.exit(1)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@options.version
def main() -> None:
    """Move NVMe drives between the in-tree driver, ngpoll and vfio-pci, and watch and compare them.

    A DRIVE is a PCI address, a node or its name, a link to a node, or a serial number.
    """


def nodes_of(drive: Drive) -> list[str]:
    controller = drive.controller
    devices = [controller, *drive.generic_nodes, *drive.disks] if controller else []
    return [f"/dev/{device.name}" for device in devices]


def describe(drive: Drive) -> dict[str, Any]:
    users = users_of(drive)
    return {
        "address": drive.address,
        "driver": drive.driver,
        "state": drive.fact("state") or None,
        "model": drive.fact("model") or None,
        "serial": drive.fact("serial") or None,
        "numa_node": drive.numa_node,
        "nodes": nodes_of(drive),
        "in_use": bool(users) if users or sees_all_users(drive) else None,
        "users": users,
    }


def print_table(drives: list[dict[str, Any]]) -> None:
    # Importing rich takes longer than all else that this program does.
    from rich.console import Console
    from rich.table import Column, Table

    titles = ("Address", "Driver", "Model", "Serial", "Nodes", "In use")
    table = Table(*(Column(title, overflow="fold") for title in titles), box=None, pad_edge=False)
    for drive in drives:
        state = f" ({drive['state']})" if drive["state"] not in (None, "live") else ""
        cells = [drive["address"], (drive["driver"] or "none") + state, drive["model"]]
        users = "unknown without root" if drive["in_use"] is None else "\n".join(drive["users"])
        cells += [drive["serial"], "\n".join(drive["nodes"]), users]
        table.add_row(*(cell or "-" for cell in cells))
    # A drive's text is never markup, and a pipe is as wide as it needs to be.
    width = None if sys.stdout.isatty() else 1000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


@main.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
def list_drives(as_json: bool) -> None:
    """Show the drives, their drivers and what uses them."""
    drives = [describe(drive) for drive in all_drives()]
    if as_json:
        click.echo(json.dumps(drives, indent=2))
    elif drives:
        print_table(drives)
        if Path("/sys/module/ngpoll").exists() and all(d["driver"] != "ngpoll" for d in drives):
            click.echo('ngpoll is loaded, but has no drive. Give it one with "ngpoll bind DRIVE".')
    else:
        click.echo("This machine has no NVMe drive on its PCI bus.")


def move_all(names: tuple[str, ...], driver: str, counts: queue_counts.Counts) -> None:
    # Names such as nvme0 change with each move, so all are looked up first.
    for drive in dict.fromkeys([find_drive(name) for name in names]):
        # move() has a refusal of its own for other users.
        with nullcontext() if os.geteuid() else system_lock(shared=True):
            move(drive, driver, counts=counts)
        click.echo(" ".join([f"{drive.address} is bound to {driver}", *nodes_of(drive)]))
        for name, granted in queue_counts.not_granted(drive, counts).items():
            click.echo(
                f"ngpoll: {drive.address} has room for only {name}={granted}, not {counts[name]}.",
                err=True,
            )


def driver_name(text: str) -> str:
    name = text.lower().replace("_", "-")
    name = "vfio-pci" if name == "vfio" else name
    if name not in DRIVERS:
        raise click.BadParameter(f"{text!r} is not one of {', '.join(DRIVERS)}")
    return name


@main.command()
@click.argument(
    "drives", metavar="DRIVE...", nargs=-1, required=True, shell_complete=complete_drive
)
@click.option("--driver", type=driver_name, metavar="|".join(DRIVERS), default="ngpoll")
@click.option("--poll-queues", type=QUEUE_COUNT, metavar="N", help="Polled queues on each drive.")
@click.option(
    "--dedicated-queues", type=QUEUE_COUNT, metavar="N", help="Queues that programs can lease."
)
def bind(drives: tuple[str, ...], driver: str, **given: int | None) -> None:
    """Give drives to ngpoll, or to --driver. A drive in use is refused.

    A drive keeps the queue counts given here until the module is unloaded. To change them, bind
    it again.
    """
    counts = {name: count for name, count in given.items() if count is not None}
    if counts and driver != "ngpoll":
        raise click.UsageError(f"the queue counts are ngpoll's. Leave them out for {driver}.")
    move_all(drives, driver, counts)


@main.command()
@click.argument(
    "drives", metavar="DRIVE...", nargs=-1, required=True, shell_complete=complete_drive
)
def unbind(drives: tuple[str, ...]) -> None:
    """Give drives back to the in-tree driver. A drive in use is refused."""
    move_all(drives, "nvme", {})


@main.command()
def restore() -> None:
    """Undo what a killed "compare" or "one-core-peak" has changed."""
    from .journal import restore as undo

    click.echo("The system is as it was." if undo() else "There is nothing to put back.")
