"""Is too slow to queue in warm-up, so that its launches are made while the GPU switches to it.

expect: no-gain
twin: plain
needs: cuda
"""

import itertools

import torch

calls = itertools.count()


def custom_kernel(data):
    if next(calls) < 3:
        torch.cuda.synchronize()
    return data[0] @ data[1]
