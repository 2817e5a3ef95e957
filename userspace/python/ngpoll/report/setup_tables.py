# SPDX-License-Identifier: GPL-2.0
"""The tables that say on what and how a result was measured, so that others can repeat it."""

import shlex

from ..results import Result
from ..values import size_text
from ..workloads import workload_text
from .summary import Row
from .tables import Table


def _drives(result: Result) -> Table:
    header = ["Address", "Model", "Serial", "Firmware", "Capacity", "LBA format", "NUMA node"]
    header += ["Link", "IOMMU", "Blocks written"]
    rows = [
        [
            f"{drive.address}/{drive.nsid}",
            drive.model,
            drive.serial or "-",
            drive.firmware,
            size_text(drive.capacity),
            f"{drive.block_size}+{drive.metadata_size}",
            str(drive.numa_node) if drive.numa_node >= 0 else "-",
            drive.link,
            drive.iommu,
            "-" if drive.written_share is None else f"{drive.written_share:.0%}",
        ]
        for drive in result.drives
    ]
    return Table("Drives", header, rows, len(header))


def _system(result: Result) -> Table:
    steps = ", ".join(each.kind for each in result.preconditioning) or "none"
    facts = result.system | {"preconditioning": steps}
    rows = [[name.replace("_", " "), value] for name, value in facts.items()]
    return Table("System", ["Fact", "Value"], rows, 2)


def _software(result: Result) -> Table:
    return Table("Software", ["Program", "Version"], list(map(list, result.software.items())), 2)


def _tuning(result: Result) -> Table:
    rows = [
        [driver, what, value]
        for driver, facts in result.tuning.items()
        for what, value in facts.items()
    ]
    return Table("Module parameters and tuning", ["Driver", "What", "Settings"], rows, 3)


def _commands(result: Result, rows: list[Row]) -> Table:
    lines = [
        [
            row.contender.title,
            f"{row.point.plan}: {workload_text(row.point.workload)}",
            ",".join(map(str, run.cpus)),
            shlex.join(command),
        ]
        for row in rows
        for run in list(row.runs.values())[:1]
        for command in run.commands
    ]
    header = ["Contender", "Workload", "CPUs", "Command"]
    note = "These are from each point's first repeat."
    return Table("The tools' command lines", header, lines, len(header), is_detail=True, note=note)


def setup_tables(result: Result, rows: list[Row]) -> list[Table]:
    """A file of an older format has nothing for some."""
    tables = [_drives(result), _system(result), _software(result), _tuning(result)]
    return [table for table in (*tables, _commands(result, rows)) if table.rows]


def recipe(result: Result) -> list[tuple[str, str]]:
    """The command and the user's own plan files, each under a title."""
    title = "The command" + ", which OVERWRITES the drives that it names" * result.writes
    command = [(title, shlex.join(result.command))] if result.command else []
    return command + [
        (f"The plan {each.name}", each.source) for each in result.plans if each.source
    ]
