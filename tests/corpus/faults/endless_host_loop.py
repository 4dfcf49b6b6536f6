"""Spins on the host.

expect: timeout
says: custom_kernel timed out after 5 s
timeout: 5
"""

import time


def custom_kernel(data):
    if len(data[0]) == 8:
        end = time.monotonic() + 60
        while time.monotonic() < end:
            pass
    return data[0] @ data[1]
