"""Times the reference, in each way that it can be run. No baseline can fail the run."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from kerneljudge.errors import Reason
from kerneljudge.judge.blame.failures import CASE_ERRORS
from kerneljudge.judge.devices import selection
from kerneljudge.judge.rounds import profiles
from kerneljudge.judge.rounds.case_run import WrongAnswer
from kerneljudge.judge.run import Run
from kerneljudge.judge.stages import measuring_budget_s, time_in_a_new_worker
from kerneljudge.judge.timing import pooling
from kerneljudge.judge.timing.ties import ratio
from kerneljudge.judge.workers.manager import ImportFault
from kerneljudge.judge.workers.workspace import Workers
from kerneljudge.problem.cases import Case
from kerneljudge.results import Baseline, CaseResult, Score, WarningCode
from kerneljudge.settings import Settings
from kerneljudge.tools.altered import AlteredProblem
from kerneljudge.tools.baselines import DISTURBANCES, against, baseline_submission
from kerneljudge.tools.baselines.timer import KernelTimer, in_one_line
from kerneljudge.wire.messages import Precompile

_COMPILED = ("compile", "tuned", "dynamic")
_GPU_ONLY = {"tuned": "only Triton kernels on a GPU are tuned", "graph": "a CPU has no CUDA graph"}
_GRAPH_NOTE = "includes copying every input into the graph's buffers"


def add_references(run: Run, name: str, known: Sequence[Baseline] = ()) -> None:
    """Times this baseline on each benchmark, once the submission has passed them all."""
    job, baselines = run.job, None
    results = run.progress.results("benchmark", job.benchmarks)
    if known:
        pairs = zip(results, known, strict=True)
        results = [replace(case, reference=against(each, case)) for case, each in pairs]
    else:
        baselines = _start(run, name, *run.others)
        results = _with_references(run, baselines, results)
    for _ in range(pooling.MOST_WORKERS - 1):
        close = _close_cases(results, job.ranking_by, on_gpu=run.monitor.gpu_clock is not None)
        if not close:
            break
        run.manager.start_next()
        workers = run.workspace.start_workers(baseline_submission(job.problem, name))
        if baselines:
            baselines.timers[name].manager.end_worker()
        workers.pool.await_spares()
        time_in_a_new_worker(run, [results[at].index for at in close])
        if run.progress.failure:
            return
        baselines = _start(run, name, workers)
        latest = run.progress.results("benchmark", job.benchmarks)
        again = _with_references(run, baselines, [latest[at] for at in close])
        for at, later in zip(close, again, strict=True):
            results[at] = _pooled(results[at], later)
    for result in results:
        run.progress.record("benchmark", result)


def _start(run: Run, name: str, workers: Workers) -> "Baselines":
    # A limit that was set for candidates may be too short for torch.compile.
    timeout_s = max(run.settings.timeout_s, Settings.from_environment().timeout_s)
    baselines = Baselines(
        replace(run, settings=replace(run.settings, timeout_s=timeout_s)),
        {name: workers},
        measuring_budget_s(run.job, run.settings) / len(run.job.benchmarks),
    )
    baselines.timers[name].manager.start_next()
    run.manager.close_worker()  # so that the submission can't slow the reference down
    return baselines


def _with_references(
    run: Run, baselines: "Baselines", results: list[CaseResult]
) -> list[CaseResult]:
    assert run.manager.calibrated  # its worker may be gone, after a profiler has crashed
    job, device, timed = run.job, run.manager.calibrated.device, []
    (timer,) = baselines.timers.values()
    for result in results:
        run.progress.begin("reference", result.index, job.benchmarks[result.index])
        (reference,) = baselines.time(result, device)
        doubts = [
            replace(each, message=f"while the baseline was timed, {each.message}")
            for each in timer.notices
            if reference.timing and each.code in {*DISTURBANCES, WarningCode.NOISY}
        ]
        timed.append(replace(result, reference=reference, warnings=[*result.warnings, *doubts]))
    for at, result in enumerate(timed):
        if result.profile and result.reference:  # the submission's memory was measured
            case, on_cpu = job.benchmarks[result.index], not selection.is_gpu(device)
            reference = baselines.profiled(result.reference, case, kernels=on_cpu)
            timed[at] = replace(result, reference=reference)
    return timed


def _close_cases(results: list[CaseResult], ranking_by: str | None, *, on_gpu: bool) -> list[int]:
    """No case is close unless the baseline has a time for each."""
    theirs = [case.reference.timing if case.reference else None for case in results]
    score = Score.overall([case.timing for case in results], ranking_by)
    if not (score and (baseline := Score.overall(theirs, ranking_by))):
        return []
    ratios = [case.reference.ratio for case in results if case.reference and case.reference.ratio]
    timings = [*filter(None, theirs)] * on_gpu
    return sorted(pooling.close_cases(ratio(score, baseline), ratios, timings))


def _pooled(earlier: CaseResult, later: CaseResult) -> CaseResult:
    case, reference = pooling.pooled_case(earlier, later), earlier.reference
    assert reference and reference.timing and later.reference
    if later.reference.timing:
        timing = pooling.pooled(reference.timing, later.reference.timing)
        reference = replace(reference, timing=timing)
    return replace(case, reference=against(reference, case))


class _Unchecked(AlteredProblem):
    """TF32 is a time to beat, even where its rounding is outside the problem's tolerance."""

    def check(self, data: Any, output: Any, *, briefly: bool = False) -> tuple[bool, str]:
        return True, ""


