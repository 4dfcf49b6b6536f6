"""Tests the outside clock with trusted work, before the worker imports the submission."""

import statistics
from dataclasses import dataclass

import torch

from kerneljudge.faults import MachineFault, SubmissionFault
from kerneljudge.judge.session import Round, Session
from kerneljudge.judge.statistics import robust_spread
from kerneljudge.wire.inputs import Packed, pack
from kerneljudge.wire.messages import Probe, Style

_ROUNDS = 11
_BATCH = 8
_ATTEMPTS = 3
_SMALL_BYTES = 4096
_STEADY_SPREAD_NS = 15e3
_LONGEST_HAND_OVER_NS = 1.5e6  # another tenant adds a whole time slice
_LAUNCHES = 32
_CREDIBLE_OFFSET_NS = 500.0  # beyond it, one of the two readings was disturbed
_CPU_COLD_START_NS = 1e6  # a lone call also wakes threads and fills caches that the probe does not
_CREDIBLE_SHARE = 0.9  # a window that skipped one of the two context switches has a half


class ShortWindow(SubmissionFault):
    """Less time than the hand-over allows. It proves tampering only if the calibration is sound."""

    def __init__(self, message: str, missing_ns: float) -> None:
        super().__init__("tampering", message)
        self.missing_ns = missing_ns  # the calibration would have to be at least this much too long


@dataclass(frozen=True)
class HandOver:
    """What the judge's clock reads beyond the worker's own work.

    Events around a batch leave out its edges: the last launch's latency, and the writes that are
    still in the cache. Spread over a full batch that is little. Over a short one it would be a
    reward for forcing short batches, so there the edge is charged.
    """

    empty_ns: float  # a round with no call
    light_ns: float  # beyond events around a call that touches little memory
    heavy_ns: float  # beyond events around calls that churn the cache
    heavy_bytes: int
    spread_ns: float
    shortest_window_ns: float
    launch_gap_ns: float  # how much longer a tiny call takes behind another than alone
    solo_gap_ns: float  # how much longer than that edge a trusted call takes alone
    launch_offset_ns: float | None = None  # how much more a call costs this worker than is standard

    @property
    def uncertainty_ns(self) -> float:
        return abs(self.heavy_ns - self.light_ns) / 4 + self.spread_ns / _ROUNDS**0.5

    def for_full_batch(self, played: Round) -> float:
        churn = min(1.0, (played.input_bytes + played.outputs.size) / self.heavy_bytes)
        return self.light_ns + churn * (self.heavy_ns - self.light_ns)

    def edge_ns(self, played: Round) -> float:
        return max(0.0, self.for_full_batch(played) - self.empty_ns) + self.launch_gap_ns

    def of(self, played: Round, full_batch: int) -> float:
        shortfall = max(0.0, 1 - played.calls / full_batch)
        launches = played.calls if played.queued and played.calls > 1 else 0
        offset = launches * (self.launch_offset_ns or 0.0)
        return self.for_full_batch(played) - shortfall * self.edge_ns(played) + offset

    def sample_ns(self, played: Round, full_batch: int = 1) -> float:
        window = played.window
        if window.elapsed_ns < self.shortest_window_ns:
            raise ShortWindow(
                f"the worker signalled done after {window.elapsed_ns / 1e3:.0f} µs, and merely "
                f"handing it the GPU takes {self.empty_ns / 1e3:.0f} µs",
                self.shortest_window_ns - window.elapsed_ns,
            )
        return (window.elapsed_ns + window.stolen_ns - self.of(played, full_batch)) / played.calls


def check_sharing(session: Session) -> None:
    _Probe(session, _SMALL_BYTES, 1).check()


def calibrate(session: Session) -> HandOver:
    return _calibrate_gpu(session) if session.device.has_queue else _calibrate_cpu(session)


