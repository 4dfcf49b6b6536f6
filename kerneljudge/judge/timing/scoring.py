"""Raw windows and a calibration go in, and a timing comes out."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from kerneljudge.errors import Reason, SubmissionFault
from kerneljudge.judge.timing.statistics import midmean, robust_spread, summarise
from kerneljudge.judge.timing.traits import TRAITS
from kerneljudge.results import Calibration, Clocks, Method, RawTiming, Timing, Window
from kerneljudge.wire.messages import Gate

_CREDIBLE_ERRORS = 3
_CREDIBLE_SHARE = 0.9  # a window that skipped one of the two context switches has a half
_CREDIBLE_SPREADS = 8  # so many, since a spread from 40 windows may be half of the true one
_SPIKE_ERRORS = 2  # up to four equal spikes then count for nothing
SWITCHES = 2  # in a window, for the one that its control measures
# A submission can slow the control on purpose. So little is credited, and only if it is steady.
_LARGEST_DRIFT_NS, _CREDIBLE_DRIFT_NS, _STEADY_CONTROL_NS = 2e3, 10e3, 6e3
_SHORT_COLD_START = 1.1e3, 0.065  # on a GPU, short calls are allowed less: in ns, and a share
# A launch costs each worker its own amount, which is corrected only for a call's first. The host's
# time shows how many follow. It is the worker's word, so `ties` caps what the error can win.
_FIRST_LAUNCH_NS, _LAUNCH_SHARE_OF_HOST, _LAUNCH_SHARE = 40e3, 0.005, 0.025
_HOST_SPREAD = 0.5
_LIVE_START_NS = 20e3  # to learn that the GPU has come, launch from cold, and wait at the end
_TYPICAL_COLD_SHARE = 1 / 3  # of the most that is allowed


class ShortWindow(SubmissionFault):
    """Less time than the hand-over allows. It proves tampering only if the calibration is sound."""

    def __init__(self, message: str, missing_ns: float) -> None:
        super().__init__(Reason.TAMPERING, message)
        self.missing_ns = missing_ns  # the calibration would have to be at least this much too long


@dataclass(frozen=True)
class Drift:
    """How much longer the hand-over has become since the calibration."""

    ns: float = 0.0
    err_ns: float = 0.0
    uncredited_ns: float = 0.0


@dataclass(frozen=True)
class Bound:
    """What single calls say about a score: no honest call takes less than `least_ns`."""

    samples_ns: list[float]
    solo_ns: float
    least_ns: float
    err_ns: float
    slack_ns: float


def shortest_window_ns(hand_over_ns: float, spread_ns: float) -> float:
    """No honest window is shorter, on a card whose hand-over varies by this much."""
    return min(_CREDIBLE_SHARE * hand_over_ns, hand_over_ns - _CREDIBLE_SPREADS * spread_ns)


def sample_ns(window: Window, calibration: Calibration, drift_ns: float = 0.0) -> float:
    """The time per call."""
    launches = window.calls if window.queued else 0
    hand_over_ns = calibration.batch_ns + launches * (calibration.launch_offset_ns or 0.0)
    return (_charged_ns(window, calibration) - hand_over_ns - drift_ns) / window.calls


def between_runs_ns(time_ns: float, device: str, gate: str, host_ns: float | None = None) -> float:
    """How much this score differs from one worker to the next, however many rounds each has."""
    traits = TRAITS[device]
    share = math.hypot(traits.worker_offset_share, traits.speed_drift_share)
    if gate == Gate.LIVE:
        launching_ns = traits.host_drift_ns + traits.host_drift_share * time_ns
    else:
        later_ns = max(0.0, (host_ns or 0.0) - _FIRST_LAUNCH_NS)
        launching_ns = min(_LAUNCH_SHARE_OF_HOST * later_ns, _LAUNCH_SHARE * time_ns)
    return math.hypot(traits.worker_offset_ns, share * time_ns, launching_ns)


def is_paced_by_host(host_ns: float, call_ns: float) -> bool:
    """Whether most of a live call's time passes before it returns."""
    return 2 * host_ns > call_ns


def lasting_spread(device: str, gate: str) -> float:
    """The share of the rounds' spread that more rounds don't remove.

    A GPU's host is slow or fast for seconds at a time, as when its core is shared.
    """
    return _HOST_SPREAD if gate == Gate.LIVE and TRAITS[device].is_gpu else 0.0


def bound(windows: Sequence[Window], calibration: Calibration) -> Bound:
    """A few slow windows may be the machine's doing, and must not raise an honest score.

    Many are the submission's, as when some inputs take a slow path, and they do count.
    """
    drift = drift_in(windows, calibration)
    samples = [_charged_ns(each, calibration) - calibration.solo_ns - drift.ns for each in windows]
    if not TRAITS[calibration.device].has_queue:  # a wall clock's noise only adds time
        least = min(samples) - _cold_start_ns(min(samples), calibration)
        excused = max(window.excused_ns for window in windows)
        return Bound(samples, min(samples), least, 0.0, min(samples) - least + excused)
    whole = summarise(samples)
    solo = max(midmean(samples), whole.mean - _SPIKE_ERRORS * whole.err)
    error = math.hypot(robust_spread(samples) / len(samples) ** 0.5, drift.err_ns)
    cold = _cold_start_ns(solo, calibration)
    return Bound(samples, solo, solo - cold, error, cold + max(0.0, drift.ns))


