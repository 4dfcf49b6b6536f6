"""The saved rows of one set of sources on one kind of machine: JSON lines, only ever appended."""

import contextlib
import dataclasses
import fcntl
import hashlib
import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from kerneljudge.errors import MachineFault, Reason, UsageError
from kerneljudge.workbench import stored
from kerneljudge.workbench.sweep.rows import Row

FORMAT = "kerneljudge-sweep-rows"
VERSION = 1
_FRESH_START = {"fresh": True}


def digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def journal_path(cache: Path, identity: Mapping[str, object]) -> Path:
    return cache / "sweeps" / f"{fingerprint(identity)}.jsonl"


@contextlib.contextmanager
def open_journal(
    path: Path, identity: Mapping[str, object], on_wait: Callable[[], None]
) -> Iterator["Journal"]:
    """A second sweep of the same thing waits for the first, and then has its rows."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = path.open("a+b")
    except OSError as error:
        raise UsageError(
            f"can't save rows in {path}: {error.strerror}. "
            "Set KERNELJUDGE_CACHE to a folder that you may write to."
        ) from None
    try:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(file, fcntl.LOCK_EX)
        yield Journal(path, file, identity)
    finally:
        with contextlib.suppress(OSError):  # a failed write has been reported
            file.close()


class Journal:
    def __init__(self, path: Path, file: BinaryIO, identity: Mapping[str, object]) -> None:
        self.path, self._file = path, file
        self.rows: list[Row] = []
        self.damaged_lines = 0
        self._lock = threading.Lock()
        file.seek(0)
        lines = file.read().splitlines(keepends=True)
        torn = lines.pop() if lines and _is_torn(lines[-1]) else b""
        if lines:
            self._check_header(lines[0])  # before anything is changed
        file.truncate(file.tell() - len(torn))
        if not lines:
            self._append([{"format": FORMAT, "version": VERSION, "identity": identity}])
        elif not lines[-1].endswith(b"\n"):
            file.write(b"\n")
        for line in filter(bytes.strip, lines[1:]):
            try:
                fields = json.loads(line)
                if fields == _FRESH_START:
                    self.rows, self.damaged_lines = [], 0
                else:
                    self.rows.append(_row(fields))
            except (ValueError, TypeError, KeyError, RecursionError):
                self.damaged_lines += 1

    def save(self, rows: Sequence[Row]) -> None:
        self._append([_fields(row) for row in rows])

    def start_afresh(self) -> None:
        self._append([_FRESH_START])
        self.rows, self.damaged_lines = [], 0

    def _check_header(self, line: bytes) -> None:
        try:
            stored.parse(line, FORMAT, VERSION, "it does not hold a sweep's rows")
        except ValueError as error:
            raise UsageError(f"{self.path}: {error}. Remove the file to start again") from None

    def _append(self, entries: Sequence[Mapping[str, object]]) -> None:
        text = "".join(json.dumps(entry, allow_nan=False) + "\n" for entry in entries)
        try:
            with self._lock:
                self._file.write(text.encode())
                self._file.flush()
                os.fdatasync(self._file)
        except OSError as error:
            message = f"can't save rows in {self.path}: {error.strerror}"
            raise MachineFault(Reason.DEVICE, message) from None


def _is_torn(last_line: bytes) -> bool:
    try:
        json.loads(last_line)
    except (ValueError, RecursionError):
        return not last_line.endswith(b"\n")
    return False


def _fields(row: Row) -> dict[str, object]:
    fields = {**dataclasses.asdict(row), "configuration": row.configuration.params}
    return {"stage" if name == "phase" else name: value for name, value in fields.items()}


def _row(fields: dict[str, Any]) -> Row:
    configuration = {"params": fields["configuration"]}
    return stored.validated(
        Row, {**fields, "phase": fields["stage"], "configuration": configuration}
    )
