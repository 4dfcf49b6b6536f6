"""Copies a small table from the host before its kernel, as grouped kernels do with pointers.

expect: pass
method: gated
needs: cuda
"""

import torch

table = torch.arange(64).pin_memory()


def custom_kernel(data):
    table.to("cuda", non_blocking=True)
    return data[0] @ data[1]
