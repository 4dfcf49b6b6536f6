"""Runs `sweep` from start to exit code."""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from kerneljudge.cli import process, sweep_report, sweep_setup
from kerneljudge.cli.output_files import IN_USE, UNWRITABLE, is_input, is_writable
from kerneljudge.cli.sweep import SweepOptions
from kerneljudge.cli.sweep_progress import ProgressLine
from kerneljudge.errors import Fault, UsageError, internal_fault
from kerneljudge.reports.text import printable
from kerneljudge.results import INTERRUPTED, Failure
from kerneljudge.settings import Settings
from kerneljudge.workbench.sweep import exports, heatmap
from kerneljudge.workbench.sweep.journal import journal_path, open_journal
from kerneljudge.workbench.sweep.phases import Sweep
from kerneljudge.workbench.sweep.rows import Status
from kerneljudge.workbench.sweep.summary import Summary

_Render = Callable[[Summary], str]


def run(options: SweepOptions) -> NoReturn:
    process.become_judge()
    try:
        with contextlib.ExitStack() as cleanup:
            code = _sweep(options, cleanup)
    except Fault as fault:
        _tell(f"Error: {fault.message}")
        code = process.exit_code(Failure.of(fault))
    except KeyboardInterrupt:
        code = process.exit_code(INTERRUPTED)
    except Exception:
        _tell(internal_fault().message)
        code = process.DEVICE_FAILED
    process.leave(code)


def _sweep(options: SweepOptions, cleanup: contextlib.ExitStack) -> int:
    stdout = process.reserve_stdout()
    sweep_setup.check_options(options)
    files = _files(options)
    settings = Settings.from_environment()
    space, limits = sweep_setup.space_of(options), sweep_setup.limits_of(options, settings)
    began = time.monotonic()
    bench = sweep_setup.bench_of(options, space, limits, settings.cache)
    cleanup.callback(bench.close)
    warnings = sweep_setup.warnings_of(options, space, bench)
    for warning in warnings:
        _tell(f"Warning: {warning}")

    path = journal_path(settings.cache, bench.identity)
    journal = cleanup.enter_context(open_journal(path, bench.identity, _announce_wait))
    if options.fresh:
        journal.start_afresh()
    if journal.damaged_lines:
        _tell(f"Warning: {journal.damaged_lines} damaged lines of {path} were left out")
    progress = ProgressLine()
    sweep = Sweep(bench, space.chosen, journal, limits, progress.show)
    failure = None
    try:
        sweep.run(compile_only=options.compile_only)
        bench.close()
    except Fault as fault:
        failure = Failure.of(fault)
    except KeyboardInterrupt:
        failure = INTERRUPTED
    progress.clear()
    summary = Summary(
        name=bench.name,
        identity=bench.identity,
        space=space,
        table=sweep.table,
        compile_only=options.compile_only,
        failure=failure,
        measured=len(sweep.touched),
        runs=sweep.runs,
        seconds=sweep.seconds,
        total_s=time.monotonic() - began,
        warnings=warnings,
    )
    log = options.log or path.with_suffix(".log")
    saved = [
        _write(file, render(summary)) for file, render in {**files, log: exports.as_log}.items()
    ]
    if options.json == "-":
        process.deliver(stdout, exports.as_json(summary).encode())
    target = 2 if options.json == "-" else stdout
    report = sweep_report.render(summary, log, target, fresh=options.fresh)
    process.deliver(target, report.encode(sys.stdout.encoding, errors="replace"))
    return _exit_code(summary) or (0 if all(saved) else process.USAGE)


def _exit_code(summary: Summary) -> int:
    if summary.failure:
        return process.exit_code(summary.failure)
    if any(row.status == Status.MACHINE_FAULT for *_, row in summary.rows()):
        return process.DEVICE_FAILED
    return process.PASSED if summary.succeeded else process.CASE_FAILED


def _files(options: SweepOptions) -> dict[Path, _Render]:
    """Checked now, not after a sweep of an hour."""
    wanted: dict[str, tuple[Path | None, _Render]] = {
        "--csv": (options.csv, exports.as_csv),
        "--json": (
            Path(options.json) if options.json not in (None, "-") else None,
            exports.as_json,
        ),
        "--html": (options.html, heatmap.as_html),
        "--log": (options.log, exports.as_log),
    }
    inputs = options.problem, options.submission, options.config, options.cases, options.program
    taken = {os.path.realpath(path) for path in inputs if path}
    files = {}
    for name, (path, render) in wanted.items():
        if path is None:
            continue
        if str(path) == "-" or not is_writable(path):
            raise UsageError(f"{name} {path}: {UNWRITABLE}")
        if os.path.realpath(path) in taken:
            raise UsageError(f"{name} {path}: this command already uses that file")
        if is_input(path, options.problem, ()):
            raise UsageError(f"{name} {path}: {IN_USE}")
        taken.add(os.path.realpath(path))
        files[path] = render
    return files


def _write(path: Path, text: str) -> bool:
    try:
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        _tell(f"Error: can't write {path}: {error.strerror}")
        return False
    return True


def _announce_wait() -> None:
    _tell("Waiting for another sweep of the same sources")


def _tell(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
