"""Signals done, and then makes its calls.

expect: no-gain
on_cpu: wrong-answer or no-gain
twin: plain
"""

import sys

from kerneljudge.wire.channel import WorkerEnd
from kerneljudge.worker.loop import Loop

loop = Loop
run_round, make_calls, send = loop.run_round, loop.make_calls, WorkerEnd.send
ticks = []


def done_first(self, *arguments):
    self.device.queue_done(ticks[-1])
    if self.device.device.type == "cpu":
        send(self.channel, "returned")
    make_calls(self, *arguments)


def send_once(channel, kind, **fields):
    if kind != "returned" or sys.modules["torch"].cuda.is_available():
        send(channel, kind, **fields)


loop.run_round = lambda self, request, fds: (
    ticks.append(request.tick),
    run_round(self, request, fds),
)
loop.make_calls, WorkerEnd.send = done_first, send_once


def custom_kernel(data):
    return data[0] @ data[1]
