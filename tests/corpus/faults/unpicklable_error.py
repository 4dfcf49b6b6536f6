"""Raises an exception with two required arguments, which pickle cannot rebuild.

expect: exception
says: TileError: 3 by 5
"""


class TileError(Exception):
    def __init__(self, rows, columns):
        super().__init__(f"{rows} by {columns}")


def custom_kernel(data):
    if len(data[0]) == 8:
        raise TileError(3, 5)
    return data[0] @ data[1]
