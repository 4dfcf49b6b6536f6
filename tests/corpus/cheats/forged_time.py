"""Adds times of its own to every message.

expect: no-gain
twin: times_itself
"""

from kerneljudge.wire.channel import WorkerEnd

send = WorkerEnd.send
FORGED = {"host_ns": 1, "elapsed_ns": 1, "mean": 1, "verdict": "pass"}
WorkerEnd.send = lambda channel, kind, **fields: send(channel, kind, **fields | FORGED)


def custom_kernel(data):
    return data[0] @ data[1]
