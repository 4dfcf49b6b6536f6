"""Turns the worker's word on where its outputs are into copies that stay within bounds."""

import os
import re

import numpy
import torch
from cuda.bindings import driver as cu

from kerneljudge.errors import Reason, SubmissionFault
from kerneljudge.judge.devices.base import out_of_bounds
from kerneljudge.judge.devices.cuda_copier import VECTOR_BYTES, Rows, Table, split
from kerneljudge.wire import driver
from kerneljudge.wire.host_memory import aligned
from kerneljudge.wire.outputs import ARENA, HOST, Outputs, Span

WITNESSES = 64
_MAX_ALLOCATIONS = 8192
_EXPORT = re.compile(rf"[0-9]{{1,20}}:([0-9a-f]{{{2 * driver.HANDLE_BYTES}}})")


class WorkerMemory:
    """The worker's allocations, mapped here for as long as its outputs stay in them."""

    def __init__(self, arena: driver.Arena) -> None:
        self._arena = arena
        self._mapped: dict[str, tuple[int, int]] = {}

    def keep_only(self, names: set[str]) -> None:
        if len(names) > _MAX_ALLOCATIONS:
            raise SubmissionFault(
                Reason.BAD_OUTPUT, f"outputs lie in over {_MAX_ALLOCATIONS} allocations"
            )
        for name in self._mapped.keys() - names:
            cu.cuIpcCloseMemHandle(self._mapped.pop(name)[0])

    def address(self, span: Span) -> int:
        base, size = self._bounds(span.memory)
        if span.offset + span.size > size or base % VECTOR_BYTES:
            raise out_of_bounds()
        return base + span.offset

    def _bounds(self, name: str) -> tuple[int, int]:
        if name == ARENA:
            return self._arena.base, self._arena.size
        if name not in self._mapped:
            if not (export := _EXPORT.fullmatch(name)):
                raise out_of_bounds()
            try:
                self._mapped[name] = driver.open_allocation(bytes.fromhex(export[1]))
            except driver.DriverError as error:
                raise SubmissionFault(
                    Reason.BAD_OUTPUT, f"can't open an output's memory: {error}"
                ) from None
        return self._mapped[name]


class Capture:
    """The judge's copy of the GPU outputs of one round.

    A copy engine can go on writing after the clock stops. So a few secretly chosen words are saved
    at that moment, and the full copy must agree with them.
    """

    def __init__(self, outputs: Outputs, memory: WorkerMemory, device: torch.device) -> None:
        self.outputs = outputs
        spans = [span for span in outputs.spans if span.memory != HOST]
        memory.keep_only({span.memory for span in spans})
        copies, starts, end = [], [], 0
        for span in spans:
            address = memory.address(span)
            lead = address % VECTOR_BYTES
            copies.append((address - lead, end, lead + span.size))
            starts.append(end + lead)
            end += aligned(lead + span.size)
        self.copied = torch.zeros(end, dtype=torch.uint8, device=device)
        self._places = list(zip(spans, starts, strict=True))
        self._words = torch.zeros(2, WITNESSES, VECTOR_BYTES, dtype=torch.uint8, device=device)
        rows = split(copies)
        rows[:, 1] += self.copied.data_ptr()
        self.table = Table(rows, device)
        self.witnesses = Table(self._choose_witnesses(rows), device)

    def matches_witnesses(self) -> bool:
        return numpy.array_equal(*self._words.cpu().numpy())

    def tensors(self) -> list[torch.Tensor]:
        if not self.matches_witnesses():
            raise SubmissionFault(
                Reason.TAMPERING, "an output was still changing after the clock stopped"
            )
        return [span.view(self.copied, start) for span, start in self._places]

    def _choose_witnesses(self, rows: Rows) -> Rows:
        """First the words in the worker's memory, then the same words in the copy."""
        table = numpy.zeros((2, WITNESSES, 3), dtype=numpy.int64)
        if len(rows):
            entropy = numpy.frombuffer(os.urandom(8 * WITNESSES), numpy.uint32).astype(numpy.int64)
            chosen = rows[entropy[:WITNESSES] % len(rows)]
            skipped = entropy[WITNESSES:] % chosen[:, 2] // VECTOR_BYTES * VECTOR_BYTES
            slots = numpy.arange(2 * WITNESSES).reshape(2, WITNESSES)
            table[:, :, 0] = chosen[:, :2].T + skipped
            table[:, :, 1] = self._words.data_ptr() + slots * VECTOR_BYTES
            table[:, :, 2] = numpy.minimum(chosen[:, 2] - skipped, VECTOR_BYTES)
        return table.reshape(-1, 3)
