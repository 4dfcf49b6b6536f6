"""Feeds the queue to the executor, with one thread for each job that can run at once."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from sqlalchemy.exc import OperationalError

from kerneljudge.errors import Owner, Reason
from kerneljudge.executors.base import Executor, Outcome
from kerneljudge.job import Job
from kerneljudge.reports.text import printable, shorten
from kerneljudge.results import Failure, Result, WarningCode
from kerneljudge.service.digests import judging_digest
from kerneljudge.service.lease import Lease
from kerneljudge.service.metrics import Metrics
from kerneljudge.service.queue import Claim, Queue
from kerneljudge.service.statuses import RANKED
from kerneljudge.service.verdicts import verdict_of

BACK_OFF_S = (5.0, 30.0, 180.0)
MAX_CRASHES = 5  # a job that takes the service down must not do so for ever
TICK_S = 1.0  # an upload wakes a thread at once; this finds retries, and the jobs of `admin`
STUCK_S = 10.0  # Ray's calls have no timeout, and wait for a head that is gone
_DISTURBANCES = {
    WarningCode.SHARED_GPU,
    WarningCode.THROTTLED,
    WarningCode.CLOCK_DRIFT,
    WarningCode.UNWATCHED,
    WarningCode.LOW_MEMORY,
}
_REPLACED = "kerneljudge has changed on disk, so jobs wait; restart `kerneljudge serve`"

_log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(
        self,
        queue: Queue,
        executor: Executor,
        lease: Lease,
        metrics: Metrics,
        job_for: Callable[[Claim], Job],
        on_change: Callable[[int], None],
    ) -> None:
        self._queue, self._executor, self._lease, self._metrics = queue, executor, lease, metrics
        self._job_for, self._on_change = job_for, on_change
        self.capacity = executor.devices()  # a device that leaves a cluster stays here, with 0
        self._has_lease, self._last_tick = True, time.monotonic()
        self._code, self._is_replaced = judging_digest(), False
        self._stopping = threading.Event()
        self._news = threading.Condition()
        self._wakings = 0
        self._threads: dict[tuple[str, int], threading.Thread] = {}
        self._supervisor = threading.Thread(target=self._supervise, daemon=True)

    def start(self) -> None:
        if freed := self._queue.recover():
            _log.warning("%d interrupted jobs are back in the queue", freed)
        self._last_tick = time.monotonic()
        self._supervisor.start()

    def wake(self) -> None:
        with self._news:
            self._wakings += 1
            self._news.notify_all()

    def stop(self) -> None:
        """Running jobs go back into the queue."""
        self._stopping.set()
        self.wake()
        give_up = time.monotonic() + STUCK_S
        self._executor.close()
        for thread in (self._supervisor, *self._threads.copy().values()):
            thread.join(max(give_up - time.monotonic(), TICK_S))

    @property
    def trouble(self) -> str | None:
        if not self._supervisor.is_alive():
            return "the dispatcher has stopped"
        if time.monotonic() - self._last_tick > TICK_S + STUCK_S:
            return "the cluster or the database does not answer"
        if self._is_replaced:
            return _REPLACED
        if not self._has_lease:
            return "the lock on the database is lost"
        return None if any(self.capacity.values()) else "no device is available"

    def _supervise(self) -> None:
        while not self._stopping.is_set():
            self._has_lease = self._lease.renew()
            try:
                self.capacity = dict.fromkeys(self.capacity, 0) | self._executor.devices()
            except Exception as error:
                _log.warning("can't list the devices: %s", error)
                self.capacity = dict.fromkeys(self.capacity, 0)
            for slot in ((gpu, n) for gpu, count in self.capacity.items() for n in range(count)):
                if slot not in self._threads or not self._threads[slot].is_alive():
                    thread = threading.Thread(target=self._work, args=slot, daemon=True)
                    thread.start()
                    self._threads[slot] = thread
            self._last_tick = time.monotonic()
            self._stopping.wait(TICK_S)

    def _work(self, gpu: str, number: int) -> None:
        while True:
            wakings = self._wakings
            if self._stopping.is_set() or number >= self.capacity[gpu]:
                return
            try:
                may_claim = self._has_lease and not self._is_replaced
                claim = self._queue.claim(gpu) if may_claim else None
            except OperationalError as error:
                _log.warning("can't read the queue: %s", error.orig)
                claim = None
            if claim:
                self._handle(claim)
                continue
            with self._news:
                if wakings == self._wakings:
                    self._news.wait(TICK_S)

    def _handle(self, claim: Claim) -> None:
        self._on_change(claim.submission_id)
        try:
            self._settle(claim, self._run(claim))
        except Exception:
            _log.exception("submission %d: the service failed", claim.submission_id)
            self._settle(claim, _fault(claim, Reason.INTERNAL_ERROR, "see the service's log"))
        self._on_change(claim.submission_id)

    def _run(self, claim: Claim) -> Outcome:
        if claim.crashes >= MAX_CRASHES:
            return _fault(claim, Reason.DEVICE, f"the service died {claim.crashes} times during it")
        if not claim.is_rescore and not claim.faults:
            self._metrics.wait.labels(claim.gpu).observe(claim.started - claim.created)
        with self._metrics.run.labels(claim.gpu).time():
            return self._executor.run(self._job_for(claim))

    def _settle(self, claim: Claim, outcome: Outcome) -> None:
        number, failure = claim.submission_id, outcome.result.failure
        # Each judge imports from disk, so it would mix the new code with what is in memory.
        if not self._is_replaced and judging_digest() != self._code:
            self._is_replaced = True
            _log.error(_REPLACED)
        # Our own stopping may be what failed it.
        if self._is_replaced or (failure and self._stopping.is_set()):
            self._store(partial(self._queue.release, claim))
            return
        if failure and failure.owner != Owner.SUBMISSION:
            # A ranked problem's messages may hold secret inputs; `admin show` has them.
            is_secret = claim.mode == RANKED and failure.owner == Owner.PROBLEM
            cause = "" if is_secret else shorten(printable(failure.message), 1000)
            _log.error(
                "submission %d: the %s's fault, %s %r", number, failure.owner, failure.reason, cause
            )
        if failure and failure.owner == Owner.MACHINE and claim.faults < len(BACK_OFF_S):
            self._store(partial(self._queue.release, claim, retry_in_s=BACK_OFF_S[claim.faults]))
            self._metrics.requeues.labels(claim.gpu).inc()
            return
        verdict = verdict_of(outcome, ranked=claim.mode == RANKED)
        if self._store(partial(self._queue.finish, claim, verdict)):
            self._metrics.verdicts.labels(claim.gpu, claim.mode, verdict.status).inc()
            seconds = time.time() - claim.started
            _log.info("submission %d: %s %s in %.1f s", number, claim.mode, verdict.status, seconds)
            if claim.mode == RANKED:
                self._report_disturbances(claim, outcome.result)

    def _report_disturbances(self, claim: Claim, result: Result) -> None:
        """Only an organiser can act on them."""
        which = f"submission {claim.submission_id} on {claim.board}"
        if result.failure:
            if result.failure.reason == Reason.TAMPERING:
                _log.warning("%s: tampering; `admin show` says if the GPU was shared", which)
            return
        codes = {warning.code for case in result.benchmarks for warning in case.warnings}
        for code in sorted(codes & _DISTURBANCES):
            _log.warning("%s: ranked with the warning %s", which, code)
            self._metrics.disturbed.labels(claim.gpu, code).inc()

    def _store(self, write: Callable[[], object]) -> object:
        """Outlasts a database that is down or full. After a stop, `recover` finds the job."""
        while True:
            try:
                return write()
            except OperationalError as error:
                _log.warning("can't store an outcome yet: %s", error.orig)
                if self._stopping.wait(TICK_S):
                    return None


def _fault(claim: Claim, reason: Reason, message: str) -> Outcome:
    return Outcome(Result(claim.mode, claim.board, Failure(Owner.MACHINE, reason, message)))
