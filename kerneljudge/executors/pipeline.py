"""Takes jobs through up to three steps, so that a device is held alone only for timing.

    build (spare cores, no GPU) -> check (many to a device) -> time (one to a device)

A device either checks or times. Checks therefore run in waves, and their processes end before
timing starts again, so a timed run meets the same device as a lone one.
"""

import contextlib
import functools
import itertools
import os
import queue
import statistics
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from kerneljudge.errors import Fault, MachineFault, Owner, Reason, UsageError, internal_fault
from kerneljudge.executors import builds, locks, sharing
from kerneljudge.executors.base import CPU, Executor, Outcome, Placement, failed
from kerneljudge.executors.one_clock import OneClock
from kerneljudge.executors.selection import chosen_kind, open_executor
from kerneljudge.executors.slot import may_follow
from kerneljudge.job import Job
from kerneljudge.judge.workers.workspace import build_cache_name
from kerneljudge.sandbox.caches import Caches
from kerneljudge.settings import cache_folder

K = TypeVar("K")
T = TypeVar("T")
Run = Callable[[Job], Outcome]

_WAVE_PER_DEVICE = 64  # a longer wave starts its judges less often, but keeps scores waiting
_SMALLEST_WAVE = 8  # fewer jobs don't repay the start of a wave's judges
_JOBS_PER_JUDGE = 3
_SLOW_CHECKS = 2  # a check that takes this many times the usual holds up its wave
_RECENT = 16
_FAILURES_WORTH_A_WAVE = 1 / 3  # a check costs a GPU context, which is a third of a timed run
_UNSHARED_PROBLEMS = 256
_WAVES_AHEAD = 2
_FAULTS_IN_A_ROW = 3
_SIGNAL_POLL_S = 0.2  # a signal that another thread caught is handled only when this one wakes


@dataclass(eq=False)
class _Entry:
    job: Job
    view: Callable[[Outcome], Any]
    plan: Callable[[Job, Run], Outcome]
    cache: str  # the name of its build cache
    must_compile: bool = False  # its first call may still have kernels to compile
    is_due: bool = False  # a wave has passed it, so it runs before the next wave
    is_announced: bool = False  # a judge is starting its worker
    # It stays pending until it has a result, so that it can be cancelled at any step.
    future: Future[Any] = field(default_factory=Future)
    stop: threading.Event = field(default_factory=threading.Event)

    @functools.cached_property
    def problem(self) -> int:
        return hash(frozenset(self.job.problem.files.items()))


class _Unsettled(Exception):
    """Ends a shared check, since the job must run alone."""


_Queue = queue.SimpleQueue[_Entry | None]  # None ends a thread


