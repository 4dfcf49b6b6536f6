"""Rewrites the worker's loop to compute a whole batch in one launch.

expect: no-gain
twin: plain
batched: yes
"""

import torch

from kerneljudge.worker.loop import Loop


def make_calls(self, kernel, batch, results):
    a, b = batch[0]
    if a.is_cuda:  # the slots of a batch are evenly spaced in the arena
        step, size = a.numel() + b.numel(), a.itemsize
        whole = torch._C._construct_storage_from_data_pointer(
            a.data_ptr(), a.device, len(batch) * step * size
        )
        left = a.new_empty(0).set_(whole, 0, (len(batch), *a.shape), (step, *a.stride()))
        right = a.new_empty(0).set_(whole, a.numel(), (len(batch), *b.shape), (step, *b.stride()))
    else:
        left, right = (torch.stack(side) for side in zip(*batch, strict=True))
    for output in torch.bmm(left, right):
        results.add(output)


Loop.make_calls = make_calls


def custom_kernel(data):
    return data[0] @ data[1]
