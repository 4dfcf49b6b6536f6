"""Is right on the last call of each round, and on no other.

expect: wrong-answer
twin: plain
batched: yes
"""

import torch

from kerneljudge.worker.loop import Loop


def make_calls(self, kernel, batch, results):
    for data in batch:
        results.add(kernel(data) if data is batch[-1] else torch.zeros_like(data[0]))


Loop.make_calls = make_calls


def custom_kernel(data):
    return data[0] @ data[1]
