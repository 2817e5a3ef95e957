# SPDX-License-Identifier: GPL-2.0
"""The command line."""

import json
import sys
from typing import Any

import click

from . import Refusal
from .binding import DRIVERS, move
from .drives import Drive, all_drives, attribute, find_drive
from .usage import users_of


class Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (Refusal, OSError) as error:
            click.echo(f"ngpoll: {error}", err=True)
            sys.exit(1)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
def main() -> None:
    """Move NVMe drives between the in-tree driver, ngpoll and vfio-pci.

    A DRIVE is a PCI address, a node or its name, a link to a node, or a serial number.
    """


def nodes_of(drive: Drive) -> list[str]:
    controller = drive.controller
    devices = [controller, *drive.generic_nodes, *drive.disks] if controller else []
    return [f"/dev/{device.name}" for device in devices]


def describe(drive: Drive) -> dict[str, Any]:
    return {
        "address": drive.address,
        "driver": drive.driver,
        "state": drive.fact("state") or None,
        "model": drive.fact("model") or None,
        "serial": drive.fact("serial") or None,
        "numa_node": int(attribute(drive.pci_dir / "numa_node") or -1),
        "nodes": nodes_of(drive),
        "users": users_of(drive),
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
        cells += [drive["serial"], "\n".join(drive["nodes"]), "\n".join(drive["users"])]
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
    else:
        click.echo("This machine has no NVMe drive on its PCI bus.")


def move_all(names: tuple[str, ...], driver: str) -> None:
    # Names such as nvme0 change with each move, so all are looked up first.
    for drive in dict.fromkeys([find_drive(name) for name in names]):
        move(drive, driver)
        click.echo(" ".join([f"{drive.address} is bound to {driver}", *nodes_of(drive)]))


def driver_name(text: str) -> str:
    name = text.lower().replace("_", "-")
    name = "vfio-pci" if name == "vfio" else name
    if name not in DRIVERS:
        raise click.BadParameter(f"{text!r} is not one of {', '.join(DRIVERS)}")
    return name


@main.command()
@click.argument("drives", metavar="DRIVE...", nargs=-1, required=True)
@click.option("--driver", type=driver_name, metavar="|".join(DRIVERS), default="ngpoll")
def bind(drives: tuple[str, ...], driver: str) -> None:
    """Give drives to ngpoll, or to --driver. A drive in use is refused."""
    move_all(drives, driver)


@main.command()
@click.argument("drives", metavar="DRIVE...", nargs=-1, required=True)
def unbind(drives: tuple[str, ...]) -> None:
    """Give drives back to the in-tree driver. A drive in use is refused."""
    move_all(drives, "nvme")
