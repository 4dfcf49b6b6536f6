"""Starts a worker. The slow steps overlap: importing torch, hashing Triton, opening the GPU."""

import contextlib
import faulthandler
import importlib
import signal
import socket
import sys
import threading
from pathlib import Path

from kerneljudge.startup import hash_triton, import_torch

_HASHING_INTERVAL_S = 0.001  # the hash waits this long for the interpreter after each megabyte


def _would_import_triton_as_it_is() -> bool:
    """A guess, which decides only when the import happens. Triton reads its variables then."""
    with contextlib.suppress(OSError):
        sources = b"".join(path.read_bytes() for path in Path().glob("*.py"))
        return b"import triton" in sources and b"TRITON_" not in sources
    return False


def _judge_has_spoken(channel: socket.socket) -> bool:
    """The judge sends its first message once the run may use the GPU."""
    with contextlib.suppress(OSError):
        return bool(channel.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
    return False


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv.pop()))
    channel.set_inheritable(False)
    hashing = threading.Thread(target=hash_triton)
    usual_interval_s = sys.getswitchinterval()
    sys.setswitchinterval(_HASHING_INTERVAL_S)
    with contextlib.suppress(Exception):
        if _would_import_triton_as_it_is():
            importlib.import_module("triton")
            hashing.start()
    import_torch(lambda: _judge_has_spoken(channel))
    if hashing.is_alive():
        hashing.join()
    sys.setswitchinterval(usual_interval_s)

    from kerneljudge.worker import loop

    faulthandler.register(signal.SIGUSR1, all_threads=False)  # the judge asks after a timeout
    loop.serve(channel)


if __name__ == "__main__":
    main()
