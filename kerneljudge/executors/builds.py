"""Builds a submission on spare cores, in a sandbox with no GPU, before its job takes a device.

A build only fills the submission's own cache. The job then imports the submission as usual, and
builds whatever is still missing. So a build decides no verdict: even a compiler's error may come
only from the lack of a GPU.
"""

import contextlib
import logging
import os
import re
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from kerneljudge.errors import Fault
from kerneljudge.executors import gpus, locks, pausing, sharing
from kerneljudge.executors.base import Stopped, whenever
from kerneljudge.executors.gpus import Gpu
from kerneljudge.executors.slot import Output
from kerneljudge.job import Job
from kerneljudge.judge.workers.workspace import settings_of, worker_policy
from kerneljudge.sandbox import extensions, forks, processes
from kerneljudge.sandbox.environment import worker_environment
from kerneljudge.sandbox.handle import Worker
from kerneljudge.sandbox.logs import Log
from kerneljudge.sandbox.policy import missing_promises
from kerneljudge.settings import MAX_SECONDS, Settings
from kerneljudge.wire.messages import DescribeGpu, Rehearse

_TIMING_CORES_PER_GPU = 2  # for the judge and the worker
_BUILDS_WORTH_A_HEADER = 4  # where precompiling it keeps the devices waiting, for about a minute
_POLL_S = 0.1
_EXIT_TIMEOUT_S = 5.0
_STARTING_S = 10.0  # for the imports that come before the submission's
_TIMEOUT_FACTOR = 3  # builds compete for their cores, and one that is cut short starts over
# Without a GPU, nvcc takes `-arch=native` for its oldest architecture, and only warns.
_NATIVE_ARCHITECTURE = re.compile(rb"-(?:arch|gpu-architecture)\W+native")
_COMPILERS = re.compile(rb"\.compile\b|cutlass|tilelang|helion|nvrtc|nvcc|numba|cupy|cuda\.tile")

_log = logging.getLogger(__name__)


def has_extension(job: Job) -> bool:
    return bool(job.submission and extensions.are_used(job.submission.files))


def has_triton(job: Job) -> bool:
    files = job.submission.files if job.submission else {}
    return any(b"triton" in text and b"jit" in text for text in files.values())


def may_compile(job: Job) -> bool:
    """Whether it names a compiler. This decides only when a job runs, and never a verdict."""
    files = job.submission.files if job.submission else {}
    return has_extension(job) or has_triton(job) or any(map(_COMPILERS.search, files.values()))


def spare_cores(gpu_count: int) -> list[int]:
    """Those that timing does not need. The two threads of a physical core stay together."""
    physical: dict[str, list[int]] = {}
    for core in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
        physical.setdefault(siblings.read_text() if siblings.exists() else str(core), []).append(
            core
        )
    spare = list(physical.values())[_TIMING_CORES_PER_GPU * gpu_count :] if gpu_count else []
    return [core for threads in spare for core in threads]


