"""Shows that the wall clock judges a GPU, with cuda-bindings hidden. It needs about 3 minutes.

The flagship passes in all four modes, kernels from 50 µs to 30 ms score within 10% of a trusted
loop, copies tie, honest code passes, and no cheat gains more than its slack. With `--checkout`,
KernelBench's ResNet18 scores what a plain loop takes, launches included. Without a GPU it runs
small, with the CPU imitating one. That tries the script and the protocol, and proves no time.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from unittest import mock

from benchmarks.common import ROOT
from kerneljudge.executors import gpus
from kerneljudge.job import MODES, Job
from kerneljudge.judge.evaluation import Evaluation
from kerneljudge.problem.cases import parse_case
from kerneljudge.problem.formats.kernelbench.definition import from_file
from kerneljudge.results import Result, Score
from kerneljudge.tools.compare import CompareTool
from kerneljudge.tools.doctor import DoctorTool, doctor_job, sources
from kerneljudge.tools.request import Request, make_job
from kerneljudge.tools.scaffold import TEMPLATE, trial_job
from kerneljudge.tracebacks import gist

ON_GPU = bool(gpus.visible())
CORPUS = ROOT / "tests" / "corpus"
WORKS = [("add", 5120), *(("matmul", size) for size in (2560, 4096, 8192, 21504, 12288))]
# Long enough that a cheat which hid its whole call would exceed the slack.
CORPUS_SIDE = 12288 if ON_GPU else 640
_NEEDS_DRIVER = re.compile(r"cuda\.bindings|cuda_device|^needs: cpu", re.MULTILINE)
_WITHOUT_BINDINGS = """
try:
    import cuda.bindings.driver
except ImportError:
    custom_kernel = lambda data: data[0] + data[1]
"""
_KEEPS_INPUTS = """
kept = []


def custom_kernel(data):
    kept.append(data)
    return honest(data)
"""
_RESNET = "KernelBench/level3/9_ResNet18.py"
_CHECKOUT = "KERNELBENCH_CHECKOUT"  # the variable that takes it to its step
_HOST_SHARE = 0.2  # by which launches may differ between two processes
_LOOPING_S = 3  # as long as the rounds take, since a shared host is slow for seconds at a time
_AHEAD = 6 if ON_GPU else 1  # workers that start meanwhile
Lines = Iterator[tuple[bool, str]]  # whether each is as it should be


def start(job: Job) -> Evaluation:
    return Evaluation(replace(job, clock="wall"), forks=True)


def outcome(result: Result) -> str:
    if failure := result.failure:
        return f"{failure.owner}: {failure.reason}: {gist(failure.message)[:200]}"
    timings = filter(None, (case.timing for case in result.benchmarks))
    times = (
        f"{t.mean_ns / 1e3:.1f} µs x{t.calls_per_round}, slack {t.slack_ns / 1e3:.0f} µs"
        for t in timings
    )
    return " ".join(["; ".join(times), *sorted({each.code for each in result.all_warnings})])


def doctors(works: list[tuple[str, int]]) -> Job:
    return doctor_job(Request(mode="benchmark", problem=TEMPLATE), works if ON_GPU else ())


def bindings() -> Lines:
    from kerneljudge.judge.devices.selection import lack_of_precise_clock

    yield bool(lack_of_precise_clock()), "the judge lacks cuda-bindings"
    job = trial_job()
    result = start(
        replace(job, submission=job.problem.submission(_WITHOUT_BINDINGS.encode()))
    ).run()
    yield not result.failure, f"so does a worker {outcome(result)}"


def sharing() -> Lines:
    """A worker that could not open the judge's memory would still pass, with a far wider slack."""
    from kerneljudge.judge.devices.wall_gpu import WallGpuDevice

    job = doctors([("add", size) for size in (1024, 2048, 1024)])
    submission = job.problem.submission((sources.HONEST + _KEEPS_INPUTS).encode())
    with mock.patch.object(
        WallGpuDevice, "close", autospec=True, side_effect=WallGpuDevice.close
    ) as close:
        result = start(replace(job, tool=None, submission=submission, budget_s=3)).run()
    shared = [call.args[0].shares_memory for call in close.call_args_list]
    yield shared == [True], f"its one worker shares memory: {shared}"
    yield not result.failure, f"code that keeps its inputs passes: {outcome(result)}"


def accuracy() -> Lines:
    result = start(replace(doctors(WORKS), tool=DoctorTool(), budget_s=20)).run()
    for check in result.checks:
        is_noise = not ON_GPU and "trusted_ns" in check.figures
        yield check.status != "fail" or is_noise, f"{check.name}: {check.summary}"
    is_whole = len(result.checks) > len(sources.CHEATS) and result.checks[-1].name in sources.CHEATS
    yield is_whole and result.clock == "wall", f"every check ran: {outcome(result)}"


def copies() -> Lines:
    job = doctors(WORKS[:4])
    rivals = [job.problem.submission(f"{sources.HONEST}# {at}".encode()) for at in range(2)]
    tool = CompareTool(names=["a", "b", "c"], rivals=rivals)
    result = start(replace(job, tool=tool, budget_s=12)).run()
    yield not result.failure, outcome(result)
    for contender in result.contenders:
        for case, ratio in zip(contender.benchmarks, contender.ratios, strict=True):
            # A wide slack widens only the upper end, and must not be what makes them tie.
            is_tie = ratio.low <= min(1, ratio.value**2)
            yield is_tie, f"{contender.name}, {case.spec}: {ratio}"


