"""One rule says whether two scores differ, whoever asks."""

import math
import random
from dataclasses import replace

import pytest

from kerneljudge.judge.timing import paired
from kerneljudge.judge.timing.statistics import summarise
from kerneljudge.judge.timing.ties import Score, ratio, ties
from support import TIMING


def timing_of(samples, **changes):
    summary = summarise(samples)
    error = math.hypot(summary.err, 100)
    times = dict.fromkeys(("mean_ns", "batched_ns"), max(summary.mean, summary.err))
    return replace(TIMING, samples_ns=samples, err_ns=error, **{**times, **changes})


def verdicts(factor, rounds, **changes):
    """Rounds that drift by 5% together and vary by 0.2% apart, in workers that differ by 0.1 µs."""
    entropy = random.Random(1)
    for _ in range(400):
        drift = [100e3 * entropy.gauss(1, 0.05) for _ in range(rounds)]
        first, second = (
            [level * scale * entropy.gauss(1, 0.002) + offset for level in drift]
            for scale, offset in ((1, entropy.gauss(0, 100)), (factor, entropy.gauss(0, 100)))
        )
        yield paired.ratio([timing_of(second, **changes)], [timing_of(first)]).verdict


@pytest.mark.parametrize("rounds", [paired.FEWEST_PAIRS, 50])
def test_equal_kernels_tie(rounds):
    assert list(verdicts(1, rounds)).count("tie") >= 390


@pytest.mark.parametrize(("factor", "verdict"), [(0.99, "faster"), (1.01, "slower")])
def test_one_percent_is_found_despite_drift(factor, verdict):
    assert list(verdicts(factor, 20)).count(verdict) >= 395


@pytest.mark.parametrize(("audited_ns", "verdict"), [(35e3, "tie"), (38e3, "slower")])
def test_a_score_that_the_audit_raised_ties_within_the_slack(audited_ns, verdict):
    plain = timing_of([33e3 - 1, 33e3 + 1] * 10)
    raised = replace(plain, mean_ns=audited_ns)
    assert paired.ratio([raised], [plain]).verdict == verdict
    assert ratio(Score.of(raised), Score.of(plain)).verdict == verdict
    assert ties(Score.of(raised), Score.of(plain)) == (verdict == "tie")


def test_a_rare_slow_call_counts_as_it_does_in_the_score():
    steady, spiky = timing_of([20e6] * 100), timing_of(([8e6] * 19 + [400e6]) * 5)
    found = paired.ratio([spiky], [steady])
    assert (found.value, found.verdict) == (pytest.approx(spiky.mean_ns / steady.mean_ns), "tie")


def test_calls_too_short_to_resolve_tie():
    assert paired.ratio([timing_of([-9e4, 9e4] * 5)], [timing_of([8e4, -9e4] * 5)]).verdict == "tie"


def test_different_methods_tie_within_the_slack():
    assert set(verdicts(0.98, 20, method="solo")) == {"tie"}


def test_the_overall_ratio_is_geometric():
    first, second = ([timing_of([ns, ns] * 5) for ns in side] for side in ((4e5, 9e5), (1e5, 1e5)))
    assert paired.ratio(first, second).value == pytest.approx(6)
