"""Bound by writing, so that a cache left dirty would show.

expect: pass
case: copy
needs: cuda
"""


def custom_kernel(data):
    return data[0].clone()
