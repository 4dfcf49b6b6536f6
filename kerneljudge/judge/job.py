"""What is to be evaluated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kerneljudge.judge.settings import Settings
from kerneljudge.params import Value
from kerneljudge.problem.cases import Case

Mode = Literal[
    "test", "benchmark", "leaderboard", "profile", "audit", "lint", "compare", "roofline"
]
MODES: tuple[Mode, ...] = ("test", "benchmark", "leaderboard", "profile")
TOOLS: tuple[Mode, ...] = ("audit", "lint")
SUBMISSION = "submission.py"


@dataclass(frozen=True)
class Job:
    mode: Mode
    name: str
    folder: Path  # the judge imports reference.py from here
    files: Mapping[str, bytes]  # the worker's copy of the problem, and submission.py
    settings: Settings
    # By index in their file. Tests run first; `profile` profiles the benchmarks.
    tests: Mapping[int, Case] = field(default_factory=dict)
    benchmarks: Mapping[int, Case] = field(default_factory=dict)
    secret: int | None = None
    ranking_by: str | None = None
    contest_ranking: str | None = None  # in any mode, if the cases are the problem's own
    private: Sequence[Path] = ()  # never in the worker's sight, like `folder`
    replay: Mapping[str, Sequence[int]] = field(default_factory=dict)  # a benchmark's spec: seeds
    under_ncu: bool = False
    test_timeout_s: float | None = None  # for all the cases of a stage together
    benchmark_timeout_s: float | None = None
    params: Mapping[str, Value] = field(default_factory=dict)  # for `kerneljudge.params.param`
    author: str = ""
    sanitizer: str | None = None
    forgiving: bool = False  # a test that raises keeps its worker, if that is still in order
