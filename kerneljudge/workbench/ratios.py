"""How much faster one submission is than another, and how sure that is."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from kerneljudge.judge.record import Ratio, Timing
from kerneljudge.judge.statistics import summarise

CONFIDENCE = 0.99
FEWEST_PAIRS = 6  # below this, the series in `_quantile` is too small
_AUDIT_NOISE = 1 / 3  # of the slack
CONFIDENCE_Z = statistics.NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


@dataclass(frozen=True)
class LogRatio:
    centre: float
    noise: float  # the interval's half-width from the rounds, which more of them would shrink
    bias: float  # and from the two workers, which stays the same in every round and case

    def interval(self) -> Ratio:
        reach = math.hypot(self.noise, self.bias)
        low, high = math.exp(self.centre - reach), math.exp(self.centre + reach)
        verdict = "faster" if high < 1 else "slower" if low > 1 else "tie"
        return Ratio(math.exp(self.centre), low, high, verdict)


def paired(first: Sequence[float], second: Sequence[float]) -> LogRatio:
    """The ratio of the means, as scores are means: a rare slow call counts in full.

    Each pair of samples is from one round, so drift cancels in the interval.
    """
    # Calls that are too short to resolve can have a mean of zero or less.
    one, other = (max(each.mean, each.err, 1.0) for each in map(summarise, (first, second)))
    gaps = summarise([b / other - a / one for a, b in zip(first, second, strict=True)])
    return LogRatio(math.log(other / one), _quantile(len(first) - 1) * gaps.err, 0.0)


def of_timings(first: Timing, second: Timing) -> LogRatio:
    rounds = paired(first.samples_ns, second.samples_ns)
    # Kernels alike start cold alike. Then the audit lifts both scores, and adds only its noise.
    slack_ns = max(first.slack_ns, second.slack_ns)
    by_rounds_alone = first.method == second.method and (
        abs(_lift_ns(first) - _lift_ns(second)) <= _AUDIT_NOISE * slack_ns
    )
    centre, variance, slack = rounds.centre, 0.0, 0.0
    for sign, timing in ((-1, first), (1, second)):
        sampled = summarise(timing.samples_ns)
        variance += max(0.0, timing.err_ns**2 - sampled.err**2) / timing.mean_ns**2
        if not by_rounds_alone:
            centre += sign * math.log(timing.mean_ns / max(sampled.mean, timing.err_ns))
            slack = max(slack, timing.slack_ns / timing.mean_ns)
    return LogRatio(centre, rounds.noise, CONFIDENCE_Z * math.sqrt(variance) + math.log1p(slack))


def _lift_ns(timing: Timing) -> float:
    """What the solo audit added to the score."""
    return timing.mean_ns - statistics.fmean(timing.samples_ns)


def overall(cases: Sequence[LogRatio]) -> LogRatio:
    """The ratio of the geometric means."""
    return LogRatio(
        statistics.fmean(case.centre for case in cases),
        math.hypot(*(case.noise for case in cases)) / len(cases),
        statistics.fmean(case.bias for case in cases),
    )


def _quantile(freedom: int) -> float:
    """Student's t, by the Cornish-Fisher series."""
    square = CONFIDENCE_Z * CONFIDENCE_Z
    terms = (square + 1) / 4, (5 * square**2 + 16 * square + 3) / 96
    third = (3 * square**3 + 19 * square**2 + 17 * square - 15) / 384
    return CONFIDENCE_Z * (1 + terms[0] / freedom + terms[1] / freedom**2 + third / freedom**3)
