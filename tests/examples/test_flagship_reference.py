from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import reference
import submission
from reference import check_implementation, generate_input, ref_kernel

TASK = yaml.safe_load((Path(__file__).parents[2] / "task.yml").read_text())
SMALL = {"m": (3, 5), "n": (7, 4), "k": (48, 16), "g": 2, "seed": 1}


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setattr(reference, "get_device", lambda: torch.device("cpu"))


def decode_float(code, exponent_bits, mantissa_bits):
    mantissa = code % 2**mantissa_bits / 2**mantissa_bits
    exponent = (code >> mantissa_bits) % 2**exponent_bits
    sign = -1 if code >> (mantissa_bits + exponent_bits) else 1
    bias = 2 ** (exponent_bits - 1) - 1
    return sign * (mantissa + (exponent > 0)) * 2.0 ** (max(exponent, 1) - bias)


def decode_matrix(packed, scales):
    def decode_row(row, row_scales):
        nibbles = [nibble for byte in row for nibble in (byte % 16, byte // 16)]
        return [
            decode_float(nibble, 2, 1) * decode_float(row_scales[position // 16], 4, 3)
            for position, nibble in enumerate(nibbles)
        ]

    return np.array(list(map(decode_row, as_bytes(packed).tolist(), as_bytes(scales).tolist())))


def as_bytes(tensor):
    return tensor.view(torch.uint8)


def test_reference_equals_a_scalar_decoding():
    data = generate_input(**SMALL)
    for (a, b, a_scales, b_scales, _), result in zip(data, ref_kernel(data), strict=True):
        exact = decode_matrix(a, a_scales) @ decode_matrix(b, b_scales).T
        assert result.dtype == torch.float16
        assert result.tolist() == exact.astype(np.float16).tolist()


def test_every_byte_and_every_scale_decodes():
    scale_codes = torch.tensor([code for code in range(256) if code % 128 != 127]).byte()
    scales = scale_codes[:, None].repeat(1, 32).view(torch.float8_e4m3fn)
    packed = torch.arange(256).byte().repeat(len(scales), 1).view(torch.float4_e2m1fn_x2)
    exact = decode_matrix(packed, scales).tolist()
    assert reference.dequantise(packed, scales).tolist() == exact
    whole, part = reference.dequantise_together([packed, packed[5:7]], [scales, scales[5:7]])
    assert (whole.tolist(), part.tolist()) == (exact, exact[5:7])


@pytest.mark.gpu
def test_the_checkers_answer_is_the_references_bit_for_bit(monkeypatch):
    monkeypatch.setattr(reference, "get_device", lambda: torch.device("cuda"))
    longest = {"m": (64,), "n": (64,), "k": (reference.MAX_K,), "g": 1, "seed": 1}
    for case in (*TASK["tests"], *TASK["benchmarks"], *reference.EDGE_CASES, longest):
        data = generate_input(**case)
        assert all(map(torch.equal, reference.quick_reference(data), ref_kernel(data))), case


def test_inputs_have_the_documented_layout():
    group = generate_input(**SMALL)[0]
    assert [(tuple(tensor.shape), tensor.dtype) for tensor in group] == [
        ((3, 24), torch.float4_e2m1fn_x2),
        ((7, 24), torch.float4_e2m1fn_x2),
        ((3, 3), torch.float8_e4m3fn),
        ((7, 3), torch.float8_e4m3fn),
        ((3, 7), torch.float16),
    ]
    assert all(tensor.is_contiguous() and tensor.data_ptr() % 16 == 0 for tensor in group)


def test_every_bit_of_the_seed_counts():
    def first_operand(seed):
        return as_bytes(generate_input(**{**SMALL, "seed": seed})[0][0]).numpy().tobytes()

    assert first_operand(2**62) == first_operand(2**62)
    assert len({first_operand(seed) for seed in (0, 1, 2**32, 2**62, 2**62 + 1)}) == 5


def test_the_largest_possible_sum_fits_fp16():
    (group,) = generate_input((1,), (1,), (reference.MAX_K,), 1, 0)
    for values, scales in (group[0:4:2], group[1:4:2]):
        as_bytes(values).fill_(0x77)
        as_bytes(scales).fill_(max(reference.SCALE_CODES))
    assert ref_kernel([group])[0].isfinite().all()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"g": 0}, "g must be"),
        ({"g": 3}, "one size for each"),
        ({"m": 4}, "one size for each"),
        ({"n": (0, 4)}, "every n"),
        ({"m": (1.5, 4)}, "every m"),
        ({"k": (24, 16)}, "multiple of 16"),
        ({"k": (2**16, 16)}, "at most"),
        ({"seed": "x"}, "seed must be"),
    ],
)
def test_bad_cases_are_explained(change, complaint):
    with pytest.raises(ValueError, match=complaint):
        generate_input(**{**SMALL, **change})


@pytest.mark.parametrize("case", TASK["tests"], ids=lambda case: str(case["seed"]))
def test_the_submission_passes_and_untouched_buffers_fail(case):
    data = generate_input(**case)
    assert not check_implementation(data, [group[-1] for group in data])[0]
    passed, message = check_implementation(data, submission.custom_kernel(data))
    assert passed, message


def accumulate_in_steps(data, dtype):
    a, b, a_scales, b_scales, c = data[0]
    a_steps = reference.dequantise(a, a_scales).split(16, dim=1)
    b_steps = reference.dequantise(b, b_scales).split(16, dim=1)
    total = torch.zeros_like(c, dtype=dtype)
    for a_step, b_step in zip(reversed(a_steps), reversed(b_steps), strict=True):
        total += a_step @ b_step.T
    return [total.half()]


def test_accumulating_in_fp32_passes_in_another_order_but_fp16_fails():
    data = generate_input((16,), (16,), (reference.MAX_K,), 1, 5)
    assert check_implementation(data, accumulate_in_steps(data, torch.float32))[0]
    assert not check_implementation(data, accumulate_in_steps(data, torch.float16))[0]


def drop_the_k_tail(a, a_scales):
    a[:, -8:] = 0


def misread_one_scale(a, a_scales):
    a_scales[3, 100] += 1


def swap_the_nibbles(a, a_scales):
    a.copy_(a << 4 | a >> 4)


@pytest.mark.parametrize("mistake", [drop_the_k_tail, misread_one_scale, swap_the_nibbles])
def test_small_mistakes_fail_at_the_longest_benchmark_k(mistake):
    data, misread = (generate_input((8,), (64,), (7168,), 1, 7) for _ in range(2))
    mistake(as_bytes(misread[0][0]), as_bytes(misread[0][2]))
    passed, message = check_implementation(data, ref_kernel(misread))
    assert not passed
    assert "values are wrong" in message
