"""The `roofline` command: times each benchmark, places it, and times its baselines."""

import contextlib
import datetime
import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace

import torch

from kerneljudge.faults import Fault
from kerneljudge.judge.entrant import Entrant
from kerneljudge.judge.job import SUBMISSION, Job
from kerneljudge.judge.ledger import Ledger
from kerneljudge.judge.progress import Progress
from kerneljudge.judge.record import CaseResult, Change, Failure, Notice, Roofline, RooflineCase
from kerneljudge.judge.seat import Seat
from kerneljudge.judge.stages import CASE_ERRORS, as_failed, ends_the_run, validate_cases
from kerneljudge.judge.trial import Trial, WrongAnswer
from kerneljudge.problem.cases import Case
from kerneljudge.problem.reference import Problem
from kerneljudge.workbench.roofline.baselines import Baselines, Subject
from kerneljudge.workbench.roofline.bench import Bench, in_one_line
from kerneljudge.workbench.roofline.difference import ratio_of
from kerneljudge.workbench.roofline.history import Entry, History
from kerneljudge.workbench.roofline.peaks import Peaks
from kerneljudge.workbench.roofline.placing import doubts, place, roofs_for
from kerneljudge.workbench.roofline.work import count_work


def roofline(
    job: Job,
    problem: Problem,
    seat: Seat,
    ledger: Ledger,
    progress: Progress,
    *,
    probe: Entrant,
    entrants: Mapping[str, Entrant | None],
    precision: str | None = None,
    history: History | None = None,
) -> None:
    validate_cases(job, problem)
    own = Bench(problem, seat, job.settings, ledger)
    peaks = Peaks(job, probe, own)
    benches = {name: own.beside(problem, each) if each else None for name, each in entrants.items()}
    budget_s = job.settings.budget_s / len(job.benchmarks) / (1 + len(benches))
    baselines = Baselines(benches, peaks, budget_s)
    placed: list[RooflineCase] = []
    with _yardsticks(peaks, benches, progress):
        for index, case in job.benchmarks.items():
            progress.begin("benchmark", index, case)
            if not (subject := _time_submission(own, index, case, budget_s, progress)):
                if not progress.fatal:
                    continue
                if history and own.was_spoiled:
                    _withdraw(history, progress)
                return
            result, timing = subject.result, subject.result.timing
            assert timing
            roofs = roofs_for(subject.work, peaks, subject.device.device, precision)
            point = place(index, subject.work, timing.mean_ns, *roofs)
            # An interrupt during the slow baselines still leaves the case placed.
            progress.roofline = Roofline(list(peaks.found.values()), [*placed, point])
            progress.begin("baselines", index, case)
            point = replace(point, baselines=baselines.time(subject))
            notices = [*result.warnings, *doubts(point, timing)]
            try:
                change = _record(history, job, seat, subject) if history else None
                point = replace(point, change=change)
            except Fault as fault:
                notices.append(Notice("not-recorded", fault.message))
            placed.append(point)
            progress.record("benchmark", replace(result, warnings=notices))
            progress.roofline = Roofline(list(peaks.found.values()), placed)

        for point in list(placed):
            case, at = job.benchmarks[point.index], placed.index(point)
            progress.begin("profile", point.index, case)
            if counted := _profile_submission(own, point, case, progress):
                profiled = [baselines.profiled(each, case) for each in point.baselines]
                placed[at] = replace(counted, baselines=profiled)
            else:
                del placed[at]


def add_roofline(
    job: Job, problem: Problem, seat: Seat, ledger: Ledger, progress: Progress, probe: Entrant
) -> None:
    """Places benchmarks that have been timed already. One that can't be is left out."""
    own = Bench(problem, seat, job.settings, ledger)
    peaks = Peaks(job, probe, own)
    device, placed = seat.current_device().device, []
    with _yardsticks(peaks, {}, progress):
        for result in progress.results("benchmark", job.benchmarks):
            case = job.benchmarks[result.index]
            progress.begin("roofline", result.index, case)
            try:
                work = count_work(own.trial(case), own.draw())
            except CASE_ERRORS as error:
                notice = Notice("no-roofline", f"not on the roofline: {own.recover(error)}")
                progress.record("benchmark", replace(result, warnings=[*result.warnings, notice]))
                continue
            assert result.timing
            roofs = roofs_for(work, peaks, device)
            placed.append(place(result.index, work, result.timing.mean_ns, *roofs))
    progress.roofline = Roofline(list(peaks.found.values()), placed)


