"""Measures the finalists again, in shuffled turns on one device.

Each turn is a whole ranked run with its own fresh inputs, and its processes end before the next
begins. Nothing less keeps one finalist's threads and queued GPU work out of another's timing.
"""

import random
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from kerneljudge.executors.base import Outcome
from kerneljudge.job import Job
from kerneljudge.judge.timing.statistics import summarise
from kerneljudge.judge.timing.ties import AUDITED, Score


def take_turns(
    run: Callable[[Job], Outcome], finalists: Mapping[int, Job], repeats: int
) -> Iterator[tuple[int, Outcome]]:
    """Yields each outcome with its submission's number. A finalist that fails has no more turns."""
    left = dict(finalists)
    for _ in range(repeats):
        for number in random.SystemRandom().sample(list(left), len(left)):
            job = left.pop(number)
            outcome = run(job)
            if not outcome.result.failure:
                left[number] = replace(job, tests={})  # every timed call is checked anyway
            yield number, outcome


def mean_score(turns: Sequence[Score]) -> Score:
    """Its error is at least one run's, since runs on one device may share a bias."""
    times = summarise([turn.time_ns for turn in turns])
    slacks = []
    for case in zip(*(turn.slacks for turn in turns), strict=True):
        methods, amounts = zip(*case, strict=True)
        # The slack of AUDITED always applies, which also suits a case whose method varied.
        method = methods[0] if len(set(methods)) == 1 else AUDITED
        slacks.append((method, statistics.fmean(amounts)))
    return Score(times.mean, max(times.err, statistics.fmean(t.err_ns for t in turns)), slacks)
