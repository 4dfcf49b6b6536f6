"""Runs a job's tests and then its benchmarks, and turns each outcome into a result."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from kerneljudge.errors import Fault, Finding, ProblemFault, Reason, several_gpus
from kerneljudge.job import Job
from kerneljudge.judge.blame.causes import cause_of_mismatch
from kerneljudge.judge.blame.failures import CASE_ERRORS, as_failed, as_fault, ends_the_run
from kerneljudge.judge.blame.review import review_first_failure
from kerneljudge.judge.probing import probe_cases
from kerneljudge.judge.rounds import profiles, soundness
from kerneljudge.judge.rounds.case_run import CaseRun, Probed, WrongAnswer
from kerneljudge.judge.rounds.measuring import measure
from kerneljudge.judge.rounds.sampling import Sampler
from kerneljudge.judge.run import Run
from kerneljudge.judge.workers.manager import ImportFault
from kerneljudge.problem.cases import Case
from kerneljudge.problem.guard import ProblemRaised
from kerneljudge.problem.seeds import FreshSeeds, fresh_seed, public_seed, redact
from kerneljudge.results import CaseResult, Failure, Notice, WarningCode
from kerneljudge.sandbox.handle import StageLimit
from kerneljudge.settings import Settings
from kerneljudge.wire.messages import TEST

_MEASURING_SHARE = 2 / 3  # of a stage's timeout; the rest is for starting and compiling


def run_stages(run: Run) -> None:
    validate_cases(run)
    probe_cases(run)
    for workers in run.others:
        workers.pool.await_spares()
    _Stages(run).run()
    review_first_failure(run)


def time_in_a_new_worker(run: Run, indices: Sequence[int]) -> None:
    """Replaces these benchmarks' results, as for a close call."""
    run.manager.end_worker()
    _Stages(run, is_repeat=True).time(indices)
    review_first_failure(run)


def validate_cases(run: Run) -> None:
    job = run.job
    if not (job.tests or job.benchmarks):
        raise ProblemFault(Reason.BAD_CASES, "the problem has no cases")
    for case in (*job.tests.values(), *job.benchmarks.values()):
        if case.args.get("world_size", 1) != 1:
            raise several_gpus()
        run.problem.validate(case)


def measuring_budget_s(job: Job, settings: Settings) -> float:
    """The time that all the benchmarks share."""
    limit_s = job.benchmark_timeout_s
    return min(settings.budget_s, _MEASURING_SHARE * limit_s) if limit_s else settings.budget_s


