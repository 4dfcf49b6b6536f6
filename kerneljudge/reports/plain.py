"""A workbench result as `key: value` lines, for grep."""

from kerneljudge.judge.record import CaseResult, Ratio, Result
from kerneljudge.reports.text import printable


def render(result: Result) -> str:
    lines: dict[str, object] = {"verdict": result.verdict, "problem": result.problem}
    if result.device:
        lines["device"] = result.device.name
    if failure := result.failure:
        lines |= {"owner": failure.owner, "reason": failure.reason, "error": failure.message}
    for check in result.checks:
        lines |= {check.name: check.status, f"{check.name}.summary": check.summary}
        lines |= {f"{check.name}.{name}": value for name, value in check.figures.items()}
        lines |= {f"{check.name}.detail.{at}": text for at, text in enumerate(check.details)}
    for number, contender in enumerate(result.contenders, 1):
        prefix = f"contender.{number}"
        lines["baseline.name"] = contender.against
        lines |= _times("baseline", result.benchmarks)
        lines |= {f"{prefix}.name": contender.name, **_ratio(prefix, contender.overall)}
        lines |= _times(prefix, contender.benchmarks)
        for case, ratio in zip(contender.benchmarks, contender.ratios, strict=True):
            lines |= _ratio(f"{prefix}.benchmark.{case.index}", ratio)
    lines |= {f"warning.{notice.code}": notice.message for notice in result.warnings}
    escaped = (printable(f"{key}: {value}").replace("\n", "\\n") for key, value in lines.items())
    return "".join(f"{line}\n" for line in escaped)


def _times(prefix: str, cases: list[CaseResult]) -> dict[str, object]:
    lines: dict[str, object] = {}
    for case in cases:
        key = f"{prefix}.benchmark.{case.index}"
        lines[f"{key}.ns"] = f"{case.timing.mean_ns:.1f}" if case.timing else ""
        lines |= {f"{key}.warning.{notice.code}": notice.message for notice in case.warnings}
    return lines


def _ratio(prefix: str, ratio: Ratio) -> dict[str, object]:
    figures = {"ratio": ratio.value, "low": ratio.low, "high": ratio.high}
    return {
        f"{prefix}.verdict": ratio.verdict,
        **{f"{prefix}.{name}": f"{value:.4f}" for name, value in figures.items()},
    }
