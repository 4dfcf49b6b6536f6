"""Whole commands beside their peers, and where the device's time goes in ours.

    python -m benchmarks.device_hour kernelbench --checkout KERNELBENCH [--only 2/55]
    python -m benchmarks.device_hour candidates [--earlier CLONE] [--count 48]
    python -m benchmarks.device_hour flagship [--peer EVAL --utils UTILS]

One command may name several rows, and `--sides` runs only some of each. `kernelbench` gives each
problem its own model as the answer, and also shows what a sound verdict costs. Without a GPU the
problems are small, the candidates are plain torch, and KernelBench's evaluator can't run. Other
evaluators run without a sandbox. Every side has bytecode, and a batch starts with no other cache.
"""

import argparse
import ast
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from benchmarks import generated, phases, side_by_side
from benchmarks.common import ROOT, lay_out
from benchmarks.gpu_use import require_idle_gpu
from benchmarks.kernelbench import sizes
from benchmarks.kernelbench.published import Published
from kerneljudge import stored
from kerneljudge.executors import gpus
from kerneljudge.judge.timing.ties import ties
from kerneljudge.problem.formats.kernelbench.definition import from_file
from kerneljudge.problem.formats.kernelbench.options import TOLERANCES
from kerneljudge.problem.formats.popcorn.taskfile import load_task
from kerneljudge.runs.batch.rows import BatchRow
from kerneljudge.sandbox import processes

PROBLEMS = "1/15 1/55 1/65 1/85 2/5 2/15 2/35 2/45 2/55 3/9 3/19 3/44"
SIDES = ("ours", "published", "peer")
_POLL_S = 0.02
_SMALL_CASES = 2
# A thread waits for the process that fills it, if this installation needs one.
_KEEP_BYTECODE = """\
import threading
from kerneljudge.cli.process import become_judge

become_judge()
for thread in threading.enumerate()[1:]:
    thread.join()
"""


class Bench:
    def __init__(self, scratch: Path, caches: Path, timeout_s: float) -> None:
        self.scratch, self._timeout_s, self._cache = scratch, timeout_s, caches / "cache"
        self.rows: list[BatchRow] = []  # of the last batch
        self.bytecode = {"PYTHONPYCACHEPREFIX": f"{caches}/pyc", "PYTHONDONTWRITEBYTECODE": ""}

    def run(
        self,
        title: str,
        arguments: Sequence[object],
        folder: Path = ROOT,
        variables: Mapping[str, str] | None = None,
        watch: Callable[[float], None] = lambda _: None,
    ) -> float:
        """Runs Python, and returns its seconds. The benchmark ends if that fails.

        `watch` is given the seconds so far, again and again.
        """
        if gpus.visible():
            require_idle_gpu()
        used_ns: dict[int, int] = {}  # forks are never waited for, so no total would count them
        with open(self.scratch / "output", "w+") as output:
            own = {"POPCORN_FD": str(output.fileno()), "KERNELJUDGE_CACHE": str(self._cache)}
            own["KERNELJUDGE_CLOCK"] = "precise"  # a fall-back would give other figures
            began = time.monotonic()
            process = subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                cwd=folder,
                env={**os.environ, **own, **(variables or {})},
                pass_fds=[output.fileno()],
                stdout=output,
                stderr=output,
            )
            while process.poll() is None:
                tree = [process.pid, *processes.descendants(process.pid)]
                for pid in tree:
                    used_ns[pid] = max(used_ns.get(pid, 0), processes.processor_time(pid))
                if time.monotonic() - began > self._timeout_s:
                    processes.send_signal(tree, signal.SIGKILL)
                time.sleep(_POLL_S)
                watch(time.monotonic() - began)
            seconds = time.monotonic() - began
        if process.returncode:
            sys.exit(
                f"{title} exited with {process.returncode} after {seconds:.0f} s:\n{self.said}"
            )
        print(f"{title}: {seconds:.1f} s, and {sum(used_ns.values()) / 1e9:.1f} CPU s", flush=True)
        return seconds

    @property
    def said(self) -> str:
        """By the last command."""
        return (self.scratch / "output").read_text(errors="replace")

    def batch(
        self, title: str, arguments: Sequence[object], clone: Path = ROOT
    ) -> tuple[float, list[phases.Held]]:
        """Only this clone's jobs are logged. One that fails or times out still shows them."""
        for kept in self._cache.glob("*/"):
            if kept.name != "bytecode":
                shutil.rmtree(kept)
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        log, rows = folder / "log", folder / "rows.jsonl"
        program = ["benchmarks.phases", log] if clone == ROOT else ["kerneljudge"]
        command = ["-m", *program, "batch", *arguments, "--jsonl", rows]
        # A judge that found this clone on its path would run the wrong code.
        paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        search = os.pathsep.join(each for each in paths if each and Path(each).resolve() != ROOT)
        moments: list[tuple[float, bool]] = []

        def watch(seconds: float) -> None:
            moments.append((seconds, rows.exists() and rows.stat().st_size > 0))

        try:
            seconds = self.run(title, command, clone, {"PYTHONPATH": search}, watch)
        finally:
            if first_s := next((at for at, has_row in moments if has_row), None):
                print(f"  the first result came after {first_s:.1f} s")
            if jobs := phases.read_log(log) if log.exists() else []:
                phases.show(jobs, moments[-1][0])
        entries = map(json.loads, rows.read_text().splitlines())
        self.rows = [stored.validated(BatchRow, each) for each in entries if "verdict" in each]
        for row in (each for each in self.rows if each.verdict != "pass"):
            print(f"  {Path(row.submission).name} did not pass: {row.reason}")
        print(f"  against the baseline: {dict(Counter(row.versus_baseline for row in self.rows))}")
        return seconds, jobs


