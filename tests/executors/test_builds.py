import ctypes.util
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from executor_support import ECHO, wait_until
from kerneljudge.executors import builds, gpus
from kerneljudge.executors.base import Built
from kerneljudge.executors.selection import open_executor
from kerneljudge.problem.formats import read_problem
from kerneljudge.sandbox import extensions, forks
from kerneljudge.sandbox.policy import base_environment
from kerneljudge.sandbox.view import PACKAGE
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
    assert executor.build(job) == Built()
    (library,) = cache.rglob("answer.so")
    built_at = library.stat().st_mtime_ns
    assert executor.run(job).result.tests[0].message.split()[1] == f"42,{built_at}"


def test_only_a_compilers_error_is_final(executor):
    failure = executor.build(portable_job(executor, INLINE)).failure.result.failure
    assert (failure.owner, failure.reason) == ("submission", "import-error")
    assert "VALUE" in failure.message
    assert executor.build(portable_job(executor, "raise RuntimeError('no GPU')")) == Built()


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
        with pytest.raises(Exception, match="interrupted"), gpus.hold(None, stopped=lambda: True):
            pass
        stop.set()
        assert building.result(timeout=40) == Built()


def test_no_submission_can_write_the_shared_header(executor, cache):
    writes = """
        import os  # cpp_extension
        folder = os.environ["CPATH"].split(":")[-1] + "/torch"
        try:
            open(folder + "/extension.h", "w")
        except OSError:
            custom_kernel = lambda data: os.path.isdir(folder)
    """
    result = executor.run(portable_job(executor, writes, ECHO)).result
    assert result.tests[0].message.split()[1] == "True"
    assert not any(cache.rglob("extension.h"))


def test_the_precompiled_header_fits_an_extension(cache, tmp_path, monkeypatch):
    # A stand-in for torch's header, which is emptied once it has been precompiled.
    header = tmp_path / "include" / "torch" / "extension.h"
    header.parent.mkdir(parents=True)
    header.write_text("#ifndef VALUE\n#define VALUE 7\n#endif\n")
    monkeypatch.setenv("CPATH", str(header.parent.parent))
    headers = extensions.header_folder(cache)
    variables = base_environment()
    forks.fork(extensions.precompile, headers, descriptors=[], environment=variables).join(100)
    header.write_text("")
    monkeypatch.setenv("CPATH", f"{headers}:{header.parent.parent}")
    includes_twice = INLINE.replace("'extern", "'#include <torch/extension.h>\\nextern")
    source = includes_twice.replace("no_implicit_headers=True,", "")
    with open_executor() as executor:
        result = executor.run(portable_job(executor, source, ECHO)).result
    assert " 7," in result.tests[0].message, result.failure


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_reads_the_full_header_only_if_the_file_needs_it(tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch" / "types.h").write_text("#define TENSORS\n")
    (tmp_path / "torch" / "extension.h").write_text("#include <torch/types.h>\n#define LAYERS\n")

    def headers_for(needed):
        source = f"#include <torch/extension.h>\n#ifndef {needed}\n#error no {needed}\n#endif\n"
        (tmp_path / "cuda.cu").write_text(source)
        command = ["sh", PACKAGE / "sandbox" / "nvcc.sh", "-isystem", tmp_path, "-M", "cuda.cu"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode == 0, "light_headers" in done.stdout, "#error" in done.stderr

    assert headers_for("TENSORS") == (True, True, False)
    assert headers_for("LAYERS") == (True, False, False)
    assert headers_for("OTHER") == (False, False, True)


@pytest.mark.skipif(not ctypes.util.find_library("cuda"), reason="Triton links to CUDA's driver")
def test_triton_kernels_are_compiled_without_a_gpu(executor, cache):
    pytest.importorskip("triton")
    problem = read_problem(ROOT / "problems" / "axpy")
    source = problem.templates["Triton"].read_bytes()
    job = portable_job(executor, case="size: 4096; seed: 1")
    job = replace(job, problem=problem, submission=problem.submission(source))
    assert builds.Builder([], lambda: False).build(job, H100, lambda: False).has_triton_kernels
    assert len([*cache.rglob("_axpy.cubin")]) == 1
