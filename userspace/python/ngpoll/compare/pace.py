# SPDX-License-Identifier: GPL-2.0
"""How long steps take here, where starting programs may be far slower than is usual."""

import subprocess
import time
from collections.abc import Iterable

from .processes import DIES_WITH_US
from .schedule import Step

USUAL_SPAWN_SECONDS = 0.02


def _spawn_seconds() -> float:
    start = time.monotonic()
    subprocess.run([*DIES_WITH_US, "true"], check=False)
    return time.monotonic() - start


class Pace:
    """It begins with a guess, and learns from each step that has ended."""

    def __init__(self) -> None:
        self._usual = 1.0
        self._taken = max(min(_spawn_seconds(), _spawn_seconds()) / USUAL_SPAWN_SECONDS, 1)

    def learn(self, step: Step, seconds: float) -> None:
        if step.chores:
            self._usual += step.chores
            self._taken += max(seconds - step.seconds, 0)

    def estimate(self, seconds: float, chores: float) -> float:
        return seconds + chores * self._taken / self._usual

    def of(self, steps: Iterable[Step]) -> float:
        return sum(self.estimate(step.seconds, step.chores) for step in steps)
