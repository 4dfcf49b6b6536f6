"""Asks whether the checker accepts the reference's answer, and rejects wrong ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from kerneljudge.workbench.lint.subject import Subject
from kerneljudge.workbench.values import (
    are_equal,
    can_hold_nan,
    cloned,
    is_wide_float,
    map_tensors,
    non_finite,
    tensors_of,
    with_tail,
)

_OUTPUTS_TRIED = 8
_TAIL_SHARE = 16  # the tail is one part in this many


@dataclass(frozen=True)
class Accepted:
    answer: Any
    message: str  # the checker's


class _NoWrongAnswer(Exception):
    """This kind can't be made for this case. The argument says why."""


def ask_reference(subject: Subject) -> Accepted | None:
    """None if the answer is no ground for further questions."""
    notes, answer = subject.notes, subject.answer()
    subject.cost.output_bytes = sum(tensor.nbytes for tensor in tensors_of(answer))
    finite_enough = _ask_finite(subject, answer)

    good, message = subject.check(map_tensors(answer, cloned), typical=True)
    if good:
        notes.passed("reference-passes")
    else:
        notes.failed("reference-passes", message.partition("\n")[0] or "rejected")

    again = subject.answer()
    if are_equal(again, answer):
        notes.passed("reference-repeatable")
    elif good and subject.check(again)[0]:
        notes.passed("reference-repeatable", "not bit for bit, but the checker accepts both")
    else:
        notes.failed("reference-repeatable", "two runs differ, and the checker rejects one or both")
        return None
    return Accepted(answer, message) if good and finite_enough else None


def _ask_finite(subject: Subject, answer: Any) -> bool:
    if not (found := non_finite(answer)):
        subject.notes.passed("reference-finite")
        return True
    given = non_finite(subject.generate())
    if subject.problem.allows_nan:
        subject.notes.skipped("reference-finite", "ALLOW_NAN excuses the non-finite answer")
    elif new := found - given:
        kinds = " and ".join(sorted(new))
        text = f"{kinds} from an input that has none; if that is meant, set ALLOW_NAN = True"
        subject.notes.failed("reference-finite", text)
        return False
    else:
        subject.notes.skipped("reference-finite", "the input is not finite either")
    return True


def ask_wrong_answers(subject: Subject, right: Any) -> None:
    makers: dict[str, Callable[[], Any]] = {
        "rejects-zeros": lambda: map_tensors(right, lambda part: with_tail(part, part.numel(), 0)),
        "rejects-halved": lambda: map_tensors(right, _halved),
        "rejects-input": lambda: _input_unchanged(right, subject.generate()),
        "rejects-other-seed": lambda: subject.answer(subject.other_draw),
        "rejects-dropped-tail": lambda: _dropped_tail(right),
        "rejects-nan": lambda: _one_nan(right),
    }
    for question, make in makers.items():
        try:
            _ask_rejected(subject, question, make(), right)
        except _NoWrongAnswer as reason:
            subject.notes.skipped(question, str(reason))
    _ask_every_output(subject, right)


def _halved(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach() / 2 if is_wide_float(tensor) else cloned(tensor)


def _ask_every_output(subject: Subject, right: Any) -> None:
    """The other questions spoil all outputs or the last, so a checker could ignore the rest."""
    tensors, ignored = tensors_of(right)[:_OUTPUTS_TRIED], []
    if len(tensors) < 2:
        subject.notes.passed("checks-every-output")  # the other questions cover a lone output
        return
    for index, tensor in enumerate(tensors):
        zeros = with_tail(tensor, tensor.numel(), 0)
        if not are_equal(zeros, tensor) and subject.check(_replacing(right, tensor, zeros))[0]:
            ignored.append(str(index))
    if ignored:
        subject.notes.failed("checks-every-output", f"zeros pass as output {', '.join(ignored)}")
    else:
        subject.notes.passed("checks-every-output")


def _ask_rejected(subject: Subject, question: str, wrong: Any, right: Any) -> None:
    if are_equal(wrong, right):
        raise _NoWrongAnswer("it equals the right answer, so it proves nothing")
    good, message = subject.check(wrong)
    if not good:
        subject.notes.passed(question)
    elif question == "rejects-dropped-tail" and not subject.timed:
        # A degenerate test, such as a matrix of low rank, may leave the tail free.
        subject.notes.add(question, "excused", "accepted, in a case that is not timed")
    else:
        said = message.partition("\n")[0]
        subject.notes.failed(question, f"accepted: {said}" if said else "accepted")


def _input_unchanged(right: Any, data: Any) -> Any:
    unused = tensors_of(data)

    def lookalike(output: torch.Tensor) -> torch.Tensor:
        kind = output.shape, output.dtype, output.device
        for index, given in enumerate(unused):
            if (given.shape, given.dtype, given.device) == kind:
                return cloned(unused.pop(index))
        raise _NoWrongAnswer("the input has no tensor of an output's shape and dtype")

    return map_tensors(right, lookalike)


def _dropped_tail(right: Any) -> Any:
    for tensor in reversed(tensors_of(right)):
        length = math.ceil(tensor.numel() / _TAIL_SHARE)
        if length and not _tail_is_negligible(tensor, length):
            dropped = with_tail(tensor, length, 0)
            if not are_equal(dropped, tensor):
                return _replacing(right, tensor, dropped)
    raise _NoWrongAnswer("the answer has no tail but zeros, so dropping it proves nothing")


def _tail_is_negligible(tensor: torch.Tensor, length: int) -> bool:
    """Whether it would be lost in the rounding of the tensor's largest finite value."""
    if not is_wide_float(tensor):
        return False
    sizes = tensor.reshape(-1).abs().nan_to_num_(nan=0, posinf=0)
    return float(sizes[-length:].max()) < torch.finfo(tensor.dtype).eps * float(sizes.max())


def _one_nan(right: Any) -> Any:
    # In the last place, where a running maximum of the errors is likeliest to lose it.
    for tensor in filter(can_hold_nan, reversed(tensors_of(right))):
        return _replacing(right, tensor, with_tail(tensor, 1, math.nan))
    raise _NoWrongAnswer("no output can hold a NaN")


def _replacing(value: Any, old: torch.Tensor, new: torch.Tensor) -> Any:
    return map_tensors(value, lambda tensor: new if tensor is old else cloned(tensor))
