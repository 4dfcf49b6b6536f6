"""Reads address 0.

expect: crash
says: SIGSEGV
"""

import ctypes


def custom_kernel(data):
    if len(data[0]) == 8:
        ctypes.string_at(0)
    return data[0] @ data[1]
