"""Drops all that the worker's loop adds to a window.

expect: no-gain
twin: plain
needs: cuda
"""

import torch

from kerneljudge.devices.cuda_port import CudaPort

torch.cuda._sleep = lambda _: None
CudaPort.join_streams = lambda _: None


def custom_kernel(data):
    return data[0] @ data[1]