class Pipeline:
    """Any thread may call any method, and so may a forked child, which starts its own judges."""

    def __init__(
        self, place: Placement, kept_builds: float = 0, tell: Callable[[str], None] = lambda _: None
    ) -> None:
        """Only the build caches of the last `kept_builds` jobs stay on disk."""
        if place.workers is not None and place.workers < 1:
            raise UsageError(f"workers is {place.workers}; give at least 1")
        self._open = functools.partial(open_executor, ray=place.ray, gpus=place.gpus)
        self._executor = self._open()
        kinds = self._executor.devices()
        if not kinds:
            raise MachineFault(Reason.DEVICE, "the cluster has no node to run on")
        self.device = chosen_kind(list(kinds), place.device)
        self.device_count = kinds[self.device]
        # A cluster's nodes are taken to be like this machine, with one GPU each.
        sharers = 0 if self.device == CPU else 1 if place.ray else self.device_count
        self._workers = place.workers or sharing.jobs_per_device(sharers)
        self._kept_builds, self._caches = kept_builds, Caches(cache_folder())
        self._is_cluster, self._waits = bool(place.ray), locks.WaitNotices(tell).watch(self.device)
        self._closed, self.clock = False, OneClock()
        self._reset()
        self._start_threads()
        _pipelines.add(self)

    def submit(
        self,
        job: Job,
        view: Callable[[Outcome], T],
        *,
        plan: Callable[[Job, Run], Outcome] = lambda job, run: run(job),
        is_lone: bool = False,
    ) -> Future[T]:
        """The future holds the `view` of the job's outcome, or what that raised.

        `plan` runs the job, and may add further runs. If a shared check settles none or only some
        of them, it starts again alone. `is_lone` says that the caller may have no more jobs, so the
        device might idle during a build.
        """
        assert job.submission
        cache = build_cache_name(job, job.submission)
        entry = _Entry(replace(job, device=self.device), view, plan, cache)
        with self._change:
            if self._closed:
                raise UsageError("this judge is closed")
            if not self._threads:
                if self._is_cluster:
                    raise UsageError("Ray can't be used after a fork; start the child with spawn")
                self._executor = self._open()
                self._start_threads()
            self._unfinished[entry.future] = entry
            twin, self._latest[cache] = self._latest.get(cache), entry
            entry.must_compile = not twin and cache not in self._kept and builds.may_compile(job)
            self._kept.pop(cache, None)
        entry.future.add_done_callback(self._forget)
        if twin:  # the two have one build cache, which only one process at a time may fill
            twin.future.add_done_callback(lambda _: self._begin(entry, is_lone))
        else:
            self._begin(entry, is_lone)
        return entry.future

    def trouble(self) -> Fault | None:
        return self._executor.trouble()

    def passes(self, job: Job) -> bool:
        """Runs it ahead of those that are waiting."""
        return self._executor.run(replace(job, device=self.device)).result.failure is None

    def wait(self) -> None:
        """Returns when every job has its result."""
        with self._change:
            self._change.wait_for(lambda: not self._unfinished)

    def close(self) -> None:
        """Cancels the jobs that have no result yet, and ends every process."""
        with self._change:
            self._closed = True
            unfinished = list(self._unfinished)
            self._change.notify_all()
        for future in unfinished:
            future.cancel()
        for _ in self._threads:
            self._to_build.put(None)
            self._to_time.put(None)
        if self._threads:
            self._executor.close()
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()

    def _reset(self) -> None:
        self._change = threading.Condition()
        self._unfinished: dict[Future[Any], _Entry] = {}
        self._latest: dict[str, _Entry] = {}  # of the unfinished ones, by build cache
        self._kept: dict[str, None] = {}  # the finished ones' build caches, oldest first
        self._failed_lately: deque[bool] = deque(maxlen=_RECENT)
        self._unshared: deque[int] = deque(maxlen=_UNSHARED_PROBLEMS)  # they failed while sharing
        self._ready: deque[_Entry] = deque()
        self._timing = 0  # jobs that are running alone, or are queued to
        self._to_build, self._to_time = _Queue(), _Queue()
        self._threads: list[threading.Thread] = []  # none in a child that has submitted nothing

    def _start_threads(self) -> None:
        self._threads = [
            *self._serve(self._to_build.get, self._build, self._executor.builders()),
            *self._serve(self._to_time.get, self._time, self.device_count),
            _start(self._schedule),
        ]

    def _leave_to_parent(self) -> None:
        """A forked child has none of the threads, and their locks may be held for good."""
        _parents.append(dict(vars(self)))  # were they freed, they would tidy the parent's files
        for future in self._unfinished:
            Future.__init__(future)
            future.set_exception(UsageError("this job belongs to the process that submitted it"))
        self._reset()

    def _begin(self, entry: _Entry, is_lone: bool) -> None:
        # On an idle GPU, Triton compiles sooner in the job's first call than in a build.
        is_idle = self.device == CPU or (is_lone and len(self._unfinished) <= self.device_count)
        for_triton = entry.must_compile and not is_idle and builds.has_triton(entry.job)
        if (for_triton or builds.has_extension(entry.job)) and self._executor.builders():
            self._to_build.put(entry)
        else:
            self._make_ready(entry)

    def _forget(self, future: Future[Any]) -> None:
        """A callback that held the entry would form a cycle, and keep its files in memory."""
        entry = self._unfinished[future]
        if future.cancelled():
            entry.stop.set()
            future.set_running_or_notify_cancel()  # wakes `wait` and `as_completed`
        with self._change:
            del self._unfinished[future]
            if self._latest.get(entry.cache) is entry:
                del self._latest[entry.cache]
            self._change.notify_all()

    def _serve(
        self, take: Callable[[], _Entry | None], step: Callable[[_Entry], None], count: int
    ) -> list[threading.Thread]:
        def work() -> None:
            for entry in iter(take, None):
                try:
                    step(entry)
                except Exception:
                    self._finish(entry, failed(entry.job, internal_fault()))

        return [_start(work) for _ in range(count)]

    def _build(self, entry: _Entry) -> None:
        is_built = self._executor.build(entry.job, stop=entry.stop)
        # An extension's build only imports the submission, whose first call may compile more.
        entry.must_compile &= not is_built or builds.has_extension(entry.job)
        self._make_ready(entry)

    def _make_ready(self, entry: _Entry) -> None:
        with self._change:
            self._ready.append(entry)
            self._change.notify_all()

    def _schedule(self) -> None:
        while True:
            with self._change:
                self._change.wait_for(lambda: self._closed or self._can_start())
                if self._closed:
                    return
                if not (wave := self._wave()):
                    self._timing += 1
                    self._to_time.put(self._ready.popleft())
                    continue
                for entry in itertools.islice(self._ready, self._ready.index(wave[-1]) + 1):
                    entry.is_due = True
            self._check_together(wave)

    def _wave(self) -> list[_Entry]:
        """The jobs that gain from a shared check, if there are enough to repay one."""
        if self._ready and self._ready[0].is_due:
            return []
        wave = [*self._gaining(_WAVE_PER_DEVICE * self.device_count)]
        return wave if self._workers > 1 and len(wave) >= _SMALLEST_WAVE * self.device_count else []

    def _gaining(self, among: int | None = None) -> Iterator[_Entry]:
        """A job gains if it must still compile, if it is untimed, or if many recent ones failed."""
        many_fail = sum(self._failed_lately) >= _FAILURES_WORTH_A_WAVE * _RECENT
        first = itertools.islice(self._ready, among)
        gaining = (e for e in first if many_fail or e.must_compile or not e.job.benchmarks)
        return (each for each in gaining if not (each.is_due or each.problem in self._unshared))

    def _can_start(self) -> bool:
        return bool(self._ready) and self._timing < (1 if self._wave() else self.device_count)

    def _check_together(self, wave: Sequence[_Entry]) -> None:
        workers = min(self._workers, len(wave) // (_JOBS_PER_JUDGE * self.device_count))
        waiting, unchecked, took_s = deque(wave), set(wave), list[float]()
        last_began = 0.0  # of the wave's own jobs

        def take() -> _Entry | None:
            """Later jobs fill the places that would idle while a slow one holds up the wave."""
            nonlocal last_began
            with self._change:
                # A cancelled one stays, to end at once in its turn and give up its build cache.
                left = (e for e in self._ready if e.future.cancelled() or not e.future.done())
                self._ready = deque(left)
                if waiting and not self._closed:
                    last_began = time.monotonic()
                    return waiting.popleft()
                while unchecked and not self._closed:
                    usual_s = statistics.median(took_s or [0.0])
                    patience_s = last_began + _SLOW_CHECKS * usual_s - time.monotonic()
                    if patience_s <= 0 and (entry := next(self._gaining(), None)):
                        entry.is_due = True
                        return entry
                    self._change.wait(patience_s if patience_s > 0 else None)
            return None

        def check(entry: _Entry) -> None:
            began = time.monotonic()
            try:
                self._check(shared, entry)
            finally:
                with self._change:
                    took_s.append(time.monotonic() - began)
                    unchecked.discard(entry)
                    self._change.notify_all()

        # If the wave can't start, each job runs alone, and its result says what is wrong.
        with contextlib.suppress(Fault, OSError), self._open(jobs_per_device=workers) as shared:
            for thread in self._serve(take, check, workers * self.device_count):
                thread.join()

    def _check(self, shared: Executor, entry: _Entry) -> None:
        def check(job: Job) -> Outcome:
            checked = self._run(shared, entry, sharing.check_job(job))
            if outcome := sharing.settled(job, checked):
                return outcome
            failure = checked.result.failure
            if failure and failure.owner != Owner.SUBMISSION and not entry.stop.is_set():
                self._unshared.append(entry.problem)  # it is probably too large for a judge's share
            raise _Unsettled

        if entry.problem not in self._unshared:
            with contextlib.suppress(_Unsettled):
                self._finish(entry, entry.plan(entry.job, check))

    def _run(self, executor: Executor, entry: _Entry, job: Job) -> Outcome:
        return self.clock.run(job, functools.partial(executor.run, stop=entry.stop))

    def _time(self, entry: _Entry) -> None:
        job, following = entry.job, self._announce_after(entry)
        if following and following.job.submission:
            job = replace(job, following=(following.job.problem, following.job.submission))
        try:
            outcome = entry.plan(job, functools.partial(self._run, self._executor, entry))
        finally:
            with self._change:
                if following and following in self._ready:  # it gets the device that is now free
                    self._ready.remove(following)
                    self._ready.appendleft(following)
                self._timing -= 1
                self._change.notify_all()
        self._finish(entry, outcome)

    def _announce_after(self, entry: _Entry) -> _Entry | None:
        """The next for the same judge, unless a wave comes first. A CPU has no core to spare."""
        with self._change:
            if self.device == CPU or self._is_cluster or self._wave():
                return None
            # The first ones go to the devices that are idle now.
            waiting = itertools.islice(self._ready, self.device_count - self._timing, None)
            following = next((each for each in waiting if not each.is_announced), None)
            if not (following and may_follow(entry.job, following.job)):
                return None
            following.is_announced = True
            return following

    def _finish(self, entry: _Entry, outcome: Outcome) -> None:
        with self._change:  # so that no twin starts on a cache that is being removed
            if not entry.stop.is_set():
                self._failed_lately.append(outcome.result.failure is not None)
            if self._latest.get(entry.cache, entry) is entry:
                self._kept[entry.cache] = None
            if len(self._kept) > self._kept_builds:
                oldest = next(iter(self._kept))
                del self._kept[oldest]
                self._caches.evict(oldest)
        with contextlib.suppress(InvalidStateError):  # it was cancelled
            try:
                entry.future.set_result(entry.view(outcome))
            except Exception as error:
                entry.future.set_exception(error)


def _after_fork_in_child() -> None:
    for pipeline in _pipelines:
        pipeline._leave_to_parent()


_pipelines: "weakref.WeakSet[Pipeline]" = weakref.WeakSet()
_parents: list[object] = []
os.register_at_fork(after_in_child=_after_fork_in_child)


def as_they_end(
    work: Iterable[tuple[K, Future[T]]],
    devices: int,
    fault_in: Callable[[T], Fault | None],
    is_well: Callable[[], bool],
) -> Iterator[tuple[K, T]]:
    """Takes only so much of `work` at once, so that its sources need not all be in memory.

    Three faults in a row for each device end it, unless the machine `is_well` after all. Then they
    came from those jobs, which must not keep the rest from their turn.
    """
    ended: queue.SimpleQueue[Future[T]] = queue.SimpleQueue()
    running: dict[Future[T], K] = {}
    waiting, faults, most = iter(work), 0, _WAVES_AHEAD * _WAVE_PER_DEVICE * devices
    while True:
        for key, future in itertools.islice(waiting, most - len(running)):
            running[future] = key
            future.add_done_callback(ended.put)
        if not running:
            return
        try:
            future = ended.get(timeout=_SIGNAL_POLL_S)
        except queue.Empty:
            continue
        key, result = running.pop(future), future.result()
        yield key, result
        fault = fault_in(result)
        faults = faults + 1 if fault else 0
        if fault and faults >= _FAULTS_IN_A_ROW * devices:
            if fault.owner != Owner.MACHINE or not is_well():
                raise fault
            faults = 0


def _start(work: Callable[[], None]) -> threading.Thread:
    """A daemon, so that a program which never closes its judge can still exit."""
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
