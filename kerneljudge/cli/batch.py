"""The `batch` command's options."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kerneljudge.cli.arguments import Assignments, CasesFile, Indices, Problem, Ray

commands = typer.Typer()

_Mode = StrEnum("_Mode", ["test", "benchmark", "leaderboard"])
_Baseline = StrEnum("_Baseline", ["eager", "compile", "none"])


@commands.command()
def batch(
    problem: Problem,
    paths: Annotated[
        list[Path], typer.Argument(metavar="FILE_OR_FOLDER...", help="The candidates.")
    ],
    jsonl: Annotated[
        Path, typer.Option(metavar="FILE", help="Add a row for each candidate that it lacks.")
    ],
    mode: Annotated[_Mode, typer.Option(help="Which cases to run.")] = _Mode.leaderboard,
    baseline: Annotated[
        _Baseline, typer.Option(help="How the reference runs, for the speed-up.")
    ] = _Baseline.eager,
    kernels: Annotated[
        bool, typer.Option("--kernels", help="Also list the kernels that each launches.")
    ] = False,
    indices: Indices = None,
    assignments: Assignments = None,
    cases: CasesFile = None,
    gpus: Annotated[
        str | None, typer.Option(metavar="0,1", help="Which visible GPUs to use. Default: all.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="KIND", help="Such as H100, if there are several kinds.")
    ] = None,
    ray: Ray = None,
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=256, help="How many are checked at once on a device."),
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="For one import or call.")
    ] = None,
) -> None:
    """Judge many candidates, and show the best."""
    from kerneljudge.cli.batch_run import run

    run(
        gpus,
        mode=mode.value,
        problem=problem,
        paths=paths,
        jsonl=jsonl,
        baseline=None if baseline == _Baseline.none else baseline.value,
        kernels=kernels,
        indices=indices or (),
        assignments=assignments or (),
        cases=cases,
        device=device,
        ray=ray,
        workers=workers,
        timeout=timeout,
    )
