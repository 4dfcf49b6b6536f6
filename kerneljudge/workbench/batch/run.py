"""Runs a batch from its request to its summary, and saves each row as it comes."""

import contextlib
import hashlib
import os
import queue
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path

from kerneljudge.errors import Fault, Owner, Reason, SubmissionFault, UsageError
from kerneljudge.executors.base import failed
from kerneljudge.job import Job
from kerneljudge.problem.files import read_submission
from kerneljudge.results import INTERRUPTED, Failure
from kerneljudge.settings import check_seconds
from kerneljudge.workbench.batch import candidates
from kerneljudge.workbench.batch.baselines import BaselineName, problem_digest
from kerneljudge.workbench.batch.judgement import Judgement, judgement_of
from kerneljudge.workbench.batch.pipeline import WAVE_PER_DEVICE, Pipeline
from kerneljudge.workbench.batch.rows import Row, saved_rows
from kerneljudge.workbench.line_file import LineFile
from kerneljudge.workbench.request import Request, problem_job

_FAULTS_IN_A_ROW = 3
_WAVES_AHEAD = 2
_SIGNAL_POLL_S = 0.2


@dataclass(frozen=True, kw_only=True)
class BatchRequest(Request):
    paths: Sequence[Path]
    jsonl: Path
    baseline: BaselineName | None = "eager"
    kernels: bool = False
    gpus: Sequence[int] | None = None
    ray: str | None = None
    device: str | None = None
    workers: int | None = None
    timeout: float | None = None


@dataclass
class Summary:
    """It grows as the batch runs, and keeps only what the closing report shows."""

    total: int
    resumed: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)  # `pass`, or a failure's reason
    scored: list[Row] = field(default_factory=list)
    unjudged: dict[str, Failure] = field(default_factory=dict)  # through no fault of their own
    baseline_failure: str | None = None
    failure: Failure | None = None  # what ended the batch early
    began: float = field(default_factory=time.monotonic)

    def add(self, row: Row) -> None:
        self.outcomes[row.reason or row.verdict] += 1
        if row.score:
            self.scored.append(replace(row, reported_kernels=None))


RowListener = Callable[[Summary, Row | None], None]  # the first call has no row


def run_batch(request: BatchRequest, on_row: RowListener, on_wait: Callable[[], None]) -> Summary:
    """Once work has begun, a fault or an interrupt becomes the summary's `failure`."""
    job = replace(problem_job(request), timeout_s=check_seconds("--timeout", request.timeout))
    files = candidates.find(request.paths, job.problem.sample_submission.name, request.jsonl)
    pipeline = Pipeline(
        gpus=request.gpus,
        ray=request.ray,
        device=request.device,
        baseline=request.baseline,
        workers=request.workers,
    )
    with contextlib.closing(pipeline):
        try:
            rows = LineFile(request.jsonl, on_wait)
        except OSError as error:
            raise UsageError(f"--jsonl {request.jsonl}: {error.strerror}") from None
        with contextlib.closing(rows):
            batch = _Batch(request, job, files, pipeline, rows, on_row)
            try:
                batch.run()
            except Fault as fault:
                batch.summary.failure = Failure.of(fault)
            except KeyboardInterrupt:
                batch.summary.failure = INTERRUPTED
    return batch.summary


class _Batch:
    def __init__(
        self,
        request: BatchRequest,
        job: Job,
        files: Sequence[Path],
        pipeline: Pipeline,
        rows: LineFile,
        on_row: RowListener,
    ) -> None:
        self._job, self._pipeline, self._rows, self._on_row = job, pipeline, rows, on_row
        self._list_kernels = request.kernels
        self._setup = _setup(job, request.baseline, pipeline.device)
        self._faults = 0
        self.summary = Summary(len(files))
        # The files that have no row yet, by their source's digest and then by their name.
        self._missing: dict[str, dict[str, Path]] = {}
        for file in files:
            same = self._missing.setdefault(candidates.digest_of(file), {})
            same[candidates.name_of(file)] = file
        self._resume()

    def run(self) -> None:
        self._on_row(self.summary, None)
        finished: queue.SimpleQueue[tuple[str, Future[Judgement]]] = queue.SimpleQueue()
        waiting, running = list(reversed(self._missing)), 0
        while (waiting or running) and not self.summary.failure:
            # Only so many sources are in memory at once.
            if waiting and running < _WAVES_AHEAD * WAVE_PER_DEVICE * self._pipeline.device_count:
                self._submit(waiting.pop(), finished.put)
                running += 1
                continue
            with contextlib.suppress(queue.Empty):
                digest, future = finished.get(timeout=_SIGNAL_POLL_S)
                running -= 1
                self._record(digest, future.result())

    def _resume(self) -> None:
        reusable: dict[str, Row] = {}
        for row in saved_rows(self._rows, self._setup):
            same = self._missing.get(row.sha256, {})
            if same.pop(row.submission, None):
                self.summary.add(row)
                self.summary.resumed += 1
            if same:
                reusable.setdefault(row.sha256, row)
            else:
                self._missing.pop(row.sha256, None)
                reusable.pop(row.sha256, None)
        for row in reusable.values():
            self._save(row)

    def _submit(self, digest: str, report: Callable[[tuple[str, Future[Judgement]]], None]) -> None:
        path = next(iter(self._missing[digest].values()))
        if not path.is_file() or candidates.digest_of(path) != digest:
            raise UsageError(f"{path} changed during the batch; run the command again")
        try:
            submission = self._job.problem.submission(read_submission(path))
            # The batch removes its build caches, so no other run may share them.
            build = replace(submission.build, author=f"batch {os.path.abspath(self._rows.path)}")
            job = replace(self._job, submission=replace(submission, build=build))
            future = self._pipeline.submit(job, list_kernels=self._list_kernels)
        except SubmissionFault as fault:
            future = Future()
            future.set_result(judgement_of(failed(self._job, fault)))
        future.add_done_callback(lambda done: report((digest, done)))

    def _record(self, digest: str, judgement: Judgement) -> None:
        """A fault of the machine or the problem says nothing of a candidate, so it gets no row."""
        summary, names = self.summary, self._missing[digest]
        summary.baseline_failure = judgement.baseline_failure or summary.baseline_failure
        if judgement.owner in (None, Owner.SUBMISSION):
            self._faults = 0
            self._save(Row.of(judgement, next(iter(names)), digest, self._setup))
            return
        owner, reason = Owner(str(judgement.owner)), Reason(str(judgement.reason))
        failure = Failure(owner, reason, judgement.message or "")
        summary.unjudged |= dict.fromkeys(names, failure)
        self._faults += 1
        if self._faults >= _FAULTS_IN_A_ROW * self._pipeline.device_count:
            summary.failure = failure

    def _save(self, judged: Row) -> None:
        """Writes a row for each file with this source."""
        first = judged.same_as or judged.submission
        for name in self._missing.pop(judged.sha256):
            row = replace(judged, submission=name, same_as=None if name == first else first)
            self._rows.append([row.fields()])
            self.summary.add(row)
            self._on_row(self.summary, row)


def _setup(job: Job, baseline: str | None, device: str) -> str:
    """A digest of what the rows of one file must share, or their scores could not be compared."""
    cases = [[case.spec for case in stage.values()] for stage in (job.tests, job.benchmarks)]
    parts = problem_digest(job.problem), job.mode, job.ranking_by, cases, baseline, device
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
