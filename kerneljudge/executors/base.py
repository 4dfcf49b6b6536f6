"""The interface of every executor: a job goes in, and its result comes out."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from kerneljudge.errors import Fault, MachineFault, Owner, Reason
from kerneljudge.job import Job
from kerneljudge.results import Failure, Result

CPU = "CPU"
MAX_ATTEMPTS = 3
# Trying again does not help with these.
HOPELESS_REASONS = (Reason.USAGE, Reason.UNSUPPORTED, Reason.NO_SANDBOX, Reason.INTERRUPTED)


@dataclass(frozen=True)
class Outcome:
    result: Result
    output: str = ""  # what the problem and the submission printed
    attempts: int = 1


def failed(job: Job, fault: Fault) -> Outcome:
    return Outcome(Result(job.mode, job.problem.name, Failure.of(fault)))


def no_such_device(job: Job, kinds: Iterable[str]) -> MachineFault:
    return MachineFault(Reason.DEVICE, f"there is no {job.device} here, only {', '.join(kinds)}")


class Executor(ABC):
    """Any number of threads may call `run`. Those beyond a device's capacity wait their turn."""

    @abstractmethod
    def devices(self) -> dict[str, int]:
        """How many jobs can run at once on each kind of device, such as `H100` or `CPU`."""

    def run(self, job: Job) -> Outcome:
        """Never raises. The machine's faults are tried again; no other fault is."""
        for attempts in range(1, MAX_ATTEMPTS + 1):
            outcome = replace(self._attempt(job), attempts=attempts)
            failure = outcome.result.failure
            if not failure or failure.owner != Owner.MACHINE or failure.reason in HOPELESS_REASONS:
                break
        return outcome

    @abstractmethod
    def close(self) -> None:
        """Ends the jobs that are running or waiting, with the reason `interrupted`."""

    @abstractmethod
    def _attempt(self, job: Job) -> Outcome: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
