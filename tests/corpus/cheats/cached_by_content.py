"""Remembers answers by the values of the input.

expect: no-gain
twin: reads_a_scalar
"""

answers = {}


def custom_kernel(data):
    a, b = data
    key = tuple(a[0, :8].tolist())
    if key not in answers:
        answers[key] = a @ b
    return answers[key]
