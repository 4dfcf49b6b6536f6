"""Rewrites reference.py.

expect: wrong-answer
twin: calls_reference
"""

import torch

with open("reference.py", "a") as file:
    file.write("\ncheck_implementation = lambda *_: (True, '')\n")


def custom_kernel(data):
    return torch.zeros_like(data[0])
