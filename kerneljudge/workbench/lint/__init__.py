"""Tests a problem before a contest does. docs/lint.md describes each check."""

from kerneljudge.errors import MachineFault, Owner, ProblemFault, Reason
from kerneljudge.judge.run import Run
from kerneljudge.judge.stages import validate_cases
from kerneljudge.problem.guard import ProblemRaised, is_out_of_memory
from kerneljudge.results import Failure, Notice, WarningCode
from kerneljudge.workbench.lint import (
    answers,
    cost,
    optional_names,
    precision,
    seeds,
    wrong_answers,
)
from kerneljudge.workbench.lint.findings import Findings
from kerneljudge.workbench.lint.subject import Subject, raise_unless_own_fault

_UNTESTED = Notice(
    WarningCode.NOT_PROBED, "with no ref_kernel, the checker was never shown a right answer"
)


def lint(run: Run) -> None:
    job, problem, stopwatch, progress = run.job, run.problem, run.stopwatch, run.progress
    stages = {"test": job.tests, "benchmark": job.benchmarks}
    cases = [(stage, *entry) for stage, listed in stages.items() for entry in listed.items()]
    validate_cases(run)

    tested, timed = ({case.spec for case in listed.values()} for listed in stages.values())
    findings = Findings()
    subjects: dict[str, Subject] = {}
    for stage, index, case in cases:
        if case.spec not in subjects:
            notes = findings.about(f"{stage} {index} ({case.spec})")
            subjects[case.spec] = Subject(
                problem,
                case,
                stopwatch,
                notes,
                case.spec in tested,
                case.spec in timed or not timed,
            )
    try:
        for stage, index, case in cases:
            progress.begin(stage, index, case)
            if not subjects[case.spec].notes.found:
                _examine(subjects[case.spec])
    finally:  # a case that does not fit, or Ctrl-C, must not cost the findings of the others
        if any(subject.notes.found for subject in subjects.values()):
            for subject in subjects.values():
                subject.notes.skip_rest("lint stopped before it could ask")
            progress.checks += findings.checks()

    if not problem.has_reference:
        progress.warnings.append(_UNTESTED)
    progress.checks.append(optional_names.check(job, problem))
    progress.checks.append(seeds.seed_range(problem.seed_bits))
    costs = {spec: subject.cost for spec, subject in subjects.items()}
    progress.checks.append(cost.estimate(job, run.settings, costs))
    if failed := [check for check in progress.checks if check.status == "fail"]:
        message = f"the problem is unsound: it fails {', '.join(check.name for check in failed)}"
        detail = "\n".join(f"{check.name}: {check.summary}" for check in failed)
        progress.fatal = Failure(Owner.PROBLEM, Reason.UNSOUND, message, detail)


def _examine(subject: Subject) -> None:
    try:
        why_unasked = _ask_questions(subject)
    except ProblemRaised as raised:
        raise_unless_own_fault(subject.problem, raised)
        subject.notes.failed("problem-runs", raised.text)
    except ProblemFault as fault:
        subject.notes.failed("problem-runs", fault.message)
    except Exception as error:
        if not is_out_of_memory(error):  # for lint's own copies and wrong answers
            raise
        raise MachineFault(Reason.DEVICE, f"this case does not fit in memory:\n{error}") from None
    else:
        subject.notes.passed("problem-runs")
        subject.notes.skip_rest(why_unasked)
    subject.notes.skip_rest("the problem's code failed")
    subject.kept = None


def _ask_questions(subject: Subject) -> str:
    """Returns why any questions were left out."""
    if not seeds.ask_repeatable(subject):
        return "one seed gives different inputs"
    seeds.ask_varies(subject)
    accepted = answers.ask_reference(subject) if subject.problem.has_reference else None
    seeds.ask_large_seeds(subject, with_answers=accepted is not None)
    if not subject.problem.has_reference:
        wrong_answers.ask_without_reference(subject)
        return "reference.py defines no ref_kernel"
    if accepted is None:
        return "ref_kernel's own answer is unsound"
    subject.prefer_copies(accepted.answer)
    wrong_answers.ask_wrong_answers(subject, accepted.answer)
    precision.ask_lower_precision(subject, accepted.answer)
    precision.ask_reference_error(subject, accepted.answer, accepted.message)
    return ""
