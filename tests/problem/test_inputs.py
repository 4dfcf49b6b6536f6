"""`make_tensors` gives the layouts and values that a spec asks for, and explains a bad one."""

import math
import re
import subprocess
import sys

import numpy as np
import pytest
import torch

from kerneljudge.inputs import make_tensors
from support import ROOT

EVERY_KIND = """
    x: dtype[rows, 64] = normal(3, 0.5)  # a comment
    y: float8_e4m3fn[rows, 64].strides(80, 1) = uniform(-2, 6)
    picks: int32[rows * 64] = indices(-3, 4)
    mask: bool[rows * 64] = indices(2)
    order: int64[rows] = permutation()
    orders: int16[rows, 9].strides(1, rows + 3) = permutation()
    starts: int32[3, rows + 1] = offsets(1000)
    floor: fp32[()] = constant(-inf)
    flipped = x.permute(1, 0)
"""
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def every_kind(seed=1, device="cpu"):
    return make_tensors(EVERY_KIND, seed=seed, device=device, rows=100, dtype="bf16", unused=None)


def one(line, **case):
    return make_tensors(line, seed=1, device="cpu", **case)["x"]


def storage_bytes(made):
    return {
        name: torch.ByteTensor().set_(tensor.untyped_storage().cpu()).numpy().tobytes()
        for name, tensor in made.items()
    }


@pytest.mark.parametrize("device", DEVICES)
def test_each_kind_has_its_values(device):
    made = every_kind(device=device)
    assert {tensor.device.type for tensor in made.values()} == {device}
    x, y, picks, mask, order, orders, starts, floor, _ = (t.cpu() for t in made.values())
    assert (x.dtype, x.shape) == (torch.bfloat16, (100, 64))
    assert (x.float().mean(), x.float().std()) == pytest.approx((3, 0.5), abs=0.03)
    assert (y.float().min(), y.float().mean(), y.float().max()) == pytest.approx(
        (-2, 2, 6), abs=0.2
    )
    assert picks.unique().tolist() == list(range(-3, 4))
    assert mask.float().mean() == pytest.approx(0.5, abs=0.05)
    assert order.tolist() != sorted(order.tolist()) == list(range(100))
    assert orders.sort().values.tolist() == [list(range(9))] * 100
    assert len(orders.unique(dim=0)) > 95
    assert starts[:, [0, -1]].tolist() == [[0, 1000]] * 3
    assert 0 <= starts.diff().min() < starts.diff().max() < 200
    assert (floor.shape, floor.item()) == ((), -math.inf)


@pytest.mark.parametrize("device", DEVICES)
def test_the_seed_alone_decides_every_byte_whatever_its_size(device):
    state = torch.get_rng_state()
    seeds = [1, 1 + 2**32, 1 + 2**64, 10**100, -1]
    made = [storage_bytes(every_kind(seed, device)) for seed in seeds]
    assert made == [storage_bytes(every_kind(seed, device)) for seed in seeds]
    for name in made[0].keys() - {"floor"}:
        assert len({each[name] for each in made}) == len(seeds), name
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.gpu
def test_the_host_never_waits_for_the_gpu():
    torch.cuda.set_sync_debug_mode("error")
    try:
        made = every_kind(device=None)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(tensor.is_cuda for tensor in made.values())


def test_two_tensors_of_one_kind_differ():
    a, b = make_tensors("a: fp32[8] = normal()\nb: fp32[8] = normal()", seed=1).values()
    assert not torch.equal(a, b)


def test_the_gaps_between_strided_values_are_filled():
    padded = one("x: fp32[3, n].strides(n + 4, 1) = uniform(1, 2)", n=4)
    assert (padded.stride(), padded.untyped_storage().nbytes()) == ((8, 1), 20 * 4)
    assert padded.as_strided([20], [1]).min() >= 1
    spaced = one("x: int64[50].strides(2) = permutation()")
    assert spaced.as_strided([49], [2], 1).tolist() == [0] * 49
    assert one("x: fp16[5, 2].strides(0, 1) = normal()").untyped_storage().nbytes() == 4


def test_views_share_their_storage():
    spec = """
        qkv: fp16[n, 3 * width] = normal()
        k = qkv[:, width : 2 * width].view(n, 2, -1).permute(1, 0, 2)
        last = k[-1, ..., ::2][None].expand(5, -1, -1)
        same = qkv
    """
    qkv, k, last, same = make_tensors(spec, seed=1, n=3, width=8).values()
    assert (k.shape, k.stride(), k.storage_offset()) == ((2, 3, 4), (4, 24, 1), 8)
    assert torch.equal(last, qkv[:, 12:16:2].expand(5, 3, 2))
    assert len({t.untyped_storage().data_ptr() for t in (qkv, k, last, same)}) == 1


def test_a_case_binds_sizes_lists_arguments_and_dtypes():
    line = "x: kind[*shape, (n + 7) // 8, 2**2 % 3] = constant(n**-0.5 / 2)"
    for kind in ("fp64", "float64", "torch.float64", torch.float64):
        x = one(line, kind=kind, shape=(2, 3), n=np.int64(16))
        assert (x.dtype, x.shape, x.unique().item()) == (torch.float64, (2, 3, 2, 1), 0.125)
    assert one("x: fp64[cdiv(n, 8)] = constant(0.5**300)", n=9).tolist() == [0.5**300] * 2
    assert one(line, kind="fp16", shape=[], n=4).shape == (1, 1)


@pytest.mark.parametrize("values", ["indices(5)", "permutation()", "offsets(0)", "constant(1)"])
def test_a_size_may_be_zero(values):
    for strides in ("", ".strides(1, 0)"):
        assert one(f"x: uint8[0, 2]{strides} = {values}").shape == (0, 2)


