"""One stage of an audit: plays its cases, gives each fault an owner and keeps the tally."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch

from kerneljudge.errors import Fault, ProblemFault
from kerneljudge.judge.failures import CASE_ERRORS, as_fault, ends_the_run
from kerneljudge.judge.run import Run
from kerneljudge.problem.cases import Case
from kerneljudge.problem.guard import ProblemRaised
from kerneljudge.problem.interface import Problem
from kerneljudge.problem.seeds import InputSeed, public_seed, redact
from kerneljudge.results import Check, Failure

NOTHING_PASSED = "no case passed the sweep, so there is none to start from"


class NotApplicable(Exception):
    """This input can't show whether the submission is right, for the reason given."""


class _Stopped(Exception):
    """A fault, already recorded, after which nothing can run."""


@dataclass(frozen=True)
class Start:
    """A case that passed the sweep. Later stages start from these, so as not to repeat a fault."""

    case: Case
    input_bytes: int
    dtypes: frozenset[torch.dtype]


class Audit:
    """What the stages share."""

    def __init__(self, run: Run) -> None:
        self.run, self.job, self.problem = run, run.job, run.problem
        self.passed_tests: list[Start] = []
        self.passed_benchmarks: list[Start] = []
        self.passed_edges: list[Case] = []

    def input_seed(self, case: Case) -> InputSeed:
        return public_seed(case, self.job.secret)

    def starting_points(self) -> list[list[Start]]:
        """For each set of dtypes, its tests, smallest first, or else its smallest benchmark."""
        groups: dict[frozenset[torch.dtype], list[Start]] = {}
        for start in sorted(self.passed_tests, key=lambda each: each.input_bytes):
            groups.setdefault(start.dtypes, []).append(start)
        for start in sorted(self.passed_benchmarks, key=lambda each: each.input_bytes):
            groups.setdefault(start.dtypes, [start])
        return list(groups.values())

    def largest_of_each_dtype(self) -> list[Case]:
        return [group[-1].case for group in self.starting_points()]


class Stage:
    def __init__(self, name: str, audit: Audit) -> None:
        self.name, self.audit = name, audit
        self.passed = self.failed = self.not_applicable = 0
        self.is_fatal = False
        self._details: list[str] = []
        self._first_failure = ""
        self._skipped_because = "the run ended during this stage"
        self._finished = False
        self._seeds: set[int] = set()

    def run(self, program: Callable[["Stage"], None]) -> None:
        try:
            program(self)
        except NotApplicable as reason:
            self._skipped_because = str(reason)
        except _Stopped:
            self.is_fatal = True
        except CASE_ERRORS as error:
            self._fail("", as_fault(error, self.audit.problem))
            self.is_fatal = True
        else:
            self._finished = True

    @contextlib.contextmanager
    def attempt(self, case: Case, variant: str = "", more_to_come: bool = True) -> Iterator[None]:
        """Counts its body as passed, failed or not applicable, by what that raises."""
        label = f"{case.spec} ({variant})" if variant else case.spec
        self._seeds.add(self.audit.input_seed(case).argument or 0)
        self.audit.run.progress.begin(
            self.name, self.passed + self.failed + self.not_applicable, case
        )
        try:
            self.audit.run.manager.trim()
            yield
        except NotApplicable as reason:
            self.not_applicable += 1
            self._details.append(f"{label}: not applicable: {self._redact(str(reason))}")
        except CASE_ERRORS as error:
            fault = as_fault(error, self.audit.problem)
            self._fail(label, fault)
            if ends_the_run(fault):
                raise _Stopped from None
            if more_to_come:
                self.audit.run.manager.recover(fault, cases_left=1)
        else:
            self.passed += 1

    def run_round(self, case: Case, problem: Problem | None = None) -> Start:
        """One checked call in the worker."""
        audit = self.audit
        case_run = audit.run.case_run(case, problem)
        return Start(
            case, case_run.run_round([audit.input_seed(case)]).input_bytes, case_run.input_dtypes
        )

    @contextlib.contextmanager
    def excusing(self, culprit: str) -> Iterator[None]:
        """The problem never promised to handle an input that the audit made up."""
        try:
            with self.audit.run.stopwatch.measure("check"):
                yield
                self.audit.problem.synchronize()
        except ProblemRaised as raised:
            self.audit.problem.synchronize()  # a lost GPU context can't be excused
            raise NotApplicable(f"{culprit} raised {raised.summary}") from None
        except ProblemFault as fault:
            raise NotApplicable(fault.message) from None

    def note(self, text: str) -> None:
        self._details.append(text)

    def check(self) -> Check:
        counts = {
            "passed": self.passed,
            "failed": self.failed,
            "not_applicable": self.not_applicable,
        }
        figures: dict[str, float] = dict(counts)
        tally = ", ".join(f"{n} {name.replace('_', ' ')}" for name, n in counts.items() if n)
        if self.failed:
            summary = f"{tally}; {self._first_failure}"
            return Check(self.name, "fail", summary, self._details, figures)
        if self._finished and self.passed:
            return Check(self.name, "pass", tally, self._details, figures)
        reason = f"nothing could be judged: {tally}" if self._finished else self._skipped_because
        return Check(self.name, "skipped", reason, self._details, figures)

    def _fail(self, label: str, fault: Fault) -> None:
        message, detail = self._redact(fault.message), self._redact(fault.detail)
        self.failed += 1
        described = f"{label}: {message}" if label else message
        self._details.append(f"{described}\n{detail}".rstrip())
        if not self._first_failure:
            self._first_failure = f"{fault.reason} at {label}" if label else fault.reason
        progress = self.audit.run.progress
        progress.fatal = progress.fatal or Failure(fault.owner, fault.reason, message, detail)

    def _redact(self, text: str) -> str:
        job = self.audit.job
        if job.secret is None:
            return text
        cases = (*job.tests.values(), *job.benchmarks.values())
        own = (self.audit.input_seed(case).argument or 0 for case in cases)
        return redact(text, [job.secret, *self._seeds, *own])
