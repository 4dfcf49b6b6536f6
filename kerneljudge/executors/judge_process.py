"""A judge in a process of its own, which holds the problem's code and its GPU context."""

import contextlib
import gc
import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from kerneljudge.executors.base import Order, failed
from kerneljudge.faults import Fault
from kerneljudge.judge.entrant import Entrant, Standby
from kerneljudge.judge.evaluation import Evaluation
from kerneljudge.judge.job import SUBMISSION, Job
from kerneljudge.judge.record import Result
from kerneljudge.judge.settings import Settings
from kerneljudge.problem.sources import problem_sources
from kerneljudge.worker import forks
from kerneljudge.worker.folders import write_files

_TIDYING_PATIENCE_S = 10.0


def serve(
    ready_for: Sequence[Path] | None,
    scratch: Path,
    server: int,
    orders: int,
    lifeline: int,
    output: int,
) -> None:
    """Answers each order with its result. `ready_for` holds a standby worker's private paths."""
    forks.share_server(server)
    os.dup2(output, 1)
    os.dup2(output, 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    standby = None
    with contextlib.suppress(KeyboardInterrupt, EOFError, ConnectionError):
        try:
            scratch.mkdir(mode=0o700)
            threading.Thread(target=_end_with, args=(lifeline, scratch), daemon=True).start()
            if ready_for is not None:
                with contextlib.suppress(Exception):  # the order will meet the same fault
                    standby = Standby(Settings.from_environment(), ready_for)
                    _warm_up()
            connection = Connection(orders)
            while True:
                order = connection.recv()
                taken, standby = standby, None
                connection.send(_judge(order, scratch, taken))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            if standby:
                standby.dismiss()


def _end_with(lifeline: int, scratch: Path) -> None:
    """It closes when the executor cancels us, dismisses us, or is killed."""
    os.read(lifeline, 1)
    shutil.rmtree(scratch, ignore_errors=True)  # now, since the signal can be lost or swallowed
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    time.sleep(_TIDYING_PATIENCE_S)
    os._exit(1)


def _warm_up() -> None:
    """Loads what nearly every problem needs, so that the order does not wait for it."""
    import torch

    from kerneljudge.judge import stages  # noqa: F401
    from kerneljudge.problem.comparison import compare
    from kerneljudge.problem.helpers import get_device

    device = get_device()
    for dtype in (torch.float16, torch.float32):
        values = torch.randn(64, 64, dtype=dtype, device=device)
        compare(values @ values + values, values @ values + values)


def _judge(order: Order, scratch: Path, standby: Standby | None) -> Result:
    import torch

    with tempfile.TemporaryDirectory(prefix="kerneljudge-", dir=scratch) as folder:
        try:
            job = _stage(order, Path(folder).resolve())
            result = Evaluation(job, Entrant(job, forks=True, standby=standby)).run()
        except Fault as fault:
            result = failed(order, fault).result
    gc.collect()
    if torch.cuda.is_initialized():
        with contextlib.suppress(RuntimeError):  # a lost context; this judge is not used again
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
    return result


def _stage(order: Order, folder: Path) -> Job:
    write_files(order.problem_files, folder)
    own = Settings.from_environment()
    settings = replace(
        own,
        timeout_s=order.timeout_s or own.timeout_s,
        budget_s=order.budget_s or own.budget_s,
        require_sandbox=order.require_sandbox or own.require_sandbox,
    )
    return Job(
        mode=order.mode,
        name=order.name,
        folder=folder,
        files={**problem_sources(folder), SUBMISSION: order.submission},
        settings=settings,
        tests=order.tests,
        benchmarks=order.benchmarks,
        secret=order.secret,
        ranking_by=order.ranking_by,
        private=order.private,
        test_timeout_s=order.test_timeout_s,
        benchmark_timeout_s=order.benchmark_timeout_s,
        params=order.params,
        author=order.author,
        forgiving=order.forgiving,
    )
