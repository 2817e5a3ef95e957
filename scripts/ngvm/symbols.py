# SPDX-License-Identifier: GPL-2.0
"""From an address in a guest to the function that it is in."""

import subprocess
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

from .guest import Guest

Symbol = tuple[int, str, str]
"""An address, the function that starts there, and the program, library or module that has it."""


def kernel_symbols(guest: Guest) -> Iterator[Symbol]:
    for line in guest.run("grep ' [tTwW] ' /proc/kallsyms").splitlines():
        address, _, name, *module = line.split()
        yield int(address, 16), name, module[0].strip("[]") + ".ko" if module else "kernel"


def file_symbols(path: str) -> Iterator[tuple[int, str]]:
    """The root is the same inside the guest and out. A stripped file has only what it exports."""
    for table in ([], ["--dynamic"]):
        listing = subprocess.run(
            ["nm", "--defined-only", *table, path], capture_output=True, text=True
        )
        for line in listing.stdout.splitlines():
            address, kind, name = line.split(" ", 2)
            if kind in "tTwW":
                yield int(address, 16), name.partition("@")[0]


def process_symbols(guest: Guest, pid: int) -> Iterator[Symbol]:
    bases: dict[str, int] = {}
    for line in guest.run(f"cat /proc/{pid}/maps").splitlines():
        span, access, _, _, _, *name = line.split()
        path, start = "".join(name), int(span.partition("-")[0], 16)
        base = bases.setdefault(path, start)
        if "x" in access:
            owner = Path(path).name
            yield start, "?", owner
            yield from ((base + offset, name, owner) for offset, name in file_symbols(path))


class Symbols:
    def __init__(self, guest: Guest, pid: int) -> None:
        self._table = sorted([(0, "?", "?"), *kernel_symbols(guest), *process_symbols(guest, pid)])

    def at(self, address: int) -> Symbol:
        return self._table[bisect_right(self._table, address, key=lambda entry: entry[0]) - 1]
