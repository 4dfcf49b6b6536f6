"""The one rule for whether two scores differ. Every ranking and comparison uses it."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from kerneljudge.judge.timing.statistics import rank_score
from kerneljudge.results import Ratio, Timing

CONFIDENCE_Z = statistics.NormalDist().inv_cdf(0.995)  # 99%, on both sides
AUDITED = "audited"  # stands for the method when single calls raised a batched score
_TRUSTED_ERROR = 0.01  # of a score


@dataclass(frozen=True)
class Score:
    """Of one case, or of several together."""

    time_ns: float
    err_ns: float
    slacks: Sequence[tuple[str, float]]  # each case's method, and what its slack adds to the score

    @classmethod
    def of_case(
        cls, time_ns: float, err_ns: float, method: str, slack_ns: float, *, audited: bool
    ) -> "Score":
        return cls(time_ns, err_ns, [(AUDITED if audited else method, slack_ns)])

    @classmethod
    def of(cls, timing: Timing) -> "Score":
        return cls.of_case(
            timing.mean_ns, timing.err_ns, timing.method, timing.slack_ns, audited=timing.is_audited
        )

    @property
    def slack_ns(self) -> float:
        return sum(slack for _, slack in self.slacks)


def combined(cases: Sequence[Score], ranking_by: str) -> Score:
    """The score of several cases. Their errors add in full, since they share one calibration."""
    times = [case.time_ns for case in cases]
    time_ns = rank_score(times, ranking_by)

    def rise(extras: Sequence[float]) -> float:
        raised = [time + extra for time, extra in zip(times, extras, strict=True)]
        return rank_score(raised, ranking_by) - time_ns

    slacks = [
        (method, rise([slack * (other == index) for other in range(len(cases))]))
        for index, case in enumerate(cases)
        for method, slack in case.slacks
    ]
    return Score(time_ns, rise([case.err_ns for case in cases]), slacks)


def margin_ns(one: Score, other: Score, paired_noise_ns: float = 0.0) -> float:
    """Their errors, plus the slack of each case that was not timed in the same way.

    The slower one's error is capped, or it could win a tie by varying its own time. A caller that
    timed both in the same rounds leaves the rounds' noise out of the errors, and passes it here.
    """
    faster, slower = sorted((one, other), key=lambda score: score.time_ns)
    if len(one.slacks) != len(other.slacks):
        slack = max(one.slack_ns, other.slack_ns)
    else:
        slack = sum(
            max(ours, theirs)
            for (method, ours), (their_method, theirs) in zip(one.slacks, other.slacks, strict=True)
            if method != their_method or method == AUDITED
        )
    cap = max(faster.err_ns, _TRUSTED_ERROR * faster.time_ns)
    noise = CONFIDENCE_Z * math.hypot(faster.err_ns, min(slower.err_ns, cap))
    return math.hypot(noise, paired_noise_ns) + slack


def ties(one: Score, other: Score) -> bool:
    return abs(one.time_ns - other.time_ns) <= margin_ns(one, other)


def ratio(score: Score, baseline: Score, paired_noise_ns: float = 0.0) -> Ratio:
    """The first time over the second. The interval holds 1 exactly when the two tie."""
    faster_ns = min(score.time_ns, baseline.time_ns)
    reach = 1 + margin_ns(score, baseline, paired_noise_ns) / faster_ns
    value = score.time_ns / baseline.time_ns
    low, high = value / reach, value * reach
    return Ratio(value, low, high, "faster" if high < 1 else "slower" if low > 1 else "tie")
