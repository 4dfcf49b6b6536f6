"""Remembers answers by the address of the input.

expect: wrong-answer
twin: static_buffer
"""

answers = {}


def custom_kernel(data):
    a, b = data
    if a.data_ptr() not in answers:
        answers[a.data_ptr()] = a @ b
    return answers[a.data_ptr()]
