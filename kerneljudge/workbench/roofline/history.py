"""The file of `--record`: every run's time, by hardware, problem and case."""

import contextlib
import datetime
import fcntl
import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from kerneljudge.errors import UsageError
from kerneljudge.judge.timing.ties import Score, ratio
from kerneljudge.problem.cases import Case
from kerneljudge.problem.text import UnreadableText, read_text
from kerneljudge.results import Change, Timing

FORMAT = "kerneljudge-history"
VERSION = 1
MAX_BYTES = 32 << 20
_LONGEST_NS = 1e18
_DEPTH = 4  # "hardware", its name, the problem, the case


@dataclass(frozen=True)
class Entry:
    at: str
    submission_sha256: str
    mean_ns: float
    err_ns: float
    slack_ns: float
    method: str
    torch: str
    audited: bool = False  # files from older releases lack this key

    @classmethod
    def of(cls, timing: Timing, submission_sha256: str, torch: str) -> "Entry":
        now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        figures = timing.mean_ns, timing.err_ns, timing.slack_ns
        return cls(now, submission_sha256, *figures, timing.method, torch, timing.is_audited)

    def change_from(self, earlier: Sequence["Entry"]) -> Change | None:
        if not earlier:
            return None
        last, best_ns = earlier[-1], min(each.mean_ns for each in earlier)
        is_same = last.submission_sha256 == self.submission_sha256
        return Change(last.at, last.mean_ns, best_ns, is_same, ratio(self.score, last.score))

    @property
    def score(self) -> Score:
        return Score.of_case(
            self.mean_ns, self.err_ns, self.method, self.slack_ns, audited=self.audited
        )


def case_key(case: Case) -> str:
    """Timed calls get fresh seeds, so cases that differ only in theirs are one."""
    return "; ".join(f"{key}: {case.args[key]!r}" for key in sorted(case.args.keys() - {"seed"}))


def is_history(path: Path) -> bool:
    """Even a damaged one."""
    try:
        return bool(re.search(rf'"format"\s*:\s*"{FORMAT}"', read_text(path, MAX_BYTES)))
    except UnreadableText:
        return False


class History:
    def __init__(self, path: Path) -> None:
        """Refuses at once a file that could not be added to."""
        self._name, self._path = path, Path(os.path.realpath(path))
        self._added: set[Entry] = set()
        path, folder = self._path, self._path.parent
        is_usable = not os.path.lexists(path) or (path.is_file() and os.access(path, os.W_OK))
        if not (is_usable and folder.is_dir() and os.access(folder, os.W_OK)):
            raise self._refusal("not a file that can be written")
        self._read()

    def add(self, hardware: str, problem: str, case: Case, entry: Entry) -> list[Entry]:
        """Returns the entries of other runs, oldest first."""
        with self._editing() as stored:
            cases = stored.setdefault(hardware, {}).setdefault(problem, {})
            entries = cases.setdefault(case_key(case), [])
            earlier = self._of_other_runs(entries)
            entries.append(asdict(entry))
        self._added.add(entry)
        return [_entry(each) for each in earlier]

    def withdraw(self) -> None:
        """Takes out what this run has added."""
        if self._added:
            with self._editing() as stored:
                for cases in (each for problems in stored.values() for each in problems.values()):
                    for entries in cases.values():
                        entries[:] = self._of_other_runs(entries)

    def _of_other_runs(self, entries: list[Any]) -> list[Any]:
        return [each for each in entries if _entry(each) not in self._added]

    @contextlib.contextmanager
    def _editing(self) -> Iterator[dict[str, Any]]:
        try:
            with contextlib.ExitStack() as cleanup:
                # The folder is what stays in place while the file is replaced.
                folder = os.open(self._path.parent, os.O_RDONLY)
                cleanup.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX)
                content = self._read()
                yield content["hardware"]
                self._write(json.dumps(content, indent=1) + "\n")
        except OSError as error:
            raise self._refusal(error.strerror or str(error)) from None

    def _read(self) -> dict[str, Any]:
        try:
            text = read_text(self._path, MAX_BYTES) if self._path.exists() else ""
            if not text.strip():
                return {"format": FORMAT, "version": VERSION, "hardware": {}}
            content = json.loads(text, object_pairs_hook=self._distinct)
        except UnreadableText as error:
            raise UsageError(f"--record {error}") from None
        except json.JSONDecodeError as error:
            raise self._refusal(f"line {error.lineno} is not JSON: {error.msg}") from None
        except (ValueError, RecursionError):
            raise self._refusal("a number is too long, or the nesting too deep") from None
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise self._refusal("not a file that --record wrote; name a new one")
        if content.get("version") != VERSION:
            raise self._refusal(
                f"version {content.get('version')!r} is unknown to this release, "
                f"which reads version {VERSION}; upgrade kerneljudge"
            )
        self._validate(content.get("hardware"), ["hardware"])
        return content

    def _validate(self, node: Any, keys: list[str]) -> None:
        is_case = len(keys) == _DEPTH
        try:
            if is_case and isinstance(node, list):
                for each in node:
                    _entry(each)
            elif not is_case and isinstance(node, dict):
                for key, child in node.items():
                    self._validate(child, [*keys, key])
            else:
                raise ValueError(f"not {'a list' if is_case else 'an object'}")
        except ValueError as error:
            raise self._refusal(f"{' / '.join(keys)} is damaged: {error}") from None

    def _distinct(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """A merge can leave a key twice, and writing the file again would drop one."""
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise self._refusal(f"the key {key!r} appears twice; join the two")
            found[key] = value
        return found

    def _write(self, text: str) -> None:
        if len(text) > MAX_BYTES:
            raise self._refusal(f"it is full, at {MAX_BYTES >> 20} MiB; name a new one")
        draft = self._path.with_name(f".kerneljudge-{os.urandom(8).hex()}")
        try:
            with draft.open("x") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            if self._path.exists():
                shutil.copymode(self._path, draft)
            draft.replace(self._path)
        finally:
            draft.unlink(missing_ok=True)

    def _refusal(self, reason: str) -> UsageError:
        return UsageError(f"--record {self._name}: {reason}")


def _entry(stored: Any) -> Entry:
    if not isinstance(stored, dict):
        raise ValueError("an entry is not an object")
    for field in fields(Entry):
        value = stored.get(field.name, field.default)
        if field.type in (str, bool):
            is_sound = type(value) is field.type
        else:
            least = 1e-3 if field.name == "mean_ns" else 0
            is_sound = type(value) in (int, float) and least <= stored[field.name] < _LONGEST_NS
        if not is_sound:
            raise ValueError(f"an entry's {field.name} is missing or wrong")
    return Entry(
        **{field.name: stored[field.name] for field in fields(Entry) if field.name in stored}
    )
