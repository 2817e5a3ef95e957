# SPDX-License-Identifier: GPL-2.0
"""The module's parameter drive_queues, which holds the queue counts of single drives."""

import fcntl
import re
from collections.abc import Iterable
from pathlib import Path

from .drives import Drive
from .values import Kind, parse

PARAMETER = Path("/sys/module/ngpoll/parameters/drive_queues")
# By the names poll_queues and dedicated_queues.
Counts = dict[str, int]


def _entries() -> list[str]:
    return "".join(PARAMETER.read_text().split()).split(",") if PARAMETER.exists() else []


def chosen(drive: Drive) -> Counts:
    own = [entry for entry in _entries() if entry.startswith(f"{drive.address}:")]
    found = re.findall(r":(\w+)=([^:]+)", "".join(entry[len(drive.address) :] for entry in own))
    return {name: parse(Kind.COUNT, count) for name, count in found}


def text_with(drives: Iterable[Drive], counts: Counts) -> str:
    """The parameter with just `counts` for `drives`. Of two entries, the later one counts."""
    prefixes = tuple(f"{drive.address}:" for drive in drives)
    settings = ":".join(f"{name}={count}" for name, count in counts.items())
    others = [entry for entry in _entries() if entry and not entry.startswith(prefixes)]
    return ",".join(others + [prefix + settings for prefix in prefixes if counts])


def choose(drive: Drive, counts: Counts) -> None:
    """For the drive's next bindings. Two binds may run at once."""
    with PARAMETER.open("w") as parameter:
        fcntl.flock(parameter, fcntl.LOCK_EX)
        parameter.write(text_with([drive], counts) + "\n")


def amend(drive: Drive, counts: Counts) -> Counts:
    """Choose `counts`, and keep the drive's other ones. Returns what was chosen before."""
    before = chosen(drive)
    choose(drive, before | counts)
    return before


def not_granted(drive: Drive, counts: Counts) -> Counts:
    """What the drive has, for each of `counts` that it does not have."""
    granted = {name: int(drive.fact(name) or 0) for name in counts}
    return {name: count for name, count in granted.items() if count != counts[name]}
