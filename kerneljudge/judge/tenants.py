"""Another process on the GPU can lengthen the hand-over, which is subtracted from every window."""

from dataclasses import replace

from kerneljudge.faults import Fault, MachineFault
from kerneljudge.judge.calibration import ShortWindow
from kerneljudge.judge.record import Notice, Timing
from kerneljudge.judge.seat import Seat


def blame(fault: ShortWindow, seat: Seat) -> Fault:
    """A tenant that is merely there excuses nothing: a second calibration must explain the time."""
    used = seat.hand_over
    assert used
    try:
        repeated = seat.recalibrate()
    except MachineFault as refusal:
        return MachineFault(refusal.reason, refusal.message, fault.message)
    excess_ns = max(
        used.empty_ns - repeated.empty_ns,
        used.light_ns - repeated.light_ns,
        used.heavy_ns - repeated.heavy_ns,
    )
    if excess_ns < fault.missing_ns:
        return fault
    return MachineFault(
        "sharing",
        f"handing the GPU over took {excess_ns / 1e3:.0f} µs longer when the clock was calibrated "
        "than it does now, so this run's times are too low. Another program was probably using "
        "the GPU; judge this again on an idle one.",
        fault.message,
    )


def report(timing: Timing, notices: list[Notice], tenants: int) -> tuple[Timing, list[Notice]]:
    """Adds the `tenants` that were counted at the calibration."""
    if not tenants:
        return timing, notices
    if clocks := timing.clocks:
        most = max(tenants, clocks.other_processes or 0)
        timing = replace(timing, clocks=replace(clocks, other_processes=most))
    who = "another process" if tenants == 1 else f"{tenants} other processes"
    shared = Notice(
        "shared-gpu",
        f"{who} had a context on this GPU while the clock was calibrated, "
        "so the score may be too low or too high",
    )
    return timing, [each for each in notices if each.code != shared.code] + [shared]
