# SPDX-License-Identifier: GPL-2.0
"""Carrying out the steps, and saving the result after each."""

import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from .. import Refusal, storage
from ..drives import Drive
from ..programs import Programs
from ..results import BUSY_CPUS, Result, Run
from ..system import describe_system, written_share
from ..topology import usable_cores
from ..values import duration_text, plural
from ..workloads import workload_text
from . import meter, precondition
from .design import now
from .measure import Measurement, measure
from .pace import Pace
from .placement import cpus_of, place
from .schedule import Step, extra_runs, remaining_steps, round_ms, with_binds
from .tools import Failure
from .tuning import Tuner

SETTLE_TRIES = 5


def step_text(result: Result, step: Step) -> str:
    if step.kind == "measure":
        point = result.points[step.point]
        workload = workload_text(point.workload)
        return f"{point.plan}, {point.contender}, repeat {step.repeat + 1}: {workload}"
    return {
        "bind": f"bind the drives to {step.driver}, and tune it",
        "fill": "OVERWRITE the drives twice, in order",
        "review": "look for noisy points",
        "steady": "WRITE at random until the speed is steady",
    }[step.kind]


def _quiet_background(runtime_ms: int) -> float:
    """The last run's clean-up gets a little time to end."""
    for _ in range(SETTLE_TRIES):
        busy = meter.background_cpus(min(max(runtime_ms / 10_000, 0.1), 1))
        if busy < BUSY_CPUS:
            break
    return busy


class Runner:
    def __init__(
        self,
        result: Result,
        path: Path,
        programs: Programs,
        tuner: Tuner,
        tell: Callable[[str], None],
    ) -> None:
        self.result, self.path, self.programs = result, path, programs
        self.tuner, self.tell = tuner, tell
        self.cores = usable_cores()
        self.driver, self.unbound = "", ""

    def _note(self, text: str) -> None:
        self.tell(f"    {text}")

    def _sample_drives(self) -> None:
        for facts in self.result.drives:
            if facts.written_share is None and (
                disk := Drive(facts.address).disks_by_nsid.get(facts.nsid)
            ):
                facts.written_share = written_share(disk, facts)

    def _bind(self, step: Step) -> None:
        self.driver = step.driver
        try:
            self.tuner.bind(step.driver)
            self.unbound = ""
        except (Refusal, OSError) as error:
            self.unbound = str(error)

    def _precondition(self, step: Step) -> None:
        drives, done = self.result.drives, self.result.preconditioning
        try:
            if self.unbound:
                raise Refusal(self.unbound)
            if step.kind == "steady":
                done.append(
                    precondition.steady(drives, self.programs, round_ms(self.result), self._note)
                )
                return
            done.append(precondition.fill(drives, self.programs))
        except (Refusal, Failure) as error:
            raise Refusal(f"the drives could not be preconditioned: {error}") from None
        for facts in drives:
            facts.written_share = None

    def _measure(self, step: Step) -> None:
        point = self.result.points[step.point]
        plan = next(each for each in self.result.plans if each.name == point.plan)
        contender = next(each for each in self.result.contenders if each.name == point.contender)
        run = Run(point=step.point, repeat=step.repeat, outcome="measured", started=now())
        try:
            if self.unbound:
                raise Refusal(self.unbound)
            self.programs.find(contender.tool)
            shares = place(point.workload, self.result.drives, self.cores)
            run.cpus = sorted(cpus_of(shares))
            run.background_cpus = _quiet_background(plan.runtime_ms)
            self.tuner.check_ready(contender, point.workload.writes)
            task = Measurement(contender, point.workload, shares, plan.ramp_ms, plan.runtime_ms)
            with task.jobs(self.programs) as jobs:
                run.figures = measure(jobs, run.commands)
        except Refusal as refusal:
            run.outcome, run.cause = "unavailable", str(refusal)
        except Failure as failure:
            run.outcome, run.cause = "failed", str(failure)
        self.result.runs.append(run)
        self._note(
            f"{run.figures.iops:,.0f} IOPS" if run.figures else f"{run.outcome}: {run.cause}"
        )

    def _add_extra_runs(self, review: Step, steps: deque[Step]) -> None:
        extra = extra_runs(self.result, review.writes)
        if extra:
            noisy = plural(len({step.point for step in extra}), "noisy point")
            self.tell(f"{plural(len(extra), 'more run')} for {noisy}.")
        work = extra + [step for step in steps if step.kind != "bind"]
        steps.clear()
        steps += with_binds(self.result, work, self.driver)

    def run(self, pace: Pace) -> None:
        # With the governor that the runs have.
        self.result.system = describe_system()
        steps, done = deque(remaining_steps(self.result)), 0
        actions = {"bind": self._bind, "measure": self._measure}
        while steps:
            if steps[0].kind == "review":
                self._add_extra_runs(steps.popleft(), steps)
                continue
            total = done + sum(step.kind != "review" for step in steps)
            progress = f"{done + 1}/{total}, {duration_text(pace.of(steps))} left"
            step, done, began = steps.popleft(), done + 1, time.monotonic()
            self.tell(f"[{progress}] {step_text(self.result, step)}")
            self._sample_drives()
            actions.get(step.kind, self._precondition)(step)
            self._sample_drives()
            storage.save(self.path, self.result)
            pace.learn(step, time.monotonic() - began)