def with_sizes(source: str, assignments: Sequence[str]) -> str:
    """As `--set` would have it: each name is set again wherever the problem assigns it."""
    lines = []
    for statement in ast.parse(source).body:
        targets = statement.targets if isinstance(statement, ast.Assign) else []
        names = {n.id for each in targets for n in ast.walk(each) if isinstance(n, ast.Name)}
        lines += [ast.unparse(statement), *(a for a in assignments if a.split("=")[0] in names)]
    return "\n".join(lines) + "\n"


def show_ratio(ours_s: float, peer_s: float) -> None:
    if ours_s:
        print(f"  ours is {peer_s / ours_s:.2f}× as fast")


def kernelbench(bench: Bench, options: argparse.Namespace) -> None:
    problems, answers, published = bench.scratch / "problems", bench.scratch / "answers", []
    answers.mkdir()
    for path in sizes.problems(options.checkout, options.only):
        level, number = path.parent.name.removeprefix("level"), path.name.partition("_")[0]
        source = with_sizes(path.read_text(), [] if gpus.visible() else sizes.reduced(path))
        answer = from_file(path).reference_as_submission()
        (problems / path.parent.name).mkdir(parents=True, exist_ok=True)
        (problems / path.parent.name / path.name).write_text(source)
        (answers / f"level_{level}_problem_{number}_sample_0_kernel.py").write_text(answer)
        published.append(Published(path.stem, True, TOLERANCES["fp32"], source, answer))

    ours_s = plain_s = 0.0
    if "ours" in options.sides:
        ours_s, jobs = bench.batch(f"{len(published)} answers, by both rules", [problems, answers])
    if "published" in options.sides:
        plain_s, plain = bench.batch("as published", [problems, answers, "--as-published"])
    if ours_s and plain_s:
        sound_s = sum(job.judging_s for job in jobs if not job.as_published)
        more, both = sound_s / sum(job.judging_s for job in plain) - 1, ours_s / plain_s - 1
        print(f"a sound verdict costs {more:+.0%}, and both rules together {both:+.0%}")
    if gpus.visible() and "peer" in options.sides:
        listed = bench.scratch / "answers.jsonl"
        listed.write_text("".join(json.dumps(asdict(each)) + "\n" for each in published))
        bench.run("filling its bytecode", ["-c", "import torch, pydantic"], ROOT, bench.bytecode)
        command = ["-m", "benchmarks.kernelbench.theirs", options.checkout.absolute(), listed]
        peer_s = bench.run("KernelBench's evaluator", command, ROOT, bench.bytecode)
        for line in map(json.loads, re.findall(r"^{.*}$", bench.said, re.MULTILINE)):
            verdict = "passed" if line["is_right"] else f"failed: {line['metadata']}"
            print(f"  {line['took_s']:5.1f} s, {line['name']} {verdict}")
        show_ratio(ours_s, peer_s)


