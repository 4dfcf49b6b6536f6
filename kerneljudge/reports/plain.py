"""A workbench result as `key: value` lines, for grep."""

from kerneljudge.judge.record import Ratio, Result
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
        lines |= {f"{prefix}.name": contender.name, **_ratio(prefix, contender.overall)}
        for case, ratio in zip(contender.benchmarks, contender.ratios, strict=True):
            lines |= _ratio(f"{prefix}.benchmark.{case.index}", ratio)
    escaped = (printable(f"{key}: {value}").replace("\n", "\\n") for key, value in lines.items())
    return "".join(f"{line}\n" for line in escaped)


def _ratio(prefix: str, ratio: Ratio) -> dict[str, object]:
    figures = {"ratio": ratio.value, "low": ratio.low, "high": ratio.high}
    return {
        f"{prefix}.verdict": ratio.verdict,
        **{f"{prefix}.{name}": f"{value:.4f}" for name, value in figures.items()},
    }
