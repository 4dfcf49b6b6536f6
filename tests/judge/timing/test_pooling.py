"""Close calls, on imitated workers that each have their own luck."""

import random
from dataclasses import replace

import pytest

from kerneljudge.judge.timing import paired, pooling, ties
from kerneljudge.judge.timing.scoring import score
from kerneljudge.results import Calibration, Ratio, RawTiming, Score, Window

WINDOWS = [Window(1e6, 0, 10, queued=True, on_time=True, copied=False)] * 10
TIMING = score(RawTiming(Calibration("cuda", 0, 0, 0, 0, 0), "gated", WINDOWS, []))


def share_of_ties(slower_by, luck, runs=500):
    """`luck` is in stated errors."""
    noise, tied = random.Random(1), 0

    def worker(factor):
        return replace(TIMING, mean_ns=noise.gauss(1e5 * factor, luck * TIMING.err_ns))

    for _ in range(runs):
        sides = worker(1 + slower_by), worker(1)
        for _ in range(pooling.MOST_WORKERS - 1):
            if pooling.is_close(ties.ratio(*map(Score.of, sides))):
                sides = [*map(pooling.pooled, sides, (worker(1 + slower_by), worker(1)))]
        tied += ties.ties(*map(Score.of, sides))
    return tied / runs


@pytest.mark.parametrize("luck", [1, 2, 2.5])
def test_copies_tie_even_if_workers_differ_by_more_than_their_errors(luck):
    assert share_of_ties(0, luck) >= 0.98


def test_a_steady_kernel_that_is_two_percent_slower_is_found():
    assert share_of_ties(0.02, luck=1) <= 0.05


def test_a_close_case_is_found_though_the_whole_ties():
    tie, close = Ratio(1.02, 0.99, 1.05, "tie"), Ratio(1.053, 1.005, 1.102, "slower")
    assert pooling.close_cases(tie, [tie, close], []) == {1}
    assert pooling.close_cases(close, [tie, tie], []) == {0, 1}


def test_twice_the_time_is_close_only_if_the_host_sets_the_pace():
    twice = Ratio(2.03, 1.5, 2.7, "slower")
    waiting = replace(TIMING, host_time_counted=True, host_ns=TIMING.mean_ns)
    assert pooling.close_cases(twice, [twice], [waiting]) == {0}
    assert pooling.close_cases(twice, [twice], [TIMING]) == set()


def test_a_quicker_last_worker_does_not_narrow_a_cpus_interval():
    def on_cpu(time_ns):
        windows = [replace(each, elapsed_ns=10 * time_ns, queued=False) for each in WINDOWS]
        return score(RawTiming(Calibration("cpu", 0, 0, 0, 0, 0), "live", windows, []))

    slowing, quickening = (
        pooling.pooled(*map(on_cpu, times)) for times in ((0.95e6, 1.05e6), (1.05e6, 0.95e6))
    )
    assert paired.ratio([slowing], [slowing]).high > 1.1
    assert paired.ratio([quickening], [quickening]).high > 1.1


def test_a_score_is_audited_if_any_workers_was():
    plain = replace(TIMING, batched_ns=TIMING.mean_ns)
    raised = replace(plain, mean_ns=plain.mean_ns + 3e3)
    assert not pooling.pooled(plain, plain).is_audited
    pooled = pooling.pooled(pooling.pooled(plain, raised), plain)
    assert (pooled.is_audited, pooled.batched_ns) == (True, pytest.approx(plain.batched_ns))
