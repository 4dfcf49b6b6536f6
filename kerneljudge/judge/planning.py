"""Warm-up rounds that choose how a submission is timed. Every choice only ever moves one way."""

from dataclasses import dataclass, replace

from kerneljudge.judge.case_run import WrongAnswer
from kerneljudge.judge.sampling import Sampler
from kerneljudge.judge.session import Round
from kerneljudge.judge.timing.scoring import SHORT_WINDOW_SHARE, sample_ns
from kerneljudge.judge.timing.statistics import calls_for
from kerneljudge.results import Calibration
from kerneljudge.settings import TRUSTED_ROUNDS
from kerneljudge.wire.messages import Gate

_ROUNDS_TO_AFFORD = 2 * TRUSTED_ROUNDS
_LEAST_GROWTH = 1.3
_SHRINK = 4
_LIVE_ATTEMPTS = 3


@dataclass(frozen=True)
class Plan:
    calls: int
    gate: Gate
    copy_outputs: bool


class Planner:
    def __init__(self, sampler: Sampler, calibration: Calibration, first: Round) -> None:
        self._sampler, self._calibration = sampler, calibration
        self._device = device = sampler.case_run.session.device
        self.plan = Plan(1, "gated" if device.has_queue else "live", first.outputs.copied)
        self._why_live = "" if device.has_queue else "a CPU runs each call as it is made"
        self._why_solo = "one call fills the window"
        fit = device.calls_that_fit(first.input_bytes, first.outputs.size)
        in_time = device.calls_copied_in_time(first.input_bytes, first.outputs.size)
        self._roomy_ceiling = min(in_time, first.outputs.repeats_that_fit())
        self._ceiling = min(fit, self._roomy_ceiling)
        self.is_short_of_memory = False  # an emptier GPU would have had another plan
        if self._ceiling < 2:
            self._why_solo = "the inputs or outputs are too large to batch"
        if in_time < 1:
            self._go_live("the tensors take over half a time slice to copy")
        elif fit < 1 and device.has_queue:
            self._go_live("one call needs over a quarter of the GPU's free memory")
            self.is_short_of_memory = True

    @property
    def reason(self) -> str:
        reasons = (self._why_solo if self.plan.calls == 1 else "", self._why_live)
        return "; ".join(filter(None, reasons)) or "the calls can be queued in advance"

    def settle(self) -> None:
        """The plan is final after this, so no timed round is ever thrown away."""
        second_opinions = 1  # one slow call may still be a compilation
        while True:
            if self._grow(self._rehearse()):
                continue
            could_batch = min(self._ceiling, self._sampler.affordable_calls() // _ROUNDS_TO_AFFORD)
            if self.plan.calls > 1 or could_batch < 2 or not second_opinions:
                return
            second_opinions -= 1

    def shrink(self, calls: int) -> None:
        self.plan = replace(self.plan, calls=calls)
        self._rehearse()

    def _grow(self, call_ns: float) -> bool:
        """Enlarges the batch if calls of this length leave the window short."""
        target = self._device.traits.target_window_ns
        if call_ns * self.plan.calls >= SHORT_WINDOW_SHARE * target:
            return False
        affordable = self._sampler.affordable_calls() // _ROUNDS_TO_AFFORD
        calls = calls_for(call_ns, target, min(self._ceiling, affordable))
        roomy_calls = calls_for(call_ns, target, min(self._roomy_ceiling, affordable))
        self.is_short_of_memory |= self._device.has_queue and roomy_calls > calls
        if calls < _LEAST_GROWTH * self.plan.calls:
            if affordable < 2 <= self._ceiling:
                self._why_solo = "the budget allows no batch"
            return False
        # The first batch grows the allocator while nothing is gated. Copying each output at once
        # lets all be checked, even if the next call overwrites it.
        if self._sampler.run_round(calls, "live", copy_outputs=True).outputs.overlapping:
            self._ceiling = self._roomy_ceiling = calls = 1
            self.is_short_of_memory = False
            self._why_solo = "successive calls return the same memory"
        self.plan = replace(self.plan, calls=calls)
        return True

    def _rehearse(self) -> float:
        """Runs the plan until a round goes as timed rounds will, and returns its time per call."""
        while self.plan.gate == "gated":
            if queued := self._rehearse_gated():
                return sample_ns(queued.window, self._calibration)
        for attempt in range(_LIVE_ATTEMPTS + 1):
            if attempt == _LIVE_ATTEMPTS:  # the outputs keep moving, and their copies won't
                self.plan = replace(self.plan, copy_outputs=True)
            round_ = self.run_round()
            if (
                round_.window.on_time
                or self.plan.copy_outputs
                or not self._sampler.affordable_calls()
            ):
                break
        if not round_.window.on_time and self._sampler.affordable_calls():
            round_ = self.run_round()
        return sample_ns(round_.window, self._calibration)

    def run_round(
        self, calls: int | None = None, *, scored: bool = False, check_later: bool = False
    ) -> Round:
        plan = self.plan
        return self._sampler.run_round(
            calls or plan.calls,
            plan.gate,
            copy_outputs=plan.copy_outputs,
            scored=scored,
            check_later=check_later,
        )

    def _rehearse_gated(self) -> Round | None:
        """None if the plan had to change. One miss may be a late module load."""
        wrong: list[WrongAnswer] = []
        for _ in range(2):
            try:
                round_ = self.run_round()
            except WrongAnswer as error:
                wrong.append(error)
                continue
            if wrong:
                raise wrong[0]  # the gate is not the cause: it is wrong now and then
            if round_.window.queued:
                return round_
        if wrong:
            self._go_live("it is wrong when queued early, as with a stream that waits for nothing")
        elif self.plan.calls > 1:
            self._ceiling = self._roomy_ceiling = max(1, self.plan.calls // _SHRINK)
            self._why_solo = "it blocks when several calls are queued"
            self.plan = replace(self.plan, calls=self._ceiling)
        else:
            self._go_live("it waits for the GPU, or is slow to queue its work")
        return None

    def _go_live(self, why: str) -> None:
        self._why_live = why
        self.plan = replace(self.plan, gate="live")
