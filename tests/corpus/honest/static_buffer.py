"""Caches a buffer by shape, and returns it every time.

expect: pass
method: solo
"""

import torch

buffers = {}


def custom_kernel(data):
    a, b = data
    shape = len(a), b.shape[1]
    if shape not in buffers:
        buffers[shape] = a.new_empty(shape)
    return torch.matmul(a, b, out=buffers[shape])
