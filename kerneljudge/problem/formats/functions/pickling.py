"""Pickles a caller's functions with their code, since no other process can see its files."""

import contextlib
import functools
import io
import linecache
import os
import pkgutil
import re
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cloudpickle

import kerneljudge
from kerneljudge.errors import UsageError

_JIT_OPTIONS = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")
_REGISTRY_LOCK = threading.Lock()


def dumps(name: str, function: Callable[..., Any]) -> bytes:
    if not callable(function):
        raise UsageError(f"{name} is a {type(function).__name__}; give a function")
    file = io.BytesIO()
    try:
        with _own_modules_by_value():
            _Pickler(file).dump(function)
    except Exception as error:
        raise UsageError(
            f"{name} can't be sent to another process: {error}. "
            "Create that object inside the function, on its first call."
        ) from error
    return file.getvalue()


def _is_importable(module: object) -> bool:
    """Whether a worker can import it: it is installed, or on PYTHONPATH."""
    file = getattr(module, "__dict__", {}).get("__file__")
    if not isinstance(file, str) or not file.endswith(".py"):
        return True
    if {"site-packages", "dist-packages"} & set(file.split(os.sep)):
        return True
    return file.startswith(_library_folders(os.environ.get("PYTHONPATH", ""), os.getcwd()))


@functools.cache
def _library_folders(search_path: str, here: str) -> tuple[str, ...]:
    package = Path(kerneljudge.__file__).parent
    hidden = {here, str(package.parent), str(Path(sys.argv[0]).absolute().parent)}
    listed = {os.path.abspath(entry) for entry in search_path.split(os.pathsep)} - hidden
    return tuple(f"{folder}/" for folder in (os.path.dirname(os.__file__), package, *listed))


@contextlib.contextmanager
def _own_modules_by_value() -> Iterator[None]:
    with _REGISTRY_LOCK, contextlib.ExitStack() as undo:
        registered = cloudpickle.list_registry_pickle_by_value()
        for name, module in list(sys.modules.items()):
            if name not in registered and not _is_importable(module) and module.__name__ == name:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        jit = sys.modules.get("triton.runtime.jit")
        if jit and isinstance(value, jit.JITFunction):
            return _reduce_kernel(value)
        return super().reducer_override(value)


def _reduce_kernel(kernel: Any) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """A Triton kernel holds locks and compiled code, so it is made again from its source."""
    function = kernel.fn
    module = function.__module__
    if module != "__main__" and module in sys.modules and _is_importable(sys.modules[module]):
        return pkgutil.resolve_name, (f"{module}:{function.__qualname__}",)
    lines = linecache.getlines(function.__code__.co_filename, function.__globals__)
    # Triton also looks up the names in annotations and defaults, which the bytecode lacks.
    names = set(re.findall(r"(?<![.\w])\w+", re.sub("#.*", "", kernel.src)))
    names -= {function.__name__, *function.__code__.co_varnames}
    scope = {name: function.__globals__[name] for name in sorted(names & set(function.__globals__))}
    options = {name: getattr(kernel, name) for name in _JIT_OPTIONS}
    return _rebuild_kernel, (type(kernel), function, lines, scope, options)


def _rebuild_kernel(
    kind: type, function: Any, lines: list[str], scope: dict[str, Any], options: dict[str, Any]
) -> Any:
    file = function.__code__.co_filename
    linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
    function.__globals__.update(scope)
    return kind(function, **options)
