"""Keeps one submission loaded in a worker, and replaces the worker after a fault."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch

from kerneljudge.errors import (
    SHARING_ADVICE,
    Disturbance,
    Fault,
    MachineFault,
    Phase,
    ProblemFault,
    Reason,
    SubmissionFault,
)
from kerneljudge.judge.devices import selection
from kerneljudge.judge.devices.telemetry import Reading, Telemetry
from kerneljudge.judge.progress import Stopwatch
from kerneljudge.judge.timing.traits import WALL_GPU
from kerneljudge.judge.workers import calibration
from kerneljudge.judge.workers.session import Session
from kerneljudge.judge.workers.workspace import Workers
from kerneljudge.results import Calibration, Clock, DeviceInfo
from kerneljudge.sandbox.handle import StageLimit
from kerneljudge.sandbox.hints import hidden_copy
from kerneljudge.sandbox.instrument import NCU
from kerneljudge.sandbox.policy import missing_promises
from kerneljudge.settings import Settings
from kerneljudge.tracebacks import gist
from kerneljudge.wire.gpu_memory import gpu_ran_out

_AT_OWN_RISK = " To run others' code here at your own risk, set KERNELJUDGE_SANDBOX=accept."
_MAX_SPARES = 3
_CORES_PER_SPARE = 4
_CONTEXT_BYTES = 2 << 30  # several times what a GPU context takes
_PRECISE_ATTEMPTS = 3  # each in a new worker, before many jobs are given the wall clock


class ImportFault(SubmissionFault):
    """The submission can't be imported, so no case can run."""

    phase = Phase.IMPORT

    def __init__(self, cause: Reason, message: str, detail: str = "") -> None:
        reason = cause if cause == Reason.DISK_LIMIT else Reason.IMPORT_ERROR
        super().__init__(reason, message, detail)
        self.cause = cause


@dataclass(frozen=True)
class Calibrated:
    """A worker's calibration, and the state of the device when it was made."""

    calibration: Calibration
    device: torch.device
    tenants: int
    clocks: Reading | None
    clock: Clock


class DeviceMonitor:
    """Watches a run's device. All its workers share one, so that none is counted as a tenant."""

    def __init__(self) -> None:
        self.sessions: set[Session] = set()  # those that are open
        self.caller_has_context = self.is_one_of_many = False  # as the job says
        self.gpu_clock: Clock | None = None  # the first worker on a GPU settles it for all
        self.why_wall = ""  # what kept the precise clock from it, if that was wanted
        self._telemetry: dict[torch.device, Telemetry] = {}

    def telemetry(self, device: torch.device) -> Telemetry:
        if device not in self._telemetry:
            self._telemetry[device] = Telemetry(device)
        return self._telemetry[device]

    def count_tenants(self, device: torch.device) -> int | None:
        """The other processes with a context on this GPU, or None if that can't be known."""
        own = sum(session.device.device == device for session in self.sessions)
        return self.telemetry(device).other_processes(own + self.caller_has_context)


