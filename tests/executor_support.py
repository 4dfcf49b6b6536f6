"""Problems that report on the judge that runs them, and a way to wait for one."""

import time

from support import DOUBLING

ECHO = """
import os, torch
device = "cuda" if torch.cuda.is_available() else "cpu"
generate_input = lambda size, seed: torch.zeros(size, device=device)
check_implementation = lambda data, output: (True, f"{os.getpid()} {output}")
"""


def marking(path):
    """A problem that notes each judge that loads it."""
    return f"import os\nprint(os.getpid(), file=open({str(path)!r}, 'a'), flush=True)\n{DOUBLING}"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
