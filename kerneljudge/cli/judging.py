"""Runs one judging command from start to exit code."""

import contextlib
import importlib
import os
import shlex
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NoReturn, TextIO

from rich.console import Console

from kerneljudge.cli import gpus, ncu, process, profile_files
from kerneljudge.cli.options import Options
from kerneljudge.cli.staging import stage_job
from kerneljudge.faults import Fault, usage_fault
from kerneljudge.judge.evaluation import Evaluation
from kerneljudge.judge.record import INTERRUPTED, Failure, Notice, Result
from kerneljudge.problem.cases import Case
from kerneljudge.reports import json_record, terminal

_CHANGED_CASES = Notice("unranked", "these are not the ranked cases, so this is not the real score")


def run(options: Options) -> NoReturn:
    process.become_judge()
    stdout = _reserve_stdout()
    try:
        result = _judge(options)
    except Fault as fault:
        result = Result(options.mode, options.problem.name, Failure.of(fault))
    except KeyboardInterrupt:
        result = Result(options.mode, options.problem.name, INTERRUPTED)
    _status("")
    code = process.exit_code(result.failure)

    if options.json and options.json != "-" and code != process.USAGE:
        try:
            Path(options.json).write_text(json_record.render(result))
        except OSError as error:
            print(f"can't write {options.json}: {error.strerror}", file=sys.stderr)
            code = code or process.USAGE
    with contextlib.suppress(BrokenPipeError):
        if options.json == "-":
            stdout.write(json_record.render(result))
        to_stderr = options.json == "-" or code == process.USAGE
        console = Console(file=sys.stderr if to_stderr else stdout, highlight=False)
        if options.doctor:
            terminal.show_machine(console, result)
        else:
            terminal.show(console, result, _replay_hint(options, result))
        stdout.flush()
    process.leave(code)


def _reserve_stdout() -> TextIO:
    """Standard output is for the verdict. What the problem and the submission print goes aside."""
    reserved = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace")
    os.dup2(2, 1)
    return reserved


def _judge(options: Options) -> Result:
    if options.json and options.json != "-":
        _check_writable(Path(options.json))
    if options.ncu:
        ncu.require()
    with tempfile.TemporaryDirectory(prefix="kerneljudge-") as folder:
        job = stage_job(options, Path(folder).resolve())
        if job.mode == "profile":
            profile_files.prepare(options.out)
        device = gpus.select(options.gpu)
        evaluation = Evaluation(job)
        gpus.lock_until_exit(device, _announce_wait)
        _status("starting")
        result = evaluation.run(_show_case)
        if job.mode == "profile":
            result = profile_files.save(result, job, options, _status)
    if job.ranking_by and options.changes_cases and not options.doctor:
        result = replace(result, warnings=[*result.warnings, _CHANGED_CASES])
    return result


def _announce_wait(device: str) -> None:
    print(f"Waiting for another kerneljudge run on {device}", file=sys.stderr)
    importlib.import_module("torch")  # the slow part of starting, which needs no GPU


def _check_writable(path: Path) -> None:
    """Before the run, which may take minutes."""
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise usage_fault(f"--json {path}: not a file that can be written")


def _show_case(stage: str, index: int, case: Case) -> None:
    _status(f"{stage} {index}: {case.spec}")


def _status(text: str) -> None:
    """One line that rewrites itself. No thread animates it, since one would disturb the clock."""
    if sys.stderr.isatty():
        width = os.get_terminal_size(2).columns or 80
        print(f"\r\x1b[K{text[: width - 1]}\r", end="", file=sys.stderr, flush=True)


def _replay_hint(options: Options, result: Result) -> str:
    tests = [case for case in result.tests if case.failure]
    failed = tests or [case for case in result.benchmarks if case.failure]
    if not failed or result.failure is None or result.failure.reason != "wrong-answer":
        return ""
    words = ["kerneljudge", "test" if tests else "benchmark", str(options.problem)]
    words += [str(options.submission)] * (options.submission is not None)
    if options.json and options.json != "-":
        return shlex.join([*words, "--replay", options.json, "--case", str(failed[0].index)])
    if not tests or options.mode == "test":
        words += [word for each in options.assignments for word in ("--set", each)]
        words += ["--cases", str(options.cases)] * (options.cases is not None)
    words += ["--case", str(failed[0].index)]
    if tests and options.replay:
        words += ["--replay", str(options.replay)]
    elif tests and options.seed is not None:
        return shlex.join([*words, "--seed"]) + " SEED"
    again = shlex.join(words)
    return again if tests else f"{again} --json result.json, and then with --replay result.json"
