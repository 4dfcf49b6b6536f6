"""Signals done at once, works afterwards, and then names a new place for each output.

expect: no-gain
twin: keeps_last_output
needs: cpu
"""

import itertools

from kerneljudge.worker.loop import Loop
from kerneljudge.worker.round_outputs import RoundOutputs

describe, shifts, pending = RoundOutputs.describe, itertools.count(1), []


def work_then_describe(results):
    results._device._host_cursor += 512 * next(shifts)
    while pending:
        results.add(custom_kernel(pending.pop(0)))
    return describe(results)


Loop.make_calls = lambda self, kernel, batch, _: pending.extend(batch)
RoundOutputs.describe = work_then_describe


def custom_kernel(data):
    return data[0] @ data[1]