class Builder:
    """Without spare cores a build takes the devices' locks, and so never runs beside a timing."""

    def __init__(self, uuids: Sequence[str], closing: Stopped) -> None:
        spare = spare_cores(len(uuids))
        self._cores = spare or sorted(os.sched_getaffinity(0))
        self._locks: Sequence[str | None] = [] if spare else (sorted(uuids) or [None])
        self.capacity = max(1, min(len(self._cores), sharing.jobs_that_fit_memory()))
        self._closing = closing
        self._precompiler = threading.Thread(target=self._precompile_header, daemon=True)
        self._builds_until_header = 1 if spare else _BUILDS_WORTH_A_HEADER
        self._starting = threading.Lock()

    def build(self, job: Job, gpu: Gpu | None, stopped: Stopped) -> bool:
        with self._starting:
            self._builds_until_header -= has_extension(job)
            if self._builds_until_header <= 0 and self._precompiler.ident is None:
                self._precompiler.start()
        try:
            with contextlib.closing(Output()) as output, self._cores_held(stopped):
                return self._build(job, gpu, stopped, Log(output.fileno(), bytearray()))
        except (Fault, OSError) as error:
            _log.debug("a build ended early: %s", error)
            return False

    def wait(self) -> None:
        """Call it once the executor is closing."""
        if self._precompiler.is_alive():
            self._precompiler.join()

    def _build(self, job: Job, gpu: Gpu | None, stopped: Stopped, log: Log) -> bool:
        if job.submission is None or stopped() or (gpu and not gpu.capability):
            return False
        if any(map(_NATIVE_ARCHITECTURE.search, job.submission.files.values())):
            return False
        settings, entry = Settings.from_environment(), job.submission.entry_point
        with self._worker(job, settings, log, stopped) as worker:
            if (
                missing_promises(worker.protections())
                and not settings_of(job, settings).accept_gaps
            ):
                return False
            # Meta tensors need dynamo, and it asks about the GPU.
            worker.preload(["torch._dynamo"] if gpu else [])
            if gpu and gpu.capability:
                worker.ask(DescribeGpu(gpu.name, gpu.capability))
            worker.load(entry, MAX_SECONDS)
            if gpu:
                try:
                    worker.ask(Rehearse(job.problem.generator, _unseeded(job), has_triton(job)))
                except Fault:
                    # An extension may be built in the first call, and fails as soon as it runs.
                    return has_extension(job)
            return True

    @contextlib.contextmanager
    def _worker(self, job: Job, settings: Settings, log: Log, stopped: Stopped) -> Iterator[Worker]:
        """Ends it at the time limit, towards which a pause does not count."""
        assert job.submission
        factor = _TIMEOUT_FACTOR if has_extension(job) else 1
        limit_s = _STARTING_S + factor * (job.timeout_s or settings.timeout_s)
        with worker_policy(job, settings, job.submission) as policy:
            policy = replace(policy.without_gpu(), build_cores=self._cores)
            with (
                contextlib.closing(Worker(policy, log, log, forked=True)) as worker,
                self._pausable(worker.process_tree()) as clock,
            ):
                end = clock() + limit_s
                with whenever(lambda: stopped() or clock() > end, worker.dismiss):
                    yield worker

    @contextlib.contextmanager
    def _cores_held(self, stopped: Stopped) -> Iterator[None]:
        with contextlib.ExitStack() as held:
            for uuid in self._locks:
                held.enter_context(locks.hold(uuid, shared=True, stopped=stopped))
            yield

    def _pausable(
        self, build: processes.ProcessTree
    ) -> contextlib.AbstractContextManager[Callable[[], float]]:
        return contextlib.nullcontext(time.monotonic) if self._locks else pausing.pausable(build)

    def _precompile_header(self) -> None:
        """No build waits for it, and if it fails they are only slower."""
        with contextlib.suppress(Fault, OSError):
            headers = extensions.header_folder(Settings.from_environment().cache)
            if extensions.is_precompiled(headers):
                return
            with forks.LOCK:
                lifeline, theirs = socket.socketpair()
                forks.keep_from_children(lifeline, theirs)
            with self._cores_held(self._closing):
                with lifeline, theirs:
                    process = forks.fork(
                        _precompile,
                        headers,
                        self._cores,
                        descriptors=[theirs.fileno()],
                        environment={**worker_environment(), **gpus.showing_only(None)},
                    )
                    if process.pid is None:
                        return
                    with self._pausable(processes.ProcessTree(process.pid)):
                        while process.is_alive() and not self._closing():
                            process.join(_POLL_S)
                process.join(_EXIT_TIMEOUT_S)


def _unseeded(job: Job) -> list[dict[str, object]]:
    """The cases' arguments. With a test's seed, a build could store that test's answer."""
    cases = (*job.tests.values(), *job.benchmarks.values())
    return [{key: 1 if key == "seed" else v for key, v in case.args.items()} for case in cases]


def _precompile(headers: Path, cores: Sequence[int], lifeline: int) -> None:
    def end_with_executor() -> None:
        os.read(lifeline, 1)
        processes.send_signal(processes.descendants(os.getpid()), signal.SIGKILL)
        os._exit(1)

    os.sched_setaffinity(0, cores)
    threading.Thread(target=end_with_executor, daemon=True).start()
    extensions.precompile(headers)
