"""kerneljudge beside another popcorn evaluator: whole-command time, peak GPU memory, steadiness.

Both get the same problems and the same checker. The peer keeps its own cache flush.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pynvml

from benchmarks.common import PROBLEMS, ROOT, lay_out, squares
from kerneljudge.problem.taskfile import load_task

SETS = {
    "add": (PROBLEMS / "add", squares([256, 1024, 4096])),
    "matmul": (PROBLEMS / "matmul", squares([1024, 4096])),
    "flagship": (ROOT, [case.spec for case in load_task(ROOT).benchmarks]),
}
POLL_S = 0.02


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    keys: dict[str, str]


def gpu_bytes_in_use() -> int:
    return int(pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).used)


def run_once(folder: Path) -> Run:
    search = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    with tempfile.TemporaryFile("w+") as results, tempfile.TemporaryFile("w+") as log:
        idle, peak, began = gpu_bytes_in_use(), 0, time.monotonic()
        process = subprocess.Popen(
            [sys.executable, "eval.py", "leaderboard", "cases.txt"],
            cwd=folder,
            env={**os.environ, "POPCORN_FD": str(results.fileno()), "PYTHONPATH": search},
            pass_fds=[results.fileno()],
            stdout=log,
            stderr=log,
        )
        while process.poll() is None:
            peak = max(peak, gpu_bytes_in_use() - idle)
            time.sleep(POLL_S)
        seconds = time.monotonic() - began
        results.seek(0)
        log.seek(0)
        keys = dict(line.rstrip("\n").partition(": ")[::2] for line in results)
        if keys.get("check") != "pass":
            errors = [value for key, value in keys.items() if key.endswith("error")]
            keys["failure"] = [*log.read().splitlines(), *errors, ""][-2:][0][:200]
    return Run(seconds, peak, keys)


def report(title: str, runs: list[Run], cases: int) -> None:
    if failed := [run for run in runs if "failure" in run.keys]:
        print(f"{title}: failed: {failed[0].keys['failure']}", flush=True)
        return
    seconds = statistics.median(run.seconds for run in runs)
    peak = max(run.peak_bytes for run in runs) / 2**30
    print(f"{title}: {seconds:.1f} s (median of {len(runs)}), {peak:.1f} GiB at the peak")
    for index in range(cases):
        means, errors = (
            [float(run.keys[f"benchmark.{index}.{key}"]) for run in runs] for key in ("mean", "err")
        )
        mean = statistics.fmean(means)
        spread = f"{statistics.stdev(means) / mean:.2%}" if len(runs) > 1 else "unknown"
        notes = {
            note.partition(":")[0]
            for run in runs
            for note in run.keys.get(f"benchmark.{index}.warning", "").split(" | ")
        }
        print(
            f"  case {index}: {mean / 1e3:8.3f} µs, between runs {spread}, "
            f"reported error {statistics.fmean(errors) / mean:.2%} {' '.join(sorted(notes))}",
            flush=True,
        )


def adopt_peer(folder: Path, evaluator: Path, utils: Path) -> None:
    shutil.copy(evaluator, folder / "eval.py")
    flushes = [
        name
        for name in ("clear_l2_cache", "clear_l2_cache_large")
        if f"def {name}(" in utils.read_text()
    ]
    shutil.copy(utils, folder / "peer_utils.py")
    with open(folder / "utils.py", "a") as ours:
        ours.writelines(f"from peer_utils import {name}\n" for name in flushes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path, help="the other evaluator's eval.py")
    parser.add_argument("--utils", type=Path, help="its utils.py; default: the one beside it")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--peer-runs", type=int, default=2)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    options = parser.parse_args()
    pynvml.nvmlInit()
    print(pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByIndex(0)))
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.sets:
            problem, cases = SETS[name]
            ours, theirs = (lay_out(problem, cases, Path(scratch, name, side)) for side in "ab")
            adopt_peer(theirs, options.peer, options.utils or options.peer.with_name("utils.py"))
            for title, folder, count in (
                ("ours", ours, options.runs),
                ("peer", theirs, options.peer_runs),
            ):
                if count:
                    report(f"{name}, {title}", [run_once(folder) for _ in range(count)], len(cases))


if __name__ == "__main__":
    main()
