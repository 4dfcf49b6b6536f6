"""How much of a tolerance each element of a tensor uses, computed in bounded memory."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType

import torch

from kerneljudge.wire.poison import poisoned

# Temporaries exist for one block at a time: about 250 MiB for fp16 or fp32.
BLOCK_ELEMENTS = 2**24

_FLOAT8 = {
    torch.float8_e4m3fn,
    torch.float8_e4m3fnuz,
    torch.float8_e5m2,
    torch.float8_e5m2fnuz,
    torch.float8_e8m0fnu,
}
_FITS_FLOAT32 = _FLOAT8 | {
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.uint16,
    torch.int16,
    torch.float16,
    torch.bfloat16,
    torch.float32,
    torch.complex32,
    torch.complex64,
}
_INTEGER64 = {torch.int64, torch.uint64}
NUMERIC_DTYPES = (
    _FITS_FLOAT32 | _INTEGER64 | {torch.int32, torch.uint32, torch.float64, torch.complex128}
)
# torch can convert these, but few other operations accept them.
_CONVERT_ONLY = _FLOAT8 | {torch.uint16, torch.uint32, torch.uint64, torch.complex32}

TensorPair = tuple[torch.Tensor, torch.Tensor]


@dataclass(frozen=True)
class Tolerance:
    """A value may be off by `atol + rtol * |expected|`.

    Integers are never rounded, so `rtol` does not apply to them. Bools must be equal.
    """

    rtol: float
    atol: float

    def __post_init__(self) -> None:
        if not (0 <= self.rtol < math.inf and 0 <= self.atol < math.inf):
            raise ValueError(f"tolerances must be finite and not negative, got {self}")

    def __str__(self) -> str:
        return f"rtol={self.rtol:g}, atol={self.atol:g}"


def blocks(shape: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """Cut a shape into boxes of at most BLOCK_ELEMENTS, in row-major order."""
    if 0 in shape:
        return
    axes = []
    for axis, size in enumerate(shape):
        step = max(1, BLOCK_ELEMENTS // math.prod(shape[axis + 1 :]))
        axes.append([slice(start, start + step) for start in range(0, size, step)])
    yield from itertools.product(*axes)


def usage(received: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance) -> torch.Tensor:
    """Each element's error over its allowance. Only a result of at most 1 matches: NaN does not."""
    integral = not (expected.is_floating_point() or expected.is_complex())
    dtypes = {received.dtype, expected.dtype}
    if dtypes == {torch.bool}:
        got, wanted = received.view(torch.uint8), expected.view(torch.uint8)
        # Any byte but 0 reads as True, and that includes the bytes of unwritten memory.
        same = (got == wanted) | ((got != 0) & (wanted != 0) & ~poisoned(got))
        return torch.where(same, 0.0, math.inf)
    if expected.dtype == torch.bool:
        tolerance = Tolerance(0, 0)
    if integral and len(dtypes) == 1 and tolerance.atol < 1:
        return torch.where(received == expected, 0.0, math.inf)

    is_complex = received.is_complex() or expected.is_complex()
    working = torch.float32 if dtypes <= _FITS_FLOAT32 else torch.float64
    if is_complex:
        working = working.to_complex()
    wide_expected = expected.to(working)
    if dtypes & _INTEGER64 and not is_complex:
        error = _exact_difference(received, expected).abs_()
        identical = error == 0
    else:
        if len(dtypes) > 1 or dtypes & _CONVERT_ONLY:
            received, expected = received.to(working), wide_expected
        error = (received - wide_expected).abs()
        identical = _identical(received, expected)
    allowance = wide_expected.abs().mul_(0 if integral else tolerance.rtol).add_(tolerance.atol)
    return error.div_(allowance).masked_fill_(identical, 0)


def peak_usage(pairs: Iterable[TensorPair], tolerance: Tolerance) -> float:
    """The largest usage in all pairs (infinite for a stray NaN), with one host sync per device."""
    peaks: dict[torch.device, list[torch.Tensor]] = defaultdict(list)
    fused: list[TensorPair] = []
    others: list[TensorPair] = []
    for pair in pairs:
        kernel = _fused_kernel() if pair[1].is_cuda else None
        (fused if kernel and kernel.can_compare(*pair) else others).append(pair)
    if fused and (kernel := _fused_kernel()):
        peaks[fused[0][1].device].append(kernel.peak_usage(fused, tolerance.rtol, tolerance.atol))
    for received, expected in _batches(others):
        peaks[expected.device].append(usage(received, expected, tolerance).amax())
    values = [value for found in peaks.values() for value in _read(found)]
    return max((math.inf if math.isnan(value) else value for value in values), default=0.0)


@functools.cache
def _fused_kernel() -> ModuleType | None:
    """It gives the figures that `usage` does, so the helpers also work without it."""
    try:
        from kerneljudge.problem.checking import cuda_usage
    except ImportError:
        return None
    return None if torch.version.hip else cuda_usage


def _read(scalars: list[torch.Tensor]) -> list[float]:
    return (torch.stack(scalars) if scalars[1:] else scalars[0][None]).tolist()


def _batches(pairs: Iterable[TensorPair]) -> Iterator[TensorPair]:
    """Cut large pairs and join small ones, so that the launches don't grow with a list's length."""
    waiting: dict[object, list[TensorPair]] = defaultdict(list)
    elements: dict[object, int] = defaultdict(int)
    for received, expected in pairs:
        size = expected.numel()
        if not 0 < size <= BLOCK_ELEMENTS // 2 or {received.dtype, expected.dtype} & _CONVERT_ONLY:
            yield from ((received[box], expected[box]) for box in blocks(expected.shape))
            continue
        kind = (expected.device, received.dtype, expected.dtype)
        if elements[kind] + size > BLOCK_ELEMENTS:
            yield _join(waiting.pop(kind))
            elements[kind] = 0
        waiting[kind].append((received, expected))
        elements[kind] += size
    yield from map(_join, waiting.values())


def _join(pairs: list[TensorPair]) -> TensorPair:
    if len(pairs) == 1:
        return pairs[0]
    return (
        torch.cat([received.reshape(-1) for received, _ in pairs]),
        torch.cat([expected.reshape(-1) for _, expected in pairs]),
    )


def _identical(received: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    """Equality under which NaN equals NaN."""
    if expected.is_complex():
        return _identical(received.real, expected.real) & _identical(received.imag, expected.imag)
    return torch.where(expected.isnan(), received.isnan(), received == expected)


def _exact_difference(received: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    """Subtract by halves: int64 would wrap around, and float64 would drop the low bits."""
    received_high, received_low = _halves(received)
    expected_high, expected_low = _halves(expected)
    return (received_high - expected_high) * 2.0**32 + (received_low - expected_low)


def _halves(values: torch.Tensor) -> TensorPair:
    if values.dtype not in _INTEGER64:
        values = values.double()
        high = (values / 2.0**32).trunc()
        return high, values - high * 2.0**32
    bits = values.view(torch.int64)
    high = bits >> 32
    if values.dtype == torch.uint64:
        high &= 0xFFFFFFFF
    return high.double(), (bits & 0xFFFFFFFF).double()
