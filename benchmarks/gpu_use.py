"""Who is on the first visible GPU, and how much of its memory is taken."""

import functools
import sys
import time
from typing import Any

import pynvml

from kerneljudge.executors import gpus

POLL_S = 0.02
EXIT_TIMEOUT_S = 5


@functools.cache
def first_gpu() -> Any:
    return pynvml.nvmlDeviceGetHandleByUUID(gpus.visible()[0].uuid)


def gpu_bytes_in_use() -> int:
    return int(pynvml.nvmlDeviceGetMemoryInfo(first_gpu()).used)


def gpu_processes() -> list[int]:
    return [each.pid for each in pynvml.nvmlDeviceGetComputeRunningProcesses(first_gpu())]


def require_idle_gpu() -> None:
    deadline = time.monotonic() + EXIT_TIMEOUT_S
    while gpu_processes():
        if time.monotonic() > deadline:
            sys.exit("another process is using the GPU, which would skew both times and memory")
        time.sleep(POLL_S)