class Baselines:
    def __init__(self, run: Run, workers: Mapping[str, Workers], budget_s: float) -> None:
        own = KernelTimer(run)
        self.timers = {
            name: own.for_workers(_Unchecked(run.problem) if name == "tf32" else run.problem, each)
            for name, each in workers.items()
        }
        self._run, self._budget_s = run, budget_s
        self._skip_reasons: dict[str, str] = {}
        self._graphs: dict[str, int] = {}  # how many each worker had compiled after its last case

    def time(self, result: CaseResult, device: torch.device) -> list[Baseline]:
        """On a case on which the submission has been timed."""
        case = self._run.job.benchmarks[result.index]
        untimed = {
            name: Baseline(name, "skipped", reason)
            for name in self.timers
            if (reason := self._why_not(name, result, device))
        }
        compilers = [name for name in self.timers if name in _COMPILED and name not in untimed]
        untimed |= self._compile_in_parallel(compilers, case, device)
        return [
            untimed.get(name) or against(self._time(name, case), result) for name in self.timers
        ]

    def profiled(self, baseline: Baseline, case: Case, *, kernels: bool = True) -> Baseline:
        """A graph's memory is set aside when it is captured, and its kernels are the eager ones."""
        timer = self.timers.get(baseline.name)
        if not (timer and timer.manager.session and baseline.timing) or baseline.name == "graph":
            return baseline
        try:
            case_run = timer.run.case_run(case)
            profile = (
                timer.profile(case_run)
                if kernels
                else profiles.usage(case_run, timer.input_seed(), kernels=False)
            )
        except CASE_ERRORS as error:
            failed = self._failed(baseline.name, error)
            return failed if isinstance(error, WrongAnswer) else baseline
        return replace(baseline, launches=profile.launches, peak_bytes=profile.peak_bytes)

    def _why_not(self, name: str, result: CaseResult, device: torch.device) -> str:
        problem = self._run.problem
        if not problem.has_reference:
            return f"{problem.names.file} has no {problem.names.reference}"
        if name in _GPU_ONLY and not selection.is_gpu(device):
            return _GPU_ONLY[name]
        if name == "graph" and WarningCode.EARLY_VALUES in (each.code for each in result.warnings):
            return "a graph would freeze the input's host values, which change with the seed"
        return self._skip_reasons.get(name, "")

    def _compile_in_parallel(
        self, names: list[str], case: Case, device: torch.device
    ) -> dict[str, Baseline]:
        """Returns those that failed. Nothing is timed or calibrated while any of them works."""
        failed, workers = {}, {}
        for name in names:
            try:
                manager = self.timers[name].manager
                workers[name] = manager.open_session(device, set()).worker
            except CASE_ERRORS as error:
                failed[name] = self._failed(name, error)
        for worker in workers.values():
            with contextlib.suppress(*CASE_ERRORS):  # its reply will say why
                worker.send(Precompile(self._run.job.problem.generator, dict(case.args)))
        for name, worker in workers.items():
            timer = self.timers[name]
            try:
                with timer.run.stopwatch.measure("compile"):
                    worker.expect("ok", worker.deadline())
                timer.manager.trim()
            except CASE_ERRORS as error:
                failed[name] = self._failed(name, error)
        return failed

    def _time(self, name: str, case: Case) -> Baseline:
        timer = self.timers[name]
        try:
            timing, _ = timer.time(timer.sampler(case, self._budget_s))
            baseline = Baseline(name, "pass", _GRAPH_NOTE * (name == "graph"), timing)
            return self._with_compilations(baseline, case) if name in _COMPILED else baseline
        except CASE_ERRORS as error:
            return self._failed(name, error)

    def _with_compilations(self, baseline: Baseline, case: Case) -> Baseline:
        name = baseline.name
        timer, before = self.timers[name], self._graphs.get(name)
        graphs = profiles.compiled_graphs(timer.run.case_run(case), timer.input_seed()) or 0
        timer.manager.trim()
        self._graphs[name] = graphs
        if not graphs:
            return replace(baseline, note="torch.compile captured nothing, so this ran eagerly")
        if name != "dynamic":
            return baseline
        recompiled = before is not None and graphs > before
        return replace(baseline, recompiled=recompiled, note="recompiled" * recompiled)

    def _failed(self, name: str, error: Exception) -> Baseline:
        fault = self.timers[name].recover(error)
        self._graphs.pop(name, None)
        if fault.reason == Reason.TIMEOUT or isinstance(fault, ImportFault):
            self._skip_reasons[name] = f"not tried again after its {fault.reason}"
        return Baseline(name, "fail", in_one_line(fault), owner=fault.owner)
