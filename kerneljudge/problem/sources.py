"""Reads the files of which a worker gets a copy."""

from pathlib import Path

from kerneljudge.faults import ProblemFault, SubmissionFault
from kerneljudge.problem.text import UnreadableText, read_source

MAX_SUBMISSION_BYTES = 16 << 20
MAX_PROBLEM_BYTES = 256 << 20
_SOURCE_SUFFIXES = {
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
}


def read_submission(path: Path) -> bytes:
    try:
        return read_source(path, MAX_SUBMISSION_BYTES)
    except UnreadableText as error:
        raise SubmissionFault("import-error", str(error)) from None


def read_problem_files(paths: dict[str, Path]) -> dict[str, bytes]:
    try:
        if sum(path.stat().st_size for path in paths.values()) > MAX_PROBLEM_BYTES:
            limit = f"{MAX_PROBLEM_BYTES >> 20} MiB"
            raise ProblemFault("bad-task", f"the problem's files take more than {limit}")
        return {name: path.read_bytes() for name, path in paths.items()}
    except OSError as error:
        raise ProblemFault("bad-task", f"{error.filename}: {error.strerror}") from None


def problem_sources(folder: Path, *private: Path) -> dict[str, bytes]:
    """The source files in a problem's folder and in its Python packages. Data may be secret."""
    packages = [marker.parent for marker in folder.glob("*/__init__.py")]
    nested = (
        path for package in packages if package.name != "kerneljudge" for path in package.rglob("*")
    )
    skipped = {path.resolve() for path in (*private, folder / "submission.py")}
    paths = {
        str(path.relative_to(folder)): path
        for path in (*folder.iterdir(), *nested)
        if path.suffix in _SOURCE_SUFFIXES and path.is_file() and path.resolve() not in skipped
    }
    return read_problem_files(paths)


def folder_sources(folder: Path, *private: Path) -> dict[str, bytes]:
    submission = read_submission(folder / "submission.py")
    return {**problem_sources(folder, *private), "submission.py": submission}
