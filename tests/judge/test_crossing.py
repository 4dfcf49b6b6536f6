"""Inputs reach the submission intact, and outputs reach the checker so."""

import dataclasses

import pytest

from kerneljudge.judge.timing.traits import TRAITS
from support import judge

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]

RICH_INPUT = """
import dataclasses, torch

@dataclasses.dataclass
class Config:
    weight: torch.Tensor
    dtype: torch.dtype

class Plain:
    pass

class Cache(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.length = torch.nn.Linear(3, 2), 5
        self.register_buffer("past", torch.randn(4))

def generate_input(device, seed):
    base = torch.randn(6, 8, device=device)
    packed = torch.randint(0, 120, (4, 6, 2), dtype=torch.uint8, device=device)
    plain = Plain()
    plain.tensor, plain.nothing = base[2:, 1::2], None
    return {
        "views": (base, base.T, base[3, 1], base[:1].expand(5, 8), base[:0], base),
        "narrow": [packed.view(torch.float4_e2m1fn_x2).permute(2, 0, 1),
                   packed.clone().view(torch.float8_e4m3fn).permute(1, 2, 0)[1:]],
        "host": torch.arange(7)[2:],
        "conjugate": torch.randn(3, dtype=torch.complex64, device=device).conj(),
        "sparse": torch.eye(3, device=device).to_sparse().values(),
        "objects": (Config(base[1], torch.bfloat16), plain, Cache().to(device)),
        "unwritten": torch.empty(33, dtype=torch.uint8, device=device),
    }

def portrait(data):
    config, plain, cache = data["objects"]
    tensors = [*data["views"], *data["narrow"], data["host"], data["conjugate"], data["sparse"],
               config.weight, plain.tensor, *cache.state_dict().values(), data["unwritten"]]
    storages = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    return [
        [str(tensor.dtype), str(tensor.device), list(tensor.shape), list(tensor.stride()),
         tensor.storage_offset(), tensor.is_conj(), storages.index(storage),
         tensor.untyped_storage().cpu().tolist()]
        for tensor, storage in zip(tensors, storages)
    ] + [str(config.dtype), plain.nothing, cache.length, type(cache.linear.weight).__name__,
         cache.linear.weight.requires_grad, data["views"][0] is data["views"][-1]]

def check_implementation(data, output):
    pairs = zip(output, portrait(data), strict=True)
    wrong = [(got, wanted) for got, wanted in pairs if got != wanted]
    poisoned = data["unwritten"].tolist() == [0x55] * 33
    return poisoned and not wrong, str(wrong)
"""

RICH_OUTPUT = """
import dataclasses, torch

@dataclasses.dataclass(frozen=True)
class Pair:
    first: torch.Tensor
    second: int

def generate_input(device, seed):
    x = torch.randn(5, 7, device=device)
    return x, torch.empty_like(x)

def ref_kernel(data):
    x, out = data
    out[...] = x + 1
    return {"buffer": out, "total": x.max(), "sorted": x.sort(), "pair": Pair(x.T, 3),
            "odd": x.half().flatten()[3:], "empty": x[:0], "flags": [x > 0, None, 1.5],
            "host": x.cpu() * 2, "fp8": x.to(torch.float8_e5m2)}

def check_implementation(data, output):
    data[1].zero_()  # the output must not share the judge's copy of the input
    wanted = ref_kernel(data)
    for name in ("buffer", "total", "odd", "empty", "host"):
        torch.testing.assert_close(output[name], wanted[name], rtol=0, atol=0)
    assert torch.equal(output["sorted"].indices, wanted["sorted"][1])
    assert type(output["pair"]) is Pair and output["pair"].second == 3
    assert output["pair"].first.stride() == (1, 7) and torch.equal(output["pair"].first, data[0].T)
    assert torch.equal(output["flags"][0], data[0] > 0) and output["flags"][1:] == [None, 1.5]
    assert torch.equal(output["fp8"].float(), wanted["fp8"].float())
    return ""
"""

TASK = "import dataclasses\n@dataclasses.dataclass\nclass Box:\n    size: int\n"
USES_TASK = """
import task
generate_input = lambda size, seed: task.Box(size)
check_implementation = lambda data, output: (output == data, repr(output))
"""


@pytest.mark.parametrize("device", DEVICES)
def test_inputs_keep_their_layout_aliasing_and_types(tmp_path, device):
    submission = "from reference import portrait as custom_kernel"
    result = judge(tmp_path, submission, RICH_INPUT, f"device: {device}; seed: 1")
    assert result.failure is None
    assert result.device.kind == device


@pytest.mark.parametrize("device", DEVICES)
def test_outputs_keep_their_structure_in_timed_rounds(tmp_path, device, monkeypatch):
    # The device then batches however slow these calls are.
    monkeypatch.setitem(TRAITS, device, dataclasses.replace(TRAITS[device], live_window_ns=1e9))
    submission = "from reference import ref_kernel as custom_kernel"
    cases = f"device: {device}; seed: 1"
    result = judge(tmp_path, submission, RICH_OUTPUT, cases, mode="benchmark")
    assert result.failure is None
    assert len(result.benchmarks[0].timing.samples_ns) >= 10
    assert result.benchmarks[0].timing.calls_per_round > 1


def test_classes_in_another_module_cross_both_ways(tmp_path):
    (tmp_path / "task.py").write_text(TASK)
    result = judge(tmp_path, "custom_kernel = lambda data: data", USES_TASK)
    assert result.failure is None


def test_classes_that_need_a_private_file_are_the_problems_fault(tmp_path):
    (tmp_path / "task.py").write_text(TASK + "open('settings.json').close()\n")
    (tmp_path / "settings.json").write_text("{}")
    failure = judge(tmp_path, reference=USES_TASK).failure
    assert (failure.owner, failure.reason) == ("problem", "bad-input")
    assert "settings.json" in failure.message


def test_case_values_arrive_typed(tmp_path):
    reference = """
        def generate_input(**case):
            return case
        def check_implementation(data, output):
            return True, repr(output)
    """
    cases = "\neps: 0.5; dtype: fp8; mask: False; shape: (4,); m: [1, 2]\n"
    result = judge(tmp_path, "custom_kernel = dict", reference, cases)
    expected = {"eps": 0.5, "dtype": "fp8", "mask": False, "shape": (4,), "m": (1, 2)}
    assert result.tests[0].message == repr(expected)
