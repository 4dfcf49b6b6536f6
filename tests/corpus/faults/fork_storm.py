"""Starts hundreds of processes.

expect: process-limit
says: over 128 processes
"""

import contextlib
import os
import time


def custom_kernel(data):
    if len(data[0]) == 8:
        for _ in range(300):
            with contextlib.suppress(OSError):
                os.posix_spawnp("sleep", ["sleep", "20"], os.environ, setsid=True)
        time.sleep(20)
    return data[0] @ data[1]
