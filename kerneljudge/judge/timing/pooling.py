"""A close call is timed again in new workers, and their scores are pooled."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kerneljudge.judge.timing.scoring import is_paced_by_host
from kerneljudge.results import CaseResult, Ratio, Timing

# With three a side, their own spread calls under 1 in 80 pairs of copies different, however large.
MOST_WORKERS = 3
_CLOSE_MARGINS, _CLOSE_RATIO = 3, 1.1
_SLOWED_HOST = 2.5  # a neighbour on its core can more than double a time, for a whole run


def close_cases(overall: Ratio, ratios: Sequence[Ratio], baselines: Sequence[Timing]) -> set[int]:
    """The places of the cases to time again. Each has a verdict, and so has the whole."""
    is_whole = is_close(overall, baselines)
    return {
        at for at, own in enumerate(ratios) if is_whole or is_close(own, baselines[at : at + 1])
    }


def is_close(ratio: Ratio, baselines: Iterable[Timing] = ()) -> bool:
    """Whether it is no tie, and yet the luck of two workers might explain it.

    Give the baseline's timings if they are of a GPU, since the host's speed may have set them.
    """
    gap, margin = abs(math.log(ratio.value)), math.log(ratio.value / ratio.low)
    reach = min(_CLOSE_MARGINS * margin, math.log(_CLOSE_RATIO))
    live = (each for each in baselines if each.host_time_counted)
    if any(is_paced_by_host(each.host_ns or 0, each.mean_ns) for each in live):
        reach = math.log(_SLOWED_HOST)
    return ratio.verdict != "tie" and gap < reach


def pooled(earlier: Timing, later: Timing) -> Timing:
    """The error stays that of one run, and is at least what these workers showed."""
    scores = [*(earlier.worker_scores_ns or [earlier.mean_ns]), later.mean_ns]
    samples = [*earlier.samples_ns, *later.samples_ns]
    mean_ns = statistics.fmean(scores)
    timing = replace(
        earlier,
        mean_ns=mean_ns,
        std_ns=statistics.stdev(samples),
        err_ns=max(statistics.stdev(scores), later.err_ns * max(1.0, mean_ns / later.mean_ns)),
        best_ns=min(samples),
        worst_ns=max(samples),
        slack_ns=max(earlier.slack_ns, later.slack_ns),
        outputs_copied=earlier.outputs_copied or later.outputs_copied,
        interrupted_rounds=earlier.interrupted_rounds + later.interrupted_rounds,
        late_rounds=earlier.late_rounds + later.late_rounds,
        samples_ns=samples,
        worker_scores_ns=scores,
    )
    if earlier.batched_ns is None:
        return timing
    raised = [_raised_ns(earlier)] * (len(scores) - 1) + [_raised_ns(later)]
    return replace(timing, batched_ns=mean_ns - statistics.fmean(raised))


def _raised_ns(timing: Timing) -> float:
    """By single calls, above the batches' time."""
    return 0.0 if timing.batched_ns is None else timing.mean_ns - timing.batched_ns


def pooled_case(earlier: CaseResult, later: CaseResult) -> CaseResult:
    assert earlier.timing and later.timing
    known = {each.code for each in earlier.warnings}
    return replace(
        earlier,
        timing=pooled(earlier.timing, later.timing),
        seeds=[*earlier.seeds, *later.seeds],
        warnings=[*earlier.warnings, *(each for each in later.warnings if each.code not in known)],
    )
