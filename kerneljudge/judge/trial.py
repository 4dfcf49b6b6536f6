"""One case: makes its inputs, plays rounds on them and checks every output."""

import random
from typing import Any

import torch

from kerneljudge.devices.selection import device_of
from kerneljudge.faults import ProblemFault, SubmissionFault
from kerneljudge.judge import blame, memory
from kerneljudge.judge.ledger import Ledger
from kerneljudge.judge.seat import Seat
from kerneljudge.judge.session import Round, Session
from kerneljudge.problem.cases import Case
from kerneljudge.problem.reference import Problem, ProblemRaised
from kerneljudge.problem.seeds import Draw
from kerneljudge.wire.inputs import Packed, pack
from kerneljudge.wire.messages import Gate, Profiler, Style

# A call's seeds, and a box that holds the only reference to its input.
_Call = tuple[Draw, list[Any]]


class WrongAnswer(SubmissionFault):
    """The worker itself is still in order."""


class Trial:
    def __init__(self, problem: Problem, case: Case, seat: Seat, ledger: Ledger) -> None:
        self.problem, self.case, self.seat, self.ledger = problem, case, seat, ledger
        self.message = ""  # the checker's, for the last output that passed
        self.failed_draw: Draw | None = None
        self.input_dtypes: frozenset[torch.dtype] = frozenset()
        self.session: Session
        self._device: torch.device | None = None

    def generate(self, draw: Draw) -> tuple[Any, Packed]:
        try:
            data = self.problem.generate(self.case, draw)
        except ProblemRaised as raised:
            self.failed_draw = draw
            if not raised.out_of_memory:
                raise raised.as_fault("generate_input") from None
            if not memory.make_room(self.seat):
                raise memory.blame(self.seat, raised.text) from None
            return self.generate(draw)
        try:
            return data, pack(data)
        except Exception as error:
            raise ProblemFault(
                "bad-input",
                f"the input can't be sent to the submission: {error}. It may hold tensors and "
                "whatever pickle takes; define its classes at the top level of a module.",
            ) from None

    def play(
        self,
        draws: list[Draw],
        gate: Gate = "live",
        *,
        copy_outputs: bool = False,
        keep_outputs: bool = False,
        profiler: Profiler | None = None,
        apart: bool = False,
        forgiving: bool = False,
    ) -> Round:
        """Returns only if every output is right."""
        if self.seat.memory_is_tight:
            self.seat.trim()
        with self.ledger.charge("generate"):
            calls, packed = self._generate_shuffled(draws)
        device = device_of(storage for item in packed for storage in item.storages)
        self.input_dtypes = frozenset(tensor.dtype for tensor in packed[0].tensors)
        first = self._device is None
        if not first and device != self._device:
            raise ProblemFault("bad-input", "generate_input moved one case to another device")
        self._device, self.session = device, self.seat.session(device, packed[0].modules)

        copy_outputs = copy_outputs or not self.session.device.has_queue
        style = Style(
            gate,
            copy_outputs,
            profiler=profiler,
            frugal=self.seat.memory_is_tight,
            apart=apart,
            forgiving=forgiving,
        )
        self.failed_draw = draws[0] if len(draws) == 1 else None
        with self.ledger.charge("compile" if first else "kernel"):
            try:
                played = self.session.play(packed, style)
            except (torch.OutOfMemoryError, MemoryError) as error:
                raise memory.blame(self.seat, str(error)) from None
        del packed
        if self.seat.memory_is_tight:
            self.seat.trim()
        with self.ledger.charge("check"):
            outputs = played.values(self.problem.record_classes)
            if not keep_outputs:
                played.window.tensors.clear()
            while calls:  # each input and output is freed as soon as it can be
                self._check(*calls.pop(), outputs.pop())
        self.failed_draw = None
        return played

    def _generate_shuffled(self, draws: list[Draw]) -> tuple[list[_Call], list[Packed]]:
        made = [(draw, *self.generate(draw)) for draw in draws]
        random.SystemRandom().shuffle(made)
        try:
            self.problem.settle()
        except ProblemRaised as raised:
            raise raised.as_fault("generate_input") from None
        return [(draw, [data]) for draw, data, _ in made], [packed for _, _, packed in made]

    def _check(self, draw: Draw, held: list[Any], output: Any) -> None:
        self.failed_draw = draw
        try:
            good, message = self.problem.check(held.pop(), output)
        except ProblemRaised as raised:
            if not raised.out_of_memory:
                raise blame.for_exception(self.problem, self.case, draw, raised) from None
            if not memory.make_room(self.seat):
                raise memory.blame(self.seat, raised.text) from None
            return self._check(draw, [self.generate(draw)[0]], output)  # it may be half written
        if not good:
            detail = blame.examine_mismatch(self.problem, self.case, draw, output, message)
            raise WrongAnswer("wrong-answer", message or "the checker rejected the output", detail)
        self.message, self.problem.has_accepted = message, True
        return None
