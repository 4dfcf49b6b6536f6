"""The judge's score beside CUDA events around the same calls in a trusted process.

A launch costs more in some processes than in others, which shows at 5 µs. So there each side is
the mean of several processes.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.common import PROBLEMS, in_a_fork, job_in, lay_out, require_gpu, squares
from kerneljudge.executors.base import Executor
from kerneljudge.executors.selection import open_executor
from kerneljudge.results import Timing

Operation = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
WORKLOADS: dict[str, tuple[Operation, list[int]]] = {
    "add": (torch.add, [1024, 3840, 9472]),
    "matmul": (torch.matmul, [512, 2176, 4096]),
}
PROCESSES = (6, 1, 1)  # for each size
ROUNDS = 40
HEAD_START_CYCLES_PER_CALL = 50_000


def trusted_ns(operation: Operation, size: int, calls: int) -> float:
    """Fresh inputs, a cold cache and queued launches, as in a gated round."""
    evictor = torch.zeros(torch.cuda.get_device_properties(0).L2_cache_size, device="cuda")
    samples = []
    for _ in range(ROUNDS + 2):
        pairs = [
            [torch.randn(size, size, dtype=torch.float16, device="cuda") for _ in range(2)]
            for _ in range(calls)
        ]
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(HEAD_START_CYCLES_PER_CALL * (calls + 200))
        evictor.sum()
        start.record()
        outputs = [operation(*pair) for pair in pairs]
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end) * 1e6 / len(outputs))
        del pairs, outputs
    return statistics.fmean(samples[2:])


def judged(executor: Executor, name: str, size: int) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        job = job_in(lay_out(PROBLEMS / name, squares([size]), Path(folder)))
        result = executor.run(replace(job, device=next(iter(executor.devices())))).result
    if result.failure:
        sys.exit(result.failure.message)
    assert result.benchmarks[0].timing
    return result.benchmarks[0].timing


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    require_gpu()
    print("workload      method calls  judge µs  events µs  difference  solo µs  each process")
    with open_executor() as executor:
        for name, (operation, sizes) in WORKLOADS.items():
            for size, processes in zip(sizes, PROCESSES, strict=True):
                timings = [judged(executor, name, size) for _ in range(processes)]
                first, scores = timings[0], [timing.mean_ns for timing in timings]
                events = [
                    in_a_fork(trusted_ns, operation, size, first.calls_per_round) for _ in timings
                ]
                ours, theirs = statistics.fmean(scores), statistics.fmean(events)
                print(
                    f"{name:7}{size:5}  {first.method:6}{first.calls_per_round:6}{ours / 1e3:10.3f}"
                    f"{theirs / 1e3:11.3f}{ours / theirs - 1:+12.2%}{first.solo_ns / 1e3:9.2f}  "
                    f"{[*map(round, scores)]} {[*map(round, events)]} ns",
                    flush=True,
                )


if __name__ == "__main__":
    main()
