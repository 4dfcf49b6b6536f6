"""What follows when another process was on the GPU while the clock was calibrated.

It may have lengthened the hand-over, which is subtracted from every window. The count comes from
before the submission was imported, so a submission can't raise it with processes of its own.
"""

from dataclasses import replace

from kerneljudge.faults import Fault, MachineFault
from kerneljudge.judge.calibration import ShortWindow
from kerneljudge.judge.record import Notice, Timing


def blame(fault: ShortWindow, tenants: int) -> Fault:
    if not tenants:
        return fault
    return MachineFault(
        "sharing",
        f"{_seen(tenants)}, and a round then took less time than that calibration allows. "
        "Judge this again on a GPU that nothing else is using.",
    )


def report(timing: Timing, notices: list[Notice], tenants: int) -> tuple[Timing, list[Notice]]:
    if not tenants:
        return timing, notices
    if clocks := timing.clocks:
        most = max(tenants, clocks.other_processes or 0)
        timing = replace(timing, clocks=replace(clocks, other_processes=most))
    shared = Notice("shared-gpu", f"{_seen(tenants)}, so the score may be too low or too high")
    return timing, [each for each in notices if each.code != shared.code] + [shared]


def _seen(tenants: int) -> str:
    who = "another process" if tenants == 1 else f"{tenants} other processes"
    return f"{who} had a context on this GPU while the clock was calibrated"
