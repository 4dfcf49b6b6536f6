"""What a judging command was asked to do."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Options:
    mode: str
    problem: Path
    submission: Path | None = None
    indices: list[int] = field(default_factory=list)
    assignments: list[str] = field(default_factory=list)
    cases: Path | None = None
    seed: int | None = None
    replay: Path | None = None
    gpu: int | None = None
    json: str | None = None
    ncu: bool = False
    out: Path = Path(".")
    doctor: bool = False

    @property
    def changes_cases(self) -> bool:
        return bool(self.indices or self.assignments or self.cases)
