"""Turns the options of `sweep` into its configurations, its limits and its bench."""

import os
import re
from dataclasses import replace
from pathlib import Path

from kerneljudge.cli.sweep import DEFAULT_BUDGET_S, DEFAULT_TIMEOUT_S, SweepOptions
from kerneljudge.errors import UsageError
from kerneljudge.settings import MAX_SECONDS, Settings
from kerneljudge.workbench.request import Request, make_job
from kerneljudge.workbench.sweep import nvcc
from kerneljudge.workbench.sweep.bench import Bench, Limits
from kerneljudge.workbench.sweep.config_file import read_config
from kerneljudge.workbench.sweep.judged import JudgedBench
from kerneljudge.workbench.sweep.program import Program, ProgramBench, require_ncu
from kerneljudge.workbench.sweep.space import Description, Space, build_space


def check_options(options: SweepOptions) -> None:
    if options.program is None and options.problem is None:
        raise UsageError("name a PROBLEM, or give --program FILE.cu and --kernel NAME")
    if options.program is None:
        strays: dict[str, object] = {
            "--kernel": options.kernel,
            "--nvcc": options.nvcc_options,
            "--arg": options.arguments,
        }
    else:
        strays = {
            "PROBLEM": options.problem,
            "--case": options.indices,
            "--set": options.assignments,
            "--cases": options.cases,
            "--ray": options.ray,
            "--budget": options.budget,
        }
    if stray := next((name for name, value in strays.items() if value), None):
        relation = "does not go with" if options.program else "needs"
        raise UsageError(f"{stray} {relation} --program")
    if options.program and not options.kernel:
        raise UsageError("--program needs --kernel NAME, the kernel to time")


def space_of(options: SweepOptions) -> Space:
    described = read_config(options.config) if options.config else Description()
    return build_space(described, options.grid, options.where, exhaustive=options.exhaustive)


def limits_of(options: SweepOptions, settings: Settings) -> Limits:
    for name, seconds in (("--timeout", options.timeout), ("--budget", options.budget)):
        if seconds is not None and not 0 < seconds <= MAX_SECONDS:
            raise UsageError(f"{name} {seconds:g}: give seconds above 0, up to a million")
    usual_s = settings.timeout_s if os.environ.get("KERNELJUDGE_TIMEOUT") else DEFAULT_TIMEOUT_S
    return Limits(options.timeout or usual_s, options.budget or DEFAULT_BUDGET_S, options.workers)


def bench_of(options: SweepOptions, space: Space, limits: Limits, cache: Path) -> Bench:
    gpus = _gpu_indices(options.gpus)
    if options.program:
        for configuration in space.chosen:
            nvcc.definitions(configuration)  # refuses a bad value before anything is built
        if not options.compile_only:
            require_ncu()
        program = Program(
            options.program, options.kernel or "", options.nvcc_options, options.arguments
        )
        return ProgramBench(program, limits, cache, indices=gpus, kind=options.device)
    assert options.problem
    request = Request(
        mode="benchmark",
        problem=options.problem,
        submission=options.submission,
        indices=options.indices,
        assignments=options.assignments,
        cases=options.cases,
    )
    job = replace(make_job(request), require_sandbox=Settings.from_environment().require_sandbox)
    return JudgedBench(job, limits, ray=options.ray, gpus=gpus, kind=options.device)


def warnings_of(options: SweepOptions, space: Space, bench: Bench) -> list[str]:
    words = set(re.findall(r"\w+", bench.source))
    spellings = {word.lower(): word for word in sorted(words, reverse=True)}
    found = list(bench.warnings)
    for name in [*space.names, *filter(None, [options.kernel])]:
        if name not in words:
            near = spellings.get(name.lower())
            hint = f"did you mean {near}?" if near else "is it a typo?"
            found.append(f"{name} does not appear in the source; {hint}")
    if options.exhaustive and not space.filters:
        found.append("--exhaustive has no filter to test; give one with --where")
    return found


def _gpu_indices(text: str | None) -> list[int] | None:
    if text is None:
        return None
    if not re.fullmatch(r" *[0-9]{1,4} *(, *[0-9]{1,4} *)*", text):
        raise UsageError(f"--gpus {text!r}: give indices with commas between them, such as 0,1")
    return [int(index) for index in text.split(",")]
