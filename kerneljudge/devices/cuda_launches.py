"""What a launch costs on a stream, which depends on where the driver put that stream's memory."""

import functools
import statistics
from collections.abc import Sequence

import torch
from cuda.bindings import driver as cu

from kerneljudge.devices import driver

_LAUNCHES = 32
_REPEATS = 7
_STREAMS = 32  # all of torch's pool


def costs_ns(streams: Sequence[torch.cuda.Stream]) -> list[float]:
    """Of an empty kernel that is queued behind another, on each of these in turn."""
    torch.cuda._sleep(1)  # loads the kernel now: a load behind a shut gate would block
    gate = torch.zeros(1, dtype=torch.int32, device="cpu").pin_memory()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    costs = []
    for tick, stream in enumerate(streams, 1):
        with torch.cuda.stream(stream):
            try:
                driver.wait_for(cu.CUstream(stream.cuda_stream), gate.data_ptr(), tick)
                torch.cuda._sleep(1)
                start.record()
                for _ in range(_LAUNCHES):
                    torch.cuda._sleep(1)
                end.record()
            finally:
                gate[0] = tick
        end.synchronize()
        costs.append(start.elapsed_time(end) * 1e6 / _LAUNCHES)
    return costs


def current_cost_ns() -> float:
    return statistics.median(costs_ns([torch.cuda.current_stream()] * _REPEATS))


@functools.cache  # so that the workers of one comparison are held to the same
def least_cost_ns(device: torch.device) -> float:
    """The cheapest of many streams, which is nearly the same in every process."""
    return min(costs_ns([torch.cuda.Stream(device) for _ in range(_STREAMS)]))
