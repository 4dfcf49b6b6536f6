"""Reads a popcorn problem from its task.yml, or from a folder that popcorn's runner laid out."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from kerneljudge.errors import ProblemFault, Reason, several_gpus
from kerneljudge.problem.definition import Definition
from kerneljudge.problem.files import read_problem_files
from kerneljudge.problem.submission import Submission
from kerneljudge.wire.messages import EntryPoint

if TYPE_CHECKING:
    from kerneljudge.problem.interface import Problem

SUBMISSION = "submission.py"
_ENTRY_POINT = EntryPoint("submission", "custom_kernel")
_SOURCE_SUFFIXES = (
    ".py",
    ".h",
    ".hpp",
    ".cuh",
    ".c",
    ".cc",
    ".cpp",
    ".cu",
    ".ptx",
    ".cubin",
    ".so",
)


@dataclass(frozen=True, kw_only=True)
class PopcornDefinition(Definition):
    cases_file = "task.yml"
    reference = EntryPoint("reference", "ref_kernel")
    generator = EntryPoint("reference", "generate_input")

    @property
    def sample_submission(self) -> Path:
        return self.folder / SUBMISSION

    def worker_files(self) -> dict[str, bytes]:
        return {name: self.files[name] for name in _sources(self.files)}

    def submission(self, source: bytes) -> Submission:
        return Submission({SUBMISSION: source}, _ENTRY_POINT)

    def load(self, folder: Path, timeout_s: float) -> AbstractContextManager["Problem"]:
        from kerneljudge.problem.formats.popcorn.reference import load_reference

        return load_reference(folder, [*self.worker_files(), SUBMISSION], timeout_s)


def from_task_file(path: Path) -> PopcornDefinition:
    # Imported here because eval.py must run without PyYAML.
    from kerneljudge.problem.formats.popcorn.taskfile import load_task

    task = load_task(path)
    if task.multi_gpu:
        raise several_gpus()
    if task.submission_name != SUBMISSION:
        raise ProblemFault(Reason.BAD_TASK, f"task.yml must name @SUBMISSION@ {SUBMISSION}")
    return PopcornDefinition(
        name=task.name,
        folder=task.folder,
        files=read_problem_files(task.files),
        tests=task.tests,
        benchmarks=task.benchmarks,
        ranking_by=task.ranking_by,
        secret=task.seed,
        test_timeout_s=task.test_timeout,
        benchmark_timeout_s=task.benchmark_timeout,
        ranked_timeout_s=task.ranked_timeout,
        description=task.description,
        templates=task.templates,
    )


def from_folder(folder: Path, *private: Path) -> PopcornDefinition:
    """The runner gives no task.yml, so the folder's source files are taken as the problem's."""
    packages = [marker.parent for marker in folder.glob("*/__init__.py")]
    found = [*folder.iterdir(), *(path for package in packages for path in package.rglob("*"))]
    skipped = {path.resolve() for path in private}
    paths = {str(path.relative_to(folder)): path for path in found}
    sources = {
        name: paths[name]
        for name in _sources(paths)
        if paths[name].is_file() and paths[name].resolve() not in skipped
    }
    files = read_problem_files(sources)
    return PopcornDefinition(name=folder.name, folder=folder, files=files, in_place=True)


def _sources(names: Collection[str]) -> list[str]:
    """The source files at the top level and in Python packages. Other files may be secret."""

    def is_source(path: PurePath) -> bool:
        top = path.parts[0]
        in_package = top != "kerneljudge" and f"{top}/__init__.py" in names
        return path.suffix in _SOURCE_SUFFIXES and (len(path.parts) == 1 or in_package)

    return [name for name in names if name != SUBMISSION and is_source(PurePath(name))]
