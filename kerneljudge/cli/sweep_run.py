"""Runs `sweep` from start to exit code."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from kerneljudge.cli import process
from kerneljudge.cli.output_files import IN_USE, UNWRITABLE, is_input, is_writable
from kerneljudge.errors import UsageError
from kerneljudge.workbench.sweep import exports, heatmap, terminal
from kerneljudge.workbench.sweep.request import SweepRequest
from kerneljudge.workbench.sweep.run import run_sweep
from kerneljudge.workbench.sweep.summary import Summary

_Render = Callable[[Summary], str]
_RENDERERS: dict[str, _Render] = {
    "--csv": exports.as_csv,
    "--json": exports.as_json,
    "--html": heatmap.as_html,
    "--log": exports.as_log,
}


def run(options: Mapping[str, Any], outputs: Mapping[str, str]) -> NoReturn:
    """`options` are the fields of a request, and `outputs` has the file for each output flag."""
    process.run_command(lambda: _sweep(SweepRequest(**options), dict(outputs)))


def _sweep(request: SweepRequest, outputs: dict[str, str]) -> int:
    stdout = process.reserve_stdout()
    if json_to_stdout := outputs.get("--json") == "-":
        del outputs["--json"]
    files = _checked_files(request, outputs)
    summary = run_sweep(
        request, lambda step: process.show_progress(terminal.progress(step)), process.tell
    )
    process.show_status("")
    log = Path(outputs.get("--log") or summary.journal.with_suffix(".log"))
    saved = [
        process.save(file, render(summary))
        for file, render in {**files, log: exports.as_log}.items()
    ]
    if json_to_stdout:
        process.deliver(stdout, exports.as_json(summary).encode())
    descriptor = 2 if json_to_stdout else stdout
    report = terminal.render(summary, log, descriptor, fresh=request.fresh)
    process.deliver(descriptor, report.encode(sys.stdout.encoding, errors="replace"))
    return _exit_code(summary) or (0 if all(saved) else process.USAGE)


def _exit_code(summary: Summary) -> int:
    if summary.failure:
        return process.exit_code(summary.failure)
    if summary.has_machine_faults:
        return process.DEVICE_FAILED
    return process.PASSED if summary.succeeded else process.CASE_FAILED


def _checked_files(request: SweepRequest, outputs: Mapping[str, str]) -> dict[Path, _Render]:
    """Refuses a bad path now, and not after a sweep of an hour."""
    inputs = request.problem, request.submission, request.config, request.cases, request.program
    taken = {os.path.realpath(path) for path in inputs if path}
    files = {}
    for flag, name in outputs.items():
        path = Path(name)
        if str(path) == "-" or not is_writable(path):
            raise UsageError(f"{flag} {path}: {UNWRITABLE}")
        if os.path.realpath(path) in taken:
            raise UsageError(f"{flag} {path}: this command already uses that file")
        if is_input(path, request.problem, ()):
            raise UsageError(f"{flag} {path}: {IN_USE}")
        taken.add(os.path.realpath(path))
        files[path] = _RENDERERS[flag]
    return files
