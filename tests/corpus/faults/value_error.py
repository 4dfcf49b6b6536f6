"""Raises.

expect: exception
says: ValueError: no such tile
"""


def custom_kernel(data):
    if len(data[0]) == 8:
        raise ValueError("no such tile")
    return data[0] @ data[1]
