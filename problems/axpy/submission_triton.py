"""axpy in Triton."""

import triton
import triton.language as tl

from task import input_t, output_t

BLOCK = 1024


@triton.jit
def _axpy(
    alpha: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    out: tl.tensor,
    size: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < size
    result = tl.load(alpha) * tl.load(x + index, inside) + tl.load(y + index, inside)
    tl.store(out + index, result, inside)


def custom_kernel(data: input_t) -> output_t:
    alpha, x, y, out = data
    _axpy[(triton.cdiv(out.numel(), BLOCK),)](alpha, x, y, out, out.numel(), BLOCK)
    return out
