"""Starts a worker. The slow steps overlap: importing torch, hashing Triton, opening the GPU."""

import contextlib
import faulthandler
import signal
import socket
import sys
from pathlib import Path

from kerneljudge.startup import hashing_triton, import_torch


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
    with hashing_triton() if _would_import_triton_as_it_is() else contextlib.nullcontext():
        import_torch(lambda: _judge_has_spoken(channel))

    from kerneljudge.worker import loop

    faulthandler.register(signal.SIGUSR1, all_threads=False)  # the judge asks after a timeout
    loop.serve(channel)


if __name__ == "__main__":
    main()
