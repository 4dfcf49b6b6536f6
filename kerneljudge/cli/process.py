"""How both entry points start and end: signals and exit codes."""

import os
import signal
import sys
from typing import NoReturn

from kerneljudge.faults import Owner
from kerneljudge.judge.record import Failure

PASSED = 0
IMPORT_FAILED = 1
USAGE = 2
DEVICE_FAILED = 110
NO_DESCRIPTOR = 111
CASE_FAILED = 112
PROBLEM_BROKEN = 113

_INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_received: list[int] = []


def become_judge() -> None:
    """Call it before torch is imported."""
    # The judge's idle threads would spin on the cores that a CPU submission is timed on.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    for number in _INTERRUPTS:
        if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # nohup
            signal.signal(number, _interrupt)


def _interrupt(number: int, _: object) -> None:
    _received.append(number)
    for each in _INTERRUPTS:
        signal.signal(each, signal.SIG_DFL)  # a second one ends us at once; the keeper tidies up
    raise KeyboardInterrupt


def exit_code(failure: Failure | None) -> int:
    if failure is None:
        return PASSED
    if failure.reason == "interrupted":
        return 128 + (_received[0] if _received else signal.SIGINT)
    if failure.reason == "usage":
        return USAGE
    if failure.owner == Owner.SUBMISSION:
        return IMPORT_FAILED if failure.reason == "import-error" else CASE_FAILED
    return PROBLEM_BROKEN if failure.owner == Owner.PROBLEM else DEVICE_FAILED


def leave(code: int) -> NoReturn:
    """Skips the interpreter's teardown, which takes most of a second once torch is loaded."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code)
