# SPDX-License-Identifier: GPL-2.0
"""What a report claims from its repeats, and which points get more of them."""

import math
import random

import pytest
from msgspec.structs import replace

from ngpoll.compare.pace import Pace
from ngpoll.compare.schedule import Step, extra_runs, remaining_steps
from ngpoll.report.conclusions import conclusion
from ngpoll.report.intervals import Ratio, Sample, looks
from ngpoll.report.summary import cases_of, rows_of
from ngpoll.results import Figures, Run
from samples import designed, measured

PAIR = ["ngpoll-batch", "vfio"]


def conclusion_of(result):
    return conclusion(cases_of(result, rows_of(result))[0], looks(result))


def run_of(point, repeat, iops):
    return Run(point=point, repeat=repeat, outcome="measured", figures=Figures(iops=iops))


def with_repeats(*series):
    result = designed(contenders=PAIR)
    result.runs = [
        run_of(point, repeat, iops)
        for point, repeats in enumerate(series)
        for repeat, iops in enumerate(repeats)
    ]
    return result


def test_repeats_that_are_far_apart_show_no_difference():
    said = conclusion_of(with_repeats([22484, 42308], [24110, 19312]))
    assert said == (
        "ngpoll, batch ring: 32,396 IOPS. No difference from VFIO poller was shown; "
        "about 18 repeats could tell."
    )


def test_the_interval_is_students():
    """With 2 degrees of freedom, the two-sided 97.5% point is 6.205."""
    over, under = (Sample.of([mean / 1.01, mean, mean * 1.01]) for mean in (3, 2))
    factor = 1.01 ** (2 * 6.205 / math.sqrt(3))
    assert Ratio(over, under, 2).interval == pytest.approx((1.5 / factor, 1.5 * factor), 1e-4)


@pytest.mark.parametrize(
    ("series", "words"),
    [
        (([200], [100]), "one repeat cannot show one"),
        (([100, 100, 100], [100, 100, 100]), "100 repeats would not"),
        (([1001] * 3, [1000] * 3), "No difference"),
        (([1010] * 3, [1000] * 3), "1.010 times that of VFIO poller (1.003 to 1.017)"),
    ],
)
def test_single_and_equal_repeats_prove_little(series, words):
    assert words in conclusion_of(with_repeats(*series))


def test_the_repeats_that_are_advised_are_enough_and_no_more():
    ratio = Ratio(Sample(0.2, 0.1, 9), Sample(0, 0.05, 3), 5)
    enough, fewer = (
        Ratio(Sample(0.2, 0.1, count), Sample(0, 0.05, count), 5)
        for count in (ratio.repeats_needed, ratio.repeats_needed - 1)
    )
    assert (enough.is_shown, fewer.is_shown) == (True, False)


def share_of_claims(result, gain, noise, trials, our_noise=None):
    """Whole comparisons with seeded figures, with the extra repeats that each would get."""
    dice, claims = random.Random(1), 0
    ours = {each.name for each in result.contenders if each.driver == "ngpoll"}
    planned = [step for step in remaining_steps(result) if step.kind == "measure"]

    def carry_out(steps):
        for step in steps:
            is_ours = result.points[step.point].contender in ours
            deviation = our_noise if is_ours and our_noise else noise * (1 + step.point % 3) / 2
            iops = (gain if is_ours else 1) * dice.lognormvariate(10, deviation)
            result.runs.append(run_of(step.point, step.repeat, iops))

    for _ in range(trials):
        result.runs = []
        carry_out(planned)
        carry_out(extra_runs(result, False))
        claims += "times that of" in conclusion_of(result)
    return claims / trials


@pytest.mark.parametrize(
    ("plan", "contenders", "trials"), [("peak", PAIR, 2000), ("peak", [], 500), ("depth", [], 100)]
)
@pytest.mark.parametrize("noise", [0.01, 0.1])
def test_no_true_difference_is_claimed_in_at_most_one_of_twenty(plan, contenders, trials, noise):
    result = designed([plan], contenders)
    result.extra_ms = 1e9
    assert share_of_claims(result, 1, noise, trials) <= 0.05


def test_nor_is_one_between_a_steady_point_and_noisy_ones_that_get_more_repeats():
    result = designed(contenders=[*PAIR, "intree-uring-cmd", "spdk-perf"])
    result.extra_ms = 1e9
    assert share_of_claims(result, 1, 0.2, 3000, our_noise=0.0001) <= 0.05


def test_a_true_difference_is_found():
    assert share_of_claims(designed(), 1.5, 0.01, 100) > 0.9


def test_noisy_points_take_turns_within_the_extra_time_and_before_any_write():
    result = measured(["latency"], ["ngpoll-batch", "ngpoll-uring", "vfio"])
    for index, factor in ((0, 1.2), (6, 2)):
        result.runs[index].figures.iops *= factor
    result.runs = result.runs[:9]
    run_ms = result.plans[0].ramp_ms + result.plans[0].runtime_ms
    assert extra_runs(result, False) == []

    # The reads are half of the plan, and get half of the time.
    result.extra_ms = 2 * 3.5 * run_ms
    steps = [step for step in remaining_steps(result) if step.kind == "measure"]
    assert sorted((step.point, step.repeat) for step in steps[:3]) == [(0, 3), (2, 3), (2, 4)]
    assert all(step.writes for step in steps[3:])

    result.runs.append(run_of(2, 3, 1))
    assert sorted((s.point, s.repeat) for s in extra_runs(result, False)) == [(0, 3), (2, 4)]
    result.extra_ms = 1e12
    assert max(step.repeat for step in extra_runs(result, False)) == 8
    result.runs.append(run_of(3, 0, 1))
    assert extra_runs(result, False) == []


def test_the_estimate_counts_whole_seconds_and_learns_what_starting_costs():
    result = designed(contenders=["vfio", "spdk-bdevperf"])
    result.plans = [replace(result.plans[0], ramp_ms=250, runtime_ms=1500, repeats=1)]
    steps = [step for step in remaining_steps(result) if step.kind == "measure"]
    assert sorted(step.seconds for step in steps) == [1.75, 3]

    pace, step = Pace(), Step("measure", seconds=10, chores=1)
    for _ in range(200):
        pace.learn(step, 17)
    assert pace.of([step] * 10) == pytest.approx(170, 0.05)
