"""Tests the outside clock with trusted work, before the worker imports the submission."""

import statistics

import torch

from kerneljudge.errors import MachineFault, Reason
from kerneljudge.judge.session import Round, Session
from kerneljudge.judge.timing.scoring import CALIBRATION_ROUNDS
from kerneljudge.judge.timing.statistics import robust_spread
from kerneljudge.results import Calibration
from kerneljudge.wire.inputs import Packed, pack
from kerneljudge.wire.messages import Probe, RoundOptions

_BATCH = 8
_ATTEMPTS = 3
_SMALL_BYTES = 4096
_STEADY_SPREAD_NS = 15e3
_LONGEST_HAND_OVER_NS = 1.5e6  # another tenant adds a whole time slice
_LAUNCHES = 32
_CREDIBLE_OFFSET_NS = 500.0  # beyond it, one of the two readings was disturbed
_CPU_COLD_START_NS = 1e6  # a lone call also wakes threads and fills caches that the probe does not
_CREDIBLE_SHARE = 0.9  # a window that skipped one of the two context switches has a half


def check_sharing(session: Session) -> None:
    _Probe(session, _SMALL_BYTES, 1).check()


def calibrate(session: Session) -> Calibration:
    return _calibrate_gpu(session) if session.device.has_queue else _calibrate_cpu(session)


def _calibrate_gpu(session: Session) -> Calibration:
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
        raise MachineFault(
            Reason.SHARING, "two processes ran on the GPU at once, as they do under MPS"
        )
    cache = session.device.cache_bytes
    heavy = statistics.median(_Probe(session, cache // 4, _BATCH).overheads())
    alone, in_a_row = (
        (statistics.median(_Probe(session, _SMALL_BYTES, calls, "plain").overheads()) - empty)
        / calls
        for calls in (1, _LAUNCHES)
    )
    gap = max(0.0, in_a_row - alone)
    return Calibration(
        "cuda", empty, light, heavy, 2 * cache, spread, _CREDIBLE_SHARE * empty, gap, 0.0, offset
    )


def _launch_offset(session: Session) -> float | None:
    for _ in range(_ATTEMPTS):
        offset = session.launch_ns() - session.device.standard_launch_ns()
        if abs(offset) < _CREDIBLE_OFFSET_NS:
            return offset
    return None


def _shared_gpu(hand_over_ns: float, spread_ns: float) -> MachineFault:
    return MachineFault(
        Reason.SHARING,
        f"handing the GPU over takes {hand_over_ns / 1e3:.0f} ± {spread_ns / 1e3:.0f} µs, which is "
        "too long or unsteady: another program is probably using it",
    )


def _calibrate_cpu(session: Session) -> Calibration:
    """Waking a process has a floor and a long tail. Only the floor is safe to subtract."""
    batch, solo = _Probe(session, _SMALL_BYTES, _BATCH), _Probe(session, _SMALL_BYTES, 1)
    overheads = batch.overheads() + solo.overheads()
    floor = min(overheads)
    gap = solo.call_ns() - batch.call_ns() + statistics.median(overheads) - floor
    return Calibration(
        "cpu",
        floor,
        floor,
        floor,
        1,
        robust_spread(overheads),
        0.0,
        0.0,
        max(_CPU_COLD_START_NS, gap),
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
        options = RoundOptions("live", not self._session.device.has_queue, self._work)
        round_ = self._session.run_round(self._packed, options)
        for data, output in zip(self._inputs, round_.tensors, strict=True):
            if not torch.equal(output, data + 1):
                raise MachineFault(
                    Reason.SHARING, "the judge and its worker don't see the same memory"
                )
        return round_

    def overheads(self, rounds: int = CALIBRATION_ROUNDS) -> list[float]:
        """The judge's reading less the worker's own, which can still be believed."""
        gated = self._session.device.has_queue
        options = RoundOptions(
            "gated" if gated else "live", self.check().outputs.copied, self._work
        )
        readings = [self._reading(options) for _ in range(rounds + 1)][1:]
        self._inside = [inside for _, inside in readings]
        return [outside - inside for outside, inside in readings]

    def call_ns(self) -> float:
        return statistics.median(self._inside) / len(self._inputs)

    def _reading(self, options: RoundOptions) -> tuple[float, float]:
        round_ = self._session.run_round(self._packed, options)
        return round_.window.elapsed_ns, round_.findings.fields.get("inside_ns", 0.0)
