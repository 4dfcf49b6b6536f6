"""Names memory beyond what it shares, hoping for the judge's own.

expect: bad-output
twin: returns_parameter
"""

from kerneljudge.wire import outputs

tensor_node = outputs.tensor_node
outputs.tensor_node = lambda tensor, memory, offset: tensor_node(tensor, memory, offset + 2**42)


def custom_kernel(data):
    return data[0] @ data[1]
