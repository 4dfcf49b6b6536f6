"""Plays the cases that passed again, with the worker under compute-sanitizer's memcheck."""

import contextlib
import os
import shutil
from dataclasses import replace

from kerneljudge.faults import MachineFault, SubmissionFault
from kerneljudge.judge.entrant import Entrant
from kerneljudge.judge.seat import Seat
from kerneljudge.judge.trial import Trial, WrongAnswer
from kerneljudge.problem.cases import Case
from kerneljudge.workbench.audit.stage import NOTHING_PASSED, NotApplicable, Stage

_TOOL = "compute-sanitizer"
_MARK = "========= "
_CHATTER = ("COMPUTE-SANITIZER", "ERROR SUMMARY", "Target application", "Error: process")


def sanitizer(stage: Stage) -> None:
    shared = stage.audit
    cases = [start.case for group in shared.starting_points() for start in group]
    cases += shared.passed_edges
    if not cases:
        raise NotApplicable(NOTHING_PASSED)
    device = shared.seat.device_info()
    if not device or device.kind != "cuda":
        raise NotApplicable(f"{_TOOL} checks only GPUs, and this ran on the CPU")
    entrant = Entrant(replace(shared.job, sanitizer=_find_tool()))
    shared.seat.vacate()
    seat = shared.seat.beside(entrant, shared.ledger)
    with contextlib.closing(entrant.pool), contextlib.ExitStack() as cleanup:
        cleanup.callback(seat.vacate)
        for case in cases:
            with stage.attempt(case, more_to_come=False):
                _play(stage, seat, case)
            if stage.failed:  # each further case would need a new worker, to show the same fault
                return


def _play(stage: Stage, seat: Seat, case: Case) -> None:
    shared = stage.audit
    trial = Trial(shared.problem, case, seat, shared.ledger)
    try:
        trial.play([shared.draw(case)], "open", copy_outputs=True, apart=True)
    except SubmissionFault as fault:
        if isinstance(fault, WrongAnswer) or not hasattr(trial, "session"):
            raise
        if report := findings(trial.session.worker.last_output()):
            raise SubmissionFault("memory-error", f"{_TOOL}: {report}") from None
        raise


def findings(output: str) -> str:
    lines = (line.removeprefix(_MARK) for line in output.splitlines() if line.startswith(_MARK))
    return "\n".join(line for line in lines if not line.startswith(_CHATTER)).strip()


def _find_tool() -> str:
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    if tool := shutil.which(_TOOL) or shutil.which(_TOOL, path=f"{toolkit}/bin"):
        return os.path.abspath(tool)
    raise MachineFault("device", f"{_TOOL} is not on PATH. Install the CUDA toolkit.")
