"""What a queued call costs on a stream. It depends on the stream, by up to a few hundred ns."""

import contextlib
import functools
import statistics
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from cuda.bindings import driver as cu

from kerneljudge.devices import driver

_PROBE_BYTES = 1 << 21
_CALLS = 32
_LONGEST_HOLD_S = 0.1
_REPEATS = 9
_STREAMS = 32  # all of torch's pool
_FLUKES = 2  # the first stream that is used after a context switch runs cheaper


def costs_ns(streams: Sequence[torch.cuda.Stream], after_each: Callable[[], None]) -> list[float]:
    """Of a small add, queued behind another, on each of these in turn."""
    left, right, total = torch.zeros(3, _PROBE_BYTES // 4, dtype=torch.float32, device="cuda")
    torch.add(left, right, out=total)  # loads the kernel now: behind a shut gate that would block
    torch.cuda.synchronize()
    gate = torch.zeros(1, dtype=torch.int32, device="cpu").pin_memory()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    costs = []
    for tick, stream in enumerate(streams, 1):
        handle = cu.CUstream(stream.cuda_stream)
        with torch.cuda.stream(stream), _held(handle, gate, tick):
            torch.add(left, right, out=total)
            start.record()
            for _ in range(_CALLS):
                torch.add(left, right, out=total)
                after_each()
            end.record()
        end.synchronize()
        costs.append(start.elapsed_time(end) * 1e6 / _CALLS)
    return costs


@contextlib.contextmanager
def _held(stream: Any, gate: torch.Tensor, tick: int) -> Iterator[None]:
    """If a launch should block, the stream is let go all the same."""
    rescue = threading.Timer(_LONGEST_HOLD_S, gate.fill_, [tick])
    rescue.start()
    try:
        driver.wait_for(stream, gate.data_ptr(), tick)
        yield
    finally:
        rescue.cancel()
        rescue.join()
        gate.fill_(tick)


def current_cost_ns(join_streams: Callable[[], None]) -> float:
    return statistics.median(costs_ns([torch.cuda.current_stream()] * _REPEATS, join_streams))


@functools.cache  # so that the workers of one comparison are held to the same
def least_cost_ns(device: torch.device) -> float:
    """That of the cheapest streams, which is nearly the same in every process."""
    streams = [torch.cuda.Stream(device) for _ in range(_STREAMS)]
    return sorted(costs_ns(streams, lambda: None))[_FLUKES]
