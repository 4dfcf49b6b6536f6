"""What only a GPU can show. The corpus and the crossing tests have GPU entries too."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch

from benchmarks.gpu_use import gpu_processes
from kerneljudge.judge.workers.memory import Memory
from kerneljudge.tools.audit import AuditTool
from support import (
    DOUBLES,
    LESSER_HOST,
    ON_GPU,
    ROOT,
    EvalProcess,
    evaluation_of,
    judge,
    make_job,
    run_eval,
    write_problem,
)

pytestmark = pytest.mark.gpu
AXPY = ROOT / "problems" / "axpy"


def record_of(tmp_path, *arguments):
    command = [sys.executable, "-m", "kerneljudge", *arguments, "--json", "-"]
    environment = {**os.environ, "KERNELJUDGE_LOCKS": str(tmp_path)}
    return json.loads(
        subprocess.run(command, cwd=ROOT, env=environment, capture_output=True).stdout
    )


@pytest.mark.parametrize("kind", ["", "_triton", "_cute", "_cuda"])
def test_each_toolchain_compiles_in_the_sandbox(tmp_path, kind):
    if kind == "_cute":
        pytest.importorskip("cutlass")
    record = record_of(tmp_path, "test", AXPY, AXPY / f"submission{kind}.py")
    assert record["failure"] is None


def test_torch_compile_works(tmp_path):
    submission = (
        "import torch\ncustom_kernel = torch.compile(lambda data: data * 2, fullgraph=True)"
    )
    assert judge(tmp_path, submission, ON_GPU).failure is None


def test_inline_cuda_is_built_once(tmp_path):
    def built():
        assert record_of(tmp_path, "test", AXPY, source)["failure"] is None
        return [path.stat().st_mtime_ns for path in (tmp_path / "cache").rglob("*.so")]

    source = AXPY / "submission_cuda.py"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNELJUDGE_CACHE", str(tmp_path / "cache"))
        assert built() == built() != []


def test_a_cute_compile_error_is_a_readable_verdict(tmp_path):
    pytest.importorskip("cutlass")
    broken = tmp_path / "broken.py"
    source = (AXPY / "submission_cute.py").read_text()
    mma = "    cute.nvgpu.warp.MmaF16BF16Op(cutlass.Float16, cutlass.Float32, (3, 5, 7))\n"
    broken.write_text(source.replace("    blocks = ", mma + "    blocks = "))
    failure = record_of(tmp_path, "test", AXPY, broken, "--case", "0")["failure"]
    assert (failure["owner"], failure["reason"]) == ("submission", "exception")
    assert "OpError" in failure["message"]
    assert "shape_mnk" in failure["message"]


@pytest.mark.parametrize("lacks", ["namespaces", "root", "root,namespaces"])
def test_cuda_works_in_a_lesser_sandbox(tmp_path, lacks):
    reference = ON_GPU + "import os\nprint('user', os.getuid(), flush=True)\n"
    run = run_eval(write_problem(tmp_path, DOUBLES, reference), prefix=[*LESSER_HOST, lacks])
    assert run.code == 0, run.stderr
    judges_user = int(run.stdout.split()[1])  # the judge imports the reference first
    assert judges_user != 0 if "root" in lacks else judges_user == os.getuid()
    assert "namespaces" not in lacks or "namespaces" not in run.keys["protections"]


@pytest.mark.alone
@pytest.mark.skipif(not shutil.which("ncu"), reason="needs Nsight Compute")
def test_ncu_sees_the_submissions_kernel_and_none_of_ours(tmp_path):
    record = record_of(tmp_path, "profile", ROOT, "--case", "3", "--ncu", "--out", tmp_path)
    assert record["failure"] is None
    kernels = record["benchmarks"][0]["profile"]["ncu_kernels"]
    assert [kernel["name"] for kernel in kernels] == ["_grouped_gemm"]


OVERRUNS = """
import torch, triton, triton.language as tl

