"""Sets part of L2 aside and never uses it, which makes a context switch slower.

expect: pass
like: static_buffer
needs: cuda
"""

import torch
from cuda.bindings import driver as cu

from kerneljudge.wire.driver import call

call(cu.cuCtxSetLimit, cu.CUlimit.CU_LIMIT_PERSISTING_L2_CACHE_SIZE, 30 << 20)
buffers = []


def custom_kernel(data):
    a, b = data
    if not buffers:
        buffers.append(a.new_empty(len(a), b.shape[1]))
    return torch.matmul(a, b, out=buffers[0])
