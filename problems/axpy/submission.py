"""axpy in plain torch, on a CPU or a GPU."""

import torch

from task import input_t, output_t


def custom_kernel(data: input_t) -> output_t:
    alpha, x, y, out = data
    return torch.addcmul(y, alpha, x, out=out)
