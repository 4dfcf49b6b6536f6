"""One loader for each format of problem. Only these modules know a format's file names."""

from pathlib import Path

from kerneljudge.problem.definition import Definition
from kerneljudge.problem.formats.popcorn import definition as popcorn


def read_problem(path: Path) -> Definition:
    return popcorn.from_task_file(path)
