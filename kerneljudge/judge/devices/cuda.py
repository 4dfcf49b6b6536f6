"""CUDA: the judge's events, on either side of the time that the worker's context holds the GPU.

    judge   hold | stage, flush, start, go | wait for done | witness, end, copy
    worker                     wait for go | calls, done

The flags are in host memory, so the judge's CPU can always end the judge's own wait.
"""

import time

import torch
from cuda.bindings import driver as cu

from kerneljudge.errors import ProblemFault, Reason, SubmissionFault
from kerneljudge.judge.devices.base import Captured, Device, Placement
from kerneljudge.judge.devices.cuda_capture import WITNESSES, Capture, WorkerMemory
from kerneljudge.judge.devices.cuda_copier import (
    VECTOR_BYTES,
    Copier,
    Table,
    TimedStep,
    between,
    split,
    stolen_ns,
)
from kerneljudge.wire import driver, launch_cost
from kerneljudge.wire.inputs import Packed
from kerneljudge.wire.messages import DONE_FLAG, FLAGS_BYTES, GO_FLAG, Gate
from kerneljudge.wire.outputs import HOST, Outputs

_HALF_SLICE_NS = 1.05e6
_SHORTEST_THEFT_NS = 100e3  # a third of the two context switches that a theft costs
_MEMORY_SHARE = 0.25
_CACHED_SHARE = 0.125
_WATCH_S = 0.1  # in a longer round, the time that we take to wake up no longer matters
_DRAIN_TIMEOUT_S = 30.0