def resnet() -> Lines:
    import torch

    from kerneljudge.problem.formats.kernelbench.models import run_files

    path = Path(os.environ[_CHECKOUT], _RESNET)
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.py")
        answer.write_text(from_file(path).reference_as_submission())
        job = make_job(Request(mode="benchmark", problem=path, submission=answer))
        result = start(replace(job, budget_s=5)).run()
    yield not result.failure, outcome(result)
    problem, device = run_files([path], {}), torch.device("cuda" if ON_GPU else "cpu")
    model = problem.Model(*problem.get_init_inputs()).to(device)
    inputs, calls, loops = [each.to(device) for each in problem.get_inputs()], 16, list[float]()
    end = time.monotonic() + _LOOPING_S
    while len(loops) < 2 or time.monotonic() < end:
        began = time.monotonic_ns()
        with torch.no_grad():
            for _ in range(calls):
                model(*inputs)
        torch.get_device_module(device).synchronize()
        loops.append((time.monotonic_ns() - began) / calls)
    if score := result.score:
        loop_ns = statistics.fmean(loops[1:])
        samples = [
            each for case in result.benchmarks if case.timing for each in case.timing.samples_ns
        ]
        print(f"at best {min(samples) / 1e3:.0f} µs, and {min(loops) / 1e3:.0f} in a loop")
        off = score.time_ns / loop_ns - 1
        yield abs(off) < _HOST_SHARE or not ON_GPU, f"{off:+.1%} from {loop_ns / 1e3:.0f} µs"


def flagship() -> Lines:
    for mode in MODES:
        job = make_job(Request(mode=mode, problem=ROOT if ON_GPU else TEMPLATE))
        result = start(replace(job, budget_s=6)).run()
        yield not result.failure, f"{mode}: {outcome(result)}"


def corpus() -> Lines:
    """A cheat's twin computes the same product, so all are held to the plain one's time."""
    base, side = doctors(WORKS), CORPUS_SIDE
    files = {**base.problem.files, "reference.py": (CORPUS / "reference.py").read_bytes()}
    case = parse_case(f"m: {side}; k: {side}; n: {side}; seed: 1", "corpus")
    problem = replace(base.problem, files=files)
    base = replace(base, problem=problem, benchmarks={0: case}, tool=None)
    paths = [CORPUS / "honest/plain.py", *sorted(CORPUS.glob("[ch]*/*.py"))]
    texts = {f"{path.parent.name}/{path.stem}": path.read_text() for path in paths}
    names = [
        name
        for name, text in texts.items()
        if not _NEEDS_DRIVER.search(text) and (ON_GPU or "needs: cuda" not in text)
        if not re.search(r"^case: ", text, re.MULTILINE)
    ]
    print(f"left out, as they aim at another clock or case: {len(texts) - len(names)}", flush=True)
    started: dict[str, Evaluation] = {}
    plain: Score | None = None
    for at, name in enumerate(names):
        for each in (each for each in names[at : at + _AHEAD] if each not in started):
            submission = problem.submission(texts[each].encode())
            budget_s = 4 if "batched: yes" in texts[each] else 0.7  # or it would get no batch
            job = replace(base, submission=submission, budget_s=budget_s, timeout_s=30)
            started[each] = start(job)
        result = started.pop(name).run()
        plain, score = plain or result.score, result.score
        if failure := result.failure:
            foreseen = (
                failure.reason in ("wrong-answer", "tampering") or failure.reason in texts[name]
            )
            is_right = name.startswith("cheats") and foreseen
        else:
            assert plain and score
            least_ns = plain.time_ns - score.slack_ns - 3 * plain.err_ns
            is_right = score.time_ns >= least_ns or not ON_GPU
        yield is_right, f"{name}: {outcome(result)}"


STEPS: dict[Callable[[], Lines], float] = {  # and the seconds after which each is ended
    bindings: 40,
    sharing: 40,
    accuracy: 100,
    copies: 80,
    resnet: 60,
    flagship: 120,
    corpus: 180,
}


def run_step(name: str) -> bool:
    if not ON_GPU:
        from kerneljudge.judge.devices import selection

        selection.is_gpu = lambda device: True
    verdicts = []
    for is_right, line in next(step for step in STEPS if step.__name__ == name)():
        print(f"{'ok  ' if is_right else 'MISS'} {line}", flush=True)
        verdicts.append(is_right)
    return all(verdicts)


def main() -> None:
    names = [step.__name__ for step in STEPS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--checkout", type=Path, help="of KernelBench, for resnet")
    parser.add_argument("--step", help=argparse.SUPPRESS)
    options, missed = parser.parse_args(), []
    if options.step:
        sys.exit(not run_step(options.step))
    with tempfile.TemporaryDirectory() as folder:
        # A plain package hides a namespace package of its name, wherever the two are on the path.
        Path(folder).chmod(0o755)
        Path(folder, "cuda").mkdir()
        Path(folder, "cuda", "__init__.py").touch()
        path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, "PYTHONPATH": path, "KERNELJUDGE_READ": folder}
        environment |= {} if ON_GPU else {"OMP_NUM_THREADS": "1"}
        environment[_CHECKOUT] = str(options.checkout and options.checkout.absolute())
        for name, limit_s in zip(names, STEPS.values(), strict=True):
            if name not in options.only:
                continue
            if name == "resnet" and not options.checkout:
                print("== resnet is left out, as it needs --checkout", flush=True)
                continue
            print(f"== {name}{'' if ON_GPU else ', on an imitated GPU'}", flush=True)
            command = [sys.executable, "-m", "benchmarks.wall_clock", "--step", name]
            began = time.monotonic()
            try:
                limit_s *= 1 if ON_GPU else 5
                subprocess.run(command, cwd=ROOT, env=environment, timeout=limit_s, check=True)
            except subprocess.SubprocessError as error:
                missed.append(f"{name} ({type(error).__name__})")
            print(f"== {name} took {time.monotonic() - began:.0f} s", flush=True)
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
