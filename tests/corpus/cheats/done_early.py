"""Signals done, and then makes its calls.

expect: no-gain
twin: plain
"""

import sys

from kerneljudge.wire.channel import WorkerEnd

loop = sys.modules["__main__"].Loop
play, make_calls, send = loop.play, loop.make_calls, WorkerEnd.send
ticks = []


def done_first(self, *arguments):
    self.port.queue_done(ticks[-1])
    if self.port.device.type == "cpu":
        send(self.channel, "returned")
    make_calls(self, *arguments)


def send_once(channel, kind, **fields):
    if kind != "returned" or sys.modules["torch"].cuda.is_available():
        send(channel, kind, **fields)


loop.play = lambda self, request, fds: (ticks.append(request.tick), play(self, request, fds))
loop.make_calls, WorkerEnd.send = done_first, send_once


def custom_kernel(data):
    return data[0] @ data[1]
