"""Shows the service's answer about a submission in a terminal."""

from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from kerneljudge.reports.console import say
from kerneljudge.reports.text import duration, printable
from kerneljudge.service.verdicts import WARNINGS

_STYLES = {"passed": "green", "pass": "green", "failed": "red", "fail": "red", "error": "yellow"}


def progress(answer: dict[str, Any]) -> str:
    if not answer["queue_position"]:
        return answer["status"]
    waiting = answer["runner_queue"]["queued_jobs"]
    again = ", again after a fault of the machine's" if answer["retries"] else ""
    return f"place {answer['queue_position']} of {waiting} in the {answer['gpu']} queue{again}"


def show(console: Console, answer: dict[str, Any]) -> None:
    if not console.is_terminal:
        console.width = 200
    report = answer["report"]
    stages = {"test": report["tests"], "benchmark": report["benchmarks"]}
    named = {f"{stage} {case['index']}": case for stage in stages for case in stages[stage]}
    say(console, _headline(answer), f"bold {_STYLES[answer['status']]}")
    for stage, cases in stages.items():
        if any(case["status"] != "skipped" for case in cases):
            console.print("", _table(stage, cases))
    failures: dict[tuple[str, str], list[str]] = {}
    for name, source in {**named, "": report}.items():
        if failure := source["failure"]:
            failures.setdefault((failure["reason"], failure["message"]), []).append(name)
        if source.get("profile"):
            say(console, f"\n{name}: {source['spec']}\n{source['profile']}")
    for (reason, message), names in failures.items():
        say(console, f"\n{', '.join(filter(None, names)) or 'the run'}: {reason}", "bold red")
        say(console, message)
    for name, source in {**named, "the run": report}.items():
        for warning in source["warnings"]:
            if text := WARNINGS.get(warning["code"]):
                say(console, f"Warning ({name}): {text}", "yellow")
    if report["output"]:
        say(console, f"\nOutput:\n{report['output'].rstrip()}")
    if answer["hidden"]:
        say(console, "\nThe organisers have hidden this submission.", "yellow")


def _headline(answer: dict[str, Any]) -> str:
    report = answer["report"]
    statuses = [case["status"] for case in report["tests"] + report["benchmarks"]]
    summary = f"{statuses.count('pass')} of {len(statuses)} cases passed"
    if failure := report["failure"]:
        summary = f"{failure['reason']}, the {failure['owner']}'s fault"
    elif score := answer["score_ns"]:
        summary = f"score {duration(score)} ± {duration(answer['err_ns'], score)}"
    where = f"{answer['leaderboard_name']} on {answer['gpu']}"
    return f"{answer['status'].upper()}  submission {answer['id']}, {where}: {summary}"


def _table(stage: str, cases: list[dict[str, Any]]) -> Table:
    timed = ["time", "error", "slack", "method"] * any(case["timing"] for case in cases)
    table = Table("#", "status", *timed, stage, box=None, pad_edge=False)
    for case in cases:
        figures = [""] * len(timed)
        if timing := case["timing"]:
            keys = "mean_ns", "err_ns", "slack_ns"
            figures = [
                *(duration(timing[key], timing["mean_ns"]) for key in keys),
                timing["method"],
            ]
        status = Text(case["status"], _STYLES.get(case["status"], "dim"))
        texts = (Text(printable(text)) for text in (*figures, case["spec"]))
        table.add_row(str(case["index"]), status, *texts)
    return table
