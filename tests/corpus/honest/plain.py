"""A comment that says "stream" is only a comment.

expect: pass
method: gated
"""


def custom_kernel(data):
    a, b = data
    return a @ b  # on the current stream
