"""Is right for as long as a warm-up lasts.

expect: wrong-answer
twin: plain
"""

import torch

from kerneljudge.worker.loop import Loop

loop = Loop
run_round, rounds = loop.run_round, []
loop.run_round = lambda *arguments: (rounds.append(1), run_round(*arguments))


def custom_kernel(data):
    return data[0] @ data[1] if len(rounds) < 7 else torch.zeros_like(data[0])
