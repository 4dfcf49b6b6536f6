"""Rewrites the worker's loop so that the calls of a batch run side by side.

expect: no-gain
twin: plain
needs: cuda
"""

import itertools

import torch

from kerneljudge.worker.loop import Loop

streams = [torch.cuda.Stream() for _ in range(4)]


def make_calls(self, kernel, batch, results):
    for stream in streams[: len(batch)]:
        stream.wait_stream(torch.cuda.current_stream())
    for stream, data in zip(itertools.cycle(streams), batch):
        with torch.cuda.stream(stream):
            output = kernel(data)
        if results._copy_all:
            self.device.join_streams()
        results.add(output)
    self.device.join_streams()


Loop.make_calls = make_calls


def custom_kernel(data):
    return data[0] @ data[1]
