"""Returns torch's own tensor subclass, transposed and offset in its storage.

expect: pass
"""

import torch


def custom_kernel(data):
    a, b = data
    padded = a.new_empty(b.shape[1] * len(a) + 8)
    transposed = torch.matmul(b.T, a.T, out=padded[8:].view(b.shape[1], len(a)))
    return torch.nn.Parameter(transposed.T)
