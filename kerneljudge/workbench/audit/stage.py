"""One stage of an audit: plays its cases, gives each fault an owner and keeps the tally."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch

from kerneljudge.faults import Fault, ProblemFault
from kerneljudge.judge.job import Job
from kerneljudge.judge.ledger import Ledger
from kerneljudge.judge.progress import Progress
from kerneljudge.judge.record import Check, Failure
from kerneljudge.judge.seat import Seat
from kerneljudge.judge.stages import CASE_ERRORS, as_fault, ends_the_run
from kerneljudge.judge.trial import Trial, WrongAnswer
from kerneljudge.problem.cases import Case
from kerneljudge.problem.reference import Problem, ProblemRaised
from kerneljudge.problem.seeds import Draw, public_draw, redact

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


@dataclass
class Audit:
    """What the stages share."""

    job: Job
    problem: Problem
    seat: Seat
    ledger: Ledger
    progress: Progress
    passed_tests: list[Start] = field(default_factory=list)
    passed_benchmarks: list[Start] = field(default_factory=list)
    passed_edges: list[Case] = field(default_factory=list)

    def draw(self, case: Case) -> Draw:
        return public_draw(case, self.job.secret)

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
            self._fail("", as_fault(error))
            self.is_fatal = True
        else:
            self._finished = True

    @contextlib.contextmanager
    def attempt(self, case: Case, variant: str = "", more_to_come: bool = True) -> Iterator[None]:
        """Counts its body as passed, failed or not applicable, by what that raises."""
        label = f"{case.spec} ({variant})" if variant else case.spec
        self._seeds.add(self.audit.draw(case).argument or 0)
        self.audit.progress.begin(self.name, self.passed + self.failed + self.not_applicable, case)
        try:
            self.audit.seat.next_case()
            yield
        except NotApplicable as reason:
            self.not_applicable += 1
            self._details.append(f"{label}: not applicable: {self._redact(str(reason))}")
        except CASE_ERRORS as error:
            fault = as_fault(error)
            self._fail(label, fault)
            if ends_the_run(fault):
                raise _Stopped from None
            if more_to_come and not isinstance(fault, WrongAnswer):
                self.audit.seat.replace(cases_left=1)
        else:
            self.passed += 1

    def play(self, case: Case, problem: Problem | None = None) -> Start:
        """One checked call in the worker."""
        audit = self.audit
        trial = Trial(problem or audit.problem, case, audit.seat, audit.ledger)
        return Start(case, trial.play([audit.draw(case)]).input_bytes, trial.input_dtypes)

    @contextlib.contextmanager
    def excusing(self, culprit: str) -> Iterator[None]:
        """The problem never promised to handle an input that the audit made up."""
        try:
            with self.audit.ledger.charge("check"):
                yield
                self.audit.problem.settle()
        except ProblemRaised as raised:
            self.audit.problem.settle()  # a lost GPU context can't be excused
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
        progress = self.audit.progress
        progress.fatal = progress.fatal or Failure(fault.owner, fault.reason, message, detail)

    def _redact(self, text: str) -> str:
        job = self.audit.job
        if job.secret is None:
            return text
        cases = (*job.tests.values(), *job.benchmarks.values())
        own = (self.audit.draw(case).argument or 0 for case in cases)
        return redact(text, [job.secret, *self._seeds, *own])
