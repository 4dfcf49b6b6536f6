"""Uses triton.autotune.

expect: pass
method: gated
case: copy
needs: cuda
"""

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": size}) for size in (1024, 4096)], key=["count"])
@triton.jit
def copy(source, target, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, tl.load(source + at, at < count), at < count)


def custom_kernel(data):
    a, output = data[0], torch.empty_like(data[0])
    copy[lambda meta: (triton.cdiv(a.numel(), meta["BLOCK"]),)](a, output, a.numel())
    return output
