"""Memory over 1,000 rounds, time against the number of cases, a very large case and a full GPU."""

import argparse
import os
import sys
import tempfile
import threading
from pathlib import Path

import torch

from benchmarks.common import PROBLEMS, job_in, lay_out, require_gpu, squares
from benchmarks.gpu_use import gpu_bytes_in_use, require_idle_gpu
from kerneljudge.executors import gpus
from kerneljudge.judge.evaluation import Evaluation
from kerneljudge.results import Result
from kerneljudge.sandbox import processes
from kerneljudge.settings import Settings

ROUNDS = 1000
MANY = 20
LEFT_FREE_GIB = 3


def memory_mib() -> tuple[int, int, int]:
    """The judge's, that of the processes below it, and the GPU's."""

    def resident(pid: int) -> int:
        return processes.kilobyte_fields(f"/proc/{pid}/status", (b"VmRSS",))

    below = sum(map(resident, processes.descendants(os.getpid())))
    return resident(os.getpid()) >> 20, below >> 20, gpu_bytes_in_use() >> 20


def passed(result: Result) -> Result:
    if result.failure:
        sys.exit(result.failure.message)
    notices = [*result.warnings, *(each for case in result.benchmarks for each in case.warnings)]
    for warning in sorted({f"{notice.code}: {notice.message}" for notice in notices}):
        print(f"the next figure comes with the warning {warning}")
    return result


def show_batch(room: str, evaluation: Evaluation) -> None:
    timing = passed(evaluation.run()).benchmarks[0].timing
    assert timing
    print(
        f"add 4096² with {room}: {timing.mean_ns / 1e3:.1f} µs, {timing.method}, "
        f"{timing.calls_per_round} calls a round"
    )


def main(scratch: Path) -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    require_gpu()
    require_idle_gpu()
    print(gpus.visible()[0].name)

    def start(name: str, sizes: list[int], settings: Settings | None = None) -> Evaluation:
        return Evaluation(
            job_in(lay_out(PROBLEMS / "add", squares(sizes), scratch / name)), settings
        )

    large = start("large", [16384])
    alike = Settings(min_rounds=10, max_rounds=10)
    sets = start("few", [4096] * (MANY // 10), alike), start("many", [4096] * MANY, alike)
    long_run = start("long", [8192], Settings(min_rounds=ROUNDS, max_rounds=ROUNDS))
    roomy, cramped = start("roomy", [4096]), start("cramped", [4096])

    result = passed(large.run())
    timing = result.benchmarks[0].timing
    assert timing and result.device and result.device.peak_judge_bytes
    peak = result.device.peak_judge_bytes / 2**30
    print(
        f"add 16384²: {timing.mean_ns / 1e3:.1f} µs, {timing.method}, judge's peak {peak:.1f} GiB"
    )

    few, many = (passed(each.run()).seconds for each in sets)
    work = [seconds["total"] - seconds["startup"] for seconds in (few, many)]
    print(f"ten times the cases: {work[0]:.2f} s to {work[1]:.2f} s, without the start-up")

    readings: list[tuple[int, int, int]] = []
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(0.05):
            readings.append(memory_mib())

    threading.Thread(target=watch, daemon=True).start()
    timing = passed(long_run.run()).benchmarks[0].timing
    finished.set()
    assert timing
    fifth = len(readings) // 5  # the first one holds the start-up
    early, late = (
        [*map(max, zip(*part, strict=True))]
        for part in (readings[fifth : 2 * fifth], readings[-fifth:])
    )
    print(f"{len(timing.samples_ns)} rounds, {timing.interrupted_rounds} of them interrupted")
    print(f"peak MiB of judge, worker, GPU: second fifth {early}, last fifth {late}")

    show_batch("an empty GPU", roomy)
    torch.cuda.empty_cache()
    ballast = torch.empty(
        torch.cuda.mem_get_info()[0] - (LEFT_FREE_GIB << 30), dtype=torch.uint8, device="cuda"
    )
    show_batch(f"{LEFT_FREE_GIB} GiB free", cramped)
    del ballast
    if len(timing.samples_ns) < ROUNDS:
        sys.exit(f"the long run stopped before {ROUNDS} rounds: {timing.stop_reason}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
