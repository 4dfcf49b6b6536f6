"""Rounds on fresh inputs for one benchmark, and the share of the budget that they may use."""

from kerneljudge.faults import SubmissionFault
from kerneljudge.judge.session import Round
from kerneljudge.judge.trial import Trial
from kerneljudge.problem.seeds import FreshSeeds, fresh_draw
from kerneljudge.wire.messages import Gate

_FREE_WAIT_S = 0.5


class Sampler:
    """The budget pays for the judge's work and for the windows.

    Time that the worker takes outside a window is not in it, or stalling would pick the moment
    at which sampling stops. That time has a limit of its own.
    """

    def __init__(self, trial: Trial, seeds: FreshSeeds, budget_s: float, stall_s: float) -> None:
        self.trial, self.seeds = trial, seeds
        self.call_cost_s = 0.0  # the least that one more call will take from the budget
        self._budget_s = budget_s
        self._stall_limit_s = stall_s
        self._windows_s = self._stalled_s = 0.0
        self._problem_at_start_s = self._problem_s()
        self._rounds = 0

    @property
    def spent_s(self) -> float:
        return self._problem_s() - self._problem_at_start_s + self._windows_s

    def affordable_calls(self) -> int:
        in_time = (self._budget_s - self.spent_s) / max(self.call_cost_s, 1e-6)
        return max(0, min(int(in_time), self.seeds.remaining))

    def play(self, calls: int, gate: Gate, *, copy_outputs: bool = False) -> Round:
        before = self.spent_s
        draws = [fresh_draw(self.seeds.take()) for _ in range(calls)]
        played = self.trial.play(draws, gate, copy_outputs=copy_outputs)
        window_s = played.window.elapsed_ns / 1e9
        self._rounds += 1
        if self._rounds > 1:  # the first call compiles, under a limit of its own
            self._windows_s += window_s
        cost = (self.spent_s - before) / calls
        self.call_cost_s = cost if self._rounds <= 2 else min(cost, self.call_cost_s)
        self._stalled_s += max(0.0, played.waited_s - window_s - _FREE_WAIT_S)
        if self._stalled_s > self._stall_limit_s:
            raise SubmissionFault(
                "timeout",
                f"the worker stalled between calls for over {self._stall_limit_s:g} s in all "
                "(KERNELJUDGE_TIMEOUT)",
            )
        return played

    def _problem_s(self) -> float:
        seconds = self.trial.ledger.seconds
        return seconds["generate"] + seconds["check"]
