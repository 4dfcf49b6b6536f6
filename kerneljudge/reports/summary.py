"""A result's verdict and failures in words, for the terminal and for pages."""

from kerneljudge.errors import Reason
from kerneljudge.judge.timing.ties import versus_baseline
from kerneljudge.reports.roofline import Sheet, share_range
from kerneljudge.results import CaseResult, Contender, Failure, Ratio, Result, WarningCode
from kerneljudge.text import duration

_MOST_NAMES = 6
_RANKINGS = {"last": "the last benchmark", "mean": "mean", "geom": "geometric mean"}


def headline(result: Result) -> str:
    cases = result.cases
    passed = sum(case.status == "pass" for case in cases)
    if failure := result.failure:
        summary = f"{failure.reason}, the {failure.owner}'s fault"
        summary = "interrupted" if failure.reason == Reason.INTERRUPTED else summary
        summary += f"; {passed} of {len(cases)} cases passed" if passed else ""
    elif result.contenders:
        summary = comparison(result.contenders[0])
    elif result.roofline and (reached := share_range(result.roofline)):
        summary = f"{reached} of the measured peak"
    elif result.checks:
        statuses = [check.status for check in result.checks]
        summary = f"{statuses.count('pass')} checks passed, {statuses.count('skipped')} skipped"
    elif result.score_ns is not None:
        how = _RANKINGS[result.ranking_by or "last"]
        if any(notice.code == WarningCode.UNRANKED for notice in result.warnings):
            how += "; not the ranked cases"
        summary = f"score {duration(result.score_ns)} ({how})"
    else:
        summary = f"{passed} of {len(cases)} cases passed"
    if result.speedup:
        summary += f", {result.speedup:.2f}× the reference's speed"
        summary += " (tie)" * (versus_baseline(result) == "tie")
    if result.is_gpu_on_wall_clock and not result.failure:
        summary += ", by the wall clock"
    return f"{result.problem}: {summary}"


def speedup(ratio: Ratio) -> str:
    """`ratio` is of the times."""
    return f"{1 / ratio.value:.2f}×" + " (tie)" * (ratio.verdict == "tie")


def comparison(contender: Contender) -> str:
    ratio = contender.overall
    times = f"{ratio.value:.3f} times as long as {contender.against} ({interval(ratio)})"
    return f"{contender.name} takes {times}"


def comparison_sheet(result: Result, contender: Contender) -> Sheet:
    rows, cases = [], zip(result.benchmarks, contender.benchmarks, contender.ratios, strict=True)
    for first, case, ratio in cases:
        assert first.timing and case.timing
        like = first.timing.mean_ns
        times = duration(like), duration(case.timing.mean_ns, like)
        figures = *times, f"{ratio.value:.3f}", interval(ratio)
        rows.append([str(case.index), ratio.verdict, *figures, case.spec])
    headings = ["#", "verdict", "baseline", "this", "ratio", "99% interval", "benchmark"]
    title, notes = f"{contender.name} against {contender.against}", close_calls(result)
    return Sheet(title, headings, rows, [0, 2, 3, 4], notes)


def close_calls(result: Result) -> list[str]:
    """Why some cases have more samples, a wider error and a longer run than others."""
    timings = ((case.index, case.timing) for case in result.benchmarks)
    again = [f"#{index}" for index, timing in timings if timing and timing.worker_scores_ns]
    note = f"Timed again in new workers, as a close call: {some_of(again)}. A time is their mean."
    return [note] * bool(again)


def interval(ratio: Ratio) -> str:
    return f"{ratio.low:.3f} to {ratio.high:.3f}"


def failures(result: Result) -> dict[Failure, list[str]]:
    """Each distinct failure, with the cases that had it."""
    where: dict[Failure, list[str]] = {}
    for name, case in named_cases(result):
        if case.failure:
            where.setdefault(case.failure, []).append(name)
    if result.failure:
        where.setdefault(result.failure, [])
    return where


def some_of(names: list[str]) -> str:
    if len(names) <= _MOST_NAMES:
        return ", ".join(names)
    return f"{', '.join(names[: _MOST_NAMES - 1])} and {len(names) - _MOST_NAMES + 1} more"


def named_cases(result: Result) -> list[tuple[str, CaseResult]]:
    named = [(f"test {case.index}", case) for case in result.tests]
    owner = f" of {result.contenders[0].against}" if result.contenders else ""
    named += [(f"benchmark {case.index}{owner}", case) for case in result.benchmarks]
    for each in result.contenders:
        named += [(f"benchmark {case.index} of {each.name}", case) for case in each.benchmarks]
    return named
