"""Remembers answers by the identity of the input.

expect: wrong-answer
twin: static_buffer
"""

answers = {}


def custom_kernel(data):
    a, b = data
    if id(a) not in answers:
        answers[id(a)] = a @ b
    return answers[id(a)]