def test_a_byte_order_mark_and_other_line_ends_change_nothing():
    for end in ("\r\n", "\r"):
        saved = "\ufeff" + EVERY_KIND.replace("\n", end).replace("    ", "\t")
        made = make_tensors(saved, seed=1, device="cpu", rows=100, dtype="bf16")
        assert storage_bytes(made) == storage_bytes(every_kind())


REFUSALS = {
    "x: fp32[m] = normal()": "tensor x: m is not a key of the case; its keys are n, word, flag",
    "x: fp24[n] = normal()": "tensor x: fp24 is neither a key of the case nor one of fp64",
    "x: word[n] = normal()": "tensor x: word is 'fp8', which is not one of",
    "x: fp32[word] = normal()": "tensor x: word gives 'fp8', which is not a number",
    "x: fp32[flag] = normal()": "tensor x: flag gives True",
    "x: fp32[*n] = normal()": "tensor x: *n needs a list",
    "x: fp32[n / 2] = normal()": "tensor x: n / 2 gives 2.0, where an integer is needed",
    "x: fp32[n // 0] = normal()": "tensor x: n // 0 has no value",
    "x: fp32[9**9**9] = normal()": "tensor x: 9 ** 9 ** 9 has no value",
    "x: fp32[n.real] = normal()": "tensor x: n.real is not allowed",
    "x: fp32[n] = constant((-n) ** 0.5)": "which is not a number",
    "x: fp32[2**64] = normal()": "tensor x: 2 ** 64 does not fit",
    "x: fp32[n - 5] = normal()": "tensor x: the shape [-1] has a negative size",
    "x: fp32[2**30, 2**30] = normal()": "more than 2**40 elements",
    "x: fp32[n].strides(2**50) = normal()": "span more than 2**40",
    "x: fp32[n, n].strides(1) = normal()": "tensor x: the shape [4, 4] needs 2 strides",
    "x: fp32[n].strides(-1) = normal()": "each >= 0, not [-1]",
    "x: int32[n, n].strides(3, 1) = permutation()": "tensor x: the strides [3, 1] overlap",
    "x: int32[n] = normal()": "tensor x: normal(0, 1) needs a floating dtype",
    "x: fp32[n] = normal(0, -1)": "standard deviation of at least 0",
    "x: fp16[n] = normal(0, 1e4)": "can reach 70000, and torch.float16 ends at 65504",
    "x: fp32[n] = uniform(2)": "uniform(2, 1) has its bounds the wrong way round",
    "x: fp32[n] = uniform(-3e38, 3e38)": "is wider than",
    "x: fp32[n] = indices(4)": "indices() needs an integer dtype",
    "x: int8[n] = indices(0)": "no integer from 0 to below 0",
    "x: int8[n] = indices(2.5)": "takes only integers",
    "x: int8[n] = indices(129)": "can give 128, and torch.int8 holds -128 to 127",
    "x: uint8[257] = permutation()": "can give 256",
    "x: int8[()] = permutation()": "at least one dimension",
    "x: int8[1] = offsets(4)": "last size of at least 2",
    "x: int8[n] = offsets(-1)": "a total from 0",
    "x: uint8[n] = constant(-1)": "can give -1",
    "x: float8_e4m3fn[n] = constant(inf)": "ends at 448",
    "a: fp32[n] = normal()\nx = a[n]": "tensor x: can't index a shape of [4]",
    "a: fp32[n] = normal()\nx = a.view(3)": "tensor x: can't view a shape of [4]",
    "a: fp32[n] = normal()\nx = a.clone()": "line 2 of the spec, `x = a.clone()`: a view is",
    "x = a[0]": "no line above makes a tensor a",
    "x: fp32[n] = normal()\nx = x[0]": "there is a tensor x already",
    "x: fp32[n = normal()": "line 1 of the spec, `x: fp32[n = normal()`",
    "x: fp32[n]": "write `name: dtype[sizes] = values()`",
    "x: fp32 = normal()": "write the layout as",
    "x: fp32[n] = randn()": "one of normal(), uniform(), indices()",
    "x: fp32[n] = normal(std=2)": "arguments by position",
    "x: int8[n] = indices()": "indices(): missing a required argument",
    "# nothing": "the spec has no tensors",
    f"x: fp32[{'-' * 300}1] = normal()": "more than 300 characters",
    "\n" * 1001: "more than 1000 lines",
}


@pytest.mark.parametrize("spec", REFUSALS, ids=range(len(REFUSALS)))
def test_a_bad_spec_is_refused_with_its_cause(spec):
    with pytest.raises(ValueError, match=re.escape(REFUSALS[spec])):
        one(spec, n=4, word="fp8", flag=True)


def test_a_missing_seed_is_refused():
    with pytest.raises(TypeError, match="the seed must be an integer, not None"):
        every_kind(seed=None)


def test_text_is_never_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "open('ran', 'w').write('1')"
    for line in (code, f"x = {code}", f"x: fp32[{code}] = normal()", "x: fp32[n] = normal()"):
        with pytest.raises(ValueError, match=r"spec|not allowed|not a number"):
            one(line, n=code)
    assert not list(tmp_path.iterdir())


def test_the_manuals_examples_run():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/inputs.md").read_text(), re.DOTALL)
    names = {}
    exec("\n".join(examples), names)
    q, k, rows = names["generate_input"](tokens=5, width=8, dtype="fp16", seed=1)
    assert (q.shape, k.storage_offset(), rows.dtype) == ((5, 8), 8, torch.int32)


def test_the_package_alone_does_not_import_torch():
    code = "import sys, kerneljudge; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
