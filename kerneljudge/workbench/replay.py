"""Reads the cases and seeds back from a result record, and keeps a failed run's for that."""

import json
import os
import secrets
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kerneljudge.errors import Reason, UsageError
from kerneljudge.problem.text import UnreadableText, read_text
from kerneljudge.reports import json_record
from kerneljudge.results import RECORD_VERSION, Result
from kerneljudge.sandbox.folders import remove_unused
from kerneljudge.settings import cache_folder

MAX_RECORD_BYTES = 64 << 20
_INPUT_DEPENDENT = (Reason.WRONG_ANSWER, Reason.EXCEPTION, Reason.CRASH, Reason.BAD_OUTPUT)


@dataclass(frozen=True)
class Replay:
    secret: int | None
    specs: dict[str, dict[int, str]]  # of the tests and the benchmarks, by index
    seeds: dict[str, list[int]]  # by spec; a seed that failed comes first


def replay_command(
    result: Result, problem: Path, submissions: Sequence[Path | None], record: Path | None
) -> str:
    """A command that shows the first failure again. Fresh seeds exist nowhere but in the record."""
    stages = {"test": result.tests, "benchmark": result.benchmarks}
    wrong = [
        (mode, case.index)
        for mode, cases in stages.items()
        for case in cases
        if case.failure and case.failure.reason in _INPUT_DEPENDENT
    ]
    if not wrong:
        return ""
    record = record or _keep(result)
    mode, index = wrong[0]
    message = result.failure.message if result.failure else ""
    rivals = (rival for rival in submissions[1:] if message.startswith(f"{rival}: "))
    paths = filter(None, (problem, next(rivals, submissions[0])))
    words = ["kerneljudge", mode, *paths, "--case", index, "--replay", record]
    return shlex.join(map(str, words)) if record else ""


def _keep(result: Result) -> Path | None:
    path = cache_folder() / "failed" / f"{result.problem}-{secrets.token_hex(4)}.json"
    try:
        os.makedirs(path.parent, mode=0o700, exist_ok=True)
        remove_unused(path.parent)
        path.write_text(json_record.render(result))
    except OSError:
        return None
    return path


def read_replay(path: Path) -> Replay:
    try:
        record = json.loads(read_text(path, MAX_RECORD_BYTES))
    except UnreadableText as error:
        raise UsageError(str(error)) from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}:{error.lineno}: not JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{path}: a number is too long, or the nesting too deep") from None
    if not isinstance(record, dict) or record.get("format") != json_record.FORMAT:
        raise UsageError(f"{path}: not a result record; write one with --json FILE")
    if record.get("version") != RECORD_VERSION:
        raise UsageError(
            f"{path}: record version {record.get('version')!r} is unknown to this release, "
            f"which reads version {RECORD_VERSION}; upgrade kerneljudge"
        )
    try:
        secret = record["secret_seed"]
        specs = {
            stage: {int(case["index"]): str(case["spec"]) for case in record[stage]}
            for stage in ("tests", "benchmarks")
        }
        seeds = {
            case["spec"]: [case["failed_seed"]] * (case["failed_seed"] is not None) + case["seeds"]
            for case in record["benchmarks"]
        }
    except (KeyError, TypeError, ValueError, OverflowError):
        raise UsageError(f"{path}: its cases or seeds are missing or damaged") from None
    numbers = [secret or 0, *(seed for listed in seeds.values() for seed in listed)]
    if any(type(number) is not int for number in numbers):
        raise UsageError(f"{path}: a seed is not a whole number")
    return Replay(secret, specs, seeds)