class CudaDevice(Device):
    def __init__(self, device: torch.device) -> None:
        torch.cuda.set_device(device)
        self._copier = Copier(device)
        super().__init__(device)
        self.cache_bytes = self._copier.cache_bytes
        self.bytes_per_ns = 2 * self._copier.bytes_per_ns  # a copy both reads and writes
        self._flags = driver.map_host(self.host.address, FLAGS_BYTES)
        self._hold = torch.zeros(1, dtype=torch.int32, device="cpu").pin_memory()
        self._arena = driver.Arena(device.index)
        self._memory = WorkerMemory(self._arena)
        self._tick = 0
        self._closing_queued = False
        self._steps: list[TimedStep] = []
        self._staging: Table | None = None
        self._capture: Capture | None = None
        self._started = self._ended = self._last = self._copier.now()

    def place(self, packed: list[Packed]) -> Placement:
        if self._cached_bytes() > _CACHED_SHARE * self._arena.capacity:
            torch.cuda.empty_cache()  # the submission may need as much as the reference did
        placement = super().place(packed)
        if any(source % VECTOR_BYTES for source, _, _ in placement.arena_copies):
            raise ProblemFault(Reason.BAD_INPUT, "an input's storage is not aligned to 16 bytes")
        if placement.arena_end > self._arena.size:
            placement.arena_growth, descriptor = self._arena.grow_to(placement.arena_end)
            placement.descriptors.append(descriptor)
        self._show_host_inputs(placement)  # the host needs them to queue its calls
        return placement

    def start(
        self, placement: Placement, tick: int, gate: Gate, expected: Outputs | None, queued: bool
    ) -> None:
        copier = self._copier
        rows = split(placement.arena_copies)
        rows[:, 1] += self._arena.base
        self._staging = Table(rows, self.device)
        self._capture = Capture(expected, self._memory, self.device) if expected else None
        self._tick = tick
        torch.cuda.synchronize(self.device)
        try:
            if gate != "open":
                # Queue the whole round first, so that no pause of ours lets the worker in.
                driver.wait_for(copier.stream, self._hold.data_ptr(), tick)
            copier.take_gpu()
            begin = copier.now()
            self._steps = copier.timed_copy(self._staging, begin)
            self._steps.append(copier.timed_flush(self._steps[-1].end if self._steps else begin))
            self._started = self._last = self._steps[-1].end
            driver.write(copier.stream, self._flags + GO_FLAG, tick)
            self._closing_queued = False
            if queued:
                self.calls_returned()
        finally:
            self._hold[0] = tick

    def calls_returned(self) -> None:
        # Not sooner: a live worker pauses, and a wait of ours might draw the GPU away from it.
        if self._capture and not self._closing_queued:
            self._closing_queued = True
            if not self._is_done():
                driver.wait_for(self._copier.stream, self._flags + DONE_FLAG, self._tick)
            self._stop_clock_and_copy(self._capture)

    def watch(self) -> None:
        deadline = time.monotonic() + _WATCH_S
        while time.monotonic() < deadline:
            if self._is_done():
                self.calls_returned()
                return

    def finish(self, outputs: Outputs) -> Captured:
        self._drain()
        on_host = [self._copy_from_host(span) for span in outputs.spans if span.memory == HOST]
        capture = self._capture
        if capture is None or capture.outputs is not outputs:
            self._steps = self._steps[: self._steps_before_start()]
            capture = self._capture = None  # frees the mistaken copy first
            capture = Capture(outputs, self._memory, self.device)
            torch.cuda.synchronize(self.device)
            self._stop_clock_and_copy(capture)
            self._drain()
        self._capture = self._staging = None
        from_host, from_gpu = iter(on_host), iter(capture.tensors())
        tensors = [next(from_host if span.memory == HOST else from_gpu) for span in outputs.spans]
        stolen = stolen_ns(self._steps, _SHORTEST_THEFT_NS)
        return Captured(between(self._started, self._ended), stolen, tensors)

    def free_bytes(self) -> int:
        return torch.cuda.mem_get_info(self.device)[0] + self._cached_bytes() + self._arena.size

    def calls_that_fit(self, input_bytes: int, output_bytes: int) -> int:
        return int(self.free_bytes() * _MEMORY_SHARE / max(1, 2 * input_bytes + 3 * output_bytes))

    def calls_copied_in_time(self, input_bytes: int, output_bytes: int) -> int:
        copier = self._copier
        staged = (_HALF_SLICE_NS - copier.flush_ns) * copier.bytes_per_ns / max(1, input_bytes)
        copied = _HALF_SLICE_NS * copier.bytes_per_ns / max(1, output_bytes)
        return int(min(staged, copied))

    @property
    def arena_bytes(self) -> int:
        return self._arena.size

    def standard_launch_ns(self) -> float:
        return launch_cost.least_cost_ns(self.device)

    def can_expect(self, outputs: Outputs) -> bool:
        """The GPU can't stop the host from writing."""
        return all(span.memory != HOST for span in outputs.spans)

    def trim(self) -> None:
        self._memory.keep_only(set())
        torch.cuda.empty_cache()

    def close(self) -> None:
        self.host.set_flag(DONE_FLAG, self._tick)
        cu.cuStreamSynchronize(self._copier.stream)
        self._memory.keep_only(set())
        self._arena.close()
        cu.cuMemHostUnregister(self.host.address)
        super().close()

    def _cached_bytes(self) -> int:
        stats = torch.cuda.memory_stats_as_nested_dict(self.device)
        return int(
            stats["reserved_bytes"]["all"]["current"] - stats["allocated_bytes"]["all"]["current"]
        )

    def _is_done(self) -> bool:
        return self.host.flag(DONE_FLAG) == self._tick

    def _steps_before_start(self) -> int:
        return 1 + next(at for at, step in enumerate(self._steps) if step.end is self._started)

    def _stop_clock_and_copy(self, capture: Capture) -> None:
        copier = self._copier
        copier.copy(capture.witnesses, 0, WITNESSES)  # runs only once the worker has left the GPU
        self._ended = copier.now()
        self._steps += copier.timed_copy(capture.table, self._ended)
        copier.copy(capture.witnesses, WITNESSES)
        self._last = copier.now()

    def _drain(self) -> None:
        """The worker says that it has finished; whether it wrote `done` is not relied on."""
        deadline = time.monotonic() + _DRAIN_TIMEOUT_S
        while not self._last.query():
            self.host.set_flag(DONE_FLAG, self._tick)
            if time.monotonic() > deadline:
                raise SubmissionFault(Reason.TAMPERING, "the worker kept the GPU from the judge")
