"""The phases of a sweep: compile together, time alone, confirm the leaders."""

import concurrent.futures
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from kerneljudge.errors import MachineFault, Reason
from kerneljudge.workbench.sweep import standings
from kerneljudge.workbench.sweep.bench import Bench, Limits
from kerneljudge.workbench.sweep.journal import Journal
from kerneljudge.workbench.sweep.rows import Row, Stage, Status
from kerneljudge.workbench.sweep.space import Configuration
from kerneljudge.workbench.sweep.table import Table

_MACHINE_FAULTS_IN_A_ROW = 3
_SIGNAL_POLL_S = 0.2

_Work = dict[Configuration, list[int]]


@dataclass(frozen=True)
class Step:
    """A phase has begun, or a configuration has finished it with these rows."""

    stage: Stage
    done: int
    total: int
    seconds_left: float | None = None
    rows: Sequence[Row] = ()


class Sweep:
    def __init__(
        self,
        bench: Bench,
        configurations: Sequence[Configuration],
        journal: Journal,
        limits: Limits,
        listener: Callable[[Step], None],
    ) -> None:
        self._bench, self._configurations, self._journal = bench, configurations, journal
        self._limits, self._listener = limits, listener
        self.table = Table(bench.cases)
        self.table.add(filter(self._still_holds, journal.rows))
        self.seconds: dict[Stage, float] = {}
        self.runs: dict[Stage, int] = {}
        self.touched: set[Configuration] = set()
        self._device = next((row.device for row in journal.rows if row.device), "")
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._machine_faults = 0

    def run(self, *, compile_only: bool = False) -> None:
        """Whatever it raises, the table and the journal hold every row that was finished."""
        self._phase(Stage.COMPILE, self._left(Stage.COMPILE), shared=True)
        if compile_only:
            return self._phase(Stage.COMPILE, self._left(Stage.COMPILE))
        self._phase(Stage.TIME, self._left(Stage.TIME))
        while leaders := self._leaders():
            self._phase(Stage.CONFIRM, leaders)
        return None

    def _still_holds(self, row: Row) -> bool:
        """More patience may change a timeout, and a larger budget a time."""
        if row.status == Status.TIMEOUT:
            return row.timeout_s >= self._limits.timeout_s
        return not 0 < row.budget_s < self._limits.budget_for(row.stage)

    def _needed(self, stage: Stage, each: Configuration, cases: Sequence[int]) -> list[int]:
        return [case for case in sorted(set(cases)) if self.table.needs(stage, each, case)]

    def _left(self, stage: Stage) -> _Work:
        work = (
            (each, self._needed(stage, each, [*self.table.cases])) for each in self._configurations
        )
        return {each: cases for each, cases in work if cases}

    def _leaders(self) -> _Work:
        work: _Work = {}
        for cases in standings.contests(self.table):
            for each in standings.to_confirm(self.table, self._configurations, cases):
                work[each] = self._needed(Stage.CONFIRM, each, [*work.get(each, ()), *cases])
        return work

    def _phase(self, stage: Stage, work: _Work, *, shared: bool = False) -> None:
        if not work:
            return
        began, self._machine_faults = time.monotonic(), 0
        self._listener(Step(stage, 0, len(work)))
        lanes = min(len(work), self._bench.open(shared=shared))
        waiting, durations = list(reversed(work.items())), list[float]()

        def lane() -> None:
            while not self._stopping.is_set():
                with self._lock:
                    if not waiting:
                        return
                    configuration, cases = waiting.pop()
                started = time.monotonic()
                rows = self._settle(stage, configuration, cases)
                with self._lock:
                    if not rows:
                        return
                    durations.append(time.monotonic() - started)
                    self.runs[stage] = self.runs.get(stage, 0) + 1
                    left_s = _seconds_left(durations, len(work), lanes)
                    self._listener(Step(stage, len(durations), len(work), left_s, rows))
                    if shared and self._machine_is_failing(rows, lanes):
                        waiting.clear()  # the next phase has the device to itself
                    elif not shared and self._machine_is_failing(rows, 1):
                        cause = rows[-1].detail or rows[-1].reason
                        raise MachineFault(Reason.DEVICE, f"the machine keeps failing: {cause}")

        try:
            self._in_threads(lane, lanes)
        finally:
            self.seconds[stage] = self.seconds.get(stage, 0) + time.monotonic() - began

    def _in_threads(self, lane: Callable[[], None], lanes: int) -> None:
        with concurrent.futures.ThreadPoolExecutor(lanes) as threads:
            try:
                running = {threads.submit(lane) for _ in range(lanes)}
                while running:
                    # A signal that another thread caught is handled only when this one wakes.
                    ended, running = concurrent.futures.wait(
                        running, _SIGNAL_POLL_S, concurrent.futures.FIRST_EXCEPTION
                    )
                    for each in ended:
                        each.result()
            except BaseException:
                self._stopping.set()
                self._bench.close()
                raise

    def _settle(self, stage: Stage, configuration: Configuration, cases: list[int]) -> list[Row]:
        settled: list[Row] = []
        while cases and not self._stopping.is_set():
            rows = [
                replace(row, timeout_s=self._limits.timeout_s)
                for row in self._bench.run(stage, configuration, cases)
                if not (row.failed and self._stopping.is_set())  # the stop may have caused it
            ]
            with self._lock:
                self._check_device(rows)
                self._journal.save([row for row in rows if row.status != Status.MACHINE_FAULT])
                self.table.add(rows)
                self.touched.update(row.configuration for row in rows)
            settled += rows
            answered = {row.case for row in rows}
            cases = [case for case in cases if self.table.cases[case] not in answered]
        return settled

    def _check_device(self, rows: Sequence[Row]) -> None:
        for device in filter(None, (row.device for row in rows)):
            self._device = self._device or device
            if device != self._device:
                raise MachineFault(
                    Reason.DEVICE,
                    f"one configuration ran on {self._device} and another on {device}, so their "
                    "times can't be compared; choose devices of one model with --gpus or --device",
                )

    def _machine_is_failing(self, rows: Sequence[Row], lanes: int) -> bool:
        failed = rows[-1].status == Status.MACHINE_FAULT
        self._machine_faults = self._machine_faults + 1 if failed else 0
        return self._machine_faults >= _MACHINE_FAULTS_IN_A_ROW * lanes


def _seconds_left(durations: Sequence[float], total: int, lanes: int) -> float:
    """Each lane's first run also pays for starting, so those count only until there are others."""
    typical = durations[lanes:][-100:] or durations
    return sum(typical) / len(typical) * (total - len(durations)) / lanes
