"""Tests the outside clock with trusted work, before the worker imports the submission."""

import statistics
from dataclasses import dataclass

import torch

from kerneljudge.faults import MachineFault, SubmissionFault
from kerneljudge.judge.session import Round, Session
from kerneljudge.judge.statistics import robust_spread
from kerneljudge.wire.inputs import Packed, pack
from kerneljudge.wire.messages import Probe, Style

_ROUNDS = 15
_BATCH = 8
_ATTEMPTS = 3
_SMALL_BYTES = 4096
_STEADY_SPREAD_NS = 15e3
_LONGEST_HAND_OVER_NS = 1.5e6  # another tenant adds a whole time slice
_CREDIBLE_SHARE = 0.75  # a window that skipped one of the two context switches has a half


@dataclass(frozen=True)
class HandOver:
    """What the judge's clock reads beyond the worker's own work."""

    light_ns: float
    heavy_ns: float  # once the worker has churned the cache, switching takes longer
    heavy_bytes: int
    spread_ns: float
    shortest_window_ns: float
    solo_gap_ns: float  # how much longer a trusted call takes alone than in a batch

    @property
    def uncertainty_ns(self) -> float:
        return abs(self.heavy_ns - self.light_ns) / 4 + self.spread_ns / _ROUNDS**0.5

    def of(self, played: Round) -> float:
        churn = min(1.0, (played.input_bytes + played.outputs.size) / self.heavy_bytes)
        return self.light_ns + churn * (self.heavy_ns - self.light_ns)

    def sample_ns(self, played: Round) -> float:
        window = played.window
        if window.elapsed_ns < self.shortest_window_ns:
            raise SubmissionFault(
                "tampering",
                f"the worker signalled done after {window.elapsed_ns / 1e3:.0f} µs, and merely "
                f"handing it the GPU takes {self.light_ns / 1e3:.0f} µs",
            )
        return (window.elapsed_ns + window.stolen_ns - self.of(played)) / played.calls


def check_sharing(session: Session) -> None:
    """One round whose answer is known."""
    _Probe(session, _SMALL_BYTES, 1).play()


def calibrate(session: Session) -> HandOver:
    if not session.device.has_queue:
        return _calibrate_cpu(session)
    for _ in range(_ATTEMPTS):
        light = _Probe(session, _SMALL_BYTES, 1).overheads()
        middle, spread = statistics.median(light), robust_spread(light)
        if spread < _STEADY_SPREAD_NS and middle < _LONGEST_HAND_OVER_NS:
            break
    else:
        raise MachineFault(
            "sharing",
            f"handing the GPU over takes {middle / 1e3:.0f} ± {spread / 1e3:.0f} µs, which is too "
            "long or unsteady: another program is probably using it",
        )
    if statistics.median(_Probe(session, _SMALL_BYTES, 1, "linger").overheads(3)) < 0:
        raise MachineFault("sharing", "two processes ran on the GPU at once, as they do under MPS")
    cache = session.device.cache_bytes
    batch, solo = _Probe(session, cache // 4, _BATCH), _Probe(session, cache // 4, 1)
    heavy = statistics.median(batch.overheads())
    solo.overheads(5)
    gap = solo.call_ns() - batch.call_ns()
    return HandOver(middle, heavy, 2 * cache, spread, _CREDIBLE_SHARE * middle, max(0.0, gap))


def _calibrate_cpu(session: Session) -> HandOver:
    """Waking a process has a floor and a long tail. Only the floor is safe to subtract."""
    batch, solo = _Probe(session, _SMALL_BYTES, _BATCH), _Probe(session, _SMALL_BYTES, 1)
    overheads = batch.overheads(5) + solo.overheads()
    floor = min(overheads)
    gap = solo.call_ns() - batch.call_ns() + statistics.median(overheads) - floor
    return HandOver(floor, floor, 1, robust_spread(overheads), 0.0, max(0.0, gap))


class _Probe:
    def __init__(self, session: Session, size: int, calls: int, work: Probe = "add") -> None:
        device = session.device
        self._session = session
        self._inputs = [
            torch.rand(size // 4, dtype=torch.float32, device=device.device) for _ in range(calls)
        ]
        self._work = work
        self._inside: list[float] = []

    def play(self) -> Round:
        device = self._session.device
        style = Style("live", not device.has_queue, self._work)
        played = self._session.play([pack(data) for data in self._inputs], style)
        if not torch.equal(played.window.tensors[-1], self._inputs[-1] + 1):
            raise MachineFault("sharing", "the judge and its worker do not see the same memory")
        return played

    def overheads(self, rounds: int = _ROUNDS) -> list[float]:
        """The judge's reading less the worker's own, which can still be believed."""
        device = self._session.device
        copied = self.play().outputs.copied
        style = Style("gated" if device.has_queue else "live", copied, self._work)
        packed = [pack(data) for data in self._inputs]
        played = [self._reading(packed, style) for _ in range(rounds + 1)][1:]
        self._inside = [inside for _, inside in played]
        return [outside - inside for outside, inside in played]

    def call_ns(self) -> float:
        return statistics.median(self._inside) / len(self._inputs)

    def _reading(self, packed: list[Packed], style: Style) -> tuple[float, float]:
        played = self._session.play(packed, style)
        return played.window.elapsed_ns, played.findings.fields["inside_ns"]
