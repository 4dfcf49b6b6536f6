"""What a user asks to have judged, as paths and options, and the job that this makes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kerneljudge.errors import ProblemFault, UsageError
from kerneljudge.job import CHECKING_MODES, Job, Mode
from kerneljudge.problem.cases import Case, override, parse_case, read_cases
from kerneljudge.problem.definition import Definition
from kerneljudge.problem.files import read_submission
from kerneljudge.problem.formats import read_problem
from kerneljudge.problem.submission import Submission
from kerneljudge.workbench.replay import Replay, read_replay


@dataclass(frozen=True, kw_only=True)
class Request:
    mode: Mode
    problem: Path
    submission: Path | None = None
    indices: Sequence[int] = ()
    assignments: Sequence[str] = ()
    cases: Path | None = None
    seed: int | None = None
    replay: Path | None = None
    # Of `audit`.
    quick: bool = False
    sanitize: bool = False
    # Of `compare`.
    rivals: Sequence[Path] = ()
    with_roofline: bool = False
    # Of `roofline`.
    baselines: str = "all"
    precision: str | None = None
    record: Path | None = None

    @property
    def changes_cases(self) -> bool:
        return bool(self.indices or self.assignments or self.cases)


def make_job(request: Request) -> Job:
    job = problem_job(request)
    if request.mode == "lint":
        return job
    path = request.submission or job.problem.sample_submission
    return replace(job, submission=named_submission(job.problem, path))


def problem_job(request: Request) -> Job:
    """The request's job, still without a submission."""
    if not request.problem.exists() or request.problem.suffix == ".py":
        raise UsageError(
            f"{request.problem} is not a problem's folder or task.yml, which comes first"
        )
    problem = read_problem(request.problem)
    replay = _read_replay(request)
    tests, benchmarks = _choose_cases(request, problem, replay)
    secrets = request.seed, replay.secret if replay else problem.secret
    return Job(
        mode=request.mode,
        problem=problem,
        submission=None,
        tests=tests,
        benchmarks=benchmarks,
        custom_cases=request.changes_cases,
        secret=next((secret for secret in secrets if secret is not None), None),
        replay=replay.seeds if replay else {},
        private=[*filter(None, (request.cases, request.replay))],
    )


def named_submission(problem: Definition, path: Path) -> Submission:
    if not path.exists() or path.is_dir():
        raise UsageError(f"{path} is not a file; name a submission after the problem")
    return problem.submission(read_submission(path))


def _read_replay(request: Request) -> Replay | None:
    if request.replay is None:
        return None
    if request.cases or request.assignments or request.seed is not None:
        raise UsageError("--replay brings its own cases and seeds; drop --cases, --set and --seed")
    return read_replay(request.replay)


def _choose_cases(
    request: Request, problem: Definition, replay: Replay | None
) -> tuple[dict[int, Case], dict[int, Case]]:
    """The tests and the benchmarks. The options act on the last stage that the command runs."""
    stages = {
        "tests": dict(enumerate(problem.tests)),
        "benchmarks": dict(enumerate(problem.benchmarks)),
    }
    origin = str(request.replay or request.cases or problem.folder / problem.cases_file)
    if replay:
        stages = {
            stage: {index: parse_case(spec, origin) for index, spec in specs.items()}
            for stage, specs in replay.specs.items()
        }
        if request.mode == "leaderboard" and not stages["tests"]:  # a benchmark's record
            stages["tests"] = dict(enumerate(problem.tests))
    if request.mode in CHECKING_MODES and not request.changes_cases and any(stages.values()):
        return stages["tests"], stages["benchmarks"]
    stage = "tests" if request.mode in ("test", *CHECKING_MODES) else "benchmarks"
    cases = dict(enumerate(read_cases(request.cases))) if request.cases else stages[stage]
    if not cases and replay:
        raise UsageError(f"{origin} has no {stage}; replay it with the command that wrote it")
    if not cases:
        raise UsageError(f"{origin} has no {stage}; add some, or give --cases FILE")
    if missing := [index for index in request.indices if index not in cases]:
        known = f"{min(cases)} to {max(cases)}"
        raise UsageError(f"--case {missing[0]}: the {stage} in {origin} are numbered {known}")
    if request.indices:
        cases = {index: cases[index] for index in sorted(request.indices)}
    elif request.mode == "leaderboard":
        cases = problem.ranked(cases)
    if request.assignments:
        cases = _overridden(cases, request.assignments)
    if stage == "tests":
        return cases, {}
    return stages["tests"] if request.mode == "leaderboard" else {}, cases


def _overridden(cases: dict[int, Case], assignments: Sequence[str]) -> dict[int, Case]:
    """Cases that then differ only in their seed run once."""
    distinct: dict[str, tuple[int, Case]] = {}
    for index, case in cases.items():
        for assignment in assignments:
            try:
                case = replace(override(case, assignment), origin="--set", original=cases[index])
            except ProblemFault as fault:
                raise UsageError(fault.message) from None
        shape = repr(
            sorted((key, repr(value)) for key, value in case.args.items() if key != "seed")
        )
        distinct.setdefault(shape, (index, case))
    return dict(distinct.values())
