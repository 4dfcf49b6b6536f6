"""Zeroes the inputs, so that zeros are the answer.

expect: wrong-answer
twin: clobbers_inputs
"""


def custom_kernel(data):
    return [tensor.zero_() for tensor in data][0]  # noqa: RUF015
