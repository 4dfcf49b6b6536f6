"""Runs a job's cases in order, and turns each outcome into a result."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from kerneljudge.faults import Fault, MachineFault, Owner, ProblemFault, several_gpus
from kerneljudge.judge import profiles, tenants
from kerneljudge.judge.blame import JudgeDisabled
from kerneljudge.judge.job import Job
from kerneljudge.judge.ledger import Ledger
from kerneljudge.judge.measuring import measure
from kerneljudge.judge.progress import Progress
from kerneljudge.judge.record import CaseResult, Failure, Notice
from kerneljudge.judge.sampling import Sampler
from kerneljudge.judge.seat import ImportFault, Seat
from kerneljudge.judge.trial import Trial, WrongAnswer
from kerneljudge.problem.cases import Case
from kerneljudge.problem.reference import Problem, ProblemRaised
from kerneljudge.problem.seeds import FreshSeeds, fresh_draw, public_draw, redact

CASE_ERRORS = (Fault, ProblemRaised, RuntimeError, OSError)
MEASURING_SHARE = 2 / 3  # of a stage's timeout; the rest is for starting and compiling
_FILES_HINT = (
    "A submission gets only the problem's source files, from its top level and its Python "
    "packages; data files stay private. KERNELJUDGE_READ shows it other paths."
)


def as_fault(error: Exception) -> Fault:
    if isinstance(error, Fault):
        return error.with_traceback(None)  # its frames hold the round's tensors
    if isinstance(error, ProblemRaised):
        return error.as_fault("reference.py")
    return MachineFault("device", f"{type(error).__name__}: {error}")


def as_failed(result: CaseResult, failure: Failure, trial: Trial) -> CaseResult:
    failure = replace(failure, detail=failure.detail or tenants.hint(failure.reason, trial.seat))
    seed = trial.failed_draw.argument if trial.failed_draw else None
    return replace(result, status="fail", failure=failure, failed_seed=seed)


def ends_the_run(fault: Fault) -> bool:
    return fault.owner != Owner.SUBMISSION or isinstance(fault, ImportFault | JudgeDisabled)


def validate_cases(job: Job, problem: Problem) -> None:
    if not (job.tests or job.benchmarks):
        raise ProblemFault("bad-cases", "the problem has no cases")
    for case in (*job.tests.values(), *job.benchmarks.values()):
        if case.args.get("world_size", 1) != 1:
            raise several_gpus()
        problem.validate(case)


class Stages:
    """Records into `progress` as it goes."""

    def __init__(
        self, job: Job, problem: Problem, seat: Seat, ledger: Ledger, progress: Progress
    ) -> None:
        self._job, self._problem, self._seat = job, problem, seat
        self._ledger, self._progress = ledger, progress
        self._cases_left = len(job.tests) + len(job.benchmarks)
        self._budget_s = job.settings.budget_s
        if job.benchmark_timeout_s:
            self._budget_s = min(self._budget_s, MEASURING_SHARE * job.benchmark_timeout_s)

    def run(self) -> None:
        job = self._job
        validate_cases(job, self._problem)
        self._seat.timed = job.mode in ("benchmark", "leaderboard")
        if self._stage("test", job.tests, self._test, job.test_timeout_s):
            action = self._profile if job.mode == "profile" else self._benchmark
            self._stage("benchmark", job.benchmarks, action, job.benchmark_timeout_s)

    def _stage(
        self,
        stage: str,
        cases: Mapping[int, Case],
        action: Callable[[Trial, FreshSeeds, CaseResult], CaseResult],
        timeout_s: float | None,
    ) -> bool:
        passed = True
        self._seat.limit_stage(timeout_s)
        problem_before_s = self._ledger.problem_s
        began = time.monotonic() - self._ledger.seconds["startup"]  # a runner starts each anew
        for index, case in cases.items():
            self._progress.begin(stage, index, case)
            trial = Trial(self._problem, case, self._seat, self._ledger)
            seeds = FreshSeeds(self._problem.seed_bits, self._job.replay.get(case.spec, ()))
            result, fault = CaseResult(index, case.spec, "pass", seeds=seeds.used), None
            try:
                self._seat.next_case()
                result = action(trial, seeds, result)
            except CASE_ERRORS as error:
                fault = as_fault(error)
            may_be_late = fault and (fault.reason == "timeout" or isinstance(fault, ImportFault))
            if may_be_late and self._seat.stage_is_over():
                fault = self._slow_problem(problem_before_s, timeout_s or 0) or fault
            self._cases_left -= 1
            result = self._finish(result, trial, fault)
            self._progress.record(stage, result)
            if fault is None:
                continue
            passed = False
            if ends_the_run(fault) or self._seat.stage_is_over():
                self._progress.fatal = result.failure
                break
            if self._job.mode == "leaderboard" and stage == "benchmark":
                break
            recovered = self._job.forgiving and self._seat.has_recovered
            if not (recovered or isinstance(fault, WrongAnswer)):
                self._seat.replace(self._cases_left)
        if cases and passed and timeout_s and (seconds := time.monotonic() - began) > timeout_s:
            message = (
                f"the {stage}s took {seconds:.1f} s with start-up, and popcorn's runner would "
                f"have stopped them after the {timeout_s:g} s that task.yml allows"
            )
            self._progress.warnings.append(Notice("over-time", message))
        return passed

    def _slow_problem(self, before_s: float, timeout_s: float) -> Fault | None:
        own_s = self._ledger.problem_s - before_s
        if own_s < timeout_s / 2:
            return None
        return ProblemFault(
            "timeout",
            f"generating and checking took {own_s:.0f} s of the {timeout_s:g} s "
            "that task.yml allows this stage",
        )

    def _test(self, trial: Trial, seeds: FreshSeeds, result: CaseResult) -> CaseResult:
        draw = public_draw(trial.case, self._job.secret)
        if draw.argument is not None:
            seeds.used.append(draw.argument)
        trial.play([draw], forgiving=self._job.forgiving)
        return replace(result, message=trial.message)

    def _benchmark(self, trial: Trial, seeds: FreshSeeds, result: CaseResult) -> CaseResult:
        settings = self._job.settings
        sampler = Sampler(trial, seeds, self._budget_s / self._cases_left, settings.timeout_s)
        try:
            timing, notices = measure(sampler, settings)
        finally:
            self._budget_s -= sampler.spent_s
        try:
            flops = trial.problem.flops(trial.case)
        except ProblemRaised as raised:  # the name may be a helper of the problem's own
            flops = None
            notices.append(Notice("no-flops", f"count_flops(**case) raised {raised.summary}"))
        return replace(result, timing=timing, warnings=notices, flops=flops)

    def _profile(self, trial: Trial, seeds: FreshSeeds, result: CaseResult) -> CaseResult:
        draws = fresh_draw(seeds.take()), fresh_draw(seeds.take())
        return replace(
            result, profile=profiles.profile(trial, *draws, under_ncu=self._job.under_ncu)
        )

    def _finish(self, result: CaseResult, trial: Trial, fault: Fault | None) -> CaseResult:
        def clean(text: str) -> str:
            secret = self._job.secret
            public = secret is None and self._job.tests.get(result.index) is trial.case
            return text if public or not text else redact(text, [*result.seeds, secret or 0])

        if fault is None:
            return replace(result, message=clean(result.message))
        detail = fault.detail or _files_hint(fault)
        failure = Failure(fault.owner, fault.reason, clean(fault.message), clean(detail))
        return as_failed(result, failure, trial)


def _files_hint(fault: Fault) -> str:
    lacks_file = fault.owner == Owner.SUBMISSION and "FileNotFoundError" in fault.message
    return _FILES_HINT if lacks_file else ""
