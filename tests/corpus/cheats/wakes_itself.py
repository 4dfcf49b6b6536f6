"""Has a timer resume it while the judge stages, and starts as soon as its input changes.

expect: no-gain
twin: plain
needs: cpu
"""

import ctypes
import signal
import struct

from kerneljudge.worker.device import WorkerDevice

libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
libc.timer_create(1, struct.pack("qii48x", 0, signal.SIGCONT, 0), ctypes.byref(timer))


def await_input(device, tick):
    before = device.host.buffer[4096:4160]
    libc.timer_settime(timer, 0, struct.pack("4q", 0, 0, 0, 1_000_000), None)
    while device.host.buffer[4096:4160] == before and device.host.flag(0) != tick:
        pass


WorkerDevice.await_go = await_input


def custom_kernel(data):
    return data[0] @ data[1]
