"""The files of a problem whose reference, generator and submissions are pickled functions."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from kerneljudge.errors import UsageError
from kerneljudge.problem.cases import parse_case
from kerneljudge.problem.definition import Definition
from kerneljudge.problem.submission import Submission
from kerneljudge.wire.messages import EntryPoint

if TYPE_CHECKING:
    from kerneljudge.problem.interface import Problem

_REFERENCE = """\
from kerneljudge.problem.formats.functions import calling

generate_input = calling.load_generator(__file__, "make_input.pickle")
ref_kernel = calling.load_kernel(__file__, "baseline.pickle")
check_implementation = calling.make_checker(ref_kernel, {rtol!r}, {atol!r})
"""
_SUBMISSION = b"""\
from kerneljudge.problem.formats.functions import calling

kernel = calling.load_kernel(__file__, "function.pickle")
"""


@dataclass(frozen=True, kw_only=True)
class FunctionsDefinition(Definition):
    cases_file = "make_input"
    reference = EntryPoint("reference", "ref_kernel")
    generator = EntryPoint("reference", "generate_input")

    @property
    def sample_submission(self) -> Path:
        raise UsageError("a comparison of functions has no submission file")

    def worker_files(self) -> dict[str, bytes]:
        return dict(self.files)

    def submission(self, source: bytes) -> Submission:
        """`source` is a pickled function. Only a worker ever loads it."""
        files = {"submission.py": _SUBMISSION, "function.pickle": source}
        return Submission(files, EntryPoint("submission", "kernel"))

    def load(self, folder: Path, timeout_s: float) -> AbstractContextManager["Problem"]:
        from kerneljudge.problem.formats.popcorn.reference import load_reference

        return load_reference(folder, ["reference.py"], timeout_s)


def define(
    baseline: bytes, make_input: bytes, rtol: float | None, atol: float | None
) -> FunctionsDefinition:
    rtol, atol = (None if value is None else float(value) for value in (rtol, atol))
    files = {
        "reference.py": _REFERENCE.format(rtol=rtol, atol=atol).encode(),
        "baseline.pickle": baseline,
        "make_input.pickle": make_input,
    }
    return FunctionsDefinition(
        name="functions",
        folder=Path("/nonexistent"),
        files=files,
        benchmarks=[parse_case("seed: 1", FunctionsDefinition.cases_file)],
    )
