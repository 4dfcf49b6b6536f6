"""Runs one judging command from start to exit code."""

import contextlib
import io
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from rich.console import Console

from kerneljudge.cli import process
from kerneljudge.cli.options import Options
from kerneljudge.cli.output_files import IN_USE, UNWRITABLE, is_input, is_same_file, is_writable
from kerneljudge.errors import Reason, UsageError
from kerneljudge.executors import gpus
from kerneljudge.judge.evaluation import Evaluation
from kerneljudge.problem.cases import Case
from kerneljudge.reports import json_record, plain, terminal
from kerneljudge.results import Result
from kerneljudge.startup import import_torch
from kerneljudge.workbench import ncu, profile_files
from kerneljudge.workbench.replay import replay_command
from kerneljudge.workbench.request import make_job
from kerneljudge.workbench.tools import prepare_tool


def run(options: Options) -> NoReturn:
    process.become_judge()
    stdout = process.reserve_stdout()
    result = process.outcome(options.mode, options.problem.name, lambda: _judge(options))
    process.show_status("")
    code = process.exit_code(result.failure)

    if record := options.json_file:
        # A run that never started still replaces an old verdict, but never one of its inputs.
        spared = result.device is None and is_same_file(record, options.replay)
        spared |= _is_input(record, options)
        if (
            not spared
            and is_writable(record)
            and not process.save(record, json_record.render(result))
        ):
            code = code or process.USAGE
    elif options.json:
        process.deliver(stdout, json_record.render(result).encode())
    if options.html and not _was_refused(result):
        from kerneljudge.reports import page

        is_saved = process.save(options.html, page.render(result))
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
        submissions, record = [options.submission, *options.rivals], options.json_file
        again = replay_command(result, options.problem, submissions, record or options.replay)
        terminal.show(console, result, again)
    return text.getvalue().encode(sys.stdout.encoding, errors="replace")


def _judge(options: Options) -> Result:
    _check_outputs(options)
    if options.ncu:
        ncu.require()
    job = make_job(options)
    if options.doctor:
        job = replace(job, custom_cases=False)  # so that it does not warn of unranked cases
    if job.mode == "profile":
        profile_files.prepare(options.out)
    device = gpus.select(options.gpu)
    with contextlib.closing(Evaluation(job)) as evaluation:
        tool = prepare_tool(options, evaluation)
        gpus.lock_until_exit(device, _announce_wait)
        process.show_status("starting")
        result = evaluation.run(_show_case, tool)
    if job.mode == "profile":
        return profile_files.save(result, job, options.out, options.ncu, process.show_status)
    return result


def _check_outputs(options: Options) -> None:
    """Refuses a bad path now, and not after a run of minutes."""
    if options.json_file and not is_writable(options.json_file):
        raise UsageError(f"--json {options.json}: {UNWRITABLE}")
    if options.json_file and is_same_file(options.json_file, options.record):
        raise UsageError(f"--json {options.json}: it would overwrite the file of --record")
    if options.json_file and _is_input(options.json_file, options):
        raise UsageError(f"--json {options.json}: {IN_USE}")
    if page := options.html:
        if not is_writable(page):
            raise UsageError(f"--html {page}: {UNWRITABLE}")
        if _is_input(page, options) or is_same_file(page, options.json_file):
            raise UsageError(f"--html {page}: {IN_USE}")


def _is_input(path: Path, options: Options) -> bool:
    named = options.submission, options.cases, *options.rivals
    return is_input(path, options.problem, named) or is_same_file(path, options.record)


def _was_refused(result: Result) -> bool:
    return result.failure is not None and result.failure.reason == Reason.USAGE


def _announce_wait(device: str) -> None:
    print(f"Waiting for another kerneljudge run on {device}", file=sys.stderr)
    import_torch(may_use_gpu=lambda: False)  # the slow part of starting, which needs no GPU


def _show_case(stage: str, index: int, case: Case) -> None:
    process.show_status(f"{stage} {index}: {case.spec}")
