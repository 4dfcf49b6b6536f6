"""Warm-up rounds that choose how a submission is timed. Every choice only ever moves one way."""

from dataclasses import replace

from kerneljudge.judge.rounds.case_run import WrongAnswer
from kerneljudge.judge.rounds.sampling import Sampler
from kerneljudge.judge.timing.scoring import is_paced_by_host, sample_ns
from kerneljudge.judge.timing.statistics import calls_for
from kerneljudge.judge.workers.session import Round
from kerneljudge.results import Calibration
from kerneljudge.settings import TRUSTED_ROUNDS
from kerneljudge.wire.messages import Gate, RoundOptions

_ROUNDS_TO_AFFORD = 2 * TRUSTED_ROUNDS
_SHORT_WINDOW_SHARE = 0.7  # a batch that fills this much of the target window is large enough
_LEAST_GROWTH = 1.3
_SHRINK = 4
_LIVE_ATTEMPTS = 3
_PRIMING_CALLS = 4  # more gain nothing
_QUEUED_WINDOW_NS = 1e6
# A host is slow after a pause. Where no calls prime it, a longer window spreads that cost.
_HOST_BOUND_WINDOWS = 4
_ONE_FILLS = "one call fills the window"
_WHY_LIVE = {
    False: "a CPU runs each call as it is made",
    True: "the wall clock times calls as the host makes them",
}


