"""Asks whether a submission is right, in five stages. docs/audit.md describes them."""

from collections.abc import Callable

from kerneljudge.judge.run import Run
from kerneljudge.judge.stages import validate_cases
from kerneljudge.results import Check
from kerneljudge.workbench.audit.determinism import determinism
from kerneljudge.workbench.audit.edges import edges
from kerneljudge.workbench.audit.sanitizer import sanitizer
from kerneljudge.workbench.audit.stability import stability
from kerneljudge.workbench.audit.stage import Audit, Stage

_THOROUGH = ("stability", "determinism", "edges")


def audit(run: Run, *, quick: bool = False, sanitize: bool = False) -> None:
    """Leaves one check for each stage, however it ends."""
    shared = Audit(run)
    stages = {**_STAGES, "sanitizer": sanitizer} if sanitize else _STAGES
    checks = {name: Check(name, "skipped", "the run ended before this stage") for name in stages}
    left_out = ""
    try:
        for name, program in stages.items():
            if left_out:
                checks[name] = Check(name, "skipped", left_out)
                continue
            if quick and name in _THOROUGH:
                checks[name] = Check(name, "skipped", "a quick audit leaves this stage out")
                continue
            stage = Stage(name, shared)
            try:
                stage.run(program)
            finally:
                checks[name] = stage.check()
            if stage.is_fatal or (name == "smoke" and stage.failed):
                left_out = f"the {name} stage failed"
    finally:
        run.progress.checks.extend(checks.values())


def _smoke(stage: Stage) -> None:
    job = stage.audit.job
    validate_cases(stage.audit.run)
    first = next(iter((job.tests or job.benchmarks).values()))
    with stage.attempt(first, more_to_come=False):
        stage.run_round(first)


def _sweep(stage: Stage) -> None:
    shared = stage.audit
    for cases, passed in (
        (shared.job.tests, shared.passed_tests),
        (shared.job.benchmarks, shared.passed_benchmarks),
    ):
        for case in cases.values():
            with stage.attempt(case):
                passed.append(stage.run_round(case))


_STAGES: dict[str, Callable[[Stage], None]] = {
    "smoke": _smoke,
    "sweep": _sweep,
    "stability": stability,
    "determinism": determinism,
    "edges": edges,
}
