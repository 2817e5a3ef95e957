# SPDX-License-Identifier: GPL-2.0
"""From what the user asked for to a result that has its points and no runs yet."""

import os
import uuid
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from .. import Refusal
from ..results import DriveFacts, Point, Result, Workload
from ..system import describe_system
from ..topology import usable_cores
from ..values import plural, size_text
from .contenders import CONTENDERS, obstacle
from .plan_files import PlanFile, Rig, spread
from .schedule import planned_seconds

# Where a plan names none, the tool stays the same and only the path changes.
USUAL_TOOLS = ("ngbench", "spdk_nvme_perf", "bdevperf", "spdk_fio")


@dataclass
class Request:
    plans: list[PlanFile]
    contenders: list[str]
    with_spdk: bool
    quick: bool
    destroy_data: bool
    precondition: bool
    extra_ms: int | None = 0
    """For noisy points. None is half of the planned runs' time."""


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


def _misfit(workload: Workload, rig: Rig, request: Request) -> str | None:
    if workload.writes and not request.destroy_data:
        return "writing needs --destroy-data"
    if workload.drives > rig.drives:
        return f"it needs {workload.drives} drives"
    if workload.cores > rig.cores:
        return f"it needs {workload.cores} cores"
    if workload.io_size % rig.block_size:
        return f"{size_text(workload.io_size)} is not whole blocks of {size_text(rig.block_size)}"
    if workload.offset % rig.block_size:
        return f"the offset is not whole blocks of {size_text(rig.block_size)}"
    if 0 < workload.size < workload.io_size:
        return f"an I/O of {size_text(workload.io_size)} does not fit into the size"
    if 0 < rig.capacity < workload.offset + (workload.size or workload.io_size):
        return f"it reaches past the end of a drive, at {size_text(rig.capacity)}"
    return None


def _contenders(named: list[str], request: Request) -> list[str]:
    usual = [name for name, each in CONTENDERS.items() if each.tool in USUAL_TOOLS]
    return request.contenders or [
        name for name in named or usual if request.with_spdk or CONTENDERS[name].engine != "spdk"
    ]


def design(request: Request, drives: list[DriveFacts]) -> Result:
    block_size = max(drive.block_size for drive in drives)
    rig = Rig(len(drives), len(usable_cores()), block_size, min(d.capacity for d in drives))
    points: dict[Point, None] = {}
    skipped: Counter[tuple[str, str]] = Counter()
    for source in request.plans:
        plan = source.plan.name
        for case, named, workload in spread(source, rig, request.quick):
            if why := _misfit(workload, rig, request):
                skipped[plan, why] += 1
                continue
            for name in _contenders(named, request):
                if why := obstacle(CONTENDERS[name], workload):
                    skipped[f"{plan}, {name}", why] += 1
                else:
                    points[Point(plan, case, name, workload)] = None

    notes = [f"{who}: {plural(n, 'workload')} left out: {why}" for (who, why), n in skipped.items()]
    if not points:
        raise Refusal(f"there is nothing to run. {'. '.join(notes) or 'Give --spdk'}.")
    taking_part = {point.contender for point in points}
    result = Result(
        id=str(uuid.uuid4()),
        started=now(),
        host=os.uname().nodename,
        system=describe_system(),
        drives=drives,
        plans=[replace(source.plan, source=source.own_text) for source in request.plans],
        contenders=[each for name, each in CONTENDERS.items() if name in taking_part],
        points=list(points),
        skipped=notes,
        precondition=request.precondition,
        runs=[],
    )
    half = 500 * (planned_seconds(result, False) + planned_seconds(result, True))
    result.extra_ms = half if request.extra_ms is None else request.extra_ms
    return result
