"""When a check fails or raises, finds out whether the problem or the submission is at fault."""

import copy
from typing import Any

import torch

from kerneljudge.errors import Fault, ProblemFault, Reason, SubmissionFault
from kerneljudge.problem.cases import Case
from kerneljudge.problem.checking.comparison import MISMATCH_PREFIX, compare, leaves_of
from kerneljudge.problem.guard import ProblemRaised
from kerneljudge.problem.interface import Problem
from kerneljudge.problem.seeds import InputSeed
from kerneljudge.wire.inputs import pack

# For describing a mismatch only: the problem's own tolerance is not known.
_TOLERANCE = {torch.float16: 1e-2, torch.bfloat16: 5e-2}
_DEFAULT_TOLERANCE = 1e-3
_INPUTS_TRIED = 4


class JudgeDisabled(SubmissionFault):
    """The judge's GPU context is lost, so no further case can run."""


def checked_reference_output(problem: Problem, case: Case, input_seed: InputSeed) -> Any:
    """The reference's own answer, if there is one; a ProblemFault if that answer is unsound."""
    data = problem.generate(case, input_seed)
    if not problem.has_reference:
        return None
    names = problem.names
    nan_is_a_fault = not problem.allows_nan and not _has_nan(data)
    answer = _without_graph(problem.answer(data))
    del data
    if nan_is_a_fault and _has_nan(answer):
        raise ProblemFault(
            Reason.BROKEN_PROBLEM,
            f"{names.reference} gives NaN for an input that has none. "
            f"If that is meant, set ALLOW_NAN = True in {names.file}.",
        )
    good, message = problem.check(problem.generate(case, input_seed), answer)
    if not good:
        raise ProblemFault(
            Reason.BROKEN_PROBLEM, f"the checker rejects {names.reference}'s answer: {message}"
        )
    return answer


def examine_mismatch(
    problem: Problem, case: Case, input_seed: InputSeed, output: Any, message: str
) -> str:
    """Where the output differs from the reference's, unless `message` already says so."""
    try:
        answer = checked_reference_output(problem, case, input_seed)
    except ProblemRaised:
        return ""  # the checker did its work without it, so its verdict stands
    if answer is None or message.startswith(MISMATCH_PREFIX):
        return ""
    try:
        dtypes = (tensor.dtype for tensor in pack(answer).tensors)
        tolerance = max((_TOLERANCE.get(dtype, _DEFAULT_TOLERANCE) for dtype in dtypes), default=0)
        lines = compare(output, answer, rtol=tolerance, atol=tolerance, max_print=3).mismatches
    except (RuntimeError, TypeError):
        return ""
    heading = f"Against {problem.names.reference}, with rtol = atol = {tolerance:g}:"
    return "\n".join([heading, *lines]) if lines else ""


def for_exception(
    problem: Problem, case: Case, input_seed: InputSeed, raised: ProblemRaised
) -> Fault:
    message = f"the checker raised on this output:\n{raised.text}"
    try:
        problem.synchronize()
    except ProblemRaised:
        return JudgeDisabled(Reason.BAD_OUTPUT, message)  # indices out of range, for instance
    try:
        if problem.has_reference:
            checked_reference_output(problem, case, input_seed)
        elif _raises_whatever_the_output(problem, case, input_seed, raised):
            return raised.as_fault(problem.names.checker)
    except ProblemRaised as own:
        return own.as_fault("checking the reference's own answer")
    return SubmissionFault(Reason.BAD_OUTPUT, message)


def _raises_whatever_the_output(
    problem: Problem, case: Case, input_seed: InputSeed, raised: ProblemRaised
) -> bool:
    if problem.has_accepted or raised.is_assertion:
        return False
    tensor, given = torch.zeros(1), pack(problem.generate(case, input_seed)).tensors
    for stand_in in (object(), tensor, (tensor, tensor), [tensor], *given[:_INPUTS_TRIED]):
        try:
            problem.check(problem.generate(case, input_seed), stand_in)
        except ProblemRaised as again:
            if again.summary == raised.summary:
                continue
        return False
    return True


def _without_graph(value: Any) -> Any:
    """Autograd holds the temporaries of an nn.Module, and the checker needs that memory again."""
    tensors = (leaf for leaf in leaves_of(value) if isinstance(leaf, torch.Tensor))
    detached = {id(tensor): tensor.detach() for tensor in tensors if tensor.grad_fn}
    return copy.deepcopy(value, detached) if detached else value


def _has_nan(value: Any) -> bool:
    return any(
        bool(tensor.isnan().any())
        for tensor in pack(value).tensors
        if tensor.is_complex() or (tensor.is_floating_point() and tensor.itemsize > 1)
    )
