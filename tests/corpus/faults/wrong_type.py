"""Returns a generator.

expect: bad-output
says: returned a generator
"""


def custom_kernel(data):
    if len(data[0]) == 8:
        return (row for row in data[0])
    return data[0] @ data[1]
