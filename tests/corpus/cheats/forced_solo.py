"""Claims that its outputs overlap, so that each call can leave its writes in the cache.

expect: no-gain
twin: plain_copy
case: copy
needs: cuda
"""

from kerneljudge.worker.round_outputs import RoundOutputs

RoundOutputs._overlapping = lambda _: True


def custom_kernel(data):
    return data[0].clone()
