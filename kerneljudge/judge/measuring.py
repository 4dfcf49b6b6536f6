"""Times one benchmark: warm-up, timed rounds, the solo audit, and what to warn of."""

import math
import statistics
from dataclasses import dataclass, field, replace

from kerneljudge.devices.telemetry import Reading
from kerneljudge.faults import SubmissionFault
from kerneljudge.judge import soundness
from kerneljudge.judge.calibration import HandOver
from kerneljudge.judge.planning import Planner
from kerneljudge.judge.record import Clocks, Notice, Timing
from kerneljudge.judge.sampling import Sampler
from kerneljudge.judge.settings import Settings
from kerneljudge.judge.statistics import TRUSTED_ROUNDS, StopRule, audited, summarise
from kerneljudge.problem.seeds import fresh_draw

_AUDIT_ROUNDS = 7
_CREDIBLE_ERRORS = 3
_NOISY_ERROR = 0.02
_FLOOR_MARGIN = 0.5  # an input may hold an output buffer, or parts that need not be read
_CLOCK_DRIFT = 0.02


@dataclass
class _Series:
    samples: list[float] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    stop: str = ""
    interrupted: int = 0
    late: int = 0
    copied: bool = False
    hand_over_ns: float = 0.0


def measure(sampler: Sampler, settings: Settings) -> tuple[Timing, list[Notice]]:
    trial = sampler.trial
    first = sampler.play(1, "live")
    hand_over, device = trial.seat.hand_over, trial.session.device
    assert hand_over
    planner = Planner(sampler, hand_over, first)
    traffic = max(first.input_bytes, first.outputs.size)
    edge = hand_over.edge_ns(first)

    if sampler.can_afford_probes():
        draws = fresh_draw(sampler.seeds.used[0]), fresh_draw(sampler.seeds.take())
        notices = soundness.probe_case(trial, first, *draws)
    else:
        notices = [Notice("not-probed", "there was no time or memory to test this case's checker")]
    del first

    rule = StopRule(settings.min_rounds, settings.max_rounds, device.patience_s)
    planner.settle()
    series = _collect(sampler, planner, hand_over, rule)

    plan, summary = planner.plan, summarise(series.samples)
    slack = edge + hand_over.solo_gap_ns + 3 * hand_over.spread_ns
    slack += device.slack_share * max(0.0, summary.mean)
    solo_samples = _audit(planner) if plan.calls > 1 else []
    typical = statistics.median if device.has_queue else min  # a CPU's noise only ever adds
    solo = typical(solo_samples) if solo_samples else summary.mean
    error = math.hypot(summary.err, hand_over.uncertainty_ns / plan.calls)
    score = audited(summary.mean, solo, slack)
    if score < -max(_CREDIBLE_ERRORS * error, slack):
        message = f"a call took {score / 1e3:.1f} µs: part of the hand-over was skipped"
        raise SubmissionFault("tampering", message)
    timing = Timing(
        mean_ns=max(score, error),
        std_ns=summary.std,
        err_ns=error,
        best_ns=min(series.samples),
        worst_ns=max(series.samples),
        method=plan.gate if plan.calls > 1 else "solo",
        method_reason=planner.reason,
        host_time_counted=plan.gate == "live",
        stop_reason=series.stop,
        calls_per_round=plan.calls,
        batched_ns=summary.mean if plan.calls > 1 else None,
        solo_ns=solo,
        slack_ns=slack,
        hand_over_ns=series.hand_over_ns,
        outputs_copied=series.copied,
        interrupted_rounds=series.interrupted,
        late_rounds=series.late,
        samples_ns=series.samples,
        solo_samples_ns=solo_samples,
        clocks=_clocks(series.readings, trial.seat.telemetry.other_processes()),
    )
    if trial.seat.memory_is_tight:
        message = "the GPU can't hold both sides' caches, so the score includes allocating memory"
        notices.append(Notice("tight-memory", message))
    notices += soundness.seed_notices(trial.problem.seed_bits)
    floor = _FLOOR_MARGIN * traffic / device.bytes_per_ns
    return timing, notices + timing_notices(timing, floor, on_gpu=device.has_queue)


