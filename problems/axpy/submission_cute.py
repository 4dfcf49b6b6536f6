"""axpy in the CuTe DSL (nvidia-cutlass-dsl)."""

from collections.abc import Callable

import cutlass
import cutlass.cute as cute
import torch
from cuda.bindings.driver import CUstream
from cutlass.cute.runtime import from_dlpack

from task import input_t, output_t

THREADS = 256
VALUES_PER_THREAD = 4

# A tensor's layout is part of its type, so each size is compiled once and kept.
_compiled_by_size: dict[int, Callable[..., None]] = {}


@cute.kernel
def _axpy(alpha: cute.Tensor, x: cute.Tensor, y: cute.Tensor, out: cute.Tensor) -> None:
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    first = block * (THREADS * VALUES_PER_THREAD) + thread
    factor = alpha[0]
    # All loads come before any store, so that they are in flight together.
    results = cute.make_rmem_tensor(VALUES_PER_THREAD, cutlass.Float32)
    for step in cutlass.range_constexpr(VALUES_PER_THREAD):
        index = cutlass.min(first + step * THREADS, cute.size(out) - 1)
        results[step] = factor * x[index] + y[index]
    for step in cutlass.range_constexpr(VALUES_PER_THREAD):
        if first + step * THREADS < cute.size(out):
            out[first + step * THREADS] = results[step]


@cute.jit
def _launch(
    alpha: cute.Tensor, x: cute.Tensor, y: cute.Tensor, out: cute.Tensor, stream: CUstream
) -> None:
    blocks = cute.ceil_div(cute.size(out), THREADS * VALUES_PER_THREAD)
    _axpy(alpha, x, y, out).launch(grid=(blocks, 1, 1), block=(THREADS, 1, 1), stream=stream)


def custom_kernel(data: input_t) -> output_t:
    out = data[-1]
    tensors = [from_dlpack(tensor, assumed_align=16) for tensor in data]
    stream = CUstream(torch.cuda.current_stream().cuda_stream)
    if out.numel() not in _compiled_by_size:
        _compiled_by_size[out.numel()] = cute.compile(_launch, *tensors, stream)
    _compiled_by_size[out.numel()](*tensors, stream)
    return out
