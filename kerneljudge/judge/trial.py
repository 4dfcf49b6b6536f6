"""One case: makes its inputs, plays rounds on them and checks every output."""

import contextlib
import functools
import random
import secrets
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kerneljudge.devices.selection import device_of
from kerneljudge.faults import ProblemFault, SubmissionFault
from kerneljudge.judge import blame, memory
from kerneljudge.judge.ledger import Ledger
from kerneljudge.judge.seat import Seat
from kerneljudge.judge.session import Round, Session
from kerneljudge.problem.cases import Case
from kerneljudge.problem.reference import Problem, ProblemRaised, is_out_of_memory
from kerneljudge.problem.seeds import Draw, fresh_draw
from kerneljudge.wire.inputs import Packed, pack
from kerneljudge.wire.messages import Gate, Profiler, Style

# A call's seeds, and a box that holds the only reference to its input.
_Call = tuple[Draw, list[Any]]
_MAX_UNCHECKED_BYTES = 3 << 29
_QUICK_GENERATOR_S = 0.2
_SMALL_INPUT_BYTES = 256 << 20


class WrongAnswer(SubmissionFault):
    """The worker itself is still in order."""


class Trial:
    def __init__(self, problem: Problem, case: Case, seat: Seat, ledger: Ledger) -> None:
        self.problem, self.case, self.seat, self.ledger = problem, case, seat, ledger
        self.message = ""  # the checker's, for the last output that passed
        self.failed_draw: Draw | None = None
        self.input_dtypes: frozenset[torch.dtype] = frozenset()
        self.session: Session
        self._unchecked: list[tuple[Draw, list[Any], Any]] = []
        self._device: torch.device | None = None

    def generate(self, draw: Draw) -> tuple[Any, Packed]:
        try:
            data = self.problem.generate(self.case, draw)
        except ProblemRaised as raised:
            self.failed_draw = draw
            if not raised.trimming_may_help:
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
        check_later: bool = False,
    ) -> Round:
        """Returns only if every output is right.

        With `check_later`, the next round checks these outputs while the worker queues its calls,
        and the caller must end with `check_all`.
        """
        if self.seat.memory_is_tight:
            self.seat.trim()
        with self.ledger.charge("generate"):
            calls, packed = self._generate_shuffled(draws)
        device = device_of(storage for item in packed for storage in item.storages)
        if first := self._device is None:
            self.input_dtypes = frozenset(tensor.dtype for tensor in packed[0].tensors)
        elif device != self._device:
            raise ProblemFault("bad-input", "generate_input moved one case to another device")
        self._device = device
        warm_checker = functools.partial(self._warm_checker, packed[0].size)
        self.session = self.seat.session(device, packed[0].modules, warm_checker)

        copy_outputs = copy_outputs or not self.session.device.has_queue
        style = Style(
            gate,
            copy_outputs,
            profiler=profiler,
            frugal=self.seat.memory_is_tight,
            apart=apart,
            forgiving=forgiving,
        )
        account = "compile" if first else "kernel"
        with self._playing(account):
            placement = self.session.announce(packed, style)

        @functools.cache
        def complete() -> Round:
            self.failed_draw = draws[0] if len(draws) == 1 else None
            with self._playing(account):
                return self.session.complete(placement, style)

        self.check_all(before_blame=complete)
        played = complete()
        packed.clear()
        if self.seat.memory_is_tight:
            self.seat.trim()
        with self.ledger.charge("check"):
            outputs = played.values(self.problem.record_classes)
            self._unchecked = [(*call, out) for call, out in zip(calls, outputs, strict=True)]
            del outputs
            if not keep_outputs:
                played.window.tensors.clear()
        if not check_later or played.input_bytes + played.outputs.size > _MAX_UNCHECKED_BYTES:
            self.check_all()
        return played

    def _warm_checker(self, input_bytes: int) -> None:
        """Its first call loads GPU libraries. With a large or slow input it would cost more."""
        is_cold = not self.problem.has_accepted and self._device != torch.device("cpu")
        is_cheap = input_bytes <= _SMALL_INPUT_BYTES and self.ledger.problem_s < _QUICK_GENERATOR_S
        if self.seat.timed and is_cold and is_cheap:
            # No answer to a call's own input may exist before that call.
            unrelated = fresh_draw(secrets.randbits(self.problem.seed_bits))
            with contextlib.suppress(ProblemRaised, ProblemFault):
                self.problem.check(self.problem.generate(self.case, unrelated), None)
            self._settle("check_implementation")

    def _settle(self, action: str) -> None:
        try:
            self.problem.settle()
        except ProblemRaised as raised:
            raise raised.as_fault(action) from None

    @contextlib.contextmanager
    def _playing(self, account: str) -> Iterator[None]:
        with self.ledger.charge(account):
            try:
                yield
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                raise memory.blame(self.seat, str(error)) from None

    def check_all(self, before_blame: Callable[[], object] = lambda: None) -> None:
        """`before_blame` ends the round in progress, so that the worker can be used again."""
        unchecked, self._unchecked = self._unchecked, []
        with self.ledger.charge("check"):
            while unchecked:  # each input and output is freed as soon as it can be
                self._check(*unchecked.pop(), before_blame)
        self.failed_draw = None

    def _generate_shuffled(self, draws: list[Draw]) -> tuple[list[_Call], list[Packed]]:
        made = [(draw, *self.generate(draw)) for draw in draws]
        random.SystemRandom().shuffle(made)
        self._settle("generate_input")
        return [(draw, [data]) for draw, data, _ in made], [packed for _, _, packed in made]

    def _check(
        self, draw: Draw, held: list[Any], output: Any, before_blame: Callable[[], object]
    ) -> None:
        self.failed_draw = draw
        try:
            good, message = self.problem.check(held.pop(), output)
        except ProblemRaised as raised:
            if not raised.trimming_may_help:
                raise blame.for_exception(self.problem, self.case, draw, raised) from None
            before_blame()
            if not memory.make_room(self.seat):
                raise memory.blame(self.seat, raised.text) from None
            # The input may be half written.
            return self._check(draw, [self.generate(draw)[0]], output, before_blame)
        if not good:
            before_blame()
            self.failed_draw = draw
            detail = blame.examine_mismatch(self.problem, self.case, draw, output, message)
            raise WrongAnswer("wrong-answer", message or "the checker rejected the output", detail)
        self.message, self.problem.has_accepted = message, True
        return None
