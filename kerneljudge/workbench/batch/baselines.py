"""Times the reference as a submission, once for each problem, case and kind of device."""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, cast, get_args

from kerneljudge.errors import Owner, UsageError
from kerneljudge.executors.base import Outcome
from kerneljudge.job import Job
from kerneljudge.judge.timing import ties
from kerneljudge.judge.timing.ties import Score
from kerneljudge.problem.definition import Definition
from kerneljudge.workbench.batch.judgement import Judgement, Standing, score_of
from kerneljudge.workbench.roofline.workers import baseline_submission

BaselineName = Literal["eager", "compile"]


def check_baseline(name: str | None) -> None:
    if name is not None and name not in get_args(BaselineName):
        raise UsageError(f"the baseline is {name!r}; give eager, compile or none")


def problem_digest(problem: Definition) -> str:
    files = sorted((name, hashlib.sha256(text).digest()) for name, text in problem.files.items())
    return hashlib.sha256(repr(files).encode()).hexdigest()


class Baselines:
    def __init__(self, name: BaselineName) -> None:
        self._name = name
        self._cases: dict[tuple[str, str, str | None], Score | str] = {}  # a score, or why not
        self._lock = threading.Lock()

    def add_speedup(
        self, judgement: Judgement, job: Job, run: Callable[[Job], Outcome]
    ) -> Judgement:
        """A baseline that fails costs the candidate only its speed-up."""
        if (score := judgement._score) is None:
            return judgement
        baseline = self._score(job, run)
        if isinstance(baseline, str):
            return replace(judgement, baseline_failure=baseline)
        return replace(
            judgement,
            speedup=baseline.time_ns / score.time_ns,
            versus_baseline=cast(Standing, ties.ratio(score, baseline).verdict),
            baseline_ns=baseline.time_ns,
        )

    def _score(self, job: Job, run: Callable[[Job], Outcome]) -> Score | str:
        problem, scores = problem_digest(job.problem), []
        reference = replace(
            job,
            mode="benchmark",
            problem=replace(job.problem, benchmark_timeout_s=None),  # torch.compile needs longer
            submission=baseline_submission(job.problem, self._name, cases=1),
            tests={},
            timeout_s=None,
        )
        with self._lock:
            for index, case in job.benchmarks.items():
                key = problem, case.spec, job.device
                if key not in self._cases:
                    result = run(replace(reference, benchmarks={index: case})).result
                    why = result.failure.message if result.failure else ""
                    if result.failure and result.failure.owner == Owner.MACHINE:
                        return why  # the next candidate tries again
                    self._cases[key] = score_of(result) or why
                if isinstance(found := self._cases[key], str):
                    return found
                scores.append(found)
        return ties.combined(scores, job.ranking_by or "geom")
