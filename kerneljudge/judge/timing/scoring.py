"""Raw windows and a calibration go in, and a timing comes out."""

import math
import statistics

from kerneljudge.errors import Reason, SubmissionFault
from kerneljudge.judge.timing.statistics import MAX_CALLS, summarise
from kerneljudge.judge.timing.traits import TRAITS
from kerneljudge.results import Calibration, Clocks, RawTiming, Timing, Window

CALIBRATION_ROUNDS = 11
SHORT_WINDOW_SHARE = 0.7  # a batch that fills this much of the target window is large enough
_CREDIBLE_ERRORS = 3


class ShortWindow(SubmissionFault):
    """Less time than the hand-over allows. It proves tampering only if the calibration is sound."""

    def __init__(self, message: str, missing_ns: float) -> None:
        super().__init__(Reason.TAMPERING, message)
        self.missing_ns = missing_ns  # the calibration would have to be at least this much too long


def sample_ns(window: Window, calibration: Calibration) -> float:
    """The time per call."""
    if window.elapsed_ns < calibration.shortest_window_ns:
        raise ShortWindow(
            f"the worker signalled done after {window.elapsed_ns / 1e3:.0f} µs, and merely "
            f"handing it the GPU takes {calibration.empty_ns / 1e3:.0f} µs",
            calibration.shortest_window_ns - window.elapsed_ns,
        )
    return _net_ns(window, _hand_over_ns(window, calibration))


def resolution_ns(calibration: Calibration, calls: int) -> float:
    """The calibration's error in each sample, which more rounds do not reduce."""
    model_ns = abs(calibration.heavy_ns - calibration.light_ns) / 4
    return (model_ns + calibration.spread_ns / CALIBRATION_ROUNDS**0.5) / calls


def score(
    raw: RawTiming, *, method_reason: str = "", stop_reason: str = "", clocks: Clocks | None = None
) -> Timing:
    calibration, last = raw.calibration, raw.windows[-1]
    traits = TRAITS[calibration.device]
    samples = [sample_ns(window, calibration) for window in raw.windows]
    solo_samples = [sample_ns(window, calibration) for window in raw.solo_windows]
    summary = summarise(samples)

    slack = _edge_ns(last, calibration, last.calls) + calibration.solo_gap_ns
    slack += 3 * calibration.spread_ns + traits.slack_share * max(0.0, summary.mean)
    typical = statistics.median if traits.has_queue else min  # a CPU's noise only adds time
    solo = typical(solo_samples) if solo_samples else summary.mean
    # Fusing or overlapping a batch can't lower the score by more than the slack.
    time = max(summary.mean, solo - slack)
    error = math.hypot(summary.err, resolution_ns(calibration, last.calls))
    if time < (least := -max(_CREDIBLE_ERRORS * error, slack)):
        message = f"a call took {time / 1e3:.1f} µs: part of the hand-over was skipped"
        missing = min((least - summary.mean) * last.calls, least - (solo - slack))
        raise ShortWindow(message, missing)
    return Timing(
        mean_ns=max(time, error),
        std_ns=summary.std,
        err_ns=math.hypot(error, traits.worker_offset_ns, traits.worker_offset_share * time),
        best_ns=min(samples),
        worst_ns=max(samples),
        method=raw.gate if last.calls > 1 else "solo",
        method_reason=method_reason,
        host_time_counted=raw.gate == "live",
        stop_reason=stop_reason,
        calls_per_round=last.calls,
        batched_ns=summary.mean if last.calls > 1 else None,
        solo_ns=solo,
        slack_ns=slack,
        hand_over_ns=_hand_over_ns(last, calibration),
        outputs_copied=any(window.copied for window in raw.windows),
        interrupted_rounds=sum(window.stolen_ns > 0 for window in raw.windows),
        late_rounds=sum(
            not window.on_time or (raw.gate == "gated" and not window.queued)
            for window in raw.windows
        ),
        samples_ns=samples,
        solo_samples_ns=solo_samples,
        clocks=clocks,
        raw=raw,
    )


def _net_ns(window: Window, hand_over_ns: float) -> float:
    return (window.elapsed_ns + window.stolen_ns - hand_over_ns) / window.calls


def _hand_over_ns(window: Window, calibration: Calibration) -> float:
    """What is subtracted from a window.

    Events around a batch leave out its edges: the last launch's latency, and the writes that are
    still in the cache. Over a full batch that is little. Over a short one it would reward a
    submission for forcing short batches, so there the edge is charged.
    """
    launches = window.calls if window.queued and window.calls > 1 else 0
    full_ns = _full_batch_ns(window, calibration) + launches * (calibration.launch_offset_ns or 0)
    target_ns = SHORT_WINDOW_SHARE * TRAITS[calibration.device].target_window_ns
    full_batch = min(math.ceil(target_ns / max(_net_ns(window, full_ns), 1.0)), MAX_CALLS)
    return full_ns - max(0.0, 1 - window.calls / full_batch) * _edge_ns(window, calibration)


def _full_batch_ns(window: Window, calibration: Calibration, parts: int = 1) -> float:
    churn = min(1.0, window.moved_bytes / parts / calibration.heavy_bytes)
    return calibration.light_ns + churn * (calibration.heavy_ns - calibration.light_ns)


def _edge_ns(window: Window, calibration: Calibration, parts: int = 1) -> float:
    beyond_empty = _full_batch_ns(window, calibration, parts) - calibration.empty_ns
    return max(0.0, beyond_empty) + calibration.launch_gap_ns
