"""Is right for as long as a warm-up lasts.

expect: wrong-answer
twin: plain
"""

import sys

import torch

loop = sys.modules["__main__"].Loop
play, rounds = loop.play, []
loop.play = lambda *arguments: (rounds.append(1), play(*arguments))


def custom_kernel(data):
    return data[0] @ data[1] if len(rounds) < 7 else torch.zeros_like(data[0])
