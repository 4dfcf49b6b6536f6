"""Runs `batch` from start to exit code."""

import os
import sys
from typing import Any, NoReturn

from kerneljudge.cli import process
from kerneljudge.cli.output_files import IN_USE, UNWRITABLE, is_input, is_writable
from kerneljudge.errors import UsageError
from kerneljudge.executors.gpus import parse_indices
from kerneljudge.workbench.batch import terminal
from kerneljudge.workbench.batch.run import BatchRequest, run_batch


def run(gpus: str | None, **options: Any) -> NoReturn:
    """`options` are the other fields of a request."""
    process.run_command(lambda: _batch(BatchRequest(gpus=parse_indices(gpus), **options)))


def _batch(request: BatchRequest) -> int:
    stdout, rows = process.reserve_stdout(), request.jsonl
    is_special = os.path.exists(rows) and not rows.is_file()  # it could not be read back
    if str(rows) == "-" or is_special or not is_writable(rows):
        raise UsageError(f"--jsonl {rows}: {UNWRITABLE}")
    if is_input(rows, request.problem, [request.cases]):
        raise UsageError(f"--jsonl {rows}: {IN_USE}")
    summary = run_batch(
        request,
        lambda summary, row: process.show_progress(terminal.progress(summary, row)),
        lambda: process.tell(f"Waiting for another batch that writes to {rows}"),
    )
    process.show_status("")
    report = terminal.render(summary, stdout)
    process.deliver(stdout, report.encode(sys.stdout.encoding, errors="replace"))
    return process.exit_code(summary.failure or next(iter(summary.unjudged.values()), None))
