"""The results so far, which outlive an interrupted run, and a hook for showing them live."""

from collections.abc import Callable, Mapping

from kerneljudge.problem.cases import Case
from kerneljudge.results import CaseResult, Check, Contender, Failure, Notice, Roofline

Listener = Callable[[str, int, Case], None]  # stage, index and case, as each begins


class Progress:
    def __init__(self, listener: Listener | None) -> None:
        self.fatal: Failure | None = None
        self.contenders: list[Contender] = []
        self.checks: list[Check] = []
        self.warnings: list[Notice] = []
        self.roofline: Roofline | None = None
        self._listener = listener
        self._results: dict[tuple[str, int], CaseResult] = {}

    @property
    def failure(self) -> Failure | None:
        failures = (result.failure for result in self._results.values())
        return self.fatal or next(filter(None, failures), None)

    def begin(self, stage: str, index: int, case: Case) -> None:
        if self._listener:
            self._listener(stage, index, case)

    def record(self, stage: str, result: CaseResult) -> None:
        self._results[stage, result.index] = result

    def results(self, stage: str, cases: Mapping[int, Case]) -> list[CaseResult]:
        return [
            self._results.get((stage, index)) or CaseResult(index, case.spec, "skipped")
            for index, case in cases.items()
        ]
