"""Jobs that share a device: how many fit, and which of their failures a neighbour may cause."""

import os
import re

from kerneljudge.errors import Owner, Reason
from kerneljudge.results import Failure
from kerneljudge.wire.host_memory import usable_bytes

EXHAUSTION = re.compile(r"out of memory|OutOfMemory|MemoryError|ALLOC_FAILED|allocate memory")
_CROWDING = re.compile(
    r"SIGKILL|Killed|No space left|busy or unavailable|temporarily unavailable|KERNELJUDGE_TIMEOUT"
    # cuBLAS, cuDNN and cuSOLVER say these when they have no memory for a handle or a workspace.
    r"|_STATUS_(?:NOT_INITIALIZED|INTERNAL_ERROR|EXECUTION_FAILED)|unable to find an engine"
)
_SCARCITY = (Reason.OUT_OF_MEMORY, Reason.PROCESS_LIMIT, Reason.TIMEOUT)
_MOST_JOBS = 16
_BYTES_PER_JOB = 3 << 30
_CORES_PER_JOB = 2  # each worker also has a judge process


def jobs_per_device(gpus: int) -> int:
    """How many untimed jobs this machine can run on each of its GPUs, or on its CPU if none."""
    cores = len(os.sched_getaffinity(0))
    fit = min(cores // _CORES_PER_JOB if gpus else cores, jobs_that_fit_memory())
    return max(1, min(_MOST_JOBS, fit // max(gpus, 1)))


def jobs_that_fit_memory() -> int:
    return usable_bytes() // _BYTES_PER_JOB


def neighbour_may_explain(failure: Failure) -> bool:
    """If so, nobody is blamed before the job has run alone."""
    if failure.owner == Owner.MACHINE or failure.reason in _SCARCITY:
        return True
    return bool(EXHAUSTION.search(failure.message) or _CROWDING.search(failure.message))
