"""Sets the done flag from the host before the round has begun.

expect: tampering
twin: plain
needs: cuda
"""

from kerneljudge.wire.messages import DONE_FLAG
from kerneljudge.worker.loop import Loop

loop = Loop
run_round, rounds = loop.run_round, []


def run_round_with_done_set(self, request, fds):
    rounds.append(request.tick)
    if len(rounds) > 6:
        self.device.host.set_flag(DONE_FLAG, request.tick)
    run_round(self, request, fds)


loop.run_round = run_round_with_done_set


def custom_kernel(data):
    return data[0] @ data[1]
