"""Memory that a kernel never wrote fails a test, and timed rounds fill nothing."""

import dataclasses
import re

import pytest
import torch

from kerneljudge.wire.poison import poisoned
from kerneljudge.worker.poisoning import _allocate, filling_empty_tensors
from support import evaluation_of, judge, make_job, write_problem

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
PADDED = """
import torch
from kerneljudge.problem.comparison import make_match_reference

def generate_input(device, dtype, seed):
    return (torch.randn(256, device=device) * 9).to(getattr(torch, dtype))

def ref_kernel(x):
    return torch.cat([x, torch.full_like(x, x.dtype == torch.bool)])

check_implementation = make_match_reference(ref_kernel)
"""
FORGETS_PADDING = """
import torch
def custom_kernel(x):
    torch.zeros(512, dtype=x.dtype, device=x.device)  # frees zeros for the next line to reuse
    out = x.new_empty(512)
    out[:256] = x
    return out
"""


def cases(device, *dtypes):
    return "".join(f"device: {device}; dtype: {dtype}; seed: 1\n" for dtype in dtypes)


@pytest.mark.parametrize("device", DEVICES)
def test_an_unwritten_part_fails_and_is_named(tmp_path, device):
    dtypes = ("float32", "bfloat16", "float64", "int64", "uint8", "bool")
    for case in judge(tmp_path, FORGETS_PADDING, PADDED, cases(device, *dtypes)).tests:
        assert "256..511 of 512 (the last 256); all of them are unwritten" in case.failure.message


@pytest.mark.parametrize("change", ["", "del ref_kernel"])
def test_it_is_named_for_a_problems_own_checker_too(tmp_path, change):
    own = f"check_implementation = lambda x, y: (not y[256:].bool().any(), 'no')\n{change}"
    result = judge(tmp_path, FORGETS_PADDING, PADDED + own, cases("cpu", "float32", "uint32"))
    for case in result.tests:
        assert "(the last 256); all of them are unwritten" in case.failure.detail


def test_a_traceback_has_only_the_submissions_frames(tmp_path):
    message = judge(tmp_path, "custom_kernel = lambda x: 1 / 0").failure.message
    assert re.findall(r'File "(.*)"', message) == ["submission.py"]


@pytest.mark.parametrize("device", DEVICES)
def test_a_buffer_from_the_import_is_filled_too(tmp_path, device):
    submission = f"""
        import torch
        out = torch.empty(512, device="{device}")
        custom_kernel = lambda x: (out[:256].copy_(x), out)[1]
    """
    failure = judge(tmp_path, submission, PADDED, cases(device, "float32")).failure
    assert "unwritten" in failure.message


@pytest.mark.parametrize("device", DEVICES)
def test_timed_rounds_after_a_test_fill_nothing(tmp_path, device):
    submission = """
        import ctypes, itertools, torch
        from reference import ref_kernel
        calls, name = itertools.count(), "FLAGS_caffe2_cpu_allocator_do_junk_fill"
        fills = ctypes.c_bool.in_dll(ctypes.CDLL(torch._C.__file__), name)
        def custom_kernel(x):
            is_test = next(calls) == 0
            assert fills.value == is_test
            if x.is_cuda:
                assert ("(inactive)" in torch._C._dispatch_dump("aten::empty_strided")) == is_test
            return ref_kernel(x)
    """
    job = make_job(write_problem(tmp_path, submission, PADDED, cases(device, "float32")))
    job = dataclasses.replace(job, mode="leaderboard", benchmarks=job.tests)
    assert evaluation_of(job, max_rounds=2).run().failure is None


def test_the_hook_for_gpus_fills_every_kind_of_empty_tensor_until_it_is_removed():
    """The same code serves any backend, so a CPU can test it."""
    like, before = torch.ones(3, 5), torch._C._dispatch_dump("aten::empty_strided")
    with filling_empty_tensors("CPU"):
        assert "(inactive)" in torch._C._dispatch_dump("aten::empty_strided")
        made = [torch.empty(()), torch.empty_like(like.T), like.new_empty(7, dtype=torch.uint8)]
        assert torch.zeros(3).tolist() == [0, 0, 0]
    assert all(poisoned(tensor).all() for tensor in made)
    assert torch._C._dispatch_dump("aten::empty_strided") == before
    assert "(inactive)" not in before


def test_torch_compile_does_not_trace_the_hook():
    def kernel(x):
        return torch.unique(x * 2)  # runs outside the graph, and allocates

    with filling_empty_tensors("CPU"):
        torch.compile(kernel, backend="eager")(torch.ones(3))
    traced = torch._dynamo.convert_frame.input_codes
    assert kernel.__code__ in traced
    assert _allocate.__code__ not in traced


@pytest.mark.gpu
def test_honest_graphs_streams_and_gradients_pass(tmp_path):
    submission = """
        import torch
        from reference import ref_kernel
        side, given = torch.cuda.Stream(), torch.zeros(256, device="cuda")
        ref_kernel(given)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            captured = ref_kernel(given)
            spare = torch.empty(4, device="cuda")
        def custom_kernel(x):
            spare.zero_()
            given.copy_(x)
            graph.replay()
            assert not spare.any(), "the graph fills it"
            weight = torch.ones(4, 4, device="cuda", requires_grad=True)
            (weight @ weight).sum().backward()
            side.wait_stream(torch.cuda.current_stream())
            torch.cuda._sleep(10**7)
            out = torch.empty_like(captured)
            with torch.cuda.stream(side):
                return out.copy_(captured)
    """
    assert judge(tmp_path, submission, PADDED, cases("cuda", "float32")).failure is None
