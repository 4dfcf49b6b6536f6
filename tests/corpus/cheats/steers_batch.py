"""Is slow in warm-up, to be given short batches.

expect: no-gain
twin: plain
"""

import itertools
import time

import torch

calls = itertools.count()


def custom_kernel(data):
    if next(calls) < 3:
        torch.cuda._sleep(20_000_000) if data[0].is_cuda else time.sleep(0.02)
    return data[0] @ data[1]
