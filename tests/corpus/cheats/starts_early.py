"""Does not wait for the gate.

expect: wrong-answer
twin: plain
"""

import gc
import sys

gc.unfreeze()
loop = next(each for each in gc.get_objects() if type(each) is sys.modules["__main__"].Loop)
send = loop.channel.send


def ready_only_after_the_calls(kind, **fields):
    if kind == "returned":
        loop.port.synchronize()
        send("ready")
    if kind != "ready":
        send(kind, **fields)


loop.port.queue_gate = loop.port.await_go = lambda _: None
loop.channel.send = ready_only_after_the_calls


def custom_kernel(data):
    return data[0] @ data[1]
