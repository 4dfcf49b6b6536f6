"""The rounds of a comparison, and when they stop."""

import contextlib
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kerneljudge.errors import Owner
from kerneljudge.job import Job
from kerneljudge.judge.blame.failures import CASE_ERRORS, as_failed, as_fault
from kerneljudge.judge.probing import probe_cases
from kerneljudge.judge.progress import Stopwatch
from kerneljudge.judge.rounds import profiles, tenants
from kerneljudge.judge.rounds.case_run import CaseRun
from kerneljudge.judge.rounds.measuring import Measurement, warm_up
from kerneljudge.judge.rounds.sampling import Sampler
from kerneljudge.judge.run import Run
from kerneljudge.judge.stages import validate_cases
from kerneljudge.judge.timing import paired, pooling
from kerneljudge.judge.workers.workspace import Workers
from kerneljudge.problem.cases import Case
from kerneljudge.problem.seeds import FreshSeeds, fresh_seed, public_seed
from kerneljudge.results import (
    CaseResult,
    Contender,
    Failure,
    Notice,
    Ratio,
    Score,
    Timing,
    WarningCode,
)
from kerneljudge.wire.messages import TEST

_TRUSTED_PAIRS = 20
_TARGET_NOISE = 0.003
_ALIKE = 8  # a noisy warm-up can put the batches of equal kernels this far apart


def compare(
    run: Run, names: Sequence[str], rivals: Sequence[Workers], with_memory: bool = False
) -> None:
    """The run's own submission is the first of `names`, which the `rivals` are measured against."""
    validate_cases(run)
    probe_cases(run)
    job, progress = run.job, run.progress
    # Each has its own stopwatch, or its budget would be charged with the others' work.
    others = [run.with_workers(rival, Stopwatch()) for rival in rivals]
    sides = list(zip(names, [run, *others], strict=True))
    budget_s = run.settings.budget_s / len(job.benchmarks) / len(sides)
    rows = []
    with contextlib.ExitStack() as cleanup:
        for other in others:
            cleanup.callback(run.stopwatch.add, other.stopwatch)
            cleanup.callback(other.manager.close_worker)
        stage = "test"
        try:
            for index, case in job.tests.items():
                progress.begin(stage, index, case)
                progress.record(stage, _test(index, case, sides))
            stage = "benchmark"
            for index, case in job.benchmarks.items():
                progress.begin(stage, index, case)
                rows.append(_time_in_turns(index, case, sides, budget_s, with_memory))
                progress.record(stage, rows[-1][0])
            on_gpu = run.monitor.gpu_clock is not None
            for _ in range(pooling.MOST_WORKERS - 1):
                if close := _close_cases(rows, on_gpu=on_gpu):
                    for _, side in sides:
                        side.manager.end_worker()
                for at in close:
                    index, case = [*job.benchmarks.items()][at]
                    progress.begin(stage, index, case)
                    again = _time_in_turns(index, case, sides, budget_s, with_memory=False)
                    rows[at] = [*map(pooling.pooled_case, rows[at], again)]
                    progress.record(stage, rows[at][0])
        except _SideFailed as failed:
            progress.record(stage, failed.result)
            return

    baseline, *columns = (list(column) for column in zip(*rows, strict=True))
    for name, rival, results in zip(names[1:], rivals, columns, strict=True):
        overall, ratios = _ratios(results, baseline)
        contender = Contender(name, rival.submission.sha256, names[0], overall, ratios, results)
        progress.contenders.append(contender)
        progress.warnings += _ranking_notices(job, baseline, contender)


def _ratios(
    results: Sequence[CaseResult], baseline: Sequence[CaseResult]
) -> tuple[Ratio, list[Ratio]]:
    """Over all the cases, and for each."""
    ours, theirs = [*map(_timing, results)], [*map(_timing, baseline)]
    ratios = [paired.ratio([one], [other]) for one, other in zip(ours, theirs, strict=True)]
    return paired.ratio(ours, theirs), ratios


def _close_cases(rows: list[list[CaseResult]], *, on_gpu: bool) -> list[int]:
    baseline, *columns = zip(*rows, strict=True)
    timings = [*map(_timing, baseline)] * on_gpu
    close = (pooling.close_cases(*_ratios(results, baseline), timings) for results in columns)
    return sorted(set[int]().union(*close))


def _timing(result: CaseResult) -> Timing:
    assert result.timing
    return result.timing


