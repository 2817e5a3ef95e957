# SPDX-License-Identifier: GPL-2.0
"""Reading the value of a command-line option."""

from collections.abc import Callable
from typing import TypeVar

import click

from .library import ffi
from .values import Kind, parse

Value = TypeVar("Value")


def explained(read: Callable[[str], Value]) -> Callable[[str], Value]:
    """click would show the wrong value, and drop what the ValueError says of it."""

    def checked(text: str) -> Value:
        try:
            return read(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return checked


def number(kind: Kind, least: int, most: int) -> Callable[[str], int]:
    return explained(lambda text: parse(kind, text, least, most))


def _print_version(context: click.Context, _parameter: click.Parameter, wanted: bool) -> None:
    if wanted and not context.resilient_parsing:
        click.echo(f"ngpoll {ffi.call('version').decode()}")
        context.exit()


version = click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version and exit.",
)