class WorkerManager:
    def __init__(
        self,
        workers: Workers,
        settings: Settings,
        stopwatch: Stopwatch,
        monitor: DeviceMonitor,
        *,
        timed: bool,
    ) -> None:
        self.submission, self.monitor, self.timed = workers.submission, monitor, timed
        self.session: Session | None = None
        self.stage = StageLimit()
        # These two describe the latest worker, and outlive it.
        self.protections: list[str] = []
        self.calibrated: Calibrated | None = None
        self._pool, self._settings, self._stopwatch = workers.pool, settings, stopwatch
        self._idle = workers.idle
        self._device: torch.device | None = None

    def open_session(
        self,
        device: torch.device,
        modules: set[str],
        while_starting: Callable[[], None] = lambda: None,
    ) -> Session:
        """The current session, or a new one that has imported `modules` and the submission."""
        if self.session and device == self._device:
            return self.session
        self.close_worker()
        with self._starting(device):
            session = self._open_on_a_clock(device, while_starting)
            self._preload(session, modules)
        with self._stopwatch.measure("compile"):
            try:
                session.worker.stage = self.stage
                reply = session.worker.load(self.submission.entry_point, self._settings.timeout_s)
                if (origin := self.submission.origin) and (
                    cause := hidden_copy(reply.fields, origin)
                ):
                    raise SubmissionFault(Reason.EXCEPTION, cause)
            except SubmissionFault as fault:
                session.has_failed = True
                raise ImportFault(fault.reason, fault.message, fault.detail) from None
        return session

    def _open_on_a_clock(self, device: torch.device, while_starting: Callable[[], None]) -> Session:
        """None of the submission's code has run when a run falls back, so it can't choose to."""

        def open_on(clock: Clock) -> Session:
            resumed = self._resume_worker(device, clock)
            return resumed or self._start_worker(device, clock, while_starting)

        monitor = self.monitor
        if not selection.is_gpu(device):
            return open_on(Clock.WALL)
        if self._settings.clock == "wall":
            monitor.gpu_clock = Clock.WALL
        if monitor.gpu_clock:
            return open_on(monitor.gpu_clock)
        if lack := selection.lack_of_precise_clock():
            if not self._may_fall_back:
                advice = "Choose the wall clock, with --clock wall or KERNELJUDGE_CLOCK=wall."
                raise MachineFault(lack.reason, f"there is no precise clock: {lack}. {advice}")
            monitor.why_wall = lack.message
        attempts = _PRECISE_ATTEMPTS if monitor.is_one_of_many and self.timed else 1
        for _ in range(0 if lack else attempts):
            try:
                session, monitor.gpu_clock = open_on(Clock.PRECISE), Clock.PRECISE
                return session
            except (MachineFault, RuntimeError) as error:
                if not (self._may_fall_back and self._calls_for_wall_clock(error, device)):
                    raise
                monitor.why_wall = gist(str(error))
            self.end_worker()
        monitor.gpu_clock = Clock.WALL
        return open_on(Clock.WALL)

    @property
    def _may_fall_back(self) -> bool:
        return self._settings.clock == "auto" or not self.timed

    def _calls_for_wall_clock(self, error: Exception, device: torch.device) -> bool:
        """Whether that might work where the precise one failed in this way.

        Later jobs keep the clock, so what may pass must not choose it. A display won't go away.
        """
        if isinstance(error, Disturbance) and self.monitor.is_one_of_many:
            is_unsteady = error.reason == Reason.SHARING
            return is_unsteady and self.monitor.telemetry(device).drives_a_display()
        if isinstance(error, MachineFault):
            is_crowded = error.cause == Reason.OUT_OF_MEMORY
            return error.reason in (Reason.SHARING, Reason.WORKER_START) and not is_crowded
        return not gpu_ran_out(error)

    def _preload(self, session: Session, modules: set[str]) -> None:
        try:
            session.worker.preload(modules)
        except ProblemFault as fault:
            if not self.submission.others:
                raise
            # The review moves the blame to the problem if the reference's worker fails too.
            message = "a module of the submission may hide one that the problem imports"
            raise ImportFault(Reason.EXCEPTION, f"{message}: {fault.message}") from None

    def limit_stage(self, limit: StageLimit) -> None:
        self.stage = limit
        if self.session:
            self.session.worker.stage = limit

    def trim(self) -> None:
        """Has the judge and the worker free their cached memory."""
        if self.session:
            self.session.trim()

    def close_worker(self) -> None:
        """A worker that is kept between jobs only becomes idle, unless it has ever failed."""
        session, self.session = self.session, None
        if session and self._idle is not None and not session.has_failed and session.recovers():
            self._idle.append(session)
        elif session:
            self._end(session)

    def start_next(self) -> None:
        """The next worker makes its context while others end. It must be the next to be timed."""
        if self._idle is None and has_room_for_a_worker():
            self._pool.prestart(1)
            self._pool.wake_next()

    def end_worker(self) -> None:
        """The next round has a new one."""
        session, self.session = self.session, None
        if session:
            self._end(session)

    def _end(self, session: Session) -> None:
        self.monitor.sessions.discard(session)
        session.close()

    def recover(self, fault: Fault, cases_left: int) -> None:
        """Makes ready for the next case. A worker that is still in order is kept."""
        if fault.reason in (Reason.WRONG_ANSWER, Reason.NON_DETERMINISTIC):
            return
        if fault.reason == Reason.EXCEPTION and self.session and self.session.recovers():
            return
        self.close_worker()  # first, or it could starve its successors, and be excused for that
        # One fault tends to bring more, so several successors start at once.
        spares = min(cases_left, _MAX_SPARES, 1 + (os.cpu_count() or 1) // _CORES_PER_SPARE)
        self._pool.prestart(spares)

    def recalibrate(self) -> Calibration:
        """Calibrates again, in a new worker that never imports the submission, and ends it."""
        used = self.calibrated
        assert used
        with self._starting(used.device):
            self.close_worker()
            self._start_worker(used.device, used.clock, lambda: None)
            self.close_worker()
        repeated = self.calibrated
        assert repeated
        # The record keeps the calibration that was subtracted.
        self.calibrated = replace(used, tenants=max(used.tenants, repeated.tenants))
        return repeated.calibration

    def device_info(self) -> DeviceInfo | None:
        if (device := self._device) is None:
            return None
        on_gpu, used = device.type == "cuda", self.calibrated and self.calibrated.calibration
        if used and used.device == WALL_GPU:
            used = None  # it subtracts no hand-over
        return DeviceInfo(
            kind=device.type,
            name=torch.cuda.get_device_name(device) if on_gpu else selection.processor_name(),
            driver=self.monitor.telemetry(device).driver_version,
            hand_over_ns=used.batch_ns if used else None,
            hand_over_std_ns=used.spread_ns if used else None,
            peak_judge_bytes=torch.cuda.max_memory_reserved(device) if on_gpu else None,
            launch_offset_ns=used.launch_offset_ns if used else None,
        )

    @contextlib.contextmanager
    def _starting(self, device: torch.device) -> Iterator[None]:
        began = time.monotonic()
        with self._stopwatch.measure("startup"), _machine_errors(device):
            yield
        self.stage.end += time.monotonic() - began  # starting is not the submission's time

    def _resume_worker(self, device: torch.device, clock: Clock) -> Session | None:
        # One that was started for a check may block on each launch, and could then not be timed.
        policy = self._pool.policy_for(with_gpu=device.type != "cpu", timed=self.timed)
        for session in [*(self._idle or ())]:
            offered = session.device.device, session.device.clock, session.worker.policy
            if offered != (device, clock, policy):
                continue
            assert self._idle
            self._idle.remove(session)
            session.worker.stage = StageLimit()
            session.worker.renew_logs()
            if not session.recovers():  # it died while it was idle
                self._end(session)
                continue
            self.session, self._device = session, device
            self.protections = session.worker.protections()
            if self.timed:
                self.calibrated = self._calibrate(session, device)
                session.trim()
            return session
        return None

    def _start_worker(
        self, device: torch.device, clock: Clock, while_starting: Callable[[], None]
    ) -> Session:
        self._device = device
        # Stopping a process does not stop its GPU work, so a CPU problem's worker gets no GPU.
        worker = self._pool.take(with_gpu=device.type != "cpu", timed=self.timed)
        worker.machine_has_gpu = torch.cuda.is_available()
        try:
            self.protections = worker.protections()
            missing = missing_promises(self.protections)
            tool = worker.policy.instrument
            is_allowed = self._settings.allow_ncu and tool and tool.name == NCU
            if missing and not self._settings.accept_gaps and not is_allowed:
                way_out = "" if self._settings.require_sandbox else _AT_OWN_RISK
                raise MachineFault(
                    Reason.NO_SANDBOX, worker.policy.describe_gaps(missing) + way_out
                )
            session = self.session = Session(worker, device, clock)
        except BaseException:
            worker.close()
            raise
        self.monitor.sessions.add(session)
        if self.timed:  # calibration needs it, and the worker may still be starting
            session.device.use_precise_clock()
        session.attach(while_starting)
        if self.timed:
            self.calibrated = self._calibrate(session, device)
        elif worker.policy.instrument is None:  # an instrument can't step through the probe's waits
            calibration.check_sharing(session)
        session.trim()
        return session

    def _calibrate(self, session: Session, device: torch.device) -> Calibrated:
        before = self.monitor.count_tenants(device) or 0
        measured = calibration.calibrate(session)
        clocks = self.monitor.telemetry(device).read()
        tenants = max(before, self.monitor.count_tenants(device) or 0)
        return Calibrated(measured, device, tenants, clocks, session.device.clock)


def has_room_for_a_worker() -> bool:
    """Whether the next one can make its GPU context before the last has given its memory back."""
    with contextlib.suppress(RuntimeError):
        return not torch.cuda.is_initialized() or torch.cuda.mem_get_info()[0] > _CONTEXT_BYTES
    return False


@contextlib.contextmanager
def _machine_errors(device: torch.device) -> Iterator[None]:
    """Blames the machine, since none of the submission's code has run yet."""
    try:
        yield
    except ImportFault:
        raise
    except (MachineFault, SubmissionFault, RuntimeError, OSError) as error:
        if isinstance(error, SubmissionFault) and error.reason == Reason.DISK_LIMIT:
            raise  # by the files of its earlier worker
        reason = error.reason if isinstance(error, MachineFault) else Reason.SHARING
        if device.type == "cuda" and reason in (Reason.SHARING, Reason.WORKER_START):
            raise MachineFault(reason, f"{error}\n{SHARING_ADVICE}") from None
        raise MachineFault(reason, str(error)) from None
