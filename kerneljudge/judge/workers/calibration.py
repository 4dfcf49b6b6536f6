"""Measures the hand-over with trusted calls, before the worker imports the submission."""

import math
import statistics

import torch

from kerneljudge.errors import Disturbance, MachineFault, Reason, SubmissionFault
from kerneljudge.judge.devices.wall_gpu import WallGpuDevice
from kerneljudge.judge.timing.scoring import SWITCHES, shortest_window_ns
from kerneljudge.judge.timing.statistics import midmean, robust_spread
from kerneljudge.judge.workers import wall_calibration
from kerneljudge.judge.workers.session import Session
from kerneljudge.results import Calibration, Window
from kerneljudge.wire.inputs import pack
from kerneljudge.wire.messages import Gate, Probe, RoundOptions

_SMALL_ROUNDS, _LARGE_ROUNDS = 16, 5
_SOLO_ROUNDS = 24
_CPU_ROUNDS = 16
_LONGEST_WAKING_NS = 250e3  # any more is a wait for a busy core, which later rounds may not have
_SMALL_BATCH, _LARGE_BATCH = 2, 32
_ATTEMPTS = 3
_PROBE_FLOATS = 1024
_STEADY_SPREAD_NS = 15e3
_QUIET_SPREAD_NS = 1e3  # then half the rounds give the hand-over to 0.2 µs of what all would
_LONGEST_HAND_OVER_NS = 1.5e6  # another tenant adds a whole time slice
_SHORTEST_LINGER_NS = 200e3
_CREDIBLE_OFFSET_NS = 500.0  # beyond it, one of the two readings was disturbed


def check_sharing(session: Session) -> None:
    """Under the wall clock, a GPU that shares no memory has its tensors staged on the host."""
    if isinstance(device := session.device, WallGpuDevice):
        try:
            device.shares_memory = True
            for _ in range(2):  # the first round's output is staged
                _run_known_round(session)
            return
        except (MachineFault, RuntimeError) as error:
            if isinstance(error, torch.OutOfMemoryError):
                raise
            device.shares_memory = session.has_failed = False
            session.trim()
    _run_known_round(session)


def _run_known_round(session: Session) -> None:
    data = torch.rand(_PROBE_FLOATS, dtype=torch.float32, device=session.device.device)
    options = RoundOptions(Gate.LIVE, not session.device.is_gpu, "add")
    try:
        (output,) = session.run_round([pack(data)], options).tensors
    except SubmissionFault as fault:
        if fault.reason != Reason.BAD_OUTPUT:
            raise
        raise MachineFault(Reason.SHARING, fault.message) from None  # the kernel is our own
    if not torch.equal(output, data + 1):
        raise MachineFault(Reason.SHARING, "the judge and its worker don't see the same memory")


def calibrate(session: Session) -> Calibration:
    check_sharing(session)
    if isinstance(session.device, WallGpuDevice):
        return wall_calibration.calibrate(session, session.device)
    return _calibrate_gpu(session) if session.device.is_gpu else _calibrate_cpu(session)


def _calibrate_gpu(session: Session) -> Calibration:
    offset = _launch_offset(session)  # first, in case the streams that it uses move the hand-over
    session.device.use_precise_clock()
    smalls = _steady_batches(session)
    small = midmean(smalls)
    large = midmean(_times(_windows(session, "spin", _LARGE_BATCH, _LARGE_ROUNDS)))
    call_ns = (large - small) / (_LARGE_BATCH - _SMALL_BATCH)
    batch_ns = small - _SMALL_BATCH * call_ns
    if midmean(_times(_windows(session, "linger", 1, 3))) < batch_ns + _SHORTEST_LINGER_NS:
        raise MachineFault(Reason.SHARING, "two processes ran on the GPU at once, as under MPS")

    # The floor under a score is held to the quickest way of ending a window, so no trick beats it.
    solo = _windows(session, "spin", 1, _SOLO_ROUNDS, early_done=True)
    if midmean(_times(solo)) < shortest_window_ns(batch_ns, 0.0):  # here, that way skips the call
        solo = _windows(session, "spin", 1, _SOLO_ROUNDS)
    lone = midmean(_times(solo))
    spread = robust_spread(
        [each - small for each in smalls] + [each - lone for each in _times(solo)]
    )
    controls = [window.control_ns for window in solo]
    fewest = min(len(smalls), len(solo))
    return Calibration(
        device="cuda",
        batch_ns=batch_ns,
        solo_ns=lone - (call_ns - (offset or 0.0)),
        spread_ns=spread,
        err_ns=math.hypot(spread, SWITCHES * robust_spread(controls)) / fewest**0.5,
        shortest_window_ns=shortest_window_ns(batch_ns, spread),
        control_ns=midmean(controls),
        launch_offset_ns=offset,
    )


def _steady_batches(session: Session) -> list[float]:
    """The windows of small batches."""
    for _ in range(_ATTEMPTS):
        windows = _windows(session, "spin", _SMALL_BATCH, _SMALL_ROUNDS)
        # A tenant's turn may always come after the window, where only the control shows it.
        typical = midmean([window.elapsed_ns + window.control_ns for window in windows])
        spread = robust_spread(_times(windows))
        if spread < _STEADY_SPREAD_NS and typical < _LONGEST_HAND_OVER_NS:
            return _times(windows)
    raise Disturbance(
        Reason.SHARING,
        f"handing the GPU over takes {typical / 1e3:.0f} ± {spread / 1e3:.0f} µs, which is "
        "too long or unsteady: another program is probably using it",
    )


def _launch_offset(session: Session) -> float | None:
    for _ in range(_ATTEMPTS):
        offset = session.launch_ns() - session.device.standard_launch_ns()
        if abs(offset) < _CREDIBLE_OFFSET_NS:
            return offset
    return None


def _calibrate_cpu(session: Session) -> Calibration:
    """Waking a process has a floor and a long tail. Only the floor is safe to subtract."""
    packed = [pack(torch.zeros(_PROBE_FLOATS, dtype=torch.float32, device="cpu"))]
    options = RoundOptions(copy_outputs=True, probe="spin")
    _, *rounds = (session.run_round(packed, options) for _ in range(1 + _CPU_ROUNDS))
    overheads = [each.window.elapsed_ns - (each.host_ns or 0) for each in rounds]
    least, second, *_ = sorted(overheads)
    floor = min(least, _LONGEST_WAKING_NS)
    tail = statistics.median(overheads) - floor
    return Calibration(
        "cpu", floor, floor, spread_ns=tail, err_ns=second - least, shortest_window_ns=0.0
    )


def _windows(
    session: Session, work: Probe, calls: int, count: int, *, early_done: bool = False
) -> list[Window]:
    inputs = torch.zeros(calls, _PROBE_FLOATS, dtype=torch.float32, device=session.device.device)
    packed = [pack(data.clone()) for data in inputs]
    options = RoundOptions(Gate.GATED, probe=work, early_done=early_done)
    windows: list[Window] = []
    for _ in range(count):
        windows.append(session.run_round(packed, options).window)
        if len(windows) == count // 2 + 1 and _is_quiet(windows):
            break
    return windows


def _is_quiet(windows: list[Window]) -> bool:
    controls = [window.control_ns for window in windows]
    return max(map(statistics.stdev, (_times(windows), controls))) < _QUIET_SPREAD_NS


def _times(windows: list[Window]) -> list[float]:
    return [window.elapsed_ns for window in windows]