def _calibrate_gpu(session: Session) -> HandOver:
    offset = _launch_offset(session)  # first, in case the streams that it uses move the hand-over
    light = statistics.median(_Probe(session, _SMALL_BYTES, 1).overheads())
    for _ in range(_ATTEMPTS):
        readings = _Probe(session, 0, 0, "plain").overheads()
        empty, spread = statistics.median(readings), robust_spread(readings)
        if spread < _STEADY_SPREAD_NS and abs(light - empty) < _STEADY_SPREAD_NS:
            break
        light = statistics.median(_Probe(session, _SMALL_BYTES, 1).overheads())
    else:
        raise _shared_gpu(empty, max(spread, abs(light - empty)))
    if empty > _LONGEST_HAND_OVER_NS:
        raise _shared_gpu(empty, spread)
    if statistics.median(_Probe(session, _SMALL_BYTES, 1, "linger").overheads(3)) < 0:
        raise MachineFault("sharing", "two processes ran on the GPU at once, as they do under MPS")
    cache = session.device.cache_bytes
    heavy = statistics.median(_Probe(session, cache // 4, _BATCH).overheads())
    alone, in_a_row = (
        (statistics.median(_Probe(session, _SMALL_BYTES, calls, "plain").overheads()) - empty)
        / calls
        for calls in (1, _LAUNCHES)
    )
    gap = max(0.0, in_a_row - alone)
    return HandOver(
        empty, light, heavy, 2 * cache, spread, _CREDIBLE_SHARE * empty, gap, 0.0, offset
    )


def _launch_offset(session: Session) -> float | None:
    for _ in range(_ATTEMPTS):
        offset = session.launch_ns() - session.device.standard_launch_ns()
        if abs(offset) < _CREDIBLE_OFFSET_NS:
            return offset
    return None


def _shared_gpu(hand_over_ns: float, spread_ns: float) -> MachineFault:
    return MachineFault(
        "sharing",
        f"handing the GPU over takes {hand_over_ns / 1e3:.0f} ± {spread_ns / 1e3:.0f} µs, which is "
        "too long or unsteady: another program is probably using it",
    )


def _calibrate_cpu(session: Session) -> HandOver:
    """Waking a process has a floor and a long tail. Only the floor is safe to subtract."""
    batch, solo = _Probe(session, _SMALL_BYTES, _BATCH), _Probe(session, _SMALL_BYTES, 1)
    overheads = batch.overheads() + solo.overheads()
    floor = min(overheads)
    gap = solo.call_ns() - batch.call_ns() + statistics.median(overheads) - floor
    return HandOver(
        floor, floor, floor, 1, robust_spread(overheads), 0.0, 0.0, max(_CPU_COLD_START_NS, gap)
    )


class _Probe:
    def __init__(self, session: Session, size: int, calls: int, work: Probe = "add") -> None:
        where = session.device.device
        self._session = session
        self._inputs = [
            torch.rand(size // 4, dtype=torch.float32, device=where) for _ in range(calls)
        ]
        self._packed: list[Packed] = [pack(data) for data in self._inputs]
        self._work = work
        self._inside: list[float] = []

    def check(self) -> Round:
        """One round whose answer is known."""
        style = Style("live", not self._session.device.has_queue, self._work)
        played = self._session.play(self._packed, style)
        for data, output in zip(self._inputs, played.window.tensors, strict=True):
            if not torch.equal(output, data + 1):
                raise MachineFault("sharing", "the judge and its worker don't see the same memory")
        return played

    def overheads(self, rounds: int = _ROUNDS) -> list[float]:
        """The judge's reading less the worker's own, which can still be believed."""
        gated = self._session.device.has_queue
        style = Style("gated" if gated else "live", self.check().outputs.copied, self._work)
        readings = [self._reading(style) for _ in range(rounds + 1)][1:]
        self._inside = [inside for _, inside in readings]
        return [outside - inside for outside, inside in readings]

    def call_ns(self) -> float:
        return statistics.median(self._inside) / len(self._inputs)

    def _reading(self, style: Style) -> tuple[float, float]:
        played = self._session.play(self._packed, style)
        return played.window.elapsed_ns, played.findings.fields.get("inside_ns", 0.0)
