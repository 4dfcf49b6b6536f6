"""Times several submissions in turn on the same inputs, each in a worker of its own."""

import contextlib
import hashlib
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kerneljudge.faults import Owner
from kerneljudge.judge import tenants
from kerneljudge.judge.entrant import Entrant
from kerneljudge.judge.job import SUBMISSION, Job
from kerneljudge.judge.ledger import Ledger
from kerneljudge.judge.measuring import Measurement
from kerneljudge.judge.progress import Progress
from kerneljudge.judge.record import CaseResult, Contender, Failure, Notice, Timing
from kerneljudge.judge.sampling import Sampler
from kerneljudge.judge.seat import Seat
from kerneljudge.judge.stages import CASE_ERRORS, as_failed, as_fault, validate_cases
from kerneljudge.judge.statistics import rank_score
from kerneljudge.judge.trial import Trial
from kerneljudge.problem.cases import Case
from kerneljudge.problem.reference import Problem
from kerneljudge.problem.seeds import FreshSeeds
from kerneljudge.workbench import ratios
from kerneljudge.workbench.roofline.program import add_roofline

_TRUSTED_PAIRS = 20
_TARGET_NOISE = 0.003
_ALIKE = 8  # a noisy warm-up can put the batches of equal kernels this far apart


@dataclass(frozen=True)
class _Side:
    name: str
    seat: Seat
    ledger: Ledger


def compare(
    job: Job,
    problem: Problem,
    seat: Seat,
    ledger: Ledger,
    progress: Progress,
    *,
    names: Sequence[str],
    rivals: Sequence[Entrant],
    probe: Entrant | None = None,
) -> None:
    """`seat` holds the first of `names`, which the `rivals` are measured against.

    With a `probe`, the device's peaks are measured afterwards, for a roofline.
    """
    validate_cases(job, problem)
    with contextlib.ExitStack() as cleanup:
        sides = [_Side(names[0], seat, ledger)]
        for name, rival in zip(names[1:], rivals, strict=True):
            own = Ledger()  # or each side's budget would be charged with the others' work
            sides.append(_Side(name, seat.beside(rival, own), own))
            cleanup.callback(ledger.add, own)
            cleanup.callback(sides[-1].seat.vacate)
        budget_s = job.settings.budget_s / len(job.benchmarks) / len(sides)
        rows = []
        for index, case in job.benchmarks.items():
            progress.begin("benchmark", index, case)
            try:
                rows.append(_race(job, problem, index, case, sides, budget_s))
            except _Lost as lost:
                progress.record("benchmark", lost.result)
                return
            progress.record("benchmark", rows[-1][0])

    for column, (name, rival) in enumerate(zip(names[1:], rivals, strict=True), 1):
        digest = hashlib.sha256(rival.policy.files[SUBMISSION]).hexdigest()
        logs = [ratios.of_timings(_timing(row[0]), _timing(row[column])) for row in rows]
        results, intervals = [row[column] for row in rows], [log.interval() for log in logs]
        progress.contenders.append(
            Contender(name, digest, names[0], ratios.overall(logs).interval(), intervals, results)
        )
    for contender in progress.contenders:
        progress.warnings += _ranking_notices(job, [row[0] for row in rows], contender)
    if probe:
        add_roofline(job, problem, seat, ledger, progress, probe)


def _timing(result: CaseResult) -> Timing:
    assert result.timing
    return result.timing


def _ranking_notices(job: Job, baseline: list[CaseResult], contender: Contender) -> list[Notice]:
    """The verdict is by the geometric mean, and a contest may rank by another score."""
    ranking = job.contest_ranking
    if ranking is None or ranking == "geom" or len(baseline) < 2:
        return []
    first, second = (
        rank_score([_timing(case).mean_ns for case in cases], ranking)
        for cases in (baseline, contender.benchmarks)
    )
    if contender.overall.low <= second / first <= contender.overall.high:
        return []
    message = (
        f"the verdict is by the geometric mean; by this problem's `ranking_by: {ranking}`, "
        f"{contender.name} takes {second / first:.3f} times as long"
    )
    return [Notice("ranked-otherwise", message)]


def _race(
    job: Job, problem: Problem, index: int, case: Case, sides: list[_Side], budget_s: float
) -> list[CaseResult]:
    runners: list[tuple[str, Measurement]] = []
    for side in sides:
        trial = Trial(problem, case, side.seat, side.ledger)
        sampler = Sampler(trial, FreshSeeds(problem.seed_bits), budget_s, job.settings.timeout_s)
        with _owning(side.name, index, sampler):
            side.seat.timed = True
            side.seat.next_case()
            runners.append((side.name, Measurement(sampler)))

    measurements = [measurement for _, measurement in runners]
    # Each window has a fixed cost, so a larger batch would look like a faster kernel.
    for name, measurement in runners:
        alike = min(each.calls for each in measurements if _ALIKE * each.calls >= measurement.calls)
        if 1 < alike < measurement.calls:
            with _owning(name, index, measurement.sampler):
                measurement.shrink(alike)
    shared = FreshSeeds(problem.seed_bits)
    while not (stop := _stop_reason(measurements, job.settings.max_rounds)):
        seeds = [shared.take() for _ in range(max(each.calls for each in measurements))]
        for name, measurement in random.SystemRandom().sample(runners, len(runners)):
            measurement.sampler.seeds.offer(seeds)
            with _owning(name, index, measurement.sampler):
                measurement.time_round()

    results = []
    for name, measurement in runners:
        measurement.sampler.seeds.offer([])
        with _owning(name, index, measurement.sampler):
            timing, notices = measurement.conclude(stop)
        used = measurement.sampler.seeds.used
        results.append(
            CaseResult(index, case.spec, "pass", timing=timing, seeds=used, warnings=notices)
        )
    return results


def _stop_reason(measurements: list[Measurement], max_rounds: int) -> str | None:
    """By the interval's width alone: stopping once it excludes a tie would find false winners."""
    first, *others = measurements
    rounds = len(first.samples)
    if rounds < ratios.FEWEST_PAIRS:
        return None
    if rounds >= _TRUSTED_PAIRS:
        if all(ratios.paired(first.samples, each.samples).noise < _TARGET_NOISE for each in others):
            return "precise"
        if any(each.timed_s >= each.device.patience_s for each in measurements):
            return "max-time"
    if rounds >= max_rounds:
        return "max-rounds"
    return None if all(each.is_in_budget() for each in measurements) else "budget"


class _Lost(Exception):
    """One side's fault, which ends the comparison."""

    def __init__(self, result: CaseResult) -> None:
        super().__init__(result.spec)
        self.result = result


@contextlib.contextmanager
def _owning(name: str, index: int, sampler: Sampler) -> Iterator[None]:
    try:
        with tenants.doubting_calibration(sampler.trial.seat):
            yield
    except CASE_ERRORS as error:
        fault, trial, seeds = as_fault(error), sampler.trial, sampler.seeds.used
        named = f"{name}: {fault.message}" if fault.owner == Owner.SUBMISSION else fault.message
        failure = Failure(fault.owner, fault.reason, named, fault.detail)
        result = CaseResult(index, trial.case.spec, "pass", seeds=seeds)
        raise _Lost(as_failed(result, failure, trial)) from None
