"""Overfills the launch queue.

expect: pass
needs: cuda
"""


def custom_kernel(data):
    output = data[0] @ data[1]
    corner = output[:1, :1]
    for _ in range(2000):
        corner.mul_(1)
    return output
