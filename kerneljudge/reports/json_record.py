"""A result as one versioned JSON object, and the seeds read back from one."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from kerneljudge.judge.record import RECORD_VERSION, Result
from kerneljudge.problem.text import UnreadableText, read_text

FORMAT = "kerneljudge-result"
MAX_RECORD_BYTES = 64 << 20


class BadRecord(ValueError):
    pass


@dataclasses.dataclass(frozen=True)
class Replay:
    secret: int | None
    specs: dict[str, dict[int, str]]  # of the tests and the benchmarks, by index
    seeds: dict[str, list[int]]  # by spec; a seed that failed comes first


def render(result: Result) -> str:
    def without_traces(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {name: value for name, value in fields if not isinstance(value, bytes)}

    record = {
        "format": FORMAT,
        "version": RECORD_VERSION,
        "verdict": result.verdict,
        "owner": result.failure.owner if result.failure else None,
        **dataclasses.asdict(result, dict_factory=without_traces),
    }
    return json.dumps(record, allow_nan=False) + "\n"


def read_replay(path: Path) -> Replay:
    try:
        record = json.loads(read_text(path, MAX_RECORD_BYTES))
    except UnreadableText as error:
        raise BadRecord(str(error)) from None
    except json.JSONDecodeError as error:
        raise BadRecord(f"{path}:{error.lineno}: not JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        raise BadRecord(f"{path}: a number is too long, or the nesting too deep") from None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise BadRecord(f"{path}: not a result record; write one with --json FILE")
    if record.get("version") != RECORD_VERSION:
        raise BadRecord(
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
        raise BadRecord(f"{path}: its cases or seeds are missing or damaged") from None
    numbers = [secret or 0, *(seed for listed in seeds.values() for seed in listed)]
    if any(type(number) is not int for number in numbers):
        raise BadRecord(f"{path}: a seed is not a whole number")
    return Replay(secret, specs, seeds)