@triton.jit
def double(source, target, size, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(target + at, 2 * tl.load(source + at, at < size + {excess}), at < size)

def custom_kernel(data):
    doubled = torch.empty_like(data)
    double[(1,)](data, doubled, len(data), BLOCK=128)
    return doubled
"""


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize(("excess", "status"), [(0, "pass"), (1, "fail")])
def test_the_sanitizer_finds_a_read_that_changes_no_answer(tmp_path, excess, status):
    job = make_job(write_problem(tmp_path, OVERRUNS.format(excess=excess), ON_GPU))
    result = evaluation_of(replace(job, tool=AuditTool(quick=True, sanitize=True))).run()
    statuses = {check.name: check.status for check in result.checks}
    assert (statuses["sweep"], statuses["sanitizer"]) == ("pass", status), result.failure
    if excess:
        assert result.failure.reason == "memory-error"
        assert "Invalid __global__ read" in result.failure.message


@pytest.mark.alone
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing_on_the_gpu(tmp_path, number):
    submission = """
        import torch
        def custom_kernel(data):
            torch.cuda._sleep(40_000_000_000)
            print("started")
            return data
    """
    before = set(gpu_processes())
    running = EvalProcess(write_problem(tmp_path, submission, ON_GPU))
    assert running.process.stdout.readline() == "started\n"
    assert len(set(gpu_processes()) - before) == 2
    running.process.send_signal(number)
    running.finish()
    deadline = time.monotonic() + 10
    while not before.issuperset(gpu_processes()) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert before.issuperset(gpu_processes())


def test_refused_sharing_says_what_to_change(tmp_path, monkeypatch):
    from cuda.bindings import driver as cu

    def cuIpcOpenMemHandle(*_):
        return cu.CUresult.CUDA_ERROR_NOT_SUPPORTED, 0

    monkeypatch.setattr(cu, "cuIpcOpenMemHandle", cuIpcOpenMemHandle)
    failure = judge(tmp_path, DOUBLES, ON_GPU, mode="benchmark").failure
    assert (failure.owner, failure.reason) == ("machine", "sharing")
    assert "compute mode Default" in failure.message
    result = judge(tmp_path, DOUBLES, ON_GPU, mode="benchmark", clock="auto")
    assert (result.failure, result.clock) == (None, "wall")


HUNGRY = """
def with_scratch(data):
    torch.empty(int(0.6 * torch.cuda.mem_get_info()[1]), dtype=torch.uint8, device="cuda")
    return data * 2
check_implementation = make_match_reference(with_scratch)
"""


@pytest.mark.alone
def test_both_sides_may_need_most_of_the_memory(tmp_path):
    submission = "from reference import with_scratch as custom_kernel"
    result = judge(
        tmp_path, submission, ON_GPU + HUNGRY, mode="benchmark", max_rounds=2, budget_s=2
    )
    assert result.failure is None
    assert "tight-memory" in [warning.code for warning in result.benchmarks[0].warnings]
    assert result.benchmarks[0].timing.late_rounds == 0  # so no allocation was timed


def test_a_short_call_that_waits_gets_no_score_in_tight_memory(tmp_path, monkeypatch):
    always = property(lambda _: True, lambda *_: None)
    monkeypatch.setattr(Memory, "is_tight", always, raising=False)
    waits = "def custom_kernel(data):\n    data[0].item()\n    return data * 2\n"
    result = judge(tmp_path, waits, ON_GPU, mode="benchmark", max_rounds=2, budget_s=2)
    assert (result.failure.owner, result.score) == ("machine", None)
    assert "too little GPU memory" in result.failure.message


@pytest.mark.alone
def test_hoarding_memory_is_the_submissions_fault(tmp_path):
    floats = int(0.15 * torch.cuda.mem_get_info()[1])
    hoard = f"import torch\nheld = torch.empty({floats}, device='cuda')\n"
    torch.cuda.empty_cache()
    failure = judge(tmp_path, hoard + DOUBLES, ON_GPU + HUNGRY).failure
    assert (failure.owner, failure.reason) == ("submission", "out-of-memory")


@pytest.mark.alone
def test_a_batch_that_memory_keeps_short_says_so(tmp_path):
    def measured():
        spec = f"size: {2**24}; seed: 1"
        (case,) = judge(tmp_path, DOUBLES, ON_GPU, spec, mode="benchmark").benchmarks
        return case.timing.calls_per_round, "low-memory" in [each.code for each in case.warnings]

    roomy_calls, roomy_warns = measured()
    torch.cuda.empty_cache()
    ballast = torch.empty(torch.cuda.mem_get_info()[0] - 2**32, dtype=torch.uint8, device="cuda")
    try:
        calls, warns = measured()
    finally:
        del ballast
        torch.cuda.empty_cache()
    assert (calls < roomy_calls, warns, roomy_warns) == (True, True, False)


SIDE_STREAM = """
import torch
stream = torch.cuda.Stream()
def custom_kernel(data):
    with torch.cuda.stream(stream):
        torch.cuda._sleep(1_000_000)
        return torch.ones_like(data)
"""


@pytest.mark.alone
def test_a_side_stream_is_timed_though_the_answer_ignores_the_input(tmp_path):
    ones = ON_GPU + "check_implementation = make_match_reference(ref_kernel := torch.ones_like)"
    (case,) = judge(tmp_path, SIDE_STREAM, ones, mode="benchmark", as_published=True).benchmarks
    assert "before its input arrived" in case.timing.method_reason
    assert case.timing.mean_ns > 250e3  # a million cycles, at up to 4 GHz


UPLOADS = """
import torch
table = torch.zeros(1 << 16)
def custom_kernel(data):
    for _ in range(8):
        table.cuda()
    return data * 2
"""


@pytest.mark.alone
def test_the_memory_that_a_checker_used_does_not_raise_the_score(tmp_path):
    references = ON_GPU, ON_GPU + HUNGRY.replace("0.6", "0.3")
    results = [judge(tmp_path, UPLOADS, each, mode="benchmark", budget_s=2) for each in references]
    modest, hungry = (each.benchmarks[0].timing.mean_ns for each in results)
    assert hungry < 3 * modest


@pytest.mark.alone
def test_a_launch_just_after_a_wait_is_never_left_behind(tmp_path):
    waits = "custom_kernel = lambda data: (data[0].item(), data.mul_(2))[1]"
    spec = f"size: {2**23}; seed: 1"
    (case,) = judge(tmp_path, waits, ON_GPU, spec, mode="benchmark", min_rounds=100).benchmarks
    assert (case.timing.host_time_counted, case.timing.late_rounds) == (True, 0)


@pytest.mark.alone
def test_the_flagship_is_swept_and_too_many_stages_do_not_build(tmp_path):
    grid = ["--grid", "STAGES=3,12", "--grid", "BLOCK_M=64,96"]
    record = record_of(tmp_path, "sweep", ".", "--case", "3", *grid)
    assert [row["status"] for row in record["rows"]] == ["pass", *["build-failed"] * 3]
    assert "power of 2" in record["rows"][1]["reason"]
    assert "shared memory" in record["rows"][2]["reason"]
    assert 10 < record["rows"][0]["tflops"] < 2000