class _Stages:
    def __init__(self, run: Run, *, is_repeat: bool = False) -> None:
        """A repeated case gets its share of a new budget, or it would be timed in another way."""
        self._run, self._job, self._is_repeat = run, run.job, is_repeat
        self._cases_left = len(run.job.tests) + len(run.job.benchmarks)
        self._probing_s = 0.0 if is_repeat else run.stopwatch.problem_s
        self._budget_s = measuring_budget_s(run.job, run.settings)
        if limit_s := run.job.benchmark_timeout_s:  # popcorn's runner counts the probes too
            self._budget_s = min(self._budget_s, _MEASURING_SHARE * limit_s - self._probing_s)

    def run(self) -> None:
        job = self._job
        passed = self._stage("test", job.tests, self._test, job.problem.test_timeout_s)
        if flaw := self._flaw_of_tests():
            if passed and not job.problem.as_published:
                raise soundness.unsound("no test can", flaw)
            self._run.progress.warnings.append(flaw)
        if passed:
            action = self._profile if job.mode == "profile" else self._benchmark
            self._stage("benchmark", job.benchmarks, action, job.benchmark_timeout_s)

    def time(self, indices: Sequence[int]) -> None:
        job, self._cases_left = self._job, len(indices)
        self._budget_s *= len(indices) / len(job.benchmarks)
        cases = {index: job.benchmarks[index] for index in indices}
        self._stage("benchmark", cases, self._benchmark, job.benchmark_timeout_s)

    def _flaw_of_tests(self) -> Notice | None:
        """None if some test can tell right from wrong, or may yet."""
        found = [self._run.probed.get((case.spec, False)) for case in self._job.tests.values()]
        flaws = [each.flaw if each else None for each in found]
        return flaws[-1] if flaws and all(flaws) else None

    def _stage(
        self,
        stage: str,
        cases: Mapping[int, Case],
        action: Callable[[CaseRun, FreshSeeds, CaseResult], CaseResult],
        timeout_s: float | None,
    ) -> bool:
        run, passed = self._run, True
        limit = StageLimit(timeout_s, self._job.problem.cases_file)
        run.manager.limit_stage(limit)
        problem_before_s = run.stopwatch.problem_s
        # Popcorn's runner starts a new evaluator for each stage, so start-up counts in each.
        began = time.monotonic() - run.stopwatch.seconds["startup"] - self._probing_s
        for index, case in cases.items():
            run.progress.begin(stage, index, case)
            case_run = run.case_run(case)
            seeds = FreshSeeds(run.problem.seed_bits, self._job.replay.get(case.spec, ()))
            result, fault = CaseResult(index, case.spec, "pass", seeds=seeds.used), None
            try:
                run.manager.trim()
                result = action(case_run, seeds, result)
            except CASE_ERRORS as error:
                fault = as_fault(error, run.problem)
            if isinstance(fault, WrongAnswer) and (cause := cause_of_mismatch(run, case_run)):
                fault.message = f"{cause}\n{fault.message}"
            is_late = fault and (fault.reason == Reason.TIMEOUT or isinstance(fault, ImportFault))
            if is_late and limit.is_over():
                fault = self._slow_problem(problem_before_s, limit) or fault
            self._cases_left -= 1
            result = self._finish(result, case_run, fault)
            run.progress.record(stage, result)
            if fault is None:
                continue
            passed = False
            for listener in run.failure_listeners:
                listener(case_run, result)
            if ends_the_run(fault) or limit.is_over():
                run.progress.fatal = result.failure
                break
            if self._job.fail_fast or (self._job.mode == "leaderboard" and stage == "benchmark"):
                break
            run.manager.recover(fault, self._cases_left)
        seconds = time.monotonic() - began
        if cases and passed and seconds > limit.seconds and not self._is_repeat:
            message = (
                f"the {stage}s took {seconds:.1f} s with start-up, and popcorn's runner would "
                f"have stopped them after the {limit.seconds:g} s that {limit.origin} allows"
            )
            run.progress.warnings.append(Notice(WarningCode.OVER_TIME, message))
        return passed

    def _slow_problem(self, before_s: float, limit: StageLimit) -> Fault | None:
        own_s = self._run.stopwatch.problem_s - before_s
        if own_s < limit.seconds / 2:
            return None
        return ProblemFault(
            Reason.TIMEOUT, f"generating and checking took {own_s:.0f} s of {limit}"
        )

    def _test(self, case_run: CaseRun, seeds: FreshSeeds, result: CaseResult) -> CaseResult:
        case, problem, probed = case_run.case, case_run.problem, self._run.probed
        if (found := probed.get((case.spec, False))) and found.fault:
            raise found.fault
        can_tell = any(not (timed or each.flaw) for (_, timed), each in probed.items())
        messages = []
        for call in range(problem.test_calls):
            input_seed = public_seed(case, self._job.secret, call)
            if input_seed.argument is not None:
                seeds.used.append(input_seed.argument)
            passed = case_run.run_round([input_seed], TEST, keep_outputs=not (found or can_tell))
            messages.append(case_run.message)
        if flaw := soundness.flaw_of_passes(messages):
            probed[case.spec, False] = Probed(flaw)
        elif not (found or can_tell):
            probed[case.spec, False] = soundness.probe_with_output(
                case_run, lambda: passed.values(problem.record_classes)[0], input_seed, timed=False
            )
        return replace(result, message=case_run.message)

    def _benchmark(self, case_run: CaseRun, seeds: FreshSeeds, result: CaseResult) -> CaseResult:
        settings, problem = self._run.settings, case_run.problem
        sampler = Sampler(case_run, seeds, self._budget_s / self._cases_left, settings.timeout_s)
        try:
            timing, notices = measure(sampler, settings)
        finally:
            self._budget_s -= sampler.spent_s
        try:
            flops = problem.flops(case_run.case)
        except ProblemRaised as raised:  # the name may belong to a helper of the problem's own
            flops = None
            message = f"{problem.names.flop_counter}(**case) raised {raised.summary}"
            notices.append(Notice(WarningCode.NO_FLOPS, message))
        return replace(
            result, message=case_run.message, timing=timing, warnings=notices, flops=flops
        )

    def _profile(self, case_run: CaseRun, seeds: FreshSeeds, result: CaseResult) -> CaseResult:
        warm_up, measured = fresh_seed(seeds.take()), fresh_seed(seeds.take())
        profiler: profiles.Profiler = "external" if self._job.instrument else "torch"
        return replace(result, profile=profiles.profile(case_run, warm_up, measured, profiler))

    def _finish(self, result: CaseResult, case_run: CaseRun, fault: Fault | None) -> CaseResult:
        def clean(text: str) -> str:
            secret = self._job.secret
            public = secret is None and self._job.tests.get(result.index) is case_run.case
            return text if public or not text else redact(text, [*result.seeds, secret or 0])

        if fault is None:
            said = result.message
            difference = said.difference if isinstance(said, Finding) else None
            return replace(result, message=clean(str(said)), difference=difference)
        failure = replace(
            Failure.of(fault), message=clean(fault.message), detail=clean(fault.detail)
        )
        return as_failed(result, failure, case_run)