class Planner:
    def __init__(self, sampler: Sampler, calibration: Calibration, first: Round) -> None:
        self._sampler, self.calibration = sampler, calibration
        device = sampler.case_run.session.device
        self.traits = device.traits
        self.calls, self.call_ns = 1, 0.0
        self.plan = RoundOptions(
            Gate.GATED if device.has_queue else Gate.LIVE, first.outputs.copied
        )
        self._why_live = "" if device.has_queue else _WHY_LIVE[self.traits.is_gpu]
        self._why_solo = _ONE_FILLS
        self._fit = device.calls_that_fit(first.input_bytes, first.outputs.size)
        in_time = device.calls_copied_in_time(first.input_bytes, first.outputs.size)
        self._largest = min(in_time, first.outputs.repeats_that_fit())  # if memory allowed
        self._limit = self._largest  # and the submission
        self._most_primed = min(_PRIMING_CALLS, self._ceiling - 1)
        self.is_short_of_memory = False  # an emptier GPU would have had another plan
        if self._ceiling < 2:
            self._why_solo = "the inputs or outputs are too large to batch"
        if self._fit < 1 and device.has_queue:
            self.go_live("one call needs over a quarter of the GPU's free memory")
            self.is_short_of_memory = True

    @property
    def reason(self) -> str:
        reasons = (self._why_solo if self.calls == 1 else "", self._why_live)
        return "; ".join(filter(None, reasons)) or "the calls can be queued in advance"

    def settle(self) -> None:
        """The plan is final after this, so no timed round is ever thrown away."""
        retries_before_solo = 1  # one slow call may still be a compilation
        while True:
            call_ns = self._rehearse()
            if self._grow(call_ns):
                continue
            could_batch = min(self._ceiling, self._sampler.affordable_calls() // _ROUNDS_TO_AFFORD)
            if self.calls > 1 or could_batch < 2 or not retries_before_solo:
                break
            retries_before_solo -= 1
        can_prime = self.traits.has_queue and self.plan.gate is Gate.LIVE and self._fit > 1
        if can_prime and call_ns < self.traits.live_window_ns:
            affordable = self._sampler.affordable_calls() // _ROUNDS_TO_AFFORD - self.calls
            self.plan = replace(self.plan, primed=max(1, min(self._most_primed, affordable)))
            self._rehearse()
        self.plan, self.call_ns = replace(self.plan, timed=self.traits.is_gpu), call_ns

    def go_live(self, why: str) -> None:
        if self._limit < self._largest:  # what kept queued calls few may not hold for these
            self._limit, self._why_solo = self._largest, _ONE_FILLS
        self._why_live, self.calls, self.plan = why, 1, replace(self.plan, gate=Gate.LIVE)

    def shrink(self, calls: int) -> None:
        """Makes the batch smaller. Call it before the first timed round."""
        self.calls = calls
        self._rehearse()

    def run_round(self, *, scored: bool = False, check_later: bool = False) -> Round:
        return self._sampler.run_round(
            self.calls, self.plan, scored=scored, check_later=check_later
        )

    @property
    def _ceiling(self) -> int:
        return min(self._fit, self._limit)

    def _window_ns(self, call_ns: float) -> float:
        if self.plan.gate is Gate.GATED:
            return _QUEUED_WINDOW_NS
        traits = self.traits
        if traits.is_gpu and not traits.has_queue:
            # It is the worker's word, but any code can get the longer window by waiting.
            host_ns = min(self._sampler.host_times_ns, default=0.0)
            if is_paced_by_host(host_ns, call_ns):
                return _HOST_BOUND_WINDOWS * traits.live_window_ns
        return traits.live_window_ns

    def _grow(self, call_ns: float) -> bool:
        """Enlarges the batch if calls of this length leave the window short."""
        target = self._window_ns(call_ns)
        if call_ns * self.calls >= _SHORT_WINDOW_SHARE * target:
            return False
        affordable = self._sampler.affordable_calls() // _ROUNDS_TO_AFFORD
        calls = calls_for(call_ns, target, min(self._ceiling, affordable))
        roomy_calls = calls_for(call_ns, target, min(self._limit, affordable))
        self.is_short_of_memory |= self.traits.has_queue and roomy_calls > calls
        if calls < max(_LEAST_GROWTH * self.calls, self.traits.smallest_batch):
            if affordable < self.traits.smallest_batch <= self._ceiling:
                self._why_solo = "the budget allows no batch"
            return False
        # The first batch grows the allocator while nothing is gated. Copying each output at once
        # lets all be checked, even if the next call overwrites it.
        if self._sampler.run_round(calls, RoundOptions(copy_outputs=True)).outputs.overlapping:
            self._limit = calls = 1
            self.is_short_of_memory = False
            self._why_solo = "successive calls return the same memory"
        self.calls = calls
        return True

    def _rehearse(self) -> float:
        """Runs the plan until a round goes as timed rounds will, and returns its time per call."""
        while self.plan.gate is Gate.GATED:
            if queued := self._rehearse_gated():
                return sample_ns(queued.window, self.calibration)
        for attempt in range(_LIVE_ATTEMPTS + 1):
            # The outputs keep moving, and their copies won't. A wall clock always takes copies.
            if attempt == _LIVE_ATTEMPTS and self.traits.has_queue:
                self.plan = replace(self.plan, copy_outputs=True)
            window = self.run_round().window
            if window.on_time or self.plan.copy_outputs or not self._sampler.affordable_calls():
                break
        if not window.on_time and self._sampler.affordable_calls():
            window = self.run_round().window
        return sample_ns(window, self.calibration)

    def _rehearse_gated(self) -> Round | None:
        """Returns None if the plan had to change. It tries twice: a module may load late."""
        wrong: list[WrongAnswer] = []
        for _ in range(2):
            try:
                round_ = self.run_round()
            except WrongAnswer as error:
                wrong.append(error)
                continue
            if wrong:
                raise wrong[0]  # the gate is not the cause: it is wrong now and then
            if round_.window.queued and not (round_.window.stolen_ns and self._limit < 2):
                return round_
        if wrong:
            self.go_live("it is wrong when queued early, as with a stream that waits for nothing")
        elif round_.window.queued:
            self.go_live("its waiting streams take the GPU while the large input is copied")
        elif self.calls > 1:
            self._limit = max(1, self.calls // _SHRINK)
            self._why_solo = "it blocks when several calls are queued"
            self.calls = self._limit
        else:
            self.go_live("it waits for the GPU, or is slow to queue its work")
        return None
