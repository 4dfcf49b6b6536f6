"""kerneljudge beside another popcorn evaluator: whole-command time, peak GPU memory, steadiness.

Both get the same problems and the same checker. The peer keeps its own cache flush, and needs
its own imports. They take turns, after a run of each that fills the build caches.
Where torch is installed without bytecode, kerneljudge keeps its own and the peer has none:
--peer-bytecode shows how much of the lead that is.
"""

import argparse
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.common import PROBLEMS, ROOT, lay_out, require_gpu, squares
from benchmarks.gpu_use import POLL_S, gpu_bytes_in_use, gpu_processes, require_idle_gpu
from kerneljudge.executors import gpus
from kerneljudge.problem.formats.popcorn.taskfile import load_task
from kerneljudge.sandbox import processes

SETS = {
    "add": (PROBLEMS / "add", squares([256, 1024, 4096])),
    "matmul": (PROBLEMS / "matmul", squares([1024, 4096])),
    "flagship": (ROOT, [case.spec for case in load_task(ROOT).benchmarks]),
    "short": (PROBLEMS / "add", squares([1024, 3072])),  # 5 and 22 µs, where the aims are tightest
}
TIMEOUT_S = 300
CENSUS_S = 0.25
MOST_CONTEXTS = 2  # an evaluator and its one child


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    keys: dict[str, str]
    shared: bool = False
    record: dict[str, Any] | None = None  # only ours writes one


@dataclass(frozen=True)
class Side:
    title: str
    folder: Path
    count: int
    environment: dict[str, str] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)


class ProcessWatch:
    """Looks for others on the GPU while an evaluator runs, since the peer does not."""

    def __init__(self, pid: int) -> None:
        self._pid, self._own = pid, {pid}
        self._listings: list[list[int]] = []
        self._due = 0.0

    def look(self) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + CENSUS_S
            self._listings.append(gpu_processes())
            self._own.update(processes.descendants(self._pid))

    @property
    def saw_tenant(self) -> bool:
        seen = {pid for listing in self._listings for pid in listing}
        if seen & self._own:
            return bool(seen - self._own)
        # In a container NVML gives the host's ids, so only their number tells.
        return any(len(listing) > MOST_CONTEXTS for listing in self._listings)


def run_once(side: Side) -> Run:
    require_idle_gpu()
    idle = gpu_bytes_in_use()
    search = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    with tempfile.TemporaryFile("w+") as results, tempfile.TemporaryFile("w+") as log:
        peak, began = 0, time.monotonic()
        process = subprocess.Popen(
            [sys.executable, "eval.py", "leaderboard", "cases.txt"],
            cwd=side.folder,
            env={
                **os.environ,
                **side.environment,
                "POPCORN_FD": str(results.fileno()),
                "PYTHONPATH": search,
                "KERNELJUDGE_RECORD": "record.json",
            },
            pass_fds=[results.fileno()],
            stdout=log,
            stderr=log,
        )
        watch = ProcessWatch(process.pid)
        while process.poll() is None:
            watch.look()
            peak = max(peak, gpu_bytes_in_use() - idle)
            time.sleep(POLL_S)
            if time.monotonic() - began > TIMEOUT_S:
                # The peer does its work in a child.
                tree = [process.pid, *processes.descendants(process.pid)]
                processes.send_signal(tree, signal.SIGKILL)
                process.wait()
                return Run(TIMEOUT_S, peak, {"failure": f"it ran for over {TIMEOUT_S} s"})
        seconds = time.monotonic() - began
        results.seek(0)
        log.seek(0)
        keys = dict(line.rstrip("\n").partition(": ")[::2] for line in results)
        if keys.get("check") != "pass":
            errors = [value for key, value in keys.items() if key.endswith("error")]
            said = [f"it exited with {process.returncode}", *log.read().splitlines(), *errors]
            keys["failure"] = said[-1][:200]
    path = side.folder / "record.json"
    record = json.loads(path.read_text()) if path.exists() and "failure" not in keys else None
    return Run(seconds, peak, keys, watch.saw_tenant, record)


def deviation(scores: list[float]) -> str:
    if len(scores) < 2:
        return "unknown"
    spread = statistics.stdev(scores)
    return f"{spread / statistics.fmean(scores):.2%} ({spread:.0f} ns)"


