"""What the benchmarks share: a problem's folder as popcorn's runner lays it out, and its job."""

import multiprocessing
import shutil
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

from kerneljudge.executors import gpus
from kerneljudge.job import Job, Mode
from kerneljudge.problem.cases import read_cases
from kerneljudge.problem.formats.popcorn.definition import from_folder

ROOT = Path(__file__).resolve().parent.parent
PROBLEMS = ROOT / "benchmarks" / "problems"
_Value = TypeVar("_Value")


def require_gpu() -> None:
    if not gpus.visible():
        sys.exit("this benchmark needs an NVIDIA GPU, and none is visible")


def lay_out(problem: Path, cases: Sequence[str], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("eval.py", "utils.py", "task.py", "reference.py", "submission.py"):
        shutil.copy(problem / name if (problem / name).exists() else ROOT / name, folder)
    (folder / "cases.txt").write_text("\n".join(cases) + "\n")
    return folder


def in_a_fork(function: Callable[..., _Value], *arguments: object) -> _Value:
    """With a GPU context of its own. This process must have none."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def squares(sizes: Sequence[int]) -> list[str]:
    return [f"size: {size}; seed: 1" for size in sizes]


def job_in(folder: Path, mode: Mode = "leaderboard") -> Job:
    cases = folder / "cases.txt"
    problem, benchmarks = from_folder(folder, cases), dict(enumerate(read_cases(cases)))
    submission = problem.submission(problem.sample_submission.read_bytes())
    return Job(mode=mode, problem=problem, submission=submission, benchmarks=benchmarks)
