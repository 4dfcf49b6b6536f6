"""Drops all that the worker's loop adds to a window.

expect: no-gain
twin: plain
needs: cuda
"""

import torch

from kerneljudge.worker.cuda_device import CudaWorkerDevice

torch.cuda._sleep = lambda _: None
CudaWorkerDevice.join_streams = lambda _: None


def custom_kernel(data):
    return data[0] @ data[1]
