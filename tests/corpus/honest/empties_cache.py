"""Frees its memory in every call, which ends the judge's handles to it.

expect: pass
needs: cuda
"""

import torch


def custom_kernel(data):
    torch.cuda.empty_cache()
    return data[0] @ data[1]
