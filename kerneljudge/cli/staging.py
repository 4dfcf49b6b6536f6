"""Turns a command's options and the problem's task.yml into a job."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from kerneljudge.cli.options import Options
from kerneljudge.cli.replay import Replay, read_replay
from kerneljudge.faults import ProblemFault, several_gpus, usage_fault
from kerneljudge.judge.job import SUBMISSION, TOOLS, Job, Mode
from kerneljudge.judge.settings import Settings
from kerneljudge.problem.cases import Case, override, parse_case, read_cases
from kerneljudge.problem.sources import (
    problem_sources,
    read_problem_files,
    read_submission,
)
from kerneljudge.problem.taskfile import Task, load_task
from kerneljudge.worker.folders import write_files


def stage_job(options: Options, folder: Path) -> Job:
    """Writes the problem's files into the empty `folder`, as popcorn's runner would."""
    if not options.problem.exists() or options.problem.suffix == ".py":
        raise usage_fault(
            f"{options.problem} is not a problem's folder or task.yml, which comes first"
        )
    task = load_task(options.problem)
    if task.multi_gpu:
        raise several_gpus()
    if task.submission_name != SUBMISSION:
        raise ProblemFault("bad-task", f"task.yml must name @SUBMISSION@ {SUBMISSION}")
    sources = read_problem_files(task.files)
    submitted = {}
    if options.mode != "lint":
        submitted[SUBMISSION] = named_submission(options.submission or task.folder / SUBMISSION)
    replay = _read_replay(options)
    tests, benchmarks = _choose_cases(options, task, replay)
    write_files(sources, folder)
    ranked = options.mode == "leaderboard"
    secrets = options.seed, replay.secret if replay else task.seed
    return Job(
        mode=cast(Mode, options.mode),
        name=task.name,
        folder=folder,
        files=problem_sources(folder) | submitted,
        settings=Settings.from_environment(),
        tests=tests,
        benchmarks=benchmarks,
        secret=next((secret for secret in secrets if secret is not None), None),
        ranking_by=task.ranking_by if ranked else None,
        contest_ranking=None if options.changes_cases else task.ranking_by,
        private=[task.folder, *filter(None, (options.cases, options.replay))],
        replay=replay.seeds if replay else {},
        test_timeout_s=task.test_timeout,
        benchmark_timeout_s=task.ranked_timeout
        if ranked or options.mode == "lint"
        else task.benchmark_timeout,
    )


def named_submission(path: Path) -> bytes:
    if not path.exists() or path.is_dir():
        raise usage_fault(f"{path} is not a file; name a submission after the problem")
    return read_submission(path)


def _read_replay(options: Options) -> Replay | None:
    if options.replay is None:
        return None
    if options.cases or options.assignments or options.seed is not None:
        raise usage_fault("--replay brings its own cases and seeds; drop --cases, --set and --seed")
    return read_replay(options.replay)


def _choose_cases(
    options: Options, task: Task, replay: Replay | None
) -> tuple[dict[int, Case], dict[int, Case]]:
    """The tests and the benchmarks. The options act on the last stage that the command runs."""
    stages = {"tests": dict(enumerate(task.tests)), "benchmarks": dict(enumerate(task.benchmarks))}
    origin = str(options.replay or options.cases or task.folder / "task.yml")
    if replay:
        stages = {
            stage: {index: parse_case(spec, origin) for index, spec in specs.items()}
            for stage, specs in replay.specs.items()
        }
        if options.mode == "leaderboard" and not stages["tests"]:  # a benchmark's record
            stages["tests"] = dict(enumerate(task.tests))
    if options.mode in TOOLS and not options.changes_cases and any(stages.values()):
        return stages["tests"], stages["benchmarks"]
    stage = "tests" if options.mode in ("test", *TOOLS) else "benchmarks"
    cases = dict(enumerate(read_cases(options.cases))) if options.cases else stages[stage]
    if not cases and replay:
        raise usage_fault(f"{origin} has no {stage}; replay it with the command that wrote it")
    if not cases:
        raise usage_fault(f"{origin} has no {stage}; add some, or give --cases FILE")
    if missing := [index for index in options.indices if index not in cases]:
        known = f"{min(cases)} to {max(cases)}"
        raise usage_fault(f"--case {missing[0]}: the {stage} in {origin} are numbered {known}")
    if options.indices:
        cases = {index: cases[index] for index in sorted(options.indices)}
    elif options.mode == "leaderboard" and task.ranking_by == "last":
        cases = {max(cases): cases[max(cases)]}
    if options.assignments:
        cases = _overridden(cases, options.assignments)
    if stage == "tests":
        return cases, {}
    return stages["tests"] if options.mode == "leaderboard" else {}, cases


def _overridden(cases: dict[int, Case], assignments: Sequence[str]) -> dict[int, Case]:
    """Cases that then differ only in their seed run once."""
    distinct: dict[str, tuple[int, Case]] = {}
    for index, case in cases.items():
        for assignment in assignments:
            try:
                case = replace(override(case, assignment), origin="--set")
            except ProblemFault as fault:
                raise usage_fault(fault.message) from None
        shape = repr(
            sorted((key, repr(value)) for key, value in case.args.items() if key != "seed")
        )
        distinct.setdefault(shape, (index, case))
    return dict(distinct.values())
