"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

Problem = Annotated[
    Path, typer.Argument(metavar="PROBLEM", help="A problem's folder, or its task.yml.")
]
Submission = Annotated[
    Path | None,
    typer.Argument(metavar="[SUBMISSION]", help="Default: the problem's own submission.py."),
]
Indices = Annotated[
    list[int] | None,
    typer.Option(
        "--case", metavar="INDEX", help="Run only this case, counting from 0. Repeatable."
    ),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a value in each case. Repeatable."),
]
CasesFile = Annotated[
    Path | None, typer.Option("--cases", metavar="FILE", help="Take the cases from this file.")
]
Seed = Annotated[
    int | None,
    typer.Option(metavar="N", help="The contest's secret seed, which changes the tests."),
]
Replay = Annotated[
    Path | None,
    typer.Option(metavar="RESULT.json", help="Run a recorded result's cases and seeds again."),
]
Gpu = Annotated[
    int | None, typer.Option(metavar="INDEX", min=0, help="Which of the visible GPUs to use.")
]
Json = Annotated[
    str | None,
    typer.Option("--json", metavar="FILE", help="Write the result record; - is standard output."),
]
Plain = Annotated[bool, typer.Option("--plain", help="Print `key: value` lines, for grep.")]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the jobs on this Ray cluster.")
]


def given(parameters: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's `locals()` that have a value, so that the rest keep their defaults."""
    return {name: value for name, value in parameters.items() if value is not None}
