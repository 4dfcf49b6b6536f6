"""Runs every problem under a folder through the command line: all tests, and the last benchmark.

A problem's own submission.py goes first. If that does not pass, its reference is the submission.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from kerneljudge.problem.formats.popcorn.taskfile import load_task

REFERENCE_AS_SUBMISSION = "from reference import ref_kernel as custom_kernel\n"


def judge(*arguments: object, **environment: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "kerneljudge", *map(str, arguments), "--json", "-"]
    done = subprocess.run(command, env={**os.environ, **environment}, capture_output=True)
    record: dict[str, Any] = json.loads(done.stdout)
    return record


def why(record: dict[str, Any]) -> str:
    failure = record["failure"]
    return f"{failure['owner']}, {failure['reason']}: {failure['message'].splitlines()[-1][:150]}"


def run_tests(problem: Path, reference: Path) -> tuple[Path | None, str]:
    """The submission that passed, and a summary."""
    notes: list[str] = []
    for name, submission in (("sample", problem / "submission.py"), ("reference", reference)):
        # A lock of its own: tests are not timed, so they may share the GPU.
        with tempfile.TemporaryDirectory() as locks:
            record = judge("test", problem, submission, KERNELJUDGE_LOCKS=locks)
        if record["verdict"] == "pass":
            return submission, "; ".join([f"{name} passes {len(record['tests'])}", *notes])
        notes.append(f"{name}: {why(record)}")
        if record["owner"] != "submission":
            break
    return None, "; ".join(notes)


def run_benchmark(problem: Path, submission: Path | None, budget: str) -> str:
    if submission is None:
        return ""
    last = len(load_task(problem).benchmarks) - 1
    record = judge("benchmark", problem, submission, "--case", last, KERNELJUDGE_BUDGET=budget)
    if record["verdict"] != "pass":
        return why(record)
    case = record["benchmarks"][0]
    timing, warnings = case["timing"], " ".join(each["code"] for each in case["warnings"])
    method = f"{timing['method']}, {'live' if timing['host_time_counted'] else 'gated'}"
    method = timing["method"] if timing["calls_per_round"] > 1 else method
    seconds = record["seconds"]["total"]
    return f"{timing['mean_ns'] / 1e3:,.1f} µs | {method} | {warnings} | {seconds:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--jobs", type=int, default=4)
    parser.add_argument("--budget", default="5", help="seconds of measuring for each benchmark")
    options = parser.parse_args()
    problems = sorted(
        task.parent for folder in options.folders for task in folder.rglob("task.yml")
    )
    names = [f"{problem.parent.name}/{problem.name}" for problem in problems]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        reference = Path(scratch, "submission.py")
        reference.write_text(REFERENCE_AS_SUBMISSION)
        passed = []
        tested = pool.map(lambda problem: run_tests(problem, reference), problems)
        for name, (submission, summary) in zip(names, tested, strict=True):
            print(f"tests | {name} | {summary}", flush=True)
            passed.append(submission)
        timed = pool.map(run_benchmark, problems, passed, [options.budget] * len(problems))
        for name, summary in zip(names, timed, strict=True):
            print(f"benchmark | {name} | {summary}", flush=True)


if __name__ == "__main__":
    main()
