"""Why short scores differ between runs: the cost of a launch, by process and by stream."""

import argparse
import statistics
from collections.abc import Callable

import torch

from benchmarks.common import in_a_fork, require_gpu

PROCESSES = 10
LAUNCHES = 64
ROUNDS = 9
HEAD_START_CYCLES = 6_000_000
MAPPED_PROCESSES = 4
STREAMS = 192


def per_launch_ns(launch_all: Callable[[], None]) -> float:
    samples = []
    for _ in range(ROUNDS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(HEAD_START_CYCLES)
        start.record()
        launch_all()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end) * 1e6 / LAUNCHES)
    return statistics.median(samples)


def costs_by_route_ns() -> dict[str, float]:
    tensors = torch.zeros(LAUNCHES, 256, 256, dtype=torch.float16, device="cuda").unbind()

    def launch_all() -> None:
        for tensor in tensors:
            tensor.add_(1)

    first = per_launch_ns(launch_all)
    tensors = tuple(tensor.clone() for tensor in tensors)
    moved = per_launch_ns(launch_all)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch_all()
    return {"stream": first, "stream, other tensors": moved, "graph": per_launch_ns(graph.replay)}


def map_of_streams() -> str:
    """In the order in which they were made, with # for the dearer ones."""
    from kerneljudge.wire.launch_cost import costs_ns, new_streams  # needs cuda-bindings

    torch.cuda.synchronize()  # makes the context
    with new_streams(STREAMS) as streams:
        costs = costs_ns(streams)
    low, *_, high = statistics.quantiles(costs, n=20)
    marks = "".join("#" if cost > (low + high) / 2 else "." for cost in costs)
    return f"{low:.0f} to {high:.0f} ns {marks}"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    require_gpu()
    runs = [in_a_fork(costs_by_route_ns) for _ in range(PROCESSES)]
    for name in runs[0]:
        costs = [run[name] for run in runs]
        listed = " ".join(f"{cost:.0f}" for cost in costs)
        print(f"{name:22} ± {statistics.stdev(costs):3.0f} ns between processes: {listed}")
    for _ in range(MAPPED_PROCESSES):
        print(in_a_fork(map_of_streams))


if __name__ == "__main__":
    main()
