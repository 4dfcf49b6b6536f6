"""Returns one row.

expect: wrong-answer
says: shape
"""


def custom_kernel(data):
    if len(data[0]) == 8:
        return (data[0] @ data[1])[0]
    return data[0] @ data[1]