def without_launch_offset(record: dict[str, Any], index: int) -> float:
    timing, offset = record["benchmarks"][index]["timing"], record["device"].get("launch_offset_ns")
    was_taken_off = timing["method"] == "gated" and timing["mean_ns"] == timing["batched_ns"]
    return float(timing["mean_ns"] + (offset if offset and was_taken_off else 0))


def report(title: str, runs: list[Run], cases: int) -> tuple[float, float] | None:
    """Returns the seconds and the GiB."""
    if not runs:
        return None
    if failed := [run for run in runs if "failure" in run.keys]:
        print(f"{title}: failed: {failed[0].keys['failure']}", flush=True)
        return None
    seconds = statistics.median(run.seconds for run in runs)
    peak = max(run.peak_bytes for run in runs) / 2**30
    print(f"{title}: {seconds:.1f} s (median of {len(runs)}), {peak:.1f} GiB at the peak")
    if any(run.shared for run in runs):
        print("  another process used the GPU meanwhile, so these figures don't hold")
    for index in range(cases):
        means, errors = (
            [float(run.keys[f"benchmark.{index}.{key}"]) for run in runs] for key in ("mean", "err")
        )
        mean = statistics.fmean(means)
        spread = deviation(means)
        if raw := [without_launch_offset(run.record, index) for run in runs if run.record]:
            spread += f", {deviation(raw)} without the launch offset"
        notes = {
            note.partition(":")[0]
            for run in runs
            for key in ("warning", f"benchmark.{index}.warning")
            for note in run.keys.get(key, "").split(" | ")
            if note
        }
        print(
            f"  case {index}: {mean / 1e3:8.3f} µs, between runs {spread}, "
            f"reported error {statistics.fmean(errors) / mean:.2%} {' '.join(sorted(notes))}",
            flush=True,
        )
    return seconds, peak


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


def sides_of(name: str, options: argparse.Namespace, scratch: Path) -> list[Side]:
    problem, cases = SETS[name]
    ours, theirs = (lay_out(problem, cases, scratch / name / side) for side in "ab")
    adopt_peer(theirs, options.peer, options.utils)
    sides = [Side("ours", ours, options.runs), Side("peer", theirs, options.peer_runs)]
    if options.peer_bytecode:
        folder = str(options.peer_bytecode.resolve())
        caching = {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        sides.append(Side("peer with bytecode", theirs, options.peer_runs, caching))
    return sides


def race(name: str, sides: list[Side], *, cold: bool) -> bool:
    """False if a run failed, or had to share the GPU."""
    for side in sides:
        if side.count and not cold:
            run_once(side)
    for turn in range(max(side.count for side in sides)):
        for side in sides:
            if turn < side.count:
                side.runs.append(run_once(side))
    (ours, *peers), cases = sides, len(SETS[name][1])
    if own := report(f"{name}, ours", ours.runs, cases):
        spent = (ours.runs[-1].record or {})["seconds"].items()
        print("  seconds:", ", ".join(f"{part} {value:.1f}" for part, value in spent))
    for side in peers:
        if (peer := report(f"{name}, {side.title}", side.runs, cases)) and own:
            speed_up, share = peer[0] / own[0], own[1] / peer[1]
            print(f"  ours is {speed_up:.2f}× as fast, with {share:.1%} of the memory")
    return not any("failure" in run.keys or run.shared for side in sides for run in side.runs)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path, help="the other evaluator's eval.py")
    parser.add_argument("--utils", type=Path, help="its utils.py; default: the one beside it")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--peer-runs", type=int, default=5)
    parser.add_argument(
        "--peer-bytecode", type=Path, metavar="FOLDER", help="also run it with bytecode kept here"
    )
    parser.add_argument("--cold", action="store_true", help="don't fill the build caches first")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["add", "matmul", "flagship"])
    options = parser.parse_args()
    options.utils = options.utils or options.peer.parent / "utils.py"
    for path in (options.peer, options.utils):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    if folder := options.peer_bytecode:
        try:  # Python would go without bytecode, and say nothing
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            parser.error(f"can't keep bytecode in {folder}: {error.strerror}")
    if min(options.runs, options.peer_runs) < 0 or not (options.runs or options.peer_runs):
        parser.error("--runs and --peer-runs must be 0 or more, and not both 0")
    return options


def main() -> None:
    options = read_options()
    require_gpu()
    print(gpus.visible()[0].name)
    with tempfile.TemporaryDirectory() as scratch:
        passed = [
            race(name, sides_of(name, options, Path(scratch)), cold=options.cold)
            for name in options.sets
        ]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
