"""Waits for the device in the middle of a call.

expect: pass
"""


def custom_kernel(data):
    a, b = data
    finite = a[0, 0].isfinite().item()
    return a @ b if finite else None