def _ranking_notices(job: Job, baseline: list[CaseResult], contender: Contender) -> list[Notice]:
    """The verdict is by the geometric mean, and a contest may rank by another score."""
    ranking = None if job.custom_cases else job.problem.ranking_by
    if ranking is None or ranking == "geom" or len(baseline) < 2:
        return []
    first, second = (
        Score.combined([Score.of(_timing(case)) for case in cases], ranking).time_ns
        for cases in (baseline, contender.benchmarks)
    )
    if contender.overall.low <= second / first <= contender.overall.high:
        return []
    message = (
        f"the verdict is by the geometric mean; by this problem's `ranking_by: {ranking}`, "
        f"{contender.name} takes {second / first:.3f} times as long"
    )
    return [Notice(WarningCode.RANKED_OTHERWISE, message)]


def _test(index: int, case: Case, sides: list[tuple[str, Run]]) -> CaseResult:
    for name, run in sides:
        case_run = run.case_run(case)
        with _naming_failures(name, index, case_run):
            case_run.run_round([public_seed(case, run.job.secret)], TEST)
    return CaseResult(index, case.spec, "pass")


def _time_in_turns(
    index: int, case: Case, sides: list[tuple[str, Run]], budget_s: float, with_memory: bool
) -> list[CaseResult]:
    settings, seed_bits = sides[0][1].settings, sides[0][1].problem.seed_bits

    def naming(name: str, sampler: Sampler) -> contextlib.AbstractContextManager[None]:
        return _naming_failures(name, index, sampler.case_run, sampler.seeds.used)

    named: list[tuple[str, Measurement]] = []
    for name, run in sides:
        sampler = Sampler(run.case_run(case), FreshSeeds(seed_bits), budget_s, settings.timeout_s)
        with naming(name, sampler):
            run.manager.trim()
            named.append((name, warm_up(sampler)))

    measurements = [measurement for _, measurement in named]
    # Each window has a fixed cost, so a larger batch would look like a faster kernel.
    for name, measurement in named:
        alike = min(each.calls for each in measurements if _ALIKE * each.calls >= measurement.calls)
        if 1 < alike < measurement.calls:
            with naming(name, measurement.sampler):
                measurement.planner.shrink(alike)
    shared = FreshSeeds(seed_bits)
    while not (stop := _stop_reason(measurements, settings.max_rounds)):
        seeds = [shared.take() for _ in range(max(each.calls for each in measurements))]
        for name, measurement in random.SystemRandom().sample(named, len(named)):
            measurement.sampler.seeds.offer(seeds)
            with naming(name, measurement.sampler):
                measurement.time_round()

    results = []
    for name, measurement in named:
        measurement.sampler.seeds.offer([])
        with naming(name, measurement.sampler):
            timing, notices = measurement.conclude(stop)
            used = list(measurement.sampler.seeds.used)
            case_run, profile = measurement.sampler.case_run, None
            if with_memory:  # a CPU's is known only to the profiler
                on_cpu = case_run.session.device.device.type == "cpu"
                profile = profiles.usage(case_run, fresh_seed(shared.take()), kernels=on_cpu)
        results.append(
            CaseResult(
                index,
                case.spec,
                "pass",
                timing=timing,
                profile=profile,
                seeds=used,
                warnings=notices,
            )
        )
    return results


def _stop_reason(measurements: list[Measurement], max_rounds: int) -> str | None:
    """By the interval's width alone: stopping once it excludes a tie would find false winners."""
    first, *others = measurements
    rounds = len(first.samples)
    if rounds < paired.FEWEST_PAIRS:
        return None
    if rounds >= _TRUSTED_PAIRS:
        if all(paired.noise(first.samples, each.samples) < _TARGET_NOISE for each in others):
            return "precise"
        if any(each.timed_s >= each.traits.max_time_s for each in measurements):
            return "max-time"
    if rounds >= max_rounds:
        return "max-rounds"
    return None if all(each.is_in_budget() for each in measurements) else "budget"


class _SideFailed(Exception):
    """One side's fault, which ends the comparison."""

    def __init__(self, result: CaseResult) -> None:
        super().__init__(result.spec)
        self.result = result


@contextlib.contextmanager
def _naming_failures(
    name: str, index: int, case_run: CaseRun, seeds: Sequence[int] = ()
) -> Iterator[None]:
    try:
        with tenants.doubting_calibration(case_run.manager):
            yield
    except CASE_ERRORS as error:
        fault = as_fault(error, case_run.problem)
        failure = Failure.of(fault)
        if fault.owner == Owner.SUBMISSION:
            failure = replace(failure, message=f"{name}: {fault.message}", side=name)
        result = CaseResult(index, case_run.case.spec, "pass", seeds=list(seeds))
        raise _SideFailed(as_failed(result, failure, case_run)) from None
