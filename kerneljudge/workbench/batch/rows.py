"""A batch's rows, one for each candidate. docs/batch.md defines the format."""

import codecs
import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from kerneljudge.errors import UsageError
from kerneljudge.judge.timing.ties import Score
from kerneljudge.results import KernelTime
from kerneljudge.workbench import stored
from kerneljudge.workbench.batch.judgement import Judgement
from kerneljudge.workbench.line_file import LineFile

FORMAT = "kerneljudge-batch-row"
VERSION = 1
_START = json.dumps({"format": FORMAT})[:-1].encode()
_FOREIGN = "it is not a row of a batch"


@dataclass(frozen=True, kw_only=True)
class Row:
    submission: str
    sha256: str
    verdict: str
    owner: str | None = None
    reason: str | None = None
    message: str | None = None
    score_ns: float | None = None
    err_ns: float | None = None
    speedup: float | None = None
    versus_baseline: str | None = None
    baseline_ns: float | None = None
    slacks: list[tuple[str, float]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    reported_kernels: list[KernelTime] | None = None
    reported_library_share: float | None = None
    same_as: str | None = None
    setup: str

    @classmethod
    def of(cls, judgement: Judgement, submission: str, sha256: str, setup: str) -> "Row":
        record, own = judgement.record, {each.name for each in dataclasses.fields(cls)}
        parts = record, *record["benchmarks"]
        return cls(
            **{name: value for name, value in vars(judgement).items() if name in own},
            submission=submission,
            sha256=sha256,
            setup=setup,
            slacks=list(judgement._score.slacks) if judgement._score else [],
            warnings=sorted({notice["code"] for part in parts for notice in part["warnings"]}),
        )

    @property
    def score(self) -> Score | None:
        return Score(self.score_ns, self.err_ns or 0.0, self.slacks) if self.score_ns else None

    def fields(self) -> dict[str, object]:
        return {"format": FORMAT, "version": VERSION, **dataclasses.asdict(self)}


def saved_rows(file: LineFile, setup: str) -> Iterator[Row]:
    """The file is changed only once all of it has proved to be this batch's."""
    number = 0
    for number, line in enumerate(file.lines(), 1):
        if not line.removeprefix(codecs.BOM_UTF8).strip():
            continue
        if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise UsageError(f"{file.path} is in UTF-16; save it as UTF-8, so that rows can follow")
        try:
            row = stored.validated(Row, stored.parse(line.strip(), FORMAT, VERSION, _FOREIGN))
        except ValueError as error:
            raise _refusal(file, number, str(error).replace("line 1 ", "it ", 1)) from None
        if row.setup != setup:
            why = "it was judged with another problem, cases, mode, baseline or device"
            raise _refusal(file, number, why)
        yield row
    if not (file.torn.startswith(_START) or _START.startswith(file.torn.strip())):
        raise _refusal(file, number + 1, _FOREIGN)
    file.repair()


def _refusal(file: LineFile, line: int, why: str) -> UsageError:
    return UsageError(f"{file.path}, line {line}: {why}. Remove that line, or name another file")
