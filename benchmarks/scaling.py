"""Memory over 1,000 rounds, time against the number of cases, and one very large case."""

import os
import sys
import tempfile
import threading
from pathlib import Path

import pynvml
import torch

from benchmarks.common import PROBLEMS, job_in, lay_out, squares
from benchmarks.side_by_side import gpu_bytes_in_use
from kerneljudge.judge.evaluation import Evaluation
from kerneljudge.judge.record import Result
from kerneljudge.judge.settings import Settings
from kerneljudge.worker import processes

ROUNDS = 1000
MANY = 20


def memory_mib() -> tuple[int, int, int]:
    """The judge's, that of the processes below it, and the GPU's."""

    def resident(pid: int) -> int:
        return processes.kilobyte_fields(f"/proc/{pid}/status", (b"VmRSS",))

    below = sum(map(resident, processes.descendants(os.getpid())))
    return resident(os.getpid()) >> 20, below >> 20, gpu_bytes_in_use() >> 20


def passed(result: Result) -> Result:
    if result.failure:
        sys.exit(result.failure.message)
    return result


def main(scratch: Path) -> None:
    pynvml.nvmlInit()

    def start(name: str, sizes: list[int], settings: Settings | None = None) -> Evaluation:
        return Evaluation(
            job_in(lay_out(PROBLEMS / "add", squares(sizes), scratch / name), settings)
        )

    sets = start("warm", [4096]), start("few", [4096] * (MANY // 10)), start("many", [4096] * MANY)
    _, few, many = (passed(each.run()).seconds for each in sets)
    ratio = (many["total"] - many["startup"]) / (few["total"] - few["startup"])
    print(f"ten times the cases: {many['total'] / few['total']:.1f}×, {ratio:.1f}× less start-up")

    readings: list[tuple[int, int, int]] = []
    endless = Settings(min_rounds=ROUNDS, max_rounds=ROUNDS)
    long_run = start("long", [8192], endless)
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(0.05):
            readings.append(memory_mib())

    watcher = threading.Thread(target=watch)
    result = passed(long_run.run(lambda *_: watcher.start()))
    finished.set()
    watcher.join()
    rounds = sum(len(case.timing.samples_ns) for case in result.benchmarks if case.timing)
    fifth = len(readings) // 5  # the first one holds the start-up
    early, late = (
        [*map(max, zip(*part, strict=True))]
        for part in (readings[fifth : 2 * fifth], readings[-fifth:])
    )
    print(f"{rounds} rounds, peak MiB of judge, worker, GPU: second fifth {early}, last {late}")

    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    result = passed(start("large", [16384]).run())
    timing = result.benchmarks[0].timing
    assert timing and result.device and result.device.peak_judge_bytes
    peak = result.device.peak_judge_bytes / 2**30
    print(
        f"add 16384²: {timing.mean_ns / 1e3:.1f} µs, {timing.method}, judge's peak {peak:.1f} GiB"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
