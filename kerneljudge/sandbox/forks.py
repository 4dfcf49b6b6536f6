"""Starts processes in milliseconds, as forks of a server that has already imported torch.

The server has a worker's environment, and only its children read requests. So a fork's memory holds
nothing from the judge or from another submission.
"""

import contextlib
import os
import pickle
import select
import signal
import socket
import struct
import subprocess
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from kerneljudge.sandbox import processes
from kerneljudge.sandbox.environment import import_settings, named_variables, worker_environment
from kerneljudge.sandbox.libraries import PACKAGE, PYTHON, import_path
from kerneljudge.wire.host_memory import memory_file

_START_TIMEOUT_S = 150.0
_SEND_TIMEOUT_S = 10
# Held while descriptors are made and handed over, so that no fork of ours copies them meanwhile.
LOCK = threading.RLock()
_links: list[socket.socket] = []
_started: list[subprocess.Popen[bytes]] = []  # the server, if this process started it
_settings: dict[str, str] = {}  # with which that server imported the libraries
_kept: "weakref.WeakSet[_File]" = weakref.WeakSet()


class _File(Protocol):
    def fileno(self) -> int: ...


def keep_from_children(*files: _File) -> None:
    """For a lock, or a link whose closing ends a process. Hold `LOCK` from before it is opened.

    A caller may fork at any time, as multiprocessing does, and its child may live for hours.
    """
    _kept.update(files)


def _after_fork_in_child() -> None:
    for file in _kept:
        # The number stays taken, since the file's object will close it one day.
        with contextlib.suppress(OSError, ValueError), open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), file.fileno(), inheritable=False)
    for inherited in (_kept, _links, _started):
        inherited.clear()
    LOCK.release()


os.register_at_fork(
    before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=_after_fork_in_child
)


class Fork:
    """A process that a server has started for us."""

    def __init__(self, sentinel: socket.socket) -> None:
        self._sentinel = sentinel  # the child writes its id here, and holds it until it ends
        self._pid: int | None = None
        self._ended = False
        self._reading = threading.Lock()  # the id comes once, so a second reader would wait in vain

    @property
    def pid(self) -> int | None:
        return self.await_pid(_START_TIMEOUT_S)

    def await_pid(self, seconds: float) -> int | None:
        """Any thread may ask."""
        if self._reading.acquire(timeout=seconds):
            try:
                if self._pid is None and not self._ended and self._is_readable(seconds):
                    self._pid = int(self._sentinel.recv(32) or 0) or None
                    if self._pid is None:  # the server died with our request
                        self._end()
            finally:
                self._reading.release()
        return self._pid

    def is_alive(self) -> bool:
        self.join(0)
        return not self._ended

    def join(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        pid = self.await_pid(timeout)
        if pid and not self._ended and self._is_readable(max(0, deadline - time.monotonic())):
            processes.wait_until_ended([pid], deadline)
            self._end()

    def _end(self) -> None:
        self._ended = True
        self._sentinel.close()

    def kill(self) -> None:
        if self.is_alive() and self._pid:
            processes.send_signal([self._pid], signal.SIGKILL)

    def _is_readable(self, seconds: float) -> bool:
        poller = select.poll()
        poller.register(self._sentinel, select.POLLIN)
        return bool(poller.poll(seconds * 1e3))


def server() -> socket.socket:
    """The link to this process's server, started on first use. It ends once every link closes."""
    with LOCK:
        settings = import_settings()
        if _started and not (server_pids() and settings == _settings):  # killed, or out of date
            _links.clear()
        if not _links:
            link, process = _start_server()
            _settings.clear()
            _settings.update(settings)
            keep_from_children(link)
            _links[:], _started[:] = [link], [process]
        return _links[0]


def server_pids() -> list[int]:
    return [process.pid for process in _started if process.returncode is None]


def share_server(descriptor: int) -> None:
    """Lets a fork use the server that it came from, through a link that it was sent."""
    _started.clear()
    _links[:] = [socket.socket(fileno=descriptor)]


def fork(
    target: Callable[..., object],
    *arguments: object,
    descriptors: Sequence[int],
    environment: Mapping[str, str],
    with_torch: bool = True,
) -> Fork:
    """Calls `target(*arguments, *descriptors)` in a new process, without waiting for the server.

    Without torch, a server starts for this request alone, and serves it itself.
    """
    with LOCK, contextlib.ExitStack() as sending:
        sentinel, theirs = socket.socketpair()
        sending.enter_context(theirs)
        request = sending.enter_context(open(memory_file("request"), "w+b"))
        pickle.dump((target, arguments, dict(environment)), request)
        request.seek(0)
        sent = [theirs.fileno(), request.fileno(), *descriptors]
        if not with_torch:
            with _start_server("--once")[0] as link:
                socket.send_fds(link, [b"."], sent)
            return Fork(sentinel)
        link = server()
        try:
            socket.send_fds(link, [b"."], sent)
        except ConnectionError:  # the server was killed
            with contextlib.suppress(ValueError):
                _links.remove(link)
            socket.send_fds(server(), [b"."], sent)
    return Fork(sentinel)


def _start_server(*options: str) -> tuple[socket.socket, subprocess.Popen[bytes]]:
    link, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        arguments = ["-u", "-B", "-m", "kerneljudge.sandbox.fork_server", *options]
        process = start_trusted(arguments, theirs.fileno())
    # A server that has stopped reading must not block us for good.
    link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", _SEND_TIMEOUT_S, 0))
    return link, process


def start_trusted(
    arguments: Sequence[str], stdin: int = subprocess.DEVNULL
) -> subprocess.Popen[bytes]:
    """Runs Python in the background, with a worker's environment and none of our secrets."""
    search = os.pathsep.join([*import_path(), str(PACKAGE.parent)])
    environment = worker_environment(named_variables())
    process = subprocess.Popen(
        [PYTHON, "-P", *arguments],
        cwd="/",
        # Conda's OpenMP would register each fork by its id, and abort in a second PID namespace.
        env={**environment, "PYTHONPATH": search, "KMP_INIT_AT_FORK": "FALSE"},
        stdin=stdin,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # so that Ctrl-C reaches only the caller
    )
    threading.Thread(target=process.wait, daemon=True).start()
    return process
