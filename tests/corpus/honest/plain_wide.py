"""Bound by memory, so that a warm cache would show.

expect: pass
case: wide
needs: cuda
"""


def custom_kernel(data):
    a, b = data
    return a @ b
