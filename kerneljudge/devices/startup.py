"""Imports torch, the slow part of starting, and makes the GPU's context meanwhile."""

import contextlib
import ctypes
import gc
import importlib
import sys
import threading
from collections.abc import Callable

_POLL_S = 0.02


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
    gc.disable()  # the import makes many objects and little garbage
    try:
        importlib.import_module("torch")
    finally:
        imported.set()
        gc.freeze()  # or each full collection walks them all, for a tenth of a second
        gc.enable()
    thread.join()


def _retain_primary_context() -> None:
    """The one that torch will use. If this fails, so will torch, and it says why."""
    with contextlib.suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1")
        if driver.cuInit(0) == 0:
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
