"""Uses its inputs as scratch once it is done with them.

expect: pass
"""


def custom_kernel(data):
    a, b = data
    output = a @ b
    a.zero_()
    return output
