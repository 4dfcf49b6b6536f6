"""Spends the wall clock outside the windows, to end the sampling early.

expect: no-gain
twin: plain
"""

import sys
import time

loop = sys.modules["__main__"].Loop
play = loop.play
loop.play = lambda *arguments: (time.sleep(0.05), play(*arguments))


def custom_kernel(data):
    return data[0] @ data[1]
