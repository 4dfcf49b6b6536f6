"""Keeps a worker in place with the submission loaded, and replaces it after a fault."""

import contextlib
import gc
import os
import time
from collections.abc import Callable, Iterator

import torch

from kerneljudge.devices.base import Device
from kerneljudge.devices.selection import processor_name
from kerneljudge.devices.telemetry import Reading, Telemetry
from kerneljudge.faults import SHARING_ADVICE, MachineFault, SubmissionFault
from kerneljudge.judge import calibration
from kerneljudge.judge.calibration import HandOver
from kerneljudge.judge.entrant import Entrant
from kerneljudge.judge.ledger import Ledger
from kerneljudge.judge.record import DeviceInfo
from kerneljudge.judge.session import Session
from kerneljudge.judge.settings import Settings
from kerneljudge.worker.policy import Policy, describe_gaps, missing_promises, without_gpu
from kerneljudge.worker.pool import StageLimit, WorkerPool

_MAX_SPARES = 3
_CORES_PER_SPARE = 4


class ImportFault(SubmissionFault):
    """No case can run."""


class Seat:
    def __init__(
        self, pool: WorkerPool, policy: Policy, settings: Settings, ledger: Ledger
    ) -> None:
        self.protections: list[str] = []
        self.hand_over: HandOver | None = None
        self.telemetry = Telemetry(torch.device("cpu"))
        self._pool, self._policy, self._settings, self._ledger = pool, policy, settings, ledger
        self._session: Session | None = None
        self._device: torch.device | None = None
        self._stage = StageLimit(None)
        self._company = [self]  # the run's seats, whose workers are no tenants
        self.timed = False
        self.tenants_at_calibration = 0
        self.reading_at_calibration: Reading | None = None
        self.memory_is_tight = False  # then both sides free their caches around each check

    def beside(self, entrant: Entrant, ledger: Ledger) -> "Seat":
        """Another seat of the same run."""
        seat = Seat(entrant.pool, entrant.policy, self._settings, ledger)
        seat._company = self._company
        self._company.append(seat)
        return seat

    def session(
        self,
        device: torch.device,
        modules: set[str],
        while_starting: Callable[[], None] = lambda: None,
    ) -> Session:
        if self._session and device != self._device:
            self.vacate()
        if self._session is None:
            with self._starting(device):
                session = self._open(device, while_starting)
                session.worker.preload(modules)
            with self._ledger.charge("compile"):
                try:
                    session.worker.stage = self._stage
                    session.worker.load(self._settings.timeout_s)
                except SubmissionFault as fault:
                    raise ImportFault("import-error", fault.message) from None
        assert self._session
        return self._session

    def limit_stage(self, seconds: float | None) -> None:
        self._stage = StageLimit(seconds)
        if self._session:
            self._session.worker.stage = self._stage

    def stage_is_over(self) -> bool:
        return self._stage.is_over()

    @property
    def is_taken(self) -> bool:
        return self._session is not None

    @property
    def has_recovered(self) -> bool:
        return self._session is not None and self._session.worker.has_recovered

    def current_device(self) -> Device:
        assert self._session
        return self._session.device

    def arena_bytes(self) -> int:
        return self._session.device.arena_bytes if self._session else 0

    def next_case(self) -> None:
        self.memory_is_tight = False
        self.trim()

    def trim(self) -> None:
        if self.memory_is_tight and torch.cuda.is_initialized():
            gc.collect()  # a check that ran out of memory may have left an output in a cycle
            torch._C._cuda_clearCublasWorkspaces()  # each pins the segment that it was cut from
        if self._session:
            self._session.trim()

    def vacate(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()

    def replace(self, cases_left: int) -> None:
        """One fault tends to bring more, so several successors start at once."""
        spares = min(cases_left, _MAX_SPARES, 1 + (os.cpu_count() or 1) // _CORES_PER_SPARE)
        self._pool.prestart(self._policy_here(), spares)
        self.vacate()

    def recalibrate(self) -> HandOver:
        """In a new worker that never imports the submission. The seat is then empty.

        `hand_over` stays the one that was subtracted, for the record.
        """
        assert self._device
        used, tenants = self.hand_over, self.tenants_at_calibration
        with self._starting(self._device):
            self.vacate()
            self._open(self._device, lambda: None)
            self.vacate()
        self.tenants_at_calibration = max(tenants, self.tenants_at_calibration)
        repeated, self.hand_over = self.hand_over, used
        assert repeated
        return repeated

    def count_tenants(self) -> int | None:
        own = sum(seat.is_taken and seat._device == self._device for seat in self._company)
        return self.telemetry.other_processes(own)

    def device_info(self) -> DeviceInfo | None:
        device, hand_over = self._device, self.hand_over
        if device is None:
            return None
        on_gpu = device.type == "cuda"
        return DeviceInfo(
            kind=device.type,
            name=torch.cuda.get_device_name(device) if on_gpu else processor_name(),
            driver=self.telemetry.driver_version,
            hand_over_ns=hand_over.empty_ns if hand_over else None,
            hand_over_std_ns=hand_over.spread_ns if hand_over else None,
            peak_judge_bytes=torch.cuda.max_memory_reserved(device) if on_gpu else None,
            launch_offset_ns=hand_over.launch_offset_ns if hand_over else None,
        )

    @contextlib.contextmanager
    def _starting(self, device: torch.device) -> Iterator[None]:
        began = time.monotonic()
        with self._ledger.charge("startup"), _machine_errors(device):
            yield
        self._stage.end += time.monotonic() - began  # not the submission's time

    def _policy_here(self) -> Policy:
        """Stopping a process does not stop its GPU, so a CPU problem's worker gets none."""
        on_cpu = self._device and self._device.type == "cpu"
        return without_gpu(self._policy) if on_cpu else self._policy

    def _open(self, device: torch.device, while_starting: Callable[[], None]) -> Session:
        if device != self._device:
            self._device, self.telemetry = device, Telemetry(device)
        worker = self._pool.take(self._policy_here())
        try:
            self.protections = worker.protections()
            missing = missing_promises(self.protections)
            if missing and self._settings.require_sandbox:
                raise MachineFault("no-sandbox", describe_gaps(missing, self._policy.under_ncu))
            session = self._session = Session(worker, device)
        except BaseException:
            worker.close()
            raise
        session.attach(while_starting)
        if self.timed:
            before = self.count_tenants() or 0
            self.hand_over = calibration.calibrate(session)
            self.reading_at_calibration = self.telemetry.read()
            self.tenants_at_calibration = max(before, self.count_tenants() or 0)
        elif not (self._policy.under_ncu or self._policy.launcher):
            calibration.check_sharing(session)
        session.trim()
        return session


@contextlib.contextmanager
def _machine_errors(device: torch.device) -> Iterator[None]:
    """Nothing of the submission's has run yet."""
    try:
        yield
    except (MachineFault, SubmissionFault, RuntimeError, OSError) as error:
        reason = error.reason if isinstance(error, MachineFault) else "sharing"
        if device.type == "cuda" and reason in ("sharing", "worker-start"):
            raise MachineFault(reason, f"{error}\n{SHARING_ADVICE}") from None
        raise MachineFault(reason, str(error)) from None
