"""Copies and flushes with kernels, and times them.

A kernel holds the GPU against the worker's, as a copy engine would not. If one takes longer than
it did before the submission was imported, the worker had the GPU in between.
"""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy
import torch
from cuda.bindings import driver as cu
from numpy.typing import NDArray

from kerneljudge.wire.driver import call, load_kernel
from kerneljudge.wire.host_memory import aligned

VECTOR_BYTES = 16
Rows = NDArray[numpy.int64]  # each is a source address, a target address and a size

_THREADS = 512
_FLUSH_BLOCK_BYTES = 32 * _THREADS
_ROW_BYTES = 32 << 10
_STEP_ROWS = 8192  # short enough that an error in the expected time can't hide a context switch
_CACHE_PASSES = 4  # replacement is not strictly by age
_STEADY_MARGIN = 1.15


def split(copies: list[tuple[int, int, int]]) -> Rows:
    """Rows of one block's worth each."""
    sources, targets, sizes = numpy.array(copies, dtype=numpy.int64).reshape(-1, 3).T
    pieces = -(-sizes // _ROW_BYTES)
    before = (numpy.cumsum(pieces) - pieces) * _ROW_BYTES
    steps = numpy.arange(pieces.sum()) * _ROW_BYTES
    rows = numpy.empty((len(steps), 3), dtype=numpy.int64)
    rows[:, 0] = (sources - before).repeat(pieces) + steps
    rows[:, 1] = (targets - before).repeat(pieces) + steps
    rows[:, 2] = numpy.minimum((sizes + before).repeat(pieces) - steps, _ROW_BYTES)
    return rows


class Table:
    """Rows on the GPU. Making one waits for the upload, so do it before queueing any wait."""

    def __init__(self, rows: Rows, device: torch.device) -> None:
        self.rows = rows
        self.uploaded = torch.from_numpy(rows).to(device)


@dataclass(frozen=True)
class TimedStep:
    """A copy or a flush, and how long it takes when the judge has the GPU to itself."""

    begin: torch.cuda.Event
    end: torch.cuda.Event
    expected_ns: float

    def excess_ns(self) -> float:
        return between(self.begin, self.end) - self.expected_ns


def between(begin: torch.cuda.Event, end: torch.cuda.Event) -> float:
    return begin.elapsed_time(end) * 1e6


def stolen_ns(steps: list[TimedStep], shortest_theft_ns: float) -> float:
    return sum(
        excess
        for step in steps
        if (excess := step.excess_ns())
        > shortest_theft_ns + (_STEADY_MARGIN - 1) * step.expected_ns
    )


class Copier:
    def __init__(self, device: torch.device) -> None:
        self.cache_bytes: int = torch.cuda.get_device_properties(device).L2_cache_size
        size = aligned(max(_CACHE_PASSES * self.cache_bytes, 64 << 20), 2 * _ROW_BYTES)
        self._zeros = torch.zeros(size, dtype=torch.uint8, device=device)
        self._copy = load_kernel(__package__, "copy_rows", device.index)
        self._flush = load_kernel(__package__, "flush_cache", device.index)
        self._stream = torch.cuda.Stream(device)
        self.stream = cu.CUstream(self._stream.cuda_stream)
        self.flush_ns, self.bytes_per_ns = 0.0, 1.0
        self._measure_baselines(device)

    def now(self) -> torch.cuda.Event:
        event = torch.cuda.Event(enable_timing=True)
        event.record(self._stream)
        return event

    def copy(self, table: Table, first: int = 0, count: int | None = None) -> None:
        blocks = len(table.rows) - first if count is None else count
        self._launch(self._copy, blocks, table.uploaded.data_ptr() + first * table.rows.strides[0])

    def timed_copy(self, table: Table, begin: torch.cuda.Event) -> list[TimedStep]:
        steps = []
        for first in range(0, len(table.rows), _STEP_ROWS):
            sizes = table.rows[first : first + _STEP_ROWS, 2]
            self.copy(table, first, len(sizes))
            steps.append(TimedStep(begin, self.now(), int(sizes.sum()) / self.bytes_per_ns))
            begin = steps[-1].end
        return steps

    def timed_flush(self, begin: torch.cuda.Event) -> TimedStep:
        self._launch(self._flush, len(self._zeros) // _FLUSH_BLOCK_BYTES, self._zeros.data_ptr())
        return TimedStep(begin, self.now(), self.flush_ns)

    def take_gpu(self) -> None:
        """The smallest kernel: what follows it does not wait for a context switch."""
        self._launch(self._flush, 1, self._zeros.data_ptr())

    def _launch(self, kernel: Any, blocks: int, pointer: int) -> None:
        arguments = ((pointer,), (ctypes.c_void_p,))
        call(cu.cuLaunchKernel, kernel, blocks, 1, 1, _THREADS, 1, 1, 0, self.stream, arguments, 0)

    def _measure_baselines(self, device: torch.device) -> None:
        half, base = min(len(self._zeros) // 2, _STEP_ROWS * _ROW_BYTES), self._zeros.data_ptr()
        table = Table(split([(base, base + half, half)]), device)
        torch.cuda.synchronize(device)
        copies, flushes = [], []
        for _ in range(12):
            copies += self.timed_copy(table, self.now())
            flushes.append(self.timed_flush(copies[-1].end))
        self._stream.synchronize()
        self.bytes_per_ns = half / min(between(step.begin, step.end) for step in copies)
        self.flush_ns = min(between(step.begin, step.end) for step in flushes)
