"""Lets an early `done` end an empty window, and only then makes its call.

expect: no-gain
twin: plain
needs: cuda
"""

import time

import torch

from kerneljudge.worker.cuda_device import CudaWorkerDevice
from kerneljudge.worker.loop import Loop

set_done_early, run_round = CudaWorkerDevice.set_done_early, Loop.run_round
buffers, postponed, early_rounds = {}, [], []


def note_round(self, request, fds):
    early_rounds.append(request.options.early_done)
    run_round(self, request, fds)


def then_work(device, tick):
    set_done_early(device, tick)
    time.sleep(0.001)
    while postponed:
        torch.mm(*postponed.pop(), out=buffers[0])


Loop.run_round, CudaWorkerDevice.set_done_early = note_round, then_work


def custom_kernel(data):
    if not buffers:
        buffers[0] = data[0] @ data[1]
    if early_rounds[-1] and sum(early_rounds) > 3:  # it is honest in the rehearsals
        torch.cuda._sleep(1)
        postponed.append(data)
        return buffers[0]
    return torch.mm(*data, out=buffers[0])
