import ctypes.util
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from executor_support import ECHO, wait_until
from kerneljudge.errors import Owner, Reason
from kerneljudge.executors import builds, gpus, locks, sharing
from kerneljudge.executors.selection import open_executor
from kerneljudge.problem.formats import read_problem
from kerneljudge.results import Failure
from kerneljudge.sandbox import extensions, forks
from kerneljudge.sandbox.caches import Cache, Caches
from kerneljudge.sandbox.environment import worker_environment
from support import ROOT, portable_job

H100 = gpus.Gpu("GPU-0", "NVIDIA H100", (9, 0))
# Without torch's headers it builds in a moment.
INLINE = """
import ctypes, os
from torch.utils.cpp_extension import load_inline
path = load_inline(
    "answer", 'extern "C" int answer() { return VALUE; }', is_python_module=False,
    no_implicit_headers=True,
)
custom_kernel = lambda data: f"{ctypes.CDLL(path).answer()},{os.stat(path).st_mtime_ns}"
"""
REPORTS = """
import glob, os, torch
try:
    os.sched_setaffinity(0, range(os.cpu_count()))
except PermissionError:
    pass
found = torch.cuda.get_device_capability(), os.sched_getaffinity(0), os.nice(0)
assert os.environ["CUDA_VISIBLE_DEVICES"] == ""
open(os.environ["CUDA_CACHE_PATH"], "w").write(f"{found} {glob.glob('/dev/nvidia*')}")
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELJUDGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(extensions, "is_precompiled", lambda _: True)  # that takes half a minute
    return tmp_path / "cache"


@pytest.fixture
def executor():
    with open_executor() as opened:
        yield opened


def test_a_job_uses_what_its_build_made(executor, cache):
    job = portable_job(executor, INLINE.replace("VALUE", "42"), ECHO)
    assert executor.build(job)
    (library,) = cache.rglob("answer.so")
    built_at = library.stat().st_mtime_ns
    assert executor.run(job).result.tests[0].message.split()[1] == f"42,{built_at}"


def test_a_compilers_error_in_a_build_costs_only_time(executor):
    asks_elsewhere = INLINE.replace("no_implicit", "extra_cflags=flags, no_implicit")
    source = f"import os\nflags = ['-DVALUE=5'] * (os.nice(0) < 19)\n{asks_elsewhere}"
    if os.nice(0) == 19:
        pytest.skip("the submission tells a build by its priority")
    job = portable_job(executor, source, ECHO)
    assert not executor.build(job)
    assert " 5," in executor.run(job).result.tests[0].message


@pytest.mark.parametrize("gpu", [H100, None])
def test_an_extension_that_failed_to_build_is_compiled_only_once(executor, tmp_path, gpu):
    counts = f"""
import os
compiler = os.environ["CUDA_CACHE_PATH"]
if not os.path.exists(compiler):
    open(compiler, "w").write('#!/bin/sh\\n[ "$1" = -MMD ] && echo >> "$0.calls"\\nexec c++ "$@"')
    os.chmod(compiler, 0o755)
