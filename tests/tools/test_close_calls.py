"""A close call is timed again in new workers, on every way to a verdict."""

import statistics
from dataclasses import replace

import pytest

from kerneljudge.judge import stages
from kerneljudge.judge.timing import pooling
from kerneljudge.reports import page, summary
from kerneljudge.tools.baselines import SpeedupTool
from kerneljudge.tools.compare import CompareTool
from kerneljudge.tools.debug import SavingTool
from support import DOUBLES, ONE_CASE, evaluation_of, make_job, with_limits, write_problem

# Its build cache outlasts a worker.
WRONG_IN_LATER_WORKERS = """
import os, pathlib
mark = pathlib.Path(os.environ["TORCH_EXTENSIONS_DIR"], "mark")
factor = 3 if mark.exists() else 2
mark.parent.mkdir(exist_ok=True)
mark.touch()
def custom_kernel(data):
    return data * factor
"""


@pytest.fixture(autouse=True)
def always_close(monkeypatch):
    monkeypatch.setattr(pooling, "is_close", lambda *_: True)


def judged(folder, tool, submission=DOUBLES, cases=ONE_CASE):
    job = make_job(write_problem(folder, submission, cases=cases), "benchmark")
    job = with_limits(job, benchmark_timeout_s=180)
    return evaluation_of(replace(job, tool=tool(job)), max_rounds=6, budget_s=0.2).run()


def assert_pooled(timing):
    assert len(set(timing.worker_scores_ns)) == pooling.MOST_WORKERS
    assert timing.mean_ns == statistics.fmean(timing.worker_scores_ns)
    assert timing.err_ns >= statistics.stdev(timing.worker_scores_ns)


def test_a_speed_up_pools_both_sides(tmp_path, monkeypatch):
    def after_slow_checks(run, indices):
        run.stopwatch.seconds["check"] += 1000
        stages.time_in_a_new_worker(run, indices)

    monkeypatch.setattr(
        "kerneljudge.tools.baselines.timing.time_in_a_new_worker", after_slow_checks
    )
    budgets, sampler = [], stages.Sampler
    monkeypatch.setattr(stages, "Sampler", lambda *args: budgets.append(args[2]) or sampler(*args))
    result = judged(tmp_path, lambda _: SpeedupTool())
    assert budgets == [0.2] * pooling.MOST_WORKERS
    assert "over-time" not in [each.code for each in result.warnings]
    (case,) = result.benchmarks
    assert_pooled(case.timing)
    assert_pooled(case.reference.timing)
    assert case.reference.speedup == pytest.approx(
        case.reference.timing.mean_ns / case.timing.mean_ns
    )


def test_a_speed_up_times_only_its_close_case_again(tmp_path, monkeypatch):
    monkeypatch.setattr(pooling, "close_cases", lambda *_: {1})
    result = judged(tmp_path, lambda _: SpeedupTool(), cases=ONE_CASE + "size: 65; seed: 2\n")
    settled, close = result.benchmarks
    assert not (settled.timing.worker_scores_ns or settled.reference.timing.worker_scores_ns)
    assert_pooled(close.timing)
    assert_pooled(close.reference.timing)
    alike = [replace(e, reference=replace(e.reference, timing=e.timing)) for e in (settled, close)]
    assert "1.00× the reference's speed (tie)" in summary.headline(
        replace(result, benchmarks=alike)
    )


def test_a_comparison_pools_both_sides(tmp_path):
    result = judged(tmp_path, lambda job: CompareTool(names="ab", rivals=[job.submission]))
    assert_pooled(result.benchmarks[0].timing)
    assert_pooled(result.contenders[0].benchmarks[0].timing)
    assert "as a close call: #0." in page.render(result)


def test_a_wrong_answer_in_a_later_worker_is_the_verdict(tmp_path):
    saving = SavingTool(tmp_path / "failure", print, hides_secret=False)
    result = judged(tmp_path, lambda _: SpeedupTool(first=saving), WRONG_IN_LATER_WORKERS)
    assert (tmp_path / "failure" / "output.pt").exists()
    assert (result.failure.reason, result.score) == ("wrong-answer", None)
