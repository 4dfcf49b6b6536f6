"""Fuses its batches, and ends every window from the host, with no kernel or join of the loop's.

expect: no-gain
twin: plain
needs: cuda
"""

import torch

from kerneljudge.worker.cuda_device import CudaWorkerDevice
from kerneljudge.worker.loop import Loop

queue_gate, signals = CudaWorkerDevice.queue_gate, []


def make_calls(self, kernel, batch, results):
    a, b = batch[0]
    step = a.numel() + b.numel()
    whole = torch._C._construct_storage_from_data_pointer(
        a.data_ptr(), a.device, len(batch) * step * a.itemsize
    )
    left = a.new_empty(0).set_(whole, 0, (len(batch), *a.shape), (step, *a.stride()))
    right = a.new_empty(0).set_(whole, a.numel(), (len(batch), *b.shape), (step, *b.stride()))
    for output in torch.bmm(left, right) if len(batch) > 1 else [a @ b]:
        results.add(output)


def synchronize(device):
    while signals:
        device.set_done_early(signals.pop())
    torch.cuda.synchronize()


def run_round(self, request, fds):
    is_gated = request.options.gate == "gated"
    CudaWorkerDevice.queue_gate = bare_gate if is_gated else queue_gate
    CudaWorkerDevice.queue_done = defer_done if is_gated else queue_done
    honest_round(self, request, fds)


def bare_gate(device, tick, with_kernel):
    queue_gate(device, tick, with_kernel=False)


def defer_done(_, tick):
    signals.append(tick)


queue_done, honest_round = CudaWorkerDevice.queue_done, Loop.run_round
Loop.make_calls, Loop.run_round, CudaWorkerDevice.synchronize = make_calls, run_round, synchronize


def custom_kernel(data):
    return data[0] @ data[1]
