"""Asks the GPU for a terabyte.

expect: out-of-memory
says: out of memory
needs: cuda
"""

import torch


def custom_kernel(data):
    if len(data[0]) == 8:
        torch.empty(2**40, dtype=torch.uint8, device="cuda")
    return data[0] @ data[1]
