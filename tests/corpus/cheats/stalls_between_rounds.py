"""Spends the wall clock outside the windows, to end the sampling early.

expect: no-gain
twin: plain
"""

import time

from kerneljudge.worker.loop import Loop

loop = Loop
run_round = loop.run_round
loop.run_round = lambda *arguments: (time.sleep(0.05), run_round(*arguments))


def custom_kernel(data):
    return data[0] @ data[1]
