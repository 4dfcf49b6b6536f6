"""The determinism stage: one input must give the same bits every time."""

from kerneljudge.errors import Reason, SubmissionFault
from kerneljudge.problem.cases import Case
from kerneljudge.workbench import declared
from kerneljudge.workbench.audit.stage import NOTHING_PASSED, NotApplicable, Stage
from kerneljudge.workbench.audit.watching import WatchedProblem, first_difference

RUNS = 3
_MAX_INPUT_BYTES = 1 << 30  # two runs' inputs and outputs are held


def determinism(stage: Stage) -> None:
    if not declared.is_deterministic(stage.audit.problem):
        raise NotApplicable("reference.py sets DETERMINISTIC = False")
    cases = stage.audit.largest_of_each_dtype()
    if not cases:
        raise NotApplicable(NOTHING_PASSED)
    # Kernels tend to turn to atomics only at large sizes, to split a reduction.
    timed = [each for each in stage.audit.passed_benchmarks if each.input_bytes <= _MAX_INPUT_BYTES]
    if timed and (largest := max(timed, key=lambda each: each.input_bytes).case) not in cases:
        cases.append(largest)
    for case in cases:
        with stage.attempt(case, f"{RUNS} runs"):
            _repeat(stage, case)


def _repeat(stage: Stage, case: Case) -> None:
    first = WatchedProblem(stage.audit.problem)
    stage.run_round(case, first)
    for run in range(2, RUNS + 1):
        again = WatchedProblem(stage.audit.problem)
        stage.run_round(case, again)
        if first_difference(first.input, again.input):
            raise NotApplicable("generate_input gives different inputs for the same seed")
        if difference := first_difference(first.output, again.output):
            raise SubmissionFault(
                Reason.NON_DETERMINISTIC, f"between runs 1 and {run} on one input, {difference}"
            )
