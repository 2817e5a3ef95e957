# SPDX-License-Identifier: GPL-2.0
"""Results without the hosts' names and the drives' serial numbers, wherever in them those are."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from ..results import Result

# udev's links by a unique ID, one of which has the serial number in hexadecimal.
UNIQUE_LINK = re.compile(r"nvme-(eui|nvme|uuid)\.[\w-]+")


def _aliases(results: list[Result]) -> dict[str, str]:
    aliases: dict[str, str] = {}
    for number, host in enumerate(dict.fromkeys(result.host for result in results), 1):
        short = host.partition(".")[0]
        # A device-mapper name in the kernel's command line doubles the dashes.
        aliases |= dict.fromkeys((short, short.replace("-", "--"), host), f"host{number}")
    for result in results:
        for number, drive in enumerate(result.drives, 1):
            # udev's links have underscores for spaces.
            names = (drive.serial, drive.serial.replace(" ", "_"))
            aliases |= dict.fromkeys(names, f"drive{number}")
    return {name.lower(): alias for name, alias in aliases.items() if name}


def _without_names(result: Result, hide: Callable[[str], str]) -> Result:
    def in_facts(facts: dict[str, str]) -> dict[str, str]:
        return {name: hide(value) for name, value in facts.items()}

    return replace(
        result,
        host=hide(result.host),
        command=list(map(hide, result.command)),
        system=in_facts(result.system),
        software=in_facts(result.software),
        tuning={driver: in_facts(facts) for driver, facts in result.tuning.items()},
        drives=[replace(drive, serial="", model=hide(drive.model)) for drive in result.drives],
        plans=[
            replace(each, name=hide(each.name), title=hide(each.title), source=hide(each.source))
            for each in result.plans
        ],
        points=[
            replace(each, plan=hide(each.plan), case=hide(each.case)) for each in result.points
        ],
        skipped=list(map(hide, result.skipped)),
        runs=[
            replace(run, cause=hide(run.cause), commands=[list(map(hide, c)) for c in run.commands])
            for run in result.runs
        ],
    )


def anonymous(results: list[Result]) -> list[Result]:
    """The hosts become host1, host2 and so on."""
    aliases = _aliases(results)
    names = "|".join(map(re.escape, sorted(aliases, key=len, reverse=True))) or "(?!)"
    pattern = re.compile(rf"(?<![a-z0-9])({names})(?![a-z0-9])", re.I | re.A)

    def hide(text: str) -> str:
        return pattern.sub(lambda name: aliases[name[0].lower()], UNIQUE_LINK.sub("DRIVE", text))

    return [_without_names(result, hide) for result in results]
