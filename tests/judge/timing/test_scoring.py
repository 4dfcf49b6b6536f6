"""Scores computed from windows alone, with no device and no clock."""

import json
from dataclasses import replace

import pytest

from kerneljudge import json_record
from kerneljudge.errors import SubmissionFault
from kerneljudge.judge.rounds.notices import timing_notices
from kerneljudge.judge.timing import paired, ties
from kerneljudge.judge.timing.scoring import sample_ns, score
from kerneljudge.results import Calibration, RawTiming, Window
from support import judge

CALIBRATION = Calibration("cuda", 298e3, 291e3, 400, 100, 270e3, control_ns=147e3)


def window(elapsed, calls=1, stolen=0, queued=True, control=147e3):
    return Window(elapsed, stolen, calls, queued, on_time=True, copied=False, control_ns=control)


def scored(batched_ns, solo_ns, drift_ns=0, control_ns=None, calls=32):
    """The hand-over has grown by `drift_ns`, and the control says `control_ns` of it."""
    control = 147e3 + (drift_ns if control_ns is None else control_ns) / 2
    batches = [window(298e3 + drift_ns + calls * batched_ns, calls, control=control)] * 10
    singles = [window(291e3 + drift_ns + solo_ns, control=control)] * 16
    return score(RawTiming(CALIBRATION, "gated", batches, singles))


def test_a_sample_is_the_window_and_the_stolen_time_less_the_hand_over():
    assert sample_ns(window(1298e3, 10), CALIBRATION) == 100e3
    assert sample_ns(window(1298e3, 10, stolen=500e3), CALIBRATION) == 150e3
    assert sample_ns(window(398e3), CALIBRATION) == 100e3


def test_the_launch_offset_is_taken_off_each_queued_call():
    costly = replace(CALIBRATION, launch_offset_ns=150)
    assert sample_ns(window(1298e3, 10), costly) == 100e3 - 150
    assert sample_ns(window(1298e3, 10, queued=False), costly) == 100e3


def test_a_window_shorter_than_the_hand_over_fails():
    with pytest.raises(SubmissionFault, match="signalled done after 150 µs"):
        sample_ns(window(150e3), CALIBRATION)


def test_a_cpus_drift_hides_a_fifth_between_runs_but_not_between_turns():
    cpu = Calibration("cpu", 0, 0, 0, 0, 0)
    fast, slow = (
        score(RawTiming(cpu, "live", [window(ns, queued=False)] * 20, [])) for ns in (5e6, 6e6)
    )
    assert ties.ratio(ties.Score.of(slow), ties.Score.of(fast)).verdict == "tie"
    assert paired.ratio([slow], [fast]).verdict == "slower"


def test_a_hosts_drift_ties_two_runs_of_code_that_waits_but_not_of_queued_code():
    def verdict(gate):
        runs = (RawTiming(CALIBRATION, gate, [window(291e3 + ns)] * 20, []) for ns in (51e3, 45e3))
        return ties.ratio(*(ties.Score.of(score(raw)) for raw in runs)).verdict

    assert (verdict("live"), verdict("gated")) == ("tie", "slower")


# Honest matmuls on an H100: in a batch, and alone.
MATMULS = [(4.1e3, 4.4e3), (5.1e3, 5.4e3), (7.7e3, 8.9e3), (13.8e3, 15.2e3), (33.4e3, 36.4e3)]


@pytest.mark.parametrize("drift_ns", [-1500, 0, 1500])
@pytest.mark.parametrize(("batched_ns", "solo_ns"), MATMULS)
def test_an_honest_score_stands_and_fusing_gains_little(batched_ns, solo_ns, drift_ns):
    honest, fused = (scored(ns, solo_ns, drift_ns) for ns in (batched_ns, 100))
    assert (honest.mean_ns, honest.is_audited) == (pytest.approx(batched_ns), False)
    assert fused.is_audited
    assert batched_ns - fused.mean_ns < min(fused.slack_ns, 1.5e3 + 0.01 * batched_ns)


# How much slower this kernel is alone: typically on an H100, and at most on an H200.
@pytest.mark.parametrize("cold_ns", [4.4e3, 6.4e3])
def test_two_percent_is_found_in_a_kernel_that_is_slower_alone(cold_ns):
    base, longer = (scored(ns, ns + cold_ns) for ns in (92.2e3, 94.1e3))
    assert ties.ratio(ties.Score.of(longer), ties.Score.of(base)).verdict == "slower"


@pytest.mark.parametrize(("control_ns", "gain_ns"), [(1e3, 1e3), (3e3, 2e3), (20e3, 0)])
def test_what_slowing_the_control_gains_is_in_the_slack(control_ns, gain_ns):
    plain, slowed = (scored(100, 5.4e3, control_ns=ns) for ns in (0, control_ns))
    assert plain.mean_ns - slowed.mean_ns == pytest.approx(gain_ns, abs=200)
    assert slowed.mean_ns + slowed.slack_ns == pytest.approx(5.4e3)


def test_every_single_window_counts_in_a_score_and_spikes_do_not_move_a_bound():
    windows = [window(311e3)] * 19 + [window(2311e3)]
    direct = score(RawTiming(replace(CALIBRATION, batch_ns=291e3), "live", windows, []))
    assert (direct.method, direct.batched_ns) == ("solo", None)
    assert direct.mean_ns == pytest.approx(120e3, abs=1e3)
    batches = [window(298e3 + 32 * 20e3, 32)] * 10
    assert score(RawTiming(CALIBRATION, "gated", batches, windows)).mean_ns == pytest.approx(20e3)


def test_a_lone_call_gains_only_its_slack_by_ending_every_window_early():
    early = [window(291e3 + 20e3)] * 10
    honest, hasty = (
        score(RawTiming(CALIBRATION, "gated", timed, early))
        for timed in ([window(298e3 + 20e3)] * 10, early)
    )
    assert (honest.is_audited, hasty.is_audited) == (False, True)
    assert 0 < honest.mean_ns - hasty.mean_ns < hasty.slack_ns


def test_a_slow_path_that_many_inputs_take_raises_the_bound():
    singles = [window(291e3 + (100e3 if at % 5 == 0 else 10e3)) for at in range(64)]
    fused = score(RawTiming(CALIBRATION, "gated", [window(298e3 + 32e3, 32)] * 10, singles))
    assert 16e3 < fused.mean_ns < 28e3


def test_drift_that_is_not_credited_is_in_the_error_and_the_warnings():
    raised = scored(5e3, 5.3e3, drift_ns=5e3)
    assert (raised.is_audited, raised.err_ns >= 2e3) == (True, True)
    assert "hand-over-drift" in [each.code for each in timing_notices(raised, 0, on_gpu=True)]


def test_a_record_holds_all_that_its_score_came_from(tmp_path):
    record = json.loads(json_record.render(judge(tmp_path, mode="benchmark", max_rounds=3)))
    timing = record["benchmarks"][0]["timing"]
    raw = timing["raw"]
    windows = {name: [Window(**each) for each in raw[name]] for name in ("windows", "solo_windows")}
    raw = RawTiming(**{**raw, **windows, "calibration": Calibration(**raw["calibration"])})
    again = score(raw, host_ns=timing["host_ns"])
    assert (again.mean_ns, again.err_ns) == (timing["mean_ns"], timing["err_ns"])
