"""Where a device's time goes. As a command, it runs kerneljudge and logs each job's phases.

python -m benchmarks.phases LOG batch PROBLEM CANDIDATES
"""

import contextlib
import itertools
import json
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self
from unittest import mock

from kerneljudge import json_record
from kerneljudge.cli import app
from kerneljudge.executors.slot import Slot
from kerneljudge.job import Job
from kerneljudge.tools.both_rules import PASSES_AS_PUBLISHED

# The device does timed or checked work only in these, and the host's part of them counts too.
_USEFUL = {
    "windows": "timed windows",
    "kernel": "the rest of the rounds",
    "generate": "generating",
    "check": "checking",
}
_OTHER = {
    "probe": "probing the problem",
    "compile": "imports, models and first calls",
    "startup": "starting and calibrating workers",
    "ending": "ending workers, and the rest of a job",
    "judge": "between jobs: next context, new judges",
    "idle": "no job: the command's start, builds",
}


@dataclass(frozen=True)
class Held:
    """One job's time on a device, by the monotonic clock."""

    began: float
    ended: float
    as_published: bool
    seconds: dict[str, float]  # by phase
    second_rule_s: float = 0.0  # the part of them in which a sound job tested as published

    @property
    def judging_s(self) -> float:
        """By its own rule, and without its judge's start, which may have to import torch."""
        return self.ended - self.began - self.seconds["judge"] - self.second_rule_s

    @classmethod
    def of(cls, record: Mapping[str, Any], began: float, ended: float) -> Self:
        seconds = defaultdict(float, record["seconds"])
        parts = (each for case in record["benchmarks"] for each in (case, case["reference"]))
        raws = [each["timing"]["raw"] for each in parts if each and each["timing"]]
        # A baseline that an earlier job timed has no windows here.
        windows = (each for raw in raws if raw for each in (*raw["windows"], *raw["solo_windows"]))
        timed_s = sum(each["elapsed_ns"] for each in windows) / 1e9
        total_s = seconds.pop("total", 0)
        rest = {"ending": total_s - sum(seconds.values()), "judge": ended - began - total_s}
        rounds = {"windows": timed_s, "kernel": seconds["kernel"] - timed_s}
        phases = {**seconds, **rest, **rounds}
        second = (each for each in record["checks"] if each["name"] == PASSES_AS_PUBLISHED)
        second_s = sum(each["figures"]["seconds"] for each in second)
        return cls(began, ended, record["as_published"], phases, second_s)


@contextlib.contextmanager
def watching_jobs(note: Callable[[Held], object]) -> Iterator[None]:
    run = Slot.run

    def timed_run(slot: Slot, job: Job, *more: Any) -> Any:
        began = time.monotonic()
        outcome = run(slot, job, *more)
        ended = time.monotonic()
        note(Held.of(json.loads(json_record.render(outcome.result)), began, ended))
        return outcome

    with mock.patch.object(Slot, "run", timed_run):
        yield


def read_log(log: Path) -> list[Held]:
    return [Held(**json.loads(line)) for line in log.read_text().splitlines()]


def by_phase(jobs: Sequence[Held], wall_s: float) -> dict[str, float]:
    """They add up to `wall_s`. Jobs that share the device split each moment evenly."""
    seconds = dict.fromkeys([*_USEFUL, *_OTHER], 0.0)
    moments = sorted(moment for job in jobs for moment in (job.began, job.ended))
    for start, end in itertools.pairwise(moments):
        running = [job for job in jobs if job.began <= start < job.ended]
        for job in running:
            share = (end - start) / len(running) / (job.ended - job.began)
            for phase, spent_s in job.seconds.items():
                seconds[phase] += share * spent_s
    seconds["idle"] = wall_s - sum(seconds.values())
    return seconds


def show(jobs: Sequence[Held], wall_s: float) -> None:
    seconds = by_phase(jobs, wall_s)
    useful = sum(seconds[phase] for phase in _USEFUL) / wall_s
    print(f"  {len(jobs)} jobs; timed or checked work fills at most {useful:.0%} of the time")
    for phase, title in (_USEFUL | _OTHER).items():
        print(f"    {title:<40}{seconds[phase]:7.2f} s {seconds[phase] / wall_s:4.0%}", flush=True)


def main() -> None:
    with (
        open(sys.argv.pop(1), "w", buffering=1) as log,
        watching_jobs(lambda job: log.write(json.dumps(asdict(job)) + "\n")),
    ):
        app.main()


if __name__ == "__main__":
    main()
