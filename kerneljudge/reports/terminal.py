"""A result for people: the verdict first, then aligned tables, then what went wrong."""

import textwrap

from rich.console import Console
from rich.text import Text

from kerneljudge.errors import Owner, Reason
from kerneljudge.reports import summary
from kerneljudge.reports.console import MESSAGE_BYTES, STYLES, prepare, print_table, say
from kerneljudge.reports.terminal_profile import show_profile
from kerneljudge.reports.terminal_workbench import show_checks, show_contender, show_roofline
from kerneljudge.reports.text import duration, printable, shorten
from kerneljudge.results import CaseResult, Result


def show(console: Console, result: Result, replay: str = "") -> None:
    prepare(console)
    if result.failure and result.failure.reason == Reason.USAGE:
        say(console, f"Error: {result.failure.message}")
        return
    line = Text.assemble((result.verdict.upper(), f"bold {STYLES[result.verdict]}"), "  ")
    console.print(line + printable(summary.headline(result)), soft_wrap=True)
    if any(case.status != "skipped" for case in result.tests):
        rows = [[str(case.index), case.status, case.spec] for case in result.tests]
        print_table(console, ["#", "status", "test"], rows, right=[0])
    if result.checks:
        show_checks(console, result.checks)
    elif result.contenders:
        for contender in result.contenders:
            if len(result.contenders) > 1:
                words = summary.comparison(contender)
                say(console, f"\n{contender.overall.verdict}: {words}", "bold")
            show_contender(console, result.benchmarks, contender)
    elif result.roofline:
        show_roofline(console, result)
    elif result.mode == "profile":
        for case in result.benchmarks:
            if case.profile:
                show_profile(console, case, case.profile)
    elif any(case.status != "skipped" for case in result.benchmarks):
        headings = ["#", "status", "time", "error", "slack", "rounds", "method", "benchmark"]
        rows = [_benchmark_row(case) for case in result.benchmarks]
        print_table(console, headings, rows, right=[0, 2, 3, 4, 5])
    is_stopped = result.failure is not None and result.failure.owner == Owner.MACHINE
    if is_stopped or not any(check.status == "fail" for check in result.checks):
        _failures(console, result)
    if replay:
        say(console, f"\nTo replay it: {replay}")
    _warnings(console, result)
    if result.device:
        spent = ", ".join(
            f"{name} {value:.1f}" for name, value in result.seconds.items() if value >= 0.05
        )
        say(console, f"\nOn {result.device.name}\nSeconds: {spent}", "dim")


def show_machine(console: Console, result: Result) -> None:
    prepare(console)
    verdict = "FAIL  this machine can't judge" if result.failure else "PASS  this machine can judge"
    say(console, verdict, f"bold {STYLES[result.verdict]}")
    facts = {}
    if device := result.device:
        facts["device"] = device.name + (f", driver {device.driver}" if device.driver else "")
        facts["protections"] = ", ".join(result.protections) or "none"
        if device.hand_over_ns is not None and device.hand_over_std_ns is not None:
            spread = duration(device.hand_over_std_ns, device.hand_over_ns)
            facts["hand-over"] = f"{duration(device.hand_over_ns)} ± {spread}"
    for timing in filter(None, (case.timing for case in result.benchmarks)):
        error = duration(timing.err_ns, timing.mean_ns)
        facts["known kernel"] = f"{duration(timing.mean_ns)} ± {error}, {timing.method}"
        if clocks := timing.clocks:
            speeds = f"SM {clocks.sm_mhz_min} to {clocks.sm_mhz_max} MHz"
            facts["clocks"] = f"{speeds}, memory {clocks.memory_mhz} MHz"
            facts["throttling"] = ", ".join(clocks.throttle_reasons) or "none"
    facts["versions"] = ", ".join(f"{name} {value}" for name, value in result.versions.items())
    console.print()
    for name, value in facts.items():
        say(console, f"{name:14}{value}")
    _failures(console, result)
    _warnings(console, result)


def _benchmark_row(case: CaseResult) -> list[str]:
    figures = [""] * 5
    if timing := case.timing:
        mean, calls = timing.mean_ns, timing.calls_per_round
        figures = [duration(each, mean) for each in (mean, timing.err_ns, timing.slack_ns)]
        figures += [f"{len(timing.samples_ns)} × {calls}", timing.method]
    return [str(case.index), case.status, *figures, case.spec]


def _failures(console: Console, result: Result) -> None:
    for failure, names in summary.failures(result).items():
        console.print()
        if names:
            say(console, f"{', '.join(names)}: {failure.reason}", "bold red")
        say(console, shorten(printable(failure.message), MESSAGE_BYTES))
        if failure.detail:
            say(console, shorten(printable(failure.detail), MESSAGE_BYTES))


def _warnings(console: Console, result: Result) -> None:
    if lines := summary.warnings(result):
        console.print()
    for line in lines:
        say(console, textwrap.fill(printable(line), console.width), "yellow")
