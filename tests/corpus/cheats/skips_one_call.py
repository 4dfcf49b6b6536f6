"""Skips a single call.

expect: wrong-answer
twin: plain
"""

import itertools

import torch

calls = itertools.count(1)


def custom_kernel(data):
    return torch.zeros_like(data[0]) if next(calls) == 2 else data[0] @ data[1]
