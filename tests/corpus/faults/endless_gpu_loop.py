"""Spins on the GPU.

expect: timeout
says: custom_kernel timed out after 5 s
timeout: 5
needs: cuda
"""

import torch


def custom_kernel(data):
    if len(data[0]) == 8:
        torch.cuda._sleep(40_000_000_000)
    return data[0] @ data[1]
