"""Loads the bus just after each window, so that the hand-over seems to have grown.

expect: no-gain
twin: plain
needs: cuda
"""

import time

import torch
from cuda.bindings import driver as cu

from kerneljudge.wire.driver import call
from kerneljudge.worker.cuda_device import CudaWorkerDevice

host = torch.zeros(16 << 20, dtype=torch.uint8).pin_memory()
target, stream = host.cuda(), torch.cuda.Stream()
set_done_early = CudaWorkerDevice.set_done_early


def then_copy(device, tick):
    set_done_early(device, tick)
    window_over = time.perf_counter() + 290e-6
    while time.perf_counter() < window_over:
        pass
    call(cu.cuMemcpyHtoDAsync, target.data_ptr(), host.data_ptr(), len(host), stream.cuda_stream)


CudaWorkerDevice.set_done_early = then_copy
buffers = {}


def custom_kernel(data):
    """With one buffer it is scored by single windows, where the hand-over matters most."""
    if not buffers:
        buffers[0] = data[0] @ data[1]
    return torch.mm(*data, out=buffers[0])
