"""Reads a problem's task.yml."""

import math
import os
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from yaml import MappingNode, Node, ScalarNode

from kerneljudge.errors import ProblemFault, Reason
from kerneljudge.problem.cases import MAX_CASES, Case, case_from_values
from kerneljudge.problem.yamlfile import (
    choice_of,
    field_of,
    is_given,
    mapping_of,
    place_of,
    read_yaml,
    refuse,
    sequence_of,
    value_of,
)

DEFAULT_TIMEOUT = 180.0

_SUBMISSION = "@SUBMISSION@"
_RANKINGS = ("last", "mean", "geom")
_KEYS = (
    *("files", "lang", "config", "description", "templates", "libraries", "gpus", "multi_gpu"),
    *("tests", "benchmarks", "seed", "ranking_by"),
    *("test_timeout", "benchmark_timeout", "ranked_timeout"),
)


@dataclass(frozen=True)
class Task:
    """`files` maps each staged name to its source, less the submission and the evaluator."""

    name: str
    folder: Path
    files: dict[str, Path]
    submission_name: str
    description: str
    tests: list[Case]
    benchmarks: list[Case]
    test_timeout: float = DEFAULT_TIMEOUT
    benchmark_timeout: float = DEFAULT_TIMEOUT
    ranked_timeout: float = DEFAULT_TIMEOUT
    ranking_by: str = "last"
    multi_gpu: bool = False
    seed: int | None = None
    templates: dict[str, Path] = field(default_factory=dict)  # by language


def load_task(path: Path) -> Task:
    """`path` is a folder that holds task.yml, or the file itself."""
    if os.path.isdir(path):
        path = path / "task.yml"
    root = read_yaml(path, "files, tests and benchmarks")
    fields = mapping_of(root, "the file", _KEYS, required=["files"])
    if choice_of(fields, "lang", ("py", "cu")) != "py":
        refuse(fields["lang"], "only `lang: py` is supported; load CUDA from Python (load_inline)")
    config = mapping_of(fields["config"], "config", ["main"]) if "config" in fields else {}
    folder = path.parent.resolve()
    files, submission_name = _files(fields["files"], folder, field_of(config, "main", "eval.py"))
    multi_gpu = field_of(fields, "multi_gpu", False)
    return Task(
        name=folder.name,
        folder=folder,
        files=files,
        submission_name=submission_name,
        description=field_of(fields, "description", "") if is_given(fields, "description") else "",
        tests=_cases(fields, "tests", multi_gpu),
        benchmarks=_cases(fields, "benchmarks", multi_gpu),
        test_timeout=_timeout(fields, "test_timeout"),
        benchmark_timeout=_timeout(fields, "benchmark_timeout"),
        ranked_timeout=_timeout(fields, "ranked_timeout"),
        ranking_by=choice_of(fields, "ranking_by", _RANKINGS),
        multi_gpu=multi_gpu,
        seed=field_of(fields, "seed", 0) if is_given(fields, "seed") else None,
        templates=_templates(fields.get("templates"), folder),
    )


def _files(node: Node, folder: Path, main: str) -> tuple[dict[str, Path], str]:
    files: dict[str, Path] = {}
    staged: set[PurePosixPath] = set()
    parents: set[PurePosixPath] = set()
    submissions: list[str] = []
    for item in sequence_of(node, "files"):
        entry = mapping_of(item, "a file", ("name", "source"), required=("name", "source"))
        text, source = field_of(entry, "name", ""), field_of(entry, "source", "")
        name = PurePosixPath(text)
        if name.is_absolute() or ".." in name.parts or not name.parts:
            refuse(item, f"the name {text!r} leaves the folder; only a source may use ../")
        if not text.isprintable() or len(text.encode()) > 255:
            refuse(item, "a name must be printable and at most 255 bytes; rename the file")
        if name in staged or name in parents or staged.intersection(name.parents):
            refuse(item, f"the name {text!r} clashes with an earlier file; keep one")
        staged.add(name)
        parents.update(name.parents)
        if source == _SUBMISSION:
            submissions.append(str(name))
        elif name not in (PurePosixPath("eval.py"), PurePosixPath(main)):
            if not os.path.isfile(folder / source):
                refuse(item, f"the source {source!r} is not a file; give its path from {folder}")
            files[str(name)] = (folder / source).resolve()
    if len(submissions) != 1:
        refuse(node, f'{len(submissions)} files have the source "{_SUBMISSION}"; give exactly one')
    return files, submissions[0]


def _cases(fields: dict[str, Node], key: str, multi_gpu: bool) -> list[Case]:
    items = sequence_of(fields[key], key) if is_given(fields, key) else []
    if len(items) > MAX_CASES:
        refuse(items[MAX_CASES], f"more than {MAX_CASES} {key}; remove some")
    cases = []
    for item in items:
        values = {name: value_of(node) for name, node in mapping_of(item, "a case").items()}
        if multi_gpu and "world_size" not in values:
            refuse(item, "a multi_gpu case has no world_size; add one")
        try:
            case = case_from_values(values, place_of(item))
        except ProblemFault as fault:
            raise ProblemFault(Reason.BAD_TASK, fault.message) from None
        cases.append(replace(case, origin=os.path.basename(case.origin)))
    return cases


def _timeout(fields: dict[str, Node], key: str) -> float:
    seconds = value_of(fields[key]) if key in fields else DEFAULT_TIMEOUT
    if type(seconds) not in (int, float) or not 0 < seconds < math.inf:
        refuse(
            fields[key], f"{key} must be a positive number of seconds without quotes, such as 180"
        )
    return float(seconds)


def _templates(node: Node | None, folder: Path) -> dict[str, Path]:
    """Only shown to contestants, so one that is missing must not stop the judging."""
    pairs = node.value if isinstance(node, MappingNode) else []
    paths = {key.value: folder / path.value for key, path in pairs if isinstance(path, ScalarNode)}
    return {language: path for language, path in paths.items() if os.path.isfile(path)}
