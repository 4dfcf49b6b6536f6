"""The pipeline's schedule, against an executor whose outcomes a test dictates."""

import contextlib
import fcntl
import threading
from concurrent.futures import Future, wait
from dataclasses import replace

import pytest

from executor_support import wait_until
from kerneljudge.errors import MachineFault, Owner, Reason
from kerneljudge.executors import locks
from kerneljudge.executors import pipeline as module
from kerneljudge.executors.base import Executor, Outcome, Placement
from kerneljudge.executors.pipeline import Pipeline, as_they_end
from kerneljudge.results import INTERRUPTED, CaseResult, Failure, Result
from support import portable_job

TORCH, TRITON, CUTE = "x * 2", "@triton.jit", "import cutlass.cute"
WRONG = Failure(Owner.SUBMISSION, Reason.WRONG_ANSWER, "mismatch")


class Machine:
    """One GPU. `script(source, is_shared)` gives a failure or None, and `steps` has the order."""

    def __init__(self):
        self.script, self.steps, self.free = lambda *_: None, [], threading.Event()
        self.builds_work, self.sharing, self.overlapped = True, False, False
        self.announced = []

    def open(self, *, jobs_per_device=1, **_):
        self.sharing = jobs_per_device > 1
        return Scripted(self, jobs_per_device)

    def took(self, step):
        return [source for each, source in self.steps if each == step]


class Scripted(Executor):
    def __init__(self, machine, jobs):
        super().__init__(jobs)
        self.machine, self.jobs = machine, jobs

    def devices(self):
        return {"H100": self.jobs}

    def builders(self):
        return 2

    def build(self, job, *, stop=None):
        self.machine.steps.append(("build", source_of(job)))
        return self.machine.builds_work

    def close(self):
        self._closing.set()
        self.machine.sharing &= self.jobs == 1

    def _reserve(self, device, stopped):
        return contextlib.nullcontext(self._attempt)

    def _attempt(self, job, stopped, listener):
        machine, is_shared = self.machine, self.jobs > 1
        machine.steps.append(("check" if is_shared else "alone", source_of(job)))
        machine.announced.append(job.following and job.following[1].files["submission.py"])
        machine.overlapped |= machine.sharing != is_shared
        wait_until(lambda: machine.free.is_set() or stopped())
        failure = INTERRUPTED if stopped() else machine.script(source_of(job), is_shared)
        status = "fail" if failure else "pass"
        tests, benchmarks = (
            [CaseResult(index, case.spec, status, failure=failure) for index, case in cases.items()]
            for cases in (job.tests, job.benchmarks)
        )
        return Outcome(Result(job.mode, "demo", failure, tests, benchmarks))


def source_of(job):
    return job.submission.files["submission.py"].decode()


@pytest.fixture
def machine(monkeypatch, tmp_path):
    monkeypatch.setenv("KERNELJUDGE_CACHE", str(tmp_path))
    machine = Machine()
    monkeypatch.setattr(module, "open_executor", machine.open)
    return machine


@pytest.fixture
def pipeline(machine):
    with contextlib.closing(Pipeline(Placement(workers=4), kept_builds=100)) as opened:
        yield opened


def submit(pipeline, source, view=lambda outcome: outcome.result, **options):
    job = portable_job(Scripted(None, 1), source)
    return pipeline.submit(replace(job, mode="leaderboard", benchmarks=job.tests), view, **options)


def judge(pipeline, machine, kind, count=12):
    """They all arrive, and are built, while an earlier job has the GPU."""
    machine.free.clear()
    submit(pipeline, "first")
    wait_until(lambda: machine.steps[-1:] == [("alone", "first")])
    machine.steps.clear()
    futures = [submit(pipeline, f"{kind} {number}") for number in range(count)]
    wait_until(lambda: len(pipeline._ready) == count)
    machine.free.set()
    return [future.result(30) for future in futures]


@pytest.mark.parametrize(
    ("kind", "builds_work", "builds", "checks"),
    [(TORCH, True, 0, 0), (TRITON, True, 12, 0), (TRITON, False, 12, 12), (CUTE, True, 0, 12)],
)
def test_only_what_must_still_compile_shares_the_gpu(
    pipeline, machine, kind, builds_work, builds, checks
):
    machine.builds_work = builds_work
    assert {result.verdict for result in judge(pipeline, machine, kind)} == {"pass"}
    assert [len(machine.took(step)) for step in ("build", "check", "alone")] == [builds, checks, 12]
    assert not machine.overlapped


def test_a_job_names_the_one_that_is_to_follow(pipeline, machine):
    judge(pipeline, machine, TORCH, 3)
    assert machine.announced[1:] == [b"x * 2 1", b"x * 2 2", None]


def test_those_that_a_wave_has_checked_are_named_too(pipeline, machine):
    judge(pipeline, machine, CUTE)
    timed = [source.encode() for source in machine.took("alone")]
    assert machine.announced[-12:] == [*timed[1:], None]


def test_what_has_run_before_is_not_built_again(pipeline, machine):
    judge(pipeline, machine, TRITON)
    judge(pipeline, machine, TRITON)
    assert {step for step, _ in machine.steps} == {"alone"}