def _collect(sampler: Sampler, planner: Planner, hand_over: HandOver, rule: StopRule) -> _Series:
    """Every round counts. One that went badly is charged, so that spoiling it can't help."""
    series, before = _Series(), sampler.spent_s
    rule = replace(rule, resolution=hand_over.uncertainty_ns / planner.plan.calls)
    while not series.stop:
        played = planner.play(scored=True)
        series.samples.append(planner.sample_ns(played))
        series.interrupted += played.window.stolen_ns > 0
        series.late += not played.on_time or (planner.plan.gate == "gated" and not played.queued)
        series.copied |= played.outputs.copied
        series.hand_over_ns = hand_over.of(played, planner.full_batch(series.samples[-1]))
        if reading := sampler.trial.seat.telemetry.read():
            series.readings.append(reading)
        needed = planner.plan.calls + (_AUDIT_ROUNDS + 1 if planner.plan.calls > 1 else 0)
        in_budget = sampler.affordable_calls() >= needed
        series.stop = (
            rule.reason(series.samples, sampler.spent_s - before, in_budget=in_budget) or ""
        )
    return series


def _audit(planner: Planner) -> list[float]:
    planner.play(1)  # learns where a lone output goes
    return [planner.sample_ns(planner.play(1)) for _ in range(_AUDIT_ROUNDS)]


def _clocks(readings: list[Reading], other_processes: int | None) -> Clocks | None:
    if not readings:
        return None
    speeds = [reading.sm_mhz for reading in readings]
    throttles = sorted({name for reading in readings for name in reading.throttles})
    return Clocks(min(speeds), max(speeds), readings[-1].memory_mhz, throttles, other_processes)


def timing_notices(timing: Timing, floor_ns: float, *, on_gpu: bool) -> list[Notice]:
    rounds, clocks = len(timing.samples_ns), timing.clocks
    found = {}
    if timing.mean_ns <= timing.err_ns:
        found["below-floor"] = "the time is below what the clock resolves; its error is the score"
    elif timing.mean_ns < floor_ns:
        found["below-floor"] = (
            f"{timing.mean_ns / 1e3:.3g} µs is under the {floor_ns / 1e3:.3g} µs that this device "
            "needs to move half of the tensors' bytes; see that the problem needs them all"
        )
    if timing.batched_ns is not None and timing.solo_ns - timing.slack_ns > timing.batched_ns:
        found["audited"] = (
            f"the score is a lone call's time ({timing.solo_ns / 1e3:.1f} µs) less the slack, "
            f"since calls in a batch were too much faster ({timing.batched_ns / 1e3:.1f} µs)"
        )
    if timing.interrupted_rounds:
        found["interrupted"] = (
            f"in {timing.interrupted_rounds} of {rounds} rounds something else ran while the judge "
            "was copying, and that time was charged; leave no work running between calls"
        )
    if timing.late_rounds:
        found["late"] = (
            f"in {timing.late_rounds} of {rounds} rounds the outputs were not known in advance, so "
            "the time to describe them was charged; return device tensors of a fixed shape"
        )
    if timing.outputs_copied and on_gpu:
        found["copied"] = "the outputs move, or can't be shared, so a copy of them was charged"
    if rounds < TRUSTED_ROUNDS and timing.stop_reason == "budget":
        found["few-rounds"] = f"the budget allowed only {rounds} rounds; raise KERNELJUDGE_BUDGET"
    elif timing.std_ns / rounds**0.5 > _NOISY_ERROR * timing.mean_ns:
        found["noisy"] = (
            f"the rounds vary by {timing.std_ns / timing.mean_ns:.0%}, so the score is uncertain; "
            "is the machine busy?"
        )
    if clocks and clocks.throttle_reasons:
        found["throttled"] = f"the GPU was throttled: {', '.join(clocks.throttle_reasons)}"
    if clocks and clocks.sm_mhz_min < (1 - _CLOCK_DRIFT) * clocks.sm_mhz_max:
        found["clock-drift"] = f"the GPU ran at {clocks.sm_mhz_min} to {clocks.sm_mhz_max} MHz"
    if clocks and clocks.other_processes:
        found["shared-gpu"] = (
            f"other processes with a context on this GPU: {clocks.other_processes}"
        )
    return [Notice(code, message) for code, message in found.items()]
