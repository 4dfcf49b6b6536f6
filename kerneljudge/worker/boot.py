"""A spawned worker's first steps, which overlap the slow parts of starting."""

import contextlib
import importlib
import runpy
import socket
import sys
import threading
from pathlib import Path

from kerneljudge.devices.startup import import_torch

_HASHING_INTERVAL_S = 0.001  # the hash waits this long for the interpreter after each megabyte


def run_loop() -> None:
    runpy.run_module("kerneljudge.worker.loop", run_name="__main__", alter_sys=True)


def hash_triton() -> None:
    """Triton reads all of itself, for up to a second, before it looks in its cache."""
    with contextlib.suppress(Exception):  # a submission that needs it will say what is wrong
        importlib.import_module("triton.runtime.cache").triton_key()


def _would_import_triton_as_it_is() -> bool:
    """A guess, which decides only when the import happens. Triton reads its variables then."""
    with contextlib.suppress(OSError):
        sources = b"".join(path.read_bytes() for path in Path().glob("*.py"))
        return b"import triton" in sources and b"TRITON_" not in sources
    return False


def _judge_has_spoken(channel: socket.socket) -> bool:
    """Its first message says that the GPU is ours."""
    with contextlib.suppress(OSError):
        return bool(channel.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
    return False


def main() -> None:
    hashing = threading.Thread(target=hash_triton)
    usual_interval_s = sys.getswitchinterval()
    sys.setswitchinterval(_HASHING_INTERVAL_S)
    with contextlib.suppress(Exception):
        if _would_import_triton_as_it_is():
            importlib.import_module("triton")
            hashing.start()
    with socket.fromfd(int(sys.argv[-1]), socket.AF_UNIX, socket.SOCK_STREAM) as channel:
        import_torch(lambda: _judge_has_spoken(channel))
    if hashing.is_alive():
        hashing.join()
    sys.setswitchinterval(usual_interval_s)
    run_loop()


if __name__ == "__main__":
    main()
