"""The slow steps of starting a judge or a worker, and ways to overlap them."""

import contextlib
import ctypes
import gc
import importlib
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_POLL_S = 0.02
_HASHING_INTERVAL_S = 0.001  # the hash waits this long for the interpreter after each megabyte

_judges_imports: set[str] = set()


def import_torch(may_use_gpu: Callable[[], bool]) -> None:
    """`may_use_gpu` is asked until it agrees, or the import ends."""
    if "torch" in sys.modules:
        return
    imported = threading.Event()

    def make_context() -> None:
        while not may_use_gpu():
            if imported.wait(_POLL_S):
                return
        _retain_primary_context()

    thread = threading.Thread(target=make_context)
    thread.start()
    try:
        with freezing_objects():
            importlib.import_module("torch")
    finally:
        imported.set()
    thread.join()


@contextlib.contextmanager
def freezing_objects() -> Iterator[None]:
    """Keeps the collector away from imports, which make many objects and little garbage.

    Otherwise each full collection takes a tenth of a second, and a fork's first copies every page.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _retain_primary_context() -> None:
    """Makes the context that torch will use. If this fails, so will torch, and it says why."""
    with contextlib.suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1")
        if driver.cuInit(0) == 0:
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)


@contextlib.contextmanager
def hashing_triton() -> Iterator[None]:
    """Triton hashes all its own files, for up to a second, before it looks in its cache.

    A thread does that during the block.
    """
    usual_interval_s = sys.getswitchinterval()
    with contextlib.ExitStack() as cleanup:
        with contextlib.suppress(Exception):  # a submission that needs it will say what is wrong
            key = importlib.import_module("triton.runtime.cache").triton_key
            cleanup.callback(sys.setswitchinterval, usual_interval_s)
            sys.setswitchinterval(_HASHING_INTERVAL_S)
            cleanup.enter_context(ThreadPoolExecutor(1)).submit(key)
        yield


def preload(packages: Iterable[str], libraries: Iterable[str]) -> None:
    """Imports every module of our own `packages`, and those `libraries` that work here."""
    for name in libraries:
        with contextlib.suppress(Exception):  # whoever needs it will say what is wrong
            importlib.import_module(name)
    for name in packages:
        found = pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}.")
        for module in (each.name for each in found if not each.name.endswith("__main__")):
            try:
                importlib.import_module(module)
            except ImportError as error:  # a CPU host may lack cuda-bindings, for instance
                if (error.name or "").startswith(f"{__package__}."):
                    raise


def preload_for_judges(packages: Iterable[str]) -> None:
    before = set(sys.modules)
    preload(packages, ())
    _judges_imports.update(sys.modules.keys() - before)


def forget_namesakes(folder: str) -> None:
    """A library that only a judge needs must not hide a worker's own module of that name."""
    own = _judges_imports.intersection(each.name for each in pkgutil.iter_modules([folder]))
    for name in [name for name in sys.modules if name.partition(".")[0] in own]:
        del sys.modules[name]
