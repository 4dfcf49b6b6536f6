"""Another process on the GPU can lengthen the hand-over, which is subtracted from every window."""

import contextlib
from collections.abc import Iterator

from kerneljudge.faults import Fault, MachineFault
from kerneljudge.judge.calibration import ShortWindow
from kerneljudge.judge.record import Notice
from kerneljudge.judge.seat import Seat

_HINT = (
    "Another process had a context on this GPU. Unless the submission started it, "
    "judge this again on an idle GPU before relying on the verdict."
)


class SpoiledCalibration(MachineFault):
    """Unlike a worker that could not start, it puts earlier times in doubt."""


def census(seat: Seat) -> tuple[int | None, list[Notice]]:
    """The most that were counted, at the calibration or now, and the warning for them."""
    now, earlier = seat.count_tenants(), seat.tenants_at_calibration
    if earlier:
        who = "another process" if earlier == 1 else f"{earlier} other processes"
        message = (
            f"{who} had a context on this GPU while the clock was calibrated, "
            "so the score may be too low or too high"
        )
    elif now:
        message = f"other processes with a context on this GPU: {now}"
    else:
        return now, []
    return max(earlier, now or 0), [Notice("shared-gpu", message)]


def hint(reason: str, seat: Seat) -> str:
    is_doubtful = reason == "tampering" and census(seat)[0]
    return _HINT if is_doubtful else ""


@contextlib.contextmanager
def doubting_calibration(seat: Seat) -> Iterator[None]:
    """A short window is the submission's fault only once the calibration has been repeated."""
    try:
        yield
    except ShortWindow as fault:
        raise _blame(fault, seat) from None


def _blame(fault: ShortWindow, seat: Seat) -> Fault:
    """A tenant that is merely there excuses nothing: a second calibration must explain the time."""
    used = seat.hand_over
    assert used
    try:
        repeated = seat.recalibrate()
    except MachineFault as refusal:
        return SpoiledCalibration(refusal.reason, refusal.message, fault.message)
    excess_ns = max(
        used.empty_ns - repeated.empty_ns,
        used.light_ns - repeated.light_ns,
        used.heavy_ns - repeated.heavy_ns,
    )
    if excess_ns < fault.missing_ns:
        return fault
    return SpoiledCalibration(
        "sharing",
        f"handing the GPU over took {excess_ns / 1e3:.0f} µs longer when the clock was calibrated "
        "than it does now, so the resulting times are too low. Another program was probably "
        "using the GPU; judge this again on an idle one.",
        fault.message,
    )
