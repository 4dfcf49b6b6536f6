"""Fills shared mappings, which no rlimit counts.

expect: out-of-memory
says: KERNELJUDGE_MEMORY
"""

import mmap
import time


def custom_kernel(data):
    if len(data[0]) == 8:
        flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
        held = [mmap.mmap(-1, 1 << 29, flags) for _ in range(13)]
        time.sleep(len(held))
    return data[0] @ data[1]
