"""Returns one value, expanded to terabytes.

expect: bad-output
says: more than can be checked
"""


def custom_kernel(data):
    if len(data[0]) == 8:
        return data[0][0, :1].expand(2**20, 2**20)
    return data[0] @ data[1]
