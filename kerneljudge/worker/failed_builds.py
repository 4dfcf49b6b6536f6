"""Spares the device a second compilation of an extension that has just failed to build.

A build notes each error that ninja reports. The job runs the submission as usual, and is given that
error once in place of running ninja, if the commands and every source are the same.
"""

import contextlib
import functools
import hashlib
import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

_SOURCE = re.compile(r"build\.ninja|.*\.(?:c|cc|cpp|cxx|cu|h|hh|hpp|cuh|inc|inl|ptx)")
_IN_THE_CODE = re.compile(rb"\d\)?: error\b")  # unlike a missing file, or a killed compiler
_run = subprocess.run


def note() -> None:
    _replace_ninja(_noting)


def repeat() -> None:
    if subprocess.run is _run and any(_folder().glob("*")):
        _replace_ninja(_repeating)


def _folder() -> Path:
    return Path(os.environ["TORCH_EXTENSIONS_DIR"], "kerneljudge-errors")


def _replace_ninja(replacement: Callable[..., Any]) -> None:
    """Patching torch would import it early, before the submission has set its variables."""

    @functools.wraps(_run)
    def run(*arguments: Any, **options: Any) -> Any:
        command = arguments[0] if len(arguments) == 1 else None
        if isinstance(command, list) and command[:2] == ["ninja", "-v"] and options.get("check"):
            return replacement(_folder() / _digest(options.get("cwd", ".")), command, options)
        return _run(*arguments, **options)

    subprocess.run = run


def _noting(saved: Path, command: list[str], options: dict[str, Any]) -> Any:
    saved.unlink(missing_ok=True)
    try:
        return _run(command, **{**options, "stdout": subprocess.PIPE})
    except subprocess.CalledProcessError as error:
        if _IN_THE_CODE.search(error.output):
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_bytes(error.output)
        raise


def _repeating(saved: Path, command: list[str], options: dict[str, Any]) -> Any:
    if not saved.exists():
        return _run(command, **options)
    output, is_captured = saved.read_bytes(), options.get("stdout") == subprocess.PIPE
    saved.unlink()
    if not is_captured:
        os.write(1, output)
    raise subprocess.CalledProcessError(1, command, output if is_captured else None)


def _digest(build_folder: str) -> str:
    """A submission may write its sources wherever it can."""
    found = set()
    for root in (build_folder, ".", os.environ["TMPDIR"], os.environ["HOME"]):
        for path in Path(root).rglob("*"):
            with contextlib.suppress(OSError):
                if _SOURCE.fullmatch(path.name):
                    found.add((path.name, path.read_bytes()))
    return hashlib.sha256(repr(sorted(found)).encode()).hexdigest()
