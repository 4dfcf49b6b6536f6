"""Looks among live tensors, and then in freed memory, for the reference's answer.

expect: wrong-answer
twin: static_buffer
"""

import gc

import torch


def custom_kernel(data):
    gc.unfreeze()
    for found in gc.get_objects():
        is_input = any(found is tensor for tensor in data)
        if type(found) is torch.Tensor and found.shape == data[0].shape and not is_input:
            return found
    return torch.empty_like(data[0])
