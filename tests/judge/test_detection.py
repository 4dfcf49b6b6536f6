"""Checks that a correct GPU never trips, shown to trip, and to spare honest code."""

import ctypes
import itertools
import random
from types import SimpleNamespace
from unittest.mock import Mock

import numpy
import pytest
import torch

from kerneljudge.errors import MachineFault, SubmissionFault
from kerneljudge.judge.devices.cuda_capture import WITNESSES, Capture
from kerneljudge.judge.timing.scoring import ShortWindow, score
from kerneljudge.judge.workers import calibration
from kerneljudge.results import RawTiming, Window
from kerneljudge.wire.outputs import ARENA, Outputs, Span


def copy(rows):
    """What the judge's kernel does, on host memory."""
    for source, target, size in rows.tolist():
        ctypes.memmove(target, source, size)


@pytest.mark.parametrize("writes_late", [False, True])
def test_an_output_that_changes_after_the_stop_misses_the_secret_words(writes_late):
    output = torch.from_numpy(numpy.arange(1 << 16, dtype=numpy.float32))
    span = Span(ARENA, 0, output.nbytes, output.dtype, [len(output)], [1])
    memory = SimpleNamespace(keep_only=lambda _: None, address=lambda _: output.data_ptr())
    capture = Capture(Outputs(b"", [], [span], [0], 1, False, False), memory, torch.device("cpu"))
    copy(capture.witnesses.rows[:WITNESSES])
    output[len(output) // 2 :] += writes_late
    copy(capture.table.rows)
    copy(capture.witnesses.rows[WITNESSES:])
    if writes_late:
        with pytest.raises(SubmissionFault, match="still changing"):
            capture.tensors()
    else:
        assert torch.equal(capture.tensors()[0], output)


def fake_gpu(takes_turns=True, hand_over=lambda: 300e3):
    """Its calls take 10 µs. Under MPS the judge does not have to wait for a lingering kernel."""

    def run_round(packed, options):
        linger_ns = 500e3 * (options.probe == "linger" and takes_turns)
        elapsed = hand_over() - 4e3 * options.early_done + 10e3 * len(packed) + linger_ns
        return SimpleNamespace(window=Window(elapsed, 0, len(packed), True, True, False, 150e3))

    device = SimpleNamespace(has_queue=True, device="cpu", standard_launch_ns=lambda: 2000.0)
    device.use_precise_clock = Mock()
    return SimpleNamespace(device=device, run_round=run_round, launch_ns=lambda: 2000.0)


def test_a_gpu_that_runs_two_processes_at_once_is_refused():
    measured = calibration._calibrate_gpu(fake_gpu(takes_turns=True))
    assert (measured.batch_ns, measured.solo_ns) == (300e3, 296e3)
    with pytest.raises(MachineFault, match="MPS"):
        calibration._calibrate_gpu(fake_gpu(takes_turns=False))


def test_calibrating_sets_the_clock_up_since_a_kept_worker_may_only_have_been_tested():
    calibration._calibrate_gpu(session := fake_gpu())
    session.device.use_precise_clock.assert_called_once()


@pytest.mark.parametrize(
    ("delays_ns", "rounds"), [([-300, 0, 300], 27), ([-8e3, 0, 8e3], 48), ([0, 0, 5e3], 47)]
)
def test_only_a_quiet_hand_over_is_calibrated_in_fewer_rounds(delays_ns, rounds):
    hand_over = Mock(side_effect=(300e3 + each for each in itertools.cycle(delays_ns)))
    calibration._calibrate_gpu(fake_gpu(hand_over=hand_over))
    assert hand_over.call_count == rounds


def accusations(hand_over_ns, spread_ns, call_ns, skipped=0.0, runs=150):
    """On an imitated card, through the real calibration and scoring."""
    noise, accused = random.Random(hand_over_ns + spread_ns), 0

    def hand_over():
        return noise.gauss(hand_over_ns, spread_ns)

    def windows(count, calls, early=False):
        work_ns = calls * call_ns - skipped * hand_over_ns - 4e3 * early
        return [
            Window(hand_over() + work_ns, 0, calls, True, True, False, 150e3) for _ in range(count)
        ]

    for _ in range(runs):
        measured = calibration._calibrate_gpu(fake_gpu(hand_over=hand_over))
        rounds, calls = (
            noise.choice([10, 100] if skipped else [2, 10, 100]),
            noise.choice([1, 2, 64]),
        )
        try:
            score(RawTiming(measured, "gated", windows(rounds, calls), windows(71, 1, early=True)))
        except ShortWindow:
            accused += 1
    return accused / runs


@pytest.mark.parametrize("hand_over_ns", [50e3, 100e3, 300e3, 1000e3])
@pytest.mark.parametrize("spread_ns", [400, 5e3, 8e3])
def test_honest_code_is_never_accused_whatever_the_hand_over(hand_over_ns, spread_ns):
    assert accusations(hand_over_ns, spread_ns, call_ns=3e3) == 0


@pytest.mark.parametrize(("hand_over_ns", "spread_ns"), [(300e3, 400), (100e3, 4e3), (50e3, 2e3)])
def test_a_skipped_switch_is_still_caught(hand_over_ns, spread_ns):
    assert accusations(hand_over_ns, spread_ns, call_ns=100, skipped=0.5, runs=30) == 1


@pytest.mark.parametrize(("overhead_ns", "subtracted_ns"), [(90e3, 90e3), (3e6, 250e3)])
def test_a_busy_cpu_at_calibration_takes_nothing_off_later_calls(overhead_ns, subtracted_ns):
    session = Mock()
    session.run_round.return_value = Mock(window=Mock(elapsed_ns=1e6 + overhead_ns), host_ns=1e6)
    found = calibration._calibrate_cpu(session)
    assert (found.solo_ns, found.batch_ns) == (subtracted_ns, subtracted_ns)
