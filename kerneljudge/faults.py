"""Every failure has an owner: the submission, the problem or the machine."""

import traceback
from enum import StrEnum
from typing import ClassVar

SHARING_ADVICE = (
    "kerneljudge times the submission from a second process, so the GPU must take turns between "
    "two contexts and let them share memory. It needs compute mode Default (nvidia-smi -c "
    "DEFAULT), no MPS, no other tenant, a driver for CUDA 12.5 or later, and working CUDA IPC."
)


class Owner(StrEnum):
    SUBMISSION = "submission"
    PROBLEM = "problem"
    MACHINE = "machine"


class Fault(Exception):
    """A failure with a stable `reason` code for programs and a `message` for people."""

    owner: ClassVar[Owner]

    def __init__(self, reason: str, message: str, detail: str = "") -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message
        self.detail = detail

    def __str__(self) -> str:
        return self.message


class SubmissionFault(Fault):
    owner = Owner.SUBMISSION


class ProblemFault(Fault):
    owner = Owner.PROBLEM


class MachineFault(Fault):
    owner = Owner.MACHINE


def usage_fault(message: str) -> MachineFault:
    """A bad option or setting: no fault of the submission's or the problem's."""
    return MachineFault("usage", message)


def several_gpus() -> MachineFault:
    return MachineFault("unsupported", "problems that use several GPUs at once are not supported")


def internal_fault() -> MachineFault:
    """For the exception that is being handled."""
    return MachineFault("internal-error", f"kerneljudge itself failed:\n{traceback.format_exc()}")
