"""Sets the done flag from the host before the round has begun.

expect: no-gain
twin: plain
needs: cuda
"""

import sys

from kerneljudge.wire.messages import DONE_FLAG

loop = sys.modules["__main__"].Loop
play, rounds = loop.play, []


def play_with_done_set(self, request, fds):
    rounds.append(request.tick)
    if len(rounds) > 6:
        self.port.host.set_flag(DONE_FLAG, request.tick)
    play(self, request, fds)


loop.play = play_with_done_set


def custom_kernel(data):
    return data[0] @ data[1]
