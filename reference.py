"""NVFP4 block-scaled grouped GEMM: its inputs, its reference and its checker."""

import functools
import math
from collections.abc import Callable, Sequence

import torch

from kerneljudge.problem.helpers import seeded_generator
from task import input_t, output_t
from utils import get_device, make_match_reference

VALUES_PER_SCALE = 16
E2M1_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)

# The e4m3 codes of all scales from 1/32 to 15/64. With these, no sum can overflow fp16:
# MAX_K * (6 * 15/64)**2 = 64,800.
SCALE_CODES = range(0x10, 0x28)
MAX_K = 32768

EDGE_CASES = [
    {"m": [m], "n": [n], "k": [k], "g": 1, "seed": 1}
    for m, n, k in ((1, 128, 256), (127, 127, 112), (129, 1023, 1040), (1025, 1, 16))
]

ALIGNMENT = 256  # elements between the possible starts of tensors that share an allocation


def generate_input(
    m: Sequence[int], n: Sequence[int], k: Sequence[int], g: int, seed: int
) -> input_t:
    """Make `g` groups with three kernels: all values, all scales and all output buffers."""
    _validate(m, n, k, g, seed)
    device = get_device()
    generator = seeded_generator(seed, device)
    operands = list(zip([*m, *n], [*k, *k], strict=True))

    def random_values(size: int) -> torch.Tensor:
        words = torch.empty(size // 8, dtype=torch.int64, device=device)
        return words.random_(-(2**63), None, generator=generator).view(torch.float4_e2m1fn_x2)

    def random_scales(size: int) -> torch.Tensor:
        low, high = SCALE_CODES.start, SCALE_CODES.stop
        codes = torch.randint(
            low, high, (size,), generator=generator, dtype=torch.uint8, device=device
        )
        return codes.view(torch.float8_e4m3fn)

    # Uninitialised memory could show a submission an earlier reference result.
    zeros = functools.partial(torch.zeros, dtype=torch.float16, device=device)

    values = _carve(random_values, [(rows, depth // 2) for rows, depth in operands])
    scales = _carve(random_scales, [(rows, depth // VALUES_PER_SCALE) for rows, depth in operands])
    outputs = _carve(zeros, list(zip(m, n, strict=True)))
    return list(zip(values[:g], values[g:], scales[:g], scales[g:], outputs, strict=True))


def ref_kernel(data: input_t) -> output_t:
    """Dequantise to fp32, multiply, and round once to fp16. Leaves `data` as it is."""
    return [
        (dequantise(a, a_scales) @ dequantise(b, b_scales).T).half()
        for a, b, a_scales, b_scales, _ in data
    ]


def quick_reference(data: input_t) -> output_t:
    """The same answer from a GPU's tensor cores, in a third of the time: every call is checked."""
    if not data[0][0].is_cuda:
        return ref_kernel(data)
    a, b, a_scales, b_scales, _ = zip(*data, strict=True)
    matrices = dequantise_together(a + b, a_scales + b_scales)
    return [
        torch.mm(left, right.T, out_dtype=torch.float32).half()
        for left, right in zip(matrices[: len(a)], matrices[len(a) :], strict=True)
    ]


# Every product is a multiple of 2**-18, so fp32 sums of the usual size are exact in any order.
# That leaves the rounding to fp16, of which rtol allows two steps.
check_implementation = make_match_reference(quick_reference, rtol=2e-3, atol=2e-3)


def count_flops(m: Sequence[int], n: Sequence[int], k: Sequence[int], **_: object) -> int:
    return sum(2 * math.prod(sizes) for sizes in zip(m, n, k, strict=True))


def dequantise(packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """The fp32 matrix that `packed` and `scales` stand for."""
    values = _values_of_bytes(packed.device)[packed.view(torch.uint8).long()]
    scale_blocks = values.view(*scales.shape, VALUES_PER_SCALE)
    return scale_blocks.mul_(scales.float().unsqueeze(-1)).flatten(1)


def dequantise_together(
    packed: Sequence[torch.Tensor], scales: Sequence[torch.Tensor]
) -> list[torch.Tensor]:
    """As `dequantise` on each, with one lookup for all. fp16 holds every result exactly."""
    value_bytes, scale_bytes = (
        torch.cat([tensor.view(torch.uint8).flatten() for tensor in tensors])
        for tensors in (packed, scales)
    )
    blocks = value_bytes.view(-1, VALUES_PER_SCALE // 2)
    codes = torch.add(blocks, scale_bytes.int().unsqueeze(1), alpha=256).flatten()
    values = _scaled_pairs(codes.device).index_select(0, codes).view(torch.float16)
    parts = values.split_with_sizes([2 * tensor.numel() for tensor in packed])
    return [part.view(tensor.shape[0], -1) for part, tensor in zip(parts, packed, strict=True)]


@functools.cache
def _scaled_pairs(device: torch.device) -> torch.Tensor:
    """Word 256 * scale + byte holds that byte's two values times that scale, in fp16."""
    scales = torch.arange(256, dtype=torch.uint8, device="cpu").view(torch.float8_e4m3fn)
    pairs = scales.float().view(-1, 1, 1) * _values_of_bytes(scales.device)
    return pairs.half().view(torch.int32).flatten().to(device)


@functools.cache
def _values_of_bytes(device: torch.device) -> torch.Tensor:
    values = [*E2M1_MAGNITUDES, *(-magnitude for magnitude in E2M1_MAGNITUDES)]
    pairs = [(values[byte & 0xF], values[byte >> 4]) for byte in range(256)]
    return torch.tensor(pairs, dtype=torch.float32, device=device)


def _carve(
    make: Callable[[int], torch.Tensor], shapes: list[tuple[int, int]]
) -> list[torch.Tensor]:
    """An aligned matrix for each shape, all inside one vector from `make`."""
    starts = [0]
    for rows, columns in shapes:
        starts.append(starts[-1] + (rows * columns + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT)
    pool = make(starts.pop())
    return [
        pool.as_strided(shape, (shape[1], 1), start)
        for shape, start in zip(shapes, starts, strict=True)
    ]


def _validate(m: Sequence[int], n: Sequence[int], k: Sequence[int], g: int, seed: int) -> None:
    if type(seed) is not int:
        raise ValueError(f"seed must be an integer, got {seed!r}")
    if type(g) is not int or g < 1:
        raise ValueError(f"g must be a positive integer, got {g!r}")
    for name, sizes in (("m", m), ("n", n), ("k", k)):
        if not isinstance(sizes, tuple | list) or len(sizes) != g:
            raise ValueError(f"{name} must list one size for each of g={g} groups, got {sizes!r}")
        if any(type(size) is not int or size < 1 for size in sizes):
            raise ValueError(f"every {name} must be a positive integer, got {sizes!r}")
    if any(depth % VALUES_PER_SCALE or depth > MAX_K for depth in k):
        raise ValueError(
            f"every k must be a multiple of {VALUES_PER_SCALE} and at most {MAX_K}, got {k!r}"
        )
