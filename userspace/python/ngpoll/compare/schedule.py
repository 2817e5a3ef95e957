# SPDX-License-Identifier: GPL-2.0
"""The steps that a result still lacks, in the order in which they run."""

import math
import random
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Literal

from ..results import NOISY, Result
from .measure import TOOLS
from .precondition import FILL_PASSES, ROUND_MS, STEADY_ROUNDS

# A noisy point is run at most this many times as often as planned.
MOST_REPEATS_FACTOR = 3
# For the estimate alone.
FILL_BYTES_PER_SECOND = 1e9
BIND_SECONDS = 1
START_SECONDS = {"ngbench": 0.3, "t/io_uring": 0.8, "fio": 0.8}
SPDK_START_SECONDS = 1.5


@dataclass(frozen=True)
class Step:
    kind: Literal["bind", "fill", "steady", "measure", "review"]
    seconds: float = 0
    """What it takes on any machine."""
    chores: float = 0
    """The seconds that starting and ending it take on a usual one."""
    driver: str = ""
    point: int = 0
    repeat: int = 0
    writes: bool = False


def round_ms(result: Result) -> int:
    return min(ROUND_MS, max(plan.runtime_ms for plan in result.plans))


def _runs(result: Result, wanted: list[tuple[int, int]]) -> list[Step]:
    """A step for each point and repeat."""
    plans = {plan.name: plan for plan in result.plans}
    contenders = {contender.name: contender for contender in result.contenders}
    steps = []
    for index, repeat in wanted:
        point = result.points[index]
        plan, contender = plans[point.plan], contenders[point.contender]
        tool = TOOLS[contender.tool]
        seconds = (tool.rounded(plan.ramp_ms) + tool.rounded(plan.runtime_ms)) / 1000
        starts = 1 if tool.ramps or not plan.ramp_ms else 2
        chores = starts * START_SECONDS.get(contender.tool, SPDK_START_SECONDS)
        steps.append(
            Step("measure", seconds, chores, contender.driver, index, repeat, point.workload.writes)
        )
    return steps


def _planned(result: Result, writes: bool) -> list[Step]:
    repeats = {plan.name: plan.repeats for plan in result.plans}
    wanted = [
        (index, repeat)
        for index, point in enumerate(result.points)
        if point.workload.writes == writes
        for repeat in range(repeats[point.plan])
    ]
    return _runs(result, wanted)


def planned_seconds(result: Result, writes: bool) -> float:
    return sum(step.seconds for step in _planned(result, writes))


def _still_due(result: Result, steps: list[Step]) -> list[Step]:
    """Each repeat begins with another driver and shuffles its runs, so drift favours nobody."""
    drivers = list(dict.fromkeys(contender.driver for contender in result.contenders))
    done = {(run.point, run.repeat) for run in result.runs}
    due = [step for step in steps if (step.point, step.repeat) not in done]
    random.Random(result.id).shuffle(due)
    return sorted(
        due, key=lambda s: (s.repeat, (drivers.index(s.driver) - s.repeat) % len(drivers))
    )


def extra_runs(result: Result, writes: bool) -> list[Step]:
    """More repeats of the noisy points, in turns, for as long as result.extra_ms allows.

    Only the planned repeats decide. To stop once a difference shows would find false ones.
    """
    repeats = {plan.name: plan.repeats for plan in result.plans}
    iops, made = defaultdict(list), []
    for run in result.runs:
        point = result.points[run.point]
        if point.workload.writes and not writes:
            # The drives are no longer as they were for the planned reads.
            return []
        if point.workload.writes == writes and run.repeat >= repeats[point.plan]:
            made.append((run.point, run.repeat))
        elif point.workload.writes == writes and run.figures and run.figures.iops:
            iops[run.point].append(run.figures.iops)
    spreads = {index: stdev(seen) / fmean(seen) for index, seen in iops.items() if len(seen) > 1}
    turns = [
        (turn, -spread, index, planned + turn)
        for index, spread in spreads.items()
        if spread > NOISY and (planned := repeats[result.points[index].plan])
        for turn in range((MOST_REPEATS_FACTOR - 1) * planned)
    ]
    own, other = planned_seconds(result, writes), planned_seconds(result, not writes)
    spent = sum(step.seconds for step in _runs(result, made))
    left, chosen = result.extra_ms / 1000 * own / (own + other) - spent, []
    wanted = [(index, repeat) for _, _, index, repeat in sorted(turns)]
    for step in _runs(result, [pair for pair in wanted if pair not in made]):
        if step.seconds <= left or math.isclose(step.seconds, left):
            left -= step.seconds
            chosen.append(step)
    return _still_due(result, chosen)


def with_binds(result: Result, work: list[Step], driver: str = "") -> list[Step]:
    """`driver` has the drives at first."""
    steps = []
    for step in work:
        if step.driver not in ("", driver):
            driver = step.driver
            steps.append(Step("bind", 0, BIND_SECONDS * len(result.drives), driver))
        steps.append(step)
    return steps


def remaining_steps(result: Result) -> list[Step]:
    """Reads come first, since random writes leave a drive slower for long."""
    work = []
    if result.precondition and not result.preconditioning:
        seconds = FILL_PASSES * max(d.capacity for d in result.drives) / FILL_BYTES_PER_SECOND
        work.append(Step("fill", seconds, driver="nvme"))
    for writes in (False, True):
        due = _still_due(result, _planned(result, writes))
        rest = due or extra_runs(result, writes)
        # A drive that has rested since is no longer steady, so a resumed run does this again.
        if writes and rest and result.precondition:
            work.append(Step("steady", 2 * STEADY_ROUNDS * round_ms(result) / 1000, driver="nvme"))
        work += rest + [Step("review", writes=writes)] * bool(due and result.extra_ms)
    return with_binds(result, work)
