# SPDX-License-Identifier: GPL-2.0
"""What the repeats of a point can and cannot show. Documentation/results.md has the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from ..results import Result

CONFIDENCE = 0.95
# Tools round their figures, so repeats that are equal do not show that there is no noise.
LEAST_DEVIATION = 0.001
MOST_REPEATS = 100


def looks(result: Result) -> int:
    """A point that may get extra repeats has two chances of an interval that misses."""
    return 2 if result.extra_ms else 1


@dataclass(frozen=True)
class Sample:
    """The logarithms of a point's repeats, in which a ratio is a difference."""

    mean: float
    deviation: float
    count: int

    @classmethod
    def of(cls, repeats: Sequence[float]) -> "Sample":
        logs = [math.log(max(value, 1e-9)) for value in repeats]
        deviation = stdev(logs) if len(logs) > 1 else 0
        return cls(fmean(logs), max(deviation, LEAST_DEVIATION), len(logs))

    def margin(self, rivals: int, count: int) -> float:
        """Half of Student's interval for `count` repeats, wide enough to hold for all `rivals`."""
        # Importing scipy takes longer than the rest of a report.
        from scipy.special import stdtrit

        quantile = float(stdtrit(count - 1, 1 - (1 - CONFIDENCE) / (2 * rivals)))
        return quantile * self.deviation / math.sqrt(count)


@dataclass(frozen=True)
class Ratio:
    """Of two points that were picked from `rivals`, by any rule, even by their figures."""

    over: Sample
    under: Sample
    rivals: int

    @property
    def value(self) -> float:
        return math.exp(self.over.mean - self.under.mean)

    def _margin(self, repeats: int = 0) -> float:
        samples = (self.over, self.under)
        return sum(each.margin(self.rivals, repeats or each.count) for each in samples)

    @property
    def interval(self) -> tuple[float, float] | None:
        """None unless both points were repeated."""
        if min(self.over.count, self.under.count) < 2:
            return None
        factor = math.exp(min(self._margin(), 100))
        return self.value / factor, self.value * factor

    @property
    def is_shown(self) -> bool:
        low, high = self.interval or (1, 1)
        return not low <= 1 <= high

    @property
    def repeats_needed(self) -> int | None:
        """To show a difference, if means and deviations stayed. None if over MOST_REPEATS."""
        gap = abs(self.over.mean - self.under.mean)
        counts = range(min(self.over.count, self.under.count) + 1, MOST_REPEATS + 1)
        return next((count for count in counts if self._margin(count) < gap), None)