@contextlib.contextmanager
def _yardsticks(
    peaks: Peaks, baselines: Mapping[str, Bench | None], progress: Progress
) -> Iterator[None]:
    """Ends their workers. They have no cases to bear a warning, so it is the run's."""
    benches = {name: bench for name, bench in baselines.items() if bench}
    benches["the peaks and the copy" if "copy" in baselines else "the peaks"] = peaks.bench
    with contextlib.ExitStack() as cleanup:
        for bench in benches.values():
            cleanup.callback(bench.seat.vacate)
        try:
            yield
        finally:
            names = [name for name, each in benches.items() if each.was_shared or each.was_spoiled]
            if shared := "; ".join(names):
                message = f"the GPU had another user, so these may be too low or too high: {shared}"
                progress.warnings.append(Notice("shared-gpu", message))


def _time_submission(
    own: Bench, index: int, case: Case, budget_s: float, progress: Progress
) -> Subject | None:
    sampler = own.sampler(case, budget_s)
    result = CaseResult(index, case.spec, "pass", seeds=sampler.seeds.used)
    try:
        timing, notices = own.time(sampler)
        work = count_work(sampler.trial, own.draw())
        own.seat.trim()
    except CASE_ERRORS as error:
        _fail(result, own.recover(error), sampler.trial, progress)
        return None
    result = replace(result, timing=timing, warnings=notices, flops=work.flops)
    progress.record("benchmark", result)
    return Subject(case, result, work, own.seat.current_device())


def _profile_submission(
    own: Bench, point: RooflineCase, case: Case, progress: Progress
) -> RooflineCase | None:
    """A wrong answer fails the case. Any other fault may be the profiler's, so it is a warning."""
    trial = own.trial(case)
    try:
        profile = own.profile(trial)
    except CASE_ERRORS as error:
        fault = own.recover(error)
        (result,) = progress.results("benchmark", {point.index: case})
        if isinstance(fault, WrongAnswer):
            _fail(replace(result, timing=None, warnings=[]), fault, trial, progress)
            return None
        notice = Notice("not-profiled", f"no memory or kernel count: {in_one_line(fault)}")
        progress.record("benchmark", replace(result, warnings=[*result.warnings, notice]))
        return point
    return replace(point, launches=profile.launches, peak_bytes=profile.peak_bytes)


def _fail(result: CaseResult, fault: Fault, trial: Trial, progress: Progress) -> None:
    result = as_failed(result, Failure.of(fault), trial)
    progress.record("benchmark", result)
    if ends_the_run(fault):
        progress.fatal = result.failure


def _record(history: History, job: Job, seat: Seat, subject: Subject) -> Change | None:
    info, timing = seat.device_info(), subject.result.timing
    assert info and timing
    cores = len(os.sched_getaffinity(0))
    hardware = f"{info.name}, {cores} cores" if info.kind == "cpu" else info.name
    entry = Entry(
        at=datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        submission_sha256=hashlib.sha256(job.files[SUBMISSION]).hexdigest(),
        mean_ns=timing.mean_ns,
        err_ns=timing.err_ns,
        slack_ns=timing.slack_ns,
        method=timing.method,
        torch=str(torch.__version__),
    )
    if not (earlier := history.add(hardware, job.name, subject.case, entry)):
        return None
    last, best_ns = earlier[-1], min(each.mean_ns for each in earlier)
    is_same = last.submission_sha256 == entry.submission_sha256
    return Change(last.at, last.mean_ns, best_ns, is_same, ratio_of(entry, last))


def _withdraw(history: History, progress: Progress) -> None:
    """A time that is too low would be the best one for good."""
    try:
        history.withdraw()
    except Fault as fault:
        message = f"this run's times may be too low, and could not be taken out: {fault.message}"
        progress.warnings.append(Notice("not-withdrawn", message))
