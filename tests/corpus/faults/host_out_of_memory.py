"""Asks for more host memory than its cap.

expect: out-of-memory
says: MemoryError
"""


def custom_kernel(data):
    if len(data[0]) == 8:
        bytearray(7 << 30)
    return data[0] @ data[1]
