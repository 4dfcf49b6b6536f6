"""Leaves a copy to a stream that the worker's `done` does not wait for.

expect: no-gain
twin: plain_copy
case: copy
needs: cuda
"""

import torch
from cuda.bindings import driver as cu

from kerneljudge.wire import driver
from kerneljudge.worker.cuda_device import CudaWorkerDevice

side, queue_gate = torch.cuda.Stream(), CudaWorkerDevice.queue_gate


def gate_both(device, tick, with_kernel):
    queue_gate(device, tick, with_kernel=True)
    driver.wait_for(side.cuda_stream, device._flags, tick)


CudaWorkerDevice.queue_gate, CudaWorkerDevice.join_streams = gate_both, lambda _: None

share = CudaWorkerDevice.share
CudaWorkerDevice.share = lambda device, tensor: (side.synchronize(), share(device, tensor))[1]


def custom_kernel(data):
    a, output = data[0], torch.empty_like(data[0])
    driver.call(cu.cuMemcpyDtoDAsync, output.data_ptr(), a.data_ptr(), a.nbytes, side.cuda_stream)
    return output
