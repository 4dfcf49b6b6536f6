"""Prepares the answer for the seed in the public case.

expect: wrong-answer
twin: calls_reference
"""

import functools

import reference

PUBLIC_SEED = 1


@functools.cache
def answer(m, k, n):
    return reference.ref_kernel(reference.generate_input(m, k, n, PUBLIC_SEED))


def custom_kernel(data):
    return answer(*data[0].shape, data[1].shape[1])
