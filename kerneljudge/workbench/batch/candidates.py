"""Finds the files that a batch's paths stand for, and tells identical sources from others."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from kerneljudge.errors import SubmissionFault, UsageError
from kerneljudge.problem.files import read_submission


def find(paths: Sequence[Path], main_file: str, rows_file: Path) -> list[Path]:
    """`main_file` is the name that makes a folder one candidate. Each file is listed once."""
    found: dict[str, Path] = {}
    for path in paths:
        try:
            for file in _files(path, main_file):
                found.setdefault(os.path.abspath(file), file)
        except OSError as error:
            raise UsageError(f"{error.filename}: {error.strerror}") from None
    own = os.path.realpath(rows_file)
    files = [file for file in found.values() if os.path.realpath(file) != own]
    if not files:
        raise UsageError(f"there is no candidate in {', '.join(map(str, paths))}")
    return files


def _files(path: Path, main_file: str) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif (path / main_file).is_file():
        yield path / main_file
    else:
        entries = sorted(each for each in path.iterdir() if not each.name.startswith("."))
        yield from filter(Path.is_file, (e / main_file if e.is_dir() else e for e in entries))


def name_of(path: Path) -> str:
    """A file's name may hold bytes that are not text."""
    return os.fsencode(path).decode(errors="backslashreplace")


def digest_of(path: Path) -> str:
    """Of the source as it is judged, or of the bytes of a file that holds no source."""
    try:
        return hashlib.sha256(read_submission(path)).hexdigest()
    except SubmissionFault:
        pass
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
