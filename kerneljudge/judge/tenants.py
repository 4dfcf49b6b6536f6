"""Another process on the GPU can lengthen the hand-over, which is subtracted from every window."""

from dataclasses import replace

from kerneljudge.faults import Fault, MachineFault
from kerneljudge.judge.calibration import HandOver, ShortWindow
from kerneljudge.judge.record import Notice, Timing

_WORKERS_DIFFER_BY = 0.02  # too tight a limit only gets a cheat judged once more


def blame(fault: ShortWindow, used: HandOver, repeated: HandOver) -> Fault:
    """A tenant that is merely there excuses nothing: the first calibration must prove too long."""
    for name in ("empty_ns", "light_ns", "heavy_ns"):
        first, second = getattr(used, name), getattr(repeated, name)
        if first > (1 + _WORKERS_DIFFER_BY) * second:
            return MachineFault(
                "sharing",
                f"handing the GPU over took {first / 1e3:.0f} µs when the clock was calibrated, "
                f"and now takes {second / 1e3:.0f} µs: another program was probably using it. "
                "Judge this again on an idle GPU.",
            )
    return fault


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
