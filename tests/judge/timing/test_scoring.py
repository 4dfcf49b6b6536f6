"""Scores computed from windows alone, with no device and no clock."""

import json
from dataclasses import replace

import pytest

from kerneljudge.errors import SubmissionFault
from kerneljudge.judge.timing.scoring import sample_ns, score
from kerneljudge.reports import json_record
from kerneljudge.results import Calibration, RawTiming, Window
from support import judge

CALIBRATION = Calibration("cuda", 290e3, 292e3, 298e3, 100, 300, 220e3, 1e3, 0)


def window(elapsed, calls, stolen=0, size=100, queued=True):
    return Window(elapsed, stolen, calls, size, queued, on_time=True, copied=False)


def test_samples_charge_stolen_time_and_the_edge_of_a_short_batch():
    assert sample_ns(window(1298e3, 10), CALIBRATION) == 100e3
    assert sample_ns(window(1292e3, 10, size=0), CALIBRATION) == 100e3
    assert sample_ns(window(1298e3, 10, stolen=500e3), CALIBRATION) == 150e3
    assert sample_ns(window(398e3, 1), CALIBRATION) == pytest.approx(100e3 + 9e3 * 6 / 7)


def test_the_launch_offset_is_taken_off_each_queued_call_of_a_batch():
    costly = replace(CALIBRATION, launch_offset_ns=150)
    assert sample_ns(window(1298e3, 10), costly) == 100e3 - 150
    for other in (window(1298e3, 10, queued=False), window(398e3, 1)):
        assert sample_ns(other, costly) == sample_ns(other, CALIBRATION)


def test_a_window_shorter_than_the_hand_over_fails():
    with pytest.raises(SubmissionFault, match="signalled done after 150 µs"):
        sample_ns(window(150e3, 1), CALIBRATION)


def test_a_record_holds_all_that_its_score_came_from(tmp_path):
    record = json.loads(json_record.render(judge(tmp_path, mode="benchmark", max_rounds=3)))
    timing = record["benchmarks"][0]["timing"]
    raw = timing["raw"]
    windows = {name: [Window(**each) for each in raw[name]] for name in ("windows", "solo_windows")}
    again = score(RawTiming(**{**raw, **windows, "calibration": Calibration(**raw["calibration"])}))
    assert (again.mean_ns, again.err_ns) == (timing["mean_ns"], timing["err_ns"])
