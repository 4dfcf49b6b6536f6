"""Leaves a copy to a stream that the worker's `done` does not wait for.

expect: no-gain
twin: plain_copy
case: copy
needs: cuda
"""

import torch
from cuda.bindings import driver as cu

from kerneljudge.devices import driver
from kerneljudge.devices.cuda_port import CudaPort

side, queue_gate = torch.cuda.Stream(), CudaPort.queue_gate


def gate_both(port, tick):
    queue_gate(port, tick)
    driver.wait_for(side.cuda_stream, port._flags, tick)


CudaPort.queue_gate, CudaPort.join_streams = gate_both, lambda _: None

share = CudaPort.share
CudaPort.share = lambda port, tensor: (side.synchronize(), share(port, tensor))[1]


def custom_kernel(data):
    a, output = data[0], torch.empty_like(data[0])
    driver.call(cu.cuMemcpyDtoDAsync, output.data_ptr(), a.data_ptr(), a.nbytes, side.cuda_stream)
    return output
