"""Runs one judging command from start to exit code."""

import contextlib
import io
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from rich.console import Console

from kerneljudge.cli import ncu, process, profile_files
from kerneljudge.cli.options import Options
from kerneljudge.cli.output_files import IN_USE, UNWRITABLE, is_input, is_same_file, is_writable
from kerneljudge.cli.programs import program_for
from kerneljudge.cli.replay import replay_command
from kerneljudge.cli.staging import stage_job
from kerneljudge.devices.startup import import_torch
from kerneljudge.executors import gpus
from kerneljudge.faults import usage_fault
from kerneljudge.judge.evaluation import Evaluation
from kerneljudge.judge.record import Notice, Result
from kerneljudge.problem.cases import Case
from kerneljudge.reports import json_record, plain, terminal

_CHANGED_CASES = Notice("unranked", "these are not the ranked cases, so this is not the real score")


def run(options: Options) -> NoReturn:
    process.become_judge()
    stdout = process.reserve_stdout()
    result = process.outcome(options.mode, options.problem.name, lambda: _judge(options))
    _status("")
    code = process.exit_code(result.failure)

    if record := options.json_file:
        # A run that never started must not leave an old verdict behind, nor cost its own input.
        spared = result.device is None and is_same_file(record, options.replay)
        spared |= _is_input(record, options)
        if not spared and is_writable(record) and not process.save_record(result, record):
            code = code or process.USAGE
    elif options.json:
        process.deliver(stdout, json_record.render(result).encode())
    if options.html and not _was_refused(result):
        is_saved = _save_page(result, options.html)
        code = code or (process.PASSED if is_saved else process.USAGE)
    target = 2 if options.json == "-" or code == process.USAGE else stdout
    process.deliver(target, _report(options, result, target))
    process.leave(code)


def _report(options: Options, result: Result, descriptor: int) -> bytes:
    if options.plain:
        return plain.render(result).encode()
    is_terminal = os.isatty(descriptor)
    width = os.get_terminal_size(descriptor).columns if is_terminal else None
    text = io.StringIO()
    console = Console(file=text, force_terminal=is_terminal, width=width or None, highlight=False)
    if options.doctor:
        terminal.show_machine(console, result)
    else:
        terminal.show(console, result, replay_command(options, result))
    return text.getvalue().encode(sys.stdout.encoding, errors="replace")


def _judge(options: Options) -> Result:
    _check_outputs(options)
    if options.ncu:
        ncu.require()
    with contextlib.ExitStack() as cleanup:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kerneljudge-"))
        job = stage_job(options, Path(folder).resolve())
        if job.mode == "profile":
            profile_files.prepare(options.out)
        device = gpus.select(options.gpu)
        program = program_for(options, job, cleanup)
        evaluation = Evaluation(job)
        gpus.lock_until_exit(device, _announce_wait)
        _status("starting")
        result = evaluation.run(_show_case, program)
        if job.mode == "profile":
            result = profile_files.save(result, job, options, _status)
    if job.ranking_by and options.changes_cases and not options.doctor:
        result = replace(result, warnings=[*result.warnings, _CHANGED_CASES])
    return result


def _check_outputs(options: Options) -> None:
    """Before a run of minutes."""
    if options.json_file and not is_writable(options.json_file):
        raise usage_fault(f"--json {options.json}: {UNWRITABLE}")
    if options.json_file and is_same_file(options.json_file, options.record):
        raise usage_fault(f"--json {options.json}: it would overwrite the file of --record")
    if options.json_file and _is_input(options.json_file, options):
        raise usage_fault(f"--json {options.json}: {IN_USE}")
    if page := options.html:
        if not is_writable(page):
            raise usage_fault(f"--html {page}: {UNWRITABLE}")
        if _is_input(page, options) or is_same_file(page, options.json_file):
            raise usage_fault(f"--html {page}: {IN_USE}")


def _is_input(path: Path, options: Options) -> bool:
    named = options.submission, options.cases, *options.rivals
    return is_input(path, options.problem, named) or is_same_file(path, options.record)


def _was_refused(result: Result) -> bool:
    return result.failure is not None and result.failure.reason == "usage"


def _save_page(result: Result, path: Path) -> bool:
    from kerneljudge.reports import page

    try:
        path.write_text(page.render(result), encoding="utf-8")
    except OSError as error:
        print(f"can't write the page to {path}: {error.strerror}", file=sys.stderr)
        return False
    return True


def _announce_wait(device: str) -> None:
    print(f"Waiting for another kerneljudge run on {device}", file=sys.stderr)
    import_torch(may_use_gpu=lambda: False)  # the slow part of starting, which needs no GPU


def _show_case(stage: str, index: int, case: Case) -> None:
    _status(f"{stage} {index}: {case.spec}")


def _status(text: str) -> None:
    """One line that rewrites itself. No thread animates it, since one would disturb the clock."""
    if sys.stderr.isatty():
        width = os.get_terminal_size(2).columns or 80
        print(f"\r\x1b[K{text[: width - 1]}\r", end="", file=sys.stderr, flush=True)