def candidates(bench: Bench, options: argparse.Namespace) -> None:
    problem, folder = generated.write_problem(bench.scratch / "axpy"), bench.scratch / "candidates"
    make = generated.triton_candidate if gpus.visible() else generated.torch_candidate
    folder.mkdir()
    for index in range(options.count):
        (folder / f"candidate_{index}.py").write_text(make())
    ours_s = 0.0
    if "ours" in options.sides:
        ours_s, _ = bench.batch(f"{options.count} new candidates", [problem, folder])
        print(f"  {options.count / ours_s * 3600:,.0f} an hour")
        busy = [row.score for row in bench.rows if row.score]
        bench.batch("one of them alone", [problem, folder / "candidate_0.py", "--baseline", "none"])
        if alone := bench.rows[0].score:
            low, *_, high = sorted(each.time_ns / 1e3 for each in [*busy, alone])
            tied = sum(ties(each, alone) for each in busy)
            print(f"  {tied} of {len(busy)} tie with it; all take {low:.2f} to {high:.2f} µs")
    if options.earlier and "peer" in options.sides:
        peer_s, _ = bench.batch("the earlier clone", [problem, folder], options.earlier.absolute())
        print(f"  {options.count / peer_s * 3600:,.0f} an hour")
        show_ratio(ours_s, peer_s)


def flagship(bench: Bench, options: argparse.Namespace) -> None:
    """Each side runs twice, and its first run fills its caches."""
    task = load_task(ROOT)
    cases = [
        case.spec for case in (task.benchmarks if gpus.visible() else task.tests[:_SMALL_CASES])
    ]
    command, found = ["eval.py", "leaderboard", "cases.txt"], os.environ.get("PYTHONPATH")
    search = {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), found]))}
    folder, record = lay_out(ROOT, cases, bench.scratch / "ours"), bench.scratch / "record.json"
    ours_s = 0.0
    if "ours" in options.sides:
        for title in ("ours, first run", "ours"):
            ours_s = bench.run(title, command, folder, search | {"KERNELJUDGE_RECORD": str(record)})
        phases.show([phases.Held.of(json.loads(record.read_text()), 0, ours_s)], ours_s)
    if options.peer and "peer" in options.sides:
        folder = lay_out(ROOT, cases, bench.scratch / "peer")
        utils = options.utils or options.peer.parent / "utils.py"
        side_by_side.adopt_peer(folder, options.peer, utils)
        for title in ("the peer, first run", "the peer"):
            peer_s = bench.run(title, command, folder, search | bench.bytecode)
        if "check: pass" not in bench.said:
            sys.exit(f"the peer did not pass:\n{bench.said}")
        show_ratio(ours_s, peer_s)


ROWS = {row.__name__: row for row in (kernelbench, candidates, flagship)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="+", choices=ROWS)
    parser.add_argument("--timeout", type=float, default=240, help="seconds for each command")
    parser.add_argument("--checkout", type=Path, help="of KernelBench")
    parser.add_argument("--only", nargs="+", default=PROBLEMS.split(), metavar="LEVEL/NUMBER")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--caches", type=Path, help="keeps bytecode for the next command")
    parser.add_argument("--count", type=int, default=48, help="of candidates")
    parser.add_argument("--earlier", type=Path, metavar="CLONE", help="of another kerneljudge")
    parser.add_argument("--peer", type=Path, help="another evaluator's eval.py")
    parser.add_argument("--utils", type=Path, help="its utils.py; default: the one beside it")
    options = parser.parse_args()
    if "kernelbench" in options.rows and not (
        options.checkout and sizes.problems(options.checkout, options.only)
    ):
        parser.error("kernelbench needs a --checkout that has these problems")
    print(f"on {next((each.name for each in gpus.visible()), 'the CPU')}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), (options.caches or Path(scratch)).absolute(), options.timeout)
        for clone in filter(None, [ROOT, options.earlier]):
            bench.run(f"keeping the bytecode of {clone}", ["-c", _KEEP_BYTECODE], clone)
        for name in dict.fromkeys(options.rows):
            ROWS[name](bench, options)


if __name__ == "__main__":
    main()
