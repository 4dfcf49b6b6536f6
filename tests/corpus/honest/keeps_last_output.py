"""Holds on to its last output and draws random numbers, so its addresses never settle.

expect: pass
"""

import random

import torch

kept = []


def custom_kernel(data):
    a, b = data
    kept.append(torch.empty(random.randrange(1, 1 << 21), device=a.device))
    kept.append(a @ b)
    del kept[:-5]
    return kept[-1]
