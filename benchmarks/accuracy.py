"""The judge's score beside CUDA events around the same calls in a trusted process."""

import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks.common import PROBLEMS, job_in, lay_out, squares
from kerneljudge.judge.evaluation import Evaluation

Operation = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
WORKLOADS: dict[str, tuple[Operation, list[int]]] = {
    "add": (torch.add, [1024, 3840, 9472]),
    "matmul": (torch.matmul, [512, 2176, 4096]),
}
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


def main(scratch: Path) -> int:
    evaluations = {
        name: Evaluation(job_in(lay_out(PROBLEMS / name, squares(sizes), scratch / name)))
        for name, (_, sizes) in WORKLOADS.items()
    }
    print("workload      method calls rounds  judge µs    ± µs  events µs  difference  solo µs")
    for name, (operation, sizes) in WORKLOADS.items():
        result = evaluations[name].run()
        if result.failure:
            print(result.failure.message)
            return 1
        for size, case in zip(sizes, result.benchmarks, strict=True):
            timing = case.timing
            assert timing
            events = trusted_ns(operation, size, timing.calls_per_round)
            print(
                f"{name:7}{size:5}  {timing.method:6}{timing.calls_per_round:6}"
                f"{len(timing.samples_ns):7}{timing.mean_ns / 1e3:10.3f}{timing.err_ns / 1e3:8.3f}"
                f"{events / 1e3:11.3f}{timing.mean_ns / events - 1:+12.2%}"
                f"{timing.solo_ns / 1e3:9.2f}  {' '.join(each.code for each in case.warnings)}"
            )
    return 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
