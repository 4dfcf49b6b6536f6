"""A judging command's options: the request, and where and how to show its result."""

from dataclasses import dataclass
from pathlib import Path

from kerneljudge.workbench.request import Request


@dataclass(frozen=True, kw_only=True)
class Options(Request):
    gpu: int | None = None
    json: str | None = None
    html: Path | None = None
    plain: bool = False
    ncu: bool = False
    out: Path = Path(".")
    doctor: bool = False

    @property
    def json_file(self) -> Path | None:
        return Path(self.json) if self.json and self.json != "-" else None