@pytest.mark.parametrize(("is_lone", "steps"), [(True, ["alone"]), (False, ["build", "alone"])])
def test_only_a_lone_job_compiles_on_the_idle_gpu(pipeline, machine, is_lone, steps):
    machine.free.set()
    submit(pipeline, TRITON, is_lone=is_lone).result(30)
    assert [step for step, _ in machine.steps] == steps


def test_once_many_fail_the_wrong_ones_are_weeded_out_together(pipeline, machine):
    machine.script = lambda source, _: None if source.endswith("29") else WRONG
    results = judge(pipeline, machine, TORCH, 30)
    assert [result.verdict for result in results] == ["fail"] * 29 + ["pass"]
    assert {(result.mode, len(result.benchmarks)) for result in results} == {("leaderboard", 1)}
    assert len(machine.took("alone")) < 10 and machine.took("alone")[-1].endswith("29")
    assert not machine.overlapped


@pytest.mark.parametrize(
    "failure",
    [
        Failure(Owner.SUBMISSION, Reason.EXCEPTION, "CUDA error: out of memory"),
        Failure(Owner.SUBMISSION, Reason.TIMEOUT, "it took too long"),
        Failure(Owner.PROBLEM, Reason.BROKEN_PROBLEM, "generate_input raised"),
    ],
)
def test_a_failure_that_a_neighbour_may_cause_counts_only_alone(pipeline, machine, failure):
    machine.script = lambda source, is_shared: failure if is_shared or "11" in source else None
    assert [result.failure for result in judge(pipeline, machine, CUTE)] == [None] * 11 + [failure]
    assert machine.took("check")


def test_later_jobs_are_checked_while_a_slow_one_holds_up_its_wave(pipeline, machine):
    late = []

    def script(source, is_shared):
        if is_shared and source == f"{CUTE} 0":
            late.extend(submit(pipeline, f"{CUTE} late {number}") for number in range(3))
            wait(late, 30)
        return WRONG if "late" in source else None

    machine.script = script
    assert {result.verdict for result in judge(pipeline, machine, CUTE)} == {"pass"}
    assert [future.result(0).failure for future in late] == [WRONG] * 3
    assert [step for step, _ in machine.steps] == ["check"] * 15 + ["alone"] * 12
    assert not machine.overlapped


def test_a_problem_that_is_too_large_to_share_is_not_tried_again(pipeline, machine):
    too_large = Failure(Owner.MACHINE, Reason.DEVICE, "this case does not fit in memory")
    machine.script = lambda _, is_shared: too_large if is_shared else None
    assert {result.verdict for result in judge(pipeline, machine, CUTE)} == {"pass"}
    assert 0 < len(machine.took("check")) <= 4  # those that began together
    judge(pipeline, machine, CUTE + "x")
    assert not machine.took("check")


def test_only_a_wait_for_another_run_is_announced_and_only_once(machine, monkeypatch, tmp_path):
    def wait_for_the_device():
        with pytest.raises(MachineFault, match="interrupted"):
            locks.hold("GPU-1", shared=True, stopped=iter([False, False, True]).__next__)

    monkeypatch.setenv("KERNELJUDGE_LOCKS", str(tmp_path))
    monkeypatch.setattr(locks, "_HAND_OVER_S", 0)
    told = []
    with contextlib.closing(Pipeline(Placement(), tell=told.append)):
        with locks.hold("GPU-1"):  # as one of its own builds does
            wait_for_the_device()
        assert not told
        with open(tmp_path / "kerneljudge-GPU-1.lock") as another:
            fcntl.flock(another, fcntl.LOCK_EX)
            wait_for_the_device()
    assert told == ["Waiting for another kerneljudge run on the H100"]


def test_twins_take_turns_at_their_one_build_cache(pipeline, machine):
    first, second = submit(pipeline, TRITON), submit(pipeline, TRITON)
    wait_until(lambda: machine.took("alone"))
    assert machine.steps == [("build", TRITON), ("alone", TRITON)]
    assert first.cancel()
    machine.free.set()
    assert second.result(30).verdict == "pass"


def test_an_error_in_one_job_ends_only_that_job(pipeline, machine):
    machine.free.set()
    in_view, alone = (
        submit(pipeline, "a", lambda _: 1 / 0),
        submit(pipeline, "b", plan=lambda *_: 1 / 0),
    )
    assert isinstance(in_view.exception(30), ZeroDivisionError)
    assert alone.result(30).failure.reason == Reason.INTERNAL_ERROR
    assert submit(pipeline, "c").result(30).verdict == "pass"


def test_closing_cancels_what_is_running_and_what_is_waiting(pipeline, machine):
    futures = [submit(pipeline, source) for source in "abc"]
    wait_until(lambda: machine.steps)
    pipeline.close()
    assert not wait(futures, 30).not_done and all(future.cancelled() for future in futures)


def test_three_faults_in_a_row_end_a_run_if_a_trial_fails_too():
    taken, seen = [], []

    def work():
        for number in range(10_000):
            taken.append(future := Future())
            future.set_result(number not in (2, 5))
            yield number, future

    fault = MachineFault(Reason.DEVICE, "it fell off the bus")
    next_trial = iter([True, False]).__next__
    with pytest.raises(MachineFault):
        seen.extend(
            key for key, _ in as_they_end(work(), 1, lambda bad: fault if bad else None, next_trial)
        )
    assert (seen, len(taken) < 200) == ([*range(12)], True)
