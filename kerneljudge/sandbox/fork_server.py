"""Imports torch once, and forks for each request that `forks` sends to its standard input."""

import os
import pickle
import signal
import socket
import sys
import tempfile
import traceback
from collections.abc import Mapping

from kerneljudge.sandbox import linux
from kerneljudge.startup import freezing_objects, hashing_triton, preload, preload_for_judges

_MAX_DESCRIPTORS = 16
# None of these may start CUDA, which does not survive a fork.
_PACKAGES = ("kerneljudge.sandbox", "kerneljudge.worker")
# Each new problem gets a new judge, which would otherwise import its modules again.
_JUDGES_PACKAGES = ("kerneljudge.judge", "kerneljudge.problem")
# Triton imports the first on its first launch, which takes 0.16 s, and numpy's quantile the second.
_LIBRARIES = ("triton.experimental.gluon.nvidia.hopper", "numpy.ma")


def replace_environment(environment: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None


def _preload() -> None:
    with freezing_objects():
        with hashing_triton():
            preload((), ["torch"])
        preload(_PACKAGES, _LIBRARIES)
        preload_for_judges(_JUDGES_PACKAGES)


def _reseed() -> None:
    """Keeps a worker from repeating a judge's random numbers. Python reseeds `random` itself."""
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


def _serve_request(sentinel: int, request: int, *descriptors: int) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # closes the child's link to the server
    for descriptor in (sentinel, *descriptors):
        os.set_inheritable(descriptor, False)
    os.write(sentinel, b"%d" % os.getpid())
    with open(request, "rb") as file:
        target, arguments, environment = pickle.load(file)
    replace_environment(environment)
    _reseed()
    target(*arguments, *descriptors)


def main(once: bool = False) -> None:
    linux.set_dumpable(False)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    if not once:
        _preload()
    link = socket.socket(fileno=0)
    while descriptors := socket.recv_fds(link, 1, _MAX_DESCRIPTORS)[1]:
        if once or os.fork() == 0:
            try:
                link.detach()
                _serve_request(*descriptors)
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
    os._exit(0)


if __name__ == "__main__":
    main(once="--once" in sys.argv)