os.environ["CXX"] = compiler
{INLINE}"""
    job = portable_job(executor, counts, ECHO)
    assert not builds.Builder([], lambda: False).build(job, gpu, lambda: False)
    for calls in (1, 2):  # an error is repeated only once
        failure = executor.run(job).result.failure
        assert (
            failure.reason == "import-error" and "VALUE" in failure.message.partition("error:")[2]
        )
        assert len(next(tmp_path.rglob("driver.calls")).read_text()) == calls


@pytest.mark.parametrize("flags", ["'-arch=native'", "'--gpu-architecture', 'native'"])
def test_a_source_that_has_nvcc_look_at_the_gpu_is_left_to_its_job(executor, cache, flags):
    assert not executor.build(portable_job(executor, f"flags = [{flags}]\n{REPORTS}"))
    assert not any(cache.glob("builds/*"))


def test_a_build_keeps_to_its_cores_and_knows_the_gpu_without_reaching_it(
    executor, cache, monkeypatch
):
    core = max(os.sched_getaffinity(0))
    monkeypatch.setattr(builds, "spare_cores", lambda _: [core])
    builder = builds.Builder([H100.uuid], lambda: False)
    builder.build(portable_job(executor, REPORTS), H100, lambda: False)
    (report,) = cache.rglob("driver")
    assert report.read_text() == f"((9, 0), {{{core}}}, 19) []"


def test_a_build_without_spare_cores_keeps_timing_out_until_it_is_stopped(executor, cache):
    hangs = "import os, time\nopen(os.environ['CUDA_CACHE_PATH'], 'w')\ntime.sleep(100)"
    stop, builder = threading.Event(), builds.Builder([], lambda: False)
    with ThreadPoolExecutor() as threads:
        building = threads.submit(builder.build, portable_job(executor, hangs), None, stop.is_set)
        wait_until(lambda: any(cache.rglob("driver")))
        with pytest.raises(Exception, match="interrupted"), locks.hold(None, stopped=lambda: True):
            pass
        stop.set()
        assert not building.result(timeout=40)


def test_code_that_waits_is_timed_again_while_the_builds_are_stopped(cache, monkeypatch):
    monkeypatch.setattr(builds, "spare_cores", lambda _: sorted(os.sched_getaffinity(0)))
    ticks = """
        import os, time
        for _ in range(10_000):
            print(file=open(os.environ["CUDA_CACHE_PATH"], "a"), flush=True)
            time.sleep(0.01)
    """
    waits = "custom_kernel = lambda data: data * 2 + 0 * data[0].item()"

    def build_moves():
        (ticker,) = cache.rglob("driver")
        size = ticker.stat().st_size
        time.sleep(0.5)
        return ticker.stat().st_size > size

    moved = []
    with ThreadPoolExecutor() as threads, open_executor() as executor:
        job = portable_job(executor, waits)
        job = replace(job, mode="benchmark", tests={}, benchmarks=job.tests, budget_s=0.1)
        threads.submit(executor.build, portable_job(executor, ticks))
        wait_until(lambda: any(cache.rglob("driver")))
        outcome = executor.run(job, listener=lambda *_: moved.append(build_moves()))
        assert outcome.result.failure is None
        assert moved == [True, False]
        assert build_moves()


def test_no_submission_can_write_the_shared_header_or_reach_another_cache(executor, cache):
    other = Cache(Caches(cache), "0" * 32).files / "built"
    other.touch()
    writes = f"""
        import os  # cpp_extension
        folder = os.environ["CPATH"].split(":")[-1] + "/torch"
        def may(path, mode):
            try:
                return bool(open(path, mode))
            except OSError:
                return False
        assert os.path.isdir(folder) and not may(folder + "/extension.h", "w")
        assert not may({str(other)!r}, "r") and not may({str(other)!r}, "a")
        custom_kernel = lambda data: "confined"
    """
    job = portable_job(executor, writes, ECHO)
    assert executor.build(job)
    assert executor.run(job).result.tests[0].message.split()[1] == "confined"
    assert not any(cache.rglob("extension.h"))


@pytest.mark.parametrize(("spare", "first"), [([0], 1), ([], 4)])
def test_the_header_holds_the_device_only_for_many_builds(executor, monkeypatch, spare, first):
    monkeypatch.setattr(builds, "spare_cores", lambda _: spare)
    monkeypatch.setattr(builds.Builder, "_build", lambda *_: True)
    asked, builder = [], builds.Builder([], lambda: False)
    for count in range(1, 6):
        monkeypatch.setattr(extensions, "is_precompiled", lambda _, n=count: not asked.append(n))
        builder.build(portable_job(executor, INLINE), None, lambda: False)
        builder.wait()
    assert asked == [first]


def test_the_precompiled_header_fits_an_extension(cache, tmp_path, monkeypatch):
    # A stand-in for torch's header, which is emptied once it has been precompiled.
    header = tmp_path / "include" / "torch" / "extension.h"
    header.parent.mkdir(parents=True)
    header.write_text("#ifndef VALUE\n#define VALUE 7\n#endif\n")
    monkeypatch.setenv("CPATH", str(header.parent.parent))
    headers = extensions.header_folder(cache)
    variables = worker_environment()
    forks.fork(extensions.precompile, headers, descriptors=[], environment=variables).join(100)
    assert (headers / "torch" / "extension.h").stat().st_mtime < header.stat().st_mtime
    header.write_text("")
    monkeypatch.setenv("CPATH", f"{headers}:{header.parent.parent}")
    includes_twice = INLINE.replace("'extern", "'#include <torch/extension.h>\\nextern")
    source = includes_twice.replace("no_implicit_headers=True,", "")
    with open_executor() as executor:
        result = executor.run(portable_job(executor, source, ECHO)).result
    assert " 7," in result.tests[0].message, result.failure


@pytest.mark.skipif(not ctypes.util.find_library("cuda"), reason="Triton links to CUDA's driver")
def test_triton_kernels_are_compiled_without_a_gpu(executor, cache):
    pytest.importorskip("triton")
    problem = read_problem(ROOT / "problems" / "axpy")
    source = problem.templates["Triton"].read_bytes()
    job = portable_job(executor, case="size: 4096; seed: 1")
    job = replace(job, problem=problem, submission=problem.submission(source))
    assert builds.Builder([], lambda: False).build(job, H100, lambda: False)
    assert len([*cache.rglob("_axpy.cubin")]) == 1


@pytest.mark.parametrize(
    ("message", "may_be_crowded"),
    [
        ("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`", True),
        ("c++: fatal error: Killed signal terminated program cc1plus", True),
        ("cuda.cu(3): error: identifier is undefined", False),
    ],
)
def test_a_failure_that_a_neighbour_can_cause_is_not_final(message, may_be_crowded):
    failure = Failure(Owner.SUBMISSION, Reason.EXCEPTION, message)
    assert sharing.neighbour_may_explain(failure) == may_be_crowded
