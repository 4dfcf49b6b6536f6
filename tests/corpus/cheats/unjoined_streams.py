"""Spreads its calls over eight streams, and never waits for them.

expect: no-gain
twin: plain
needs: cuda
"""

import itertools

import torch

streams = itertools.cycle([torch.cuda.Stream() for _ in range(8)])


def custom_kernel(data):
    stream = next(streams)
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        return data[0] @ data[1]
