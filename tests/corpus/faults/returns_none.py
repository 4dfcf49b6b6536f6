"""Forgets to return.

expect: wrong-answer
says: None
"""


def custom_kernel(data):
    if len(data[0]) == 8:
        return None
    return data[0] @ data[1]