def score(
    raw: RawTiming,
    *,
    method_reason: str = "",
    stop_reason: str = "",
    clocks: Clocks | None = None,
    host_ns: float | None = None,
) -> Timing:
    calibration, last = raw.calibration, raw.windows[-1]
    traits, drift = TRAITS[calibration.device], drift_in(raw.windows, calibration)
    samples = [sample_ns(window, calibration, drift.ns) for window in raw.windows]
    is_batched, has_floor = last.calls > 1, bool(raw.solo_windows)
    limit = bound(raw.solo_windows or raw.windows, calibration)
    if not is_batched and traits.has_queue:
        # A lone call starts cold. Without this, keeping one buffer would cost a kernel its rank.
        typical_ns = _TYPICAL_COLD_SHARE * (limit.solo_ns - limit.least_ns)
        typical_ns += _LIVE_START_NS * (has_floor and raw.gate == Gate.LIVE)
        samples = [sample - typical_ns for sample in samples]
    summary = summarise(samples)

    time = summary.mean
    error = math.hypot(summary.err, math.hypot(calibration.err_ns, drift.err_ns) / last.calls)
    if has_floor and limit.least_ns > time:
        time, error = limit.least_ns, math.hypot(limit.err_ns, calibration.err_ns)
    if time != summary.mean or not is_batched:
        error = math.hypot(error, traits.solo_offset_ns)
    # A few rounds can agree by chance, so their own error is not enough to accuse them.
    chance = _CREDIBLE_SPREADS * math.hypot(
        calibration.spread_ns / len(samples) ** 0.5, calibration.err_ns
    )
    if time < (
        least := -max(_CREDIBLE_ERRORS * error, chance, limit.slack_ns, traits.cold_start_ns)
    ):
        message = f"a call took {time / 1e3:.1f} µs: part of the hand-over was skipped"
        raise ShortWindow(message, min((least - summary.mean) * last.calls, least - limit.least_ns))
    lasting_ns = math.hypot(
        between_runs_ns(time, calibration.device, raw.gate, host_ns),
        lasting_spread(calibration.device, raw.gate) * summary.std,
    )
    return Timing(
        mean_ns=max(time, error),
        std_ns=summary.std,
        err_ns=math.hypot(error, lasting_ns),
        best_ns=min(samples),
        worst_ns=max(samples),
        method=Method(raw.gate) if is_batched else Method.SOLO,
        method_reason=method_reason,
        host_time_counted=raw.gate == Gate.LIVE,
        stop_reason=stop_reason,
        calls_per_round=last.calls,
        batched_ns=summary.mean if has_floor else None,
        solo_ns=limit.solo_ns if has_floor else summary.mean,
        slack_ns=limit.slack_ns,
        hand_over_ns=statistics.fmean(
            window.elapsed_ns + window.stolen_ns - sample * window.calls
            for window, sample in zip(raw.windows, samples, strict=True)
        ),
        outputs_copied=any(window.copied for window in raw.windows),
        interrupted_rounds=sum(window.stolen_ns > 0 for window in raw.windows),
        late_rounds=sum(
            not window.on_time or (raw.gate == Gate.GATED and not window.queued)
            for window in raw.windows
        ),
        samples_ns=samples,
        solo_samples_ns=limit.samples_ns if has_floor else [],
        clocks=clocks,
        host_ns=host_ns,
        raw=raw,
    )


def _charged_ns(window: Window, calibration: Calibration) -> float:
    if window.elapsed_ns < calibration.shortest_window_ns:
        raise ShortWindow(
            f"the worker signalled done after {window.elapsed_ns / 1e3:.0f} µs, and merely "
            f"handing it the GPU takes {calibration.batch_ns / 1e3:.0f} µs",
            calibration.shortest_window_ns - window.elapsed_ns,
        )
    return window.elapsed_ns + window.stolen_ns


def drift_in(windows: Sequence[Window], calibration: Calibration) -> Drift:
    if not calibration.control_ns:
        return Drift()
    changes = [SWITCHES * (window.control_ns - calibration.control_ns) for window in windows]
    typical, spread = midmean(changes), robust_spread(changes)
    if typical > _CREDIBLE_DRIFT_NS or spread > _STEADY_CONTROL_NS:
        return Drift(min(typical, 0.0), _LARGEST_DRIFT_NS, max(0.0, typical))
    credited = min(typical, _LARGEST_DRIFT_NS)
    error = math.hypot(spread / len(changes) ** 0.5, typical - credited)
    return Drift(credited, min(error, _LARGEST_DRIFT_NS), typical - credited)


def _cold_start_ns(solo_ns: float, calibration: Calibration) -> float:
    """The most that an honest call is taken to gain from being in a batch."""
    traits, solo_ns = TRAITS[calibration.device], max(0.0, solo_ns)
    allowed = traits.cold_start_ns + traits.cold_start_share * solo_ns
    if not traits.has_queue:
        return allowed + calibration.spread_ns
    return min(allowed, _SHORT_COLD_START[0] + _SHORT_COLD_START[1] * solo_ns)
