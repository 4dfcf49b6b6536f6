"""Asks a worker that has timed out where it is. The answer is untrusted text, like its output."""

import os
import re
import signal
import time

from kerneljudge.sandbox import processes
from kerneljudge.sandbox.logs import Relay

_TIMEOUT_S = 0.5
_MAX_FRAMES = 12
_HEADING = "Stack (most recent call first):"
_FRAME = re.compile(r'File "(.*)", (line \d+ in .*)')
_ELSEWHERE = "\nIt was not in its Python code, but may have been waiting for work on the device."
_WORKER_CODE = "/kerneljudge/worker/"


def describe(supervisor: int, stderr: Relay) -> str:
    """The submission's Python frames, or nothing if the worker does not answer."""
    # The first descendant is the sandbox's init, and the second is the worker.
    processes.send_signal(processes.descendants(supervisor)[1:2], signal.SIGUSR1)
    give_up = time.monotonic() + _TIMEOUT_S
    while time.monotonic() < give_up:
        _, heading, dump = stderr.tail.rpartition(_HEADING)
        if heading and _WORKER_CODE in dump:
            frames = _FRAME.findall(dump.partition(_WORKER_CODE)[0])
            lines = [f"  {os.path.basename(path)}, {at}" for path, at in frames if path[:1] != "<"]
            title = "\nIt was here (most recent call first):\n"
            return title + "\n".join(lines[-_MAX_FRAMES:]) if lines else _ELSEWHERE
        time.sleep(0.01)
    return ""
