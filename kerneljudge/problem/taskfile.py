"""Reads a problem's task.yml."""

import difflib
import math
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn, TypeVar

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from kerneljudge.faults import ProblemFault
from kerneljudge.problem.cases import MAX_CASES, MAX_DIGITS, Case, case_from_values
from kerneljudge.problem.text import UnreadableText, read_text

MAX_TASK_BYTES = 256 << 10
MAX_TASK_NESTING = 16
MAX_TASK_VALUES = 30_000
MAX_EXPANDED_CHARS = 1 << 20
DEFAULT_TIMEOUT = 180.0

_SUBMISSION = "@SUBMISSION@"
_RANKINGS = ("last", "mean", "geom")
_KEYS = (
    *("files", "lang", "config", "description", "templates", "libraries", "gpus", "multi_gpu"),
    *("tests", "benchmarks", "seed", "ranking_by"),
    *("test_timeout", "benchmark_timeout", "ranked_timeout"),
)
_TAG = "tag:yaml.org,2002:"
_SPACES = str.maketrans("\xa0\u2007\u202f", "   ", "\ufeff\u200b\u2060")
_T = TypeVar("_T")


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


def load_task(path: Path) -> Task:
    """`path` is a folder that holds task.yml, or the file itself."""
    if os.path.isdir(path):
        path = path / "task.yml"
    root = _parse(path)
    fields = _mapping(root, "the file", _KEYS, required=["files"])
    if _choice(fields, "lang", ("py", "cu")) != "py":
        _refuse(fields["lang"], "only `lang: py` is supported; load CUDA from Python (load_inline)")
    config = _mapping(fields["config"], "config", ["main"]) if "config" in fields else {}
    folder = path.parent.resolve()
    files, submission_name = _files(fields["files"], folder, _field(config, "main", "eval.py"))
    multi_gpu = _field(fields, "multi_gpu", False)
    return Task(
        name=folder.name,
        folder=folder,
        files=files,
        submission_name=submission_name,
        description=_field(fields, "description", "") if _given(fields, "description") else "",
        tests=_cases(fields, "tests", multi_gpu),
        benchmarks=_cases(fields, "benchmarks", multi_gpu),
        test_timeout=_timeout(fields, "test_timeout"),
        benchmark_timeout=_timeout(fields, "benchmark_timeout"),
        ranked_timeout=_timeout(fields, "ranked_timeout"),
        ranking_by=_choice(fields, "ranking_by", _RANKINGS),
        multi_gpu=multi_gpu,
        seed=_field(fields, "seed", 0) if _given(fields, "seed") else None,
    )


def _files(node: Node, folder: Path, main: str) -> tuple[dict[str, Path], str]:
    files: dict[str, Path] = {}
    staged: set[PurePosixPath] = set()
    parents: set[PurePosixPath] = set()
    submissions: list[str] = []
    for item in _sequence(node, "files"):
        entry = _mapping(item, "a file", ("name", "source"), required=("name", "source"))
        text, source = _field(entry, "name", ""), _field(entry, "source", "")
        name = PurePosixPath(text)
        if name.is_absolute() or ".." in name.parts or not name.parts:
            _refuse(item, f"the name {text!r} leaves the folder; only a source may use ../")
        if not text.isprintable() or len(text.encode()) > 255:
            _refuse(item, "a name must be printable and at most 255 bytes; rename the file")
        if name in staged or name in parents or staged.intersection(name.parents):
            _refuse(item, f"the name {text!r} clashes with an earlier file; keep one")
        staged.add(name)
        parents.update(name.parents)
        if source == _SUBMISSION:
            submissions.append(str(name))
        elif name not in (PurePosixPath("eval.py"), PurePosixPath(main)):
            if not os.path.isfile(folder / source):
                _refuse(item, f"the source {source!r} is not a file; give its path from {folder}")
            files[str(name)] = (folder / source).resolve()
    if len(submissions) != 1:
        _refuse(node, f'{len(submissions)} files have the source "{_SUBMISSION}"; give exactly one')
    return files, submissions[0]


def _cases(fields: dict[str, Node], key: str, multi_gpu: bool) -> list[Case]:
    items = _sequence(fields[key], key) if _given(fields, key) else []
    if len(items) > MAX_CASES:
        _refuse(items[MAX_CASES], f"more than {MAX_CASES} {key}; remove some")
    cases = []
    for item in items:
        values = {name: _value(node) for name, node in _mapping(item, "a case").items()}
        if multi_gpu and "world_size" not in values:
            _refuse(item, "a multi_gpu case has no world_size; add one")
        try:
            case = case_from_values(values, _place(item))
        except ProblemFault as fault:
            raise ProblemFault("bad-task", fault.message) from None
        cases.append(replace(case, origin=os.path.basename(case.origin)))
    return cases


def _timeout(fields: dict[str, Node], key: str) -> float:
    seconds = _value(fields[key]) if key in fields else DEFAULT_TIMEOUT
    if type(seconds) not in (int, float) or not 0 < seconds < math.inf:
        _refuse(
            fields[key], f"{key} must be a positive number of seconds without quotes, such as 180"
        )
    return float(seconds)


def _choice(fields: dict[str, Node], key: str, choices: tuple[str, ...]) -> str:
    choice = _field(fields, key, choices[0])
    if choice not in choices:
        _refuse(fields[key], f"unknown {key} {choice[:40]!r}; {_suggest(choice, choices)}")
    return choice


def _field(fields: dict[str, Node], key: str, default: _T) -> _T:
    value = _value(fields[key]) if key in fields else default
    if value is None:
        _refuse(fields[key], f"{key} has no value; give it one")
    if type(value) is not type(default):
        kinds: dict[type, str] = {
            str: "text, in quotes",
            int: "an integer without quotes",
            bool: "true or false without quotes",
        }
        _refuse(fields[key], f"{key} must be {kinds[type(default)]}")
    return value


def _given(fields: dict[str, Node], key: str) -> bool:
    return key in fields and fields[key].tag != _TAG + "null"


def _sequence(node: Node, what: str) -> list[Node]:
    if not isinstance(node, SequenceNode):
        _refuse(node, f"{what} must be a list; start each entry with `- `")
    return node.value


def _mapping(
    node: Node, what: str, allowed: Collection[str] = (), required: Collection[str] = ()
) -> dict[str, Node]:
    if not isinstance(node, MappingNode):
        _refuse(node, f"{what} must hold `key: value` pairs, with a space after each colon")
    fields = {}
    for key, value in node.value:
        if allowed and key.value not in allowed:
            _refuse(key, f"unknown key {key.value[:40]!r}; {_suggest(key.value, allowed)}")
        # This is also how YAML reads {eps: 0,5} and {n:1}.
        if not allowed and value.tag == _TAG + "null" and not value.value:
            _refuse(
                key,
                f"missing value for {key.value[:40]!r}; write `key: value` with a space, "
                "numbers without commas (0.5, 1024) and lists in square brackets",
            )
        fields[key.value] = value
    for name in required:
        if name not in fields:
            _refuse(node, f"{what} has no `{name}`; add it")
    return fields


def _value(node: Node) -> Any:
    try:
        return yaml.constructor.SafeConstructor().construct_document(node)
    except Exception:  # PyYAML lets ValueError, KeyError and others out of its constructors
        _refuse(node, "YAML cannot read this value; drop any !tag, or put it in quotes")


def _suggest(word: str, choices: Collection[str]) -> str:
    word = word[:40].lower()
    # By likeness alone, "geomean" would be taken for "mean".
    prefixes = [choice for choice in choices if word.startswith(choice)]
    close = prefixes or difflib.get_close_matches(word, choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"use one of {', '.join(choices)}"


def _place(at: Node | yaml.Event) -> str:
    assert at.start_mark is not None
    return f"{at.start_mark.name}:{at.start_mark.line + 1}"


def _refuse(at: Node | yaml.Event, cause: str) -> NoReturn:
    raise ProblemFault("bad-task", f"{_place(at)}: {cause}")


def _parse(path: Path) -> Node:
    try:
        text = read_text(path, MAX_TASK_BYTES).translate(_SPACES)
    except UnreadableText as error:
        raise ProblemFault("bad-task", str(error)) from None
    # YAML forbids tabs outside text, so try the usual tab stops when it objects.
    for tab_stop in (0, 2, 4, 8) if "\t" in text else (0,):
        try:
            root = _Loader(text.expandtabs(tab_stop) if tab_stop else text, path).get_single_node()
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, text.find(chr(error.character))) + 1
            cause = f"stray control character {chr(error.character)!r}; remove it"
        except yaml.MarkedYAMLError as error:
            if tab_stop <= 2:
                line, cause = _explain_syntax(error)
        else:
            if root is not None:
                return root
            line, cause = 1, "the file is empty; it needs files, tests and benchmarks"
    raise ProblemFault("bad-task", f"{path}:{line}: {cause}")


def _explain_syntax(error: yaml.MarkedYAMLError) -> tuple[int, str]:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    since = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
    context = f"{error.context}{since}, " if error.context else ""
    return line, f"not valid YAML: {context}{error.problem}; check indents, brackets and quotes"


class _Loader(yaml.SafeLoader):
    """Composes nodes, which know their lines, and refuses what is ambiguous or too large."""

    def __init__(self, text: str, path: Path) -> None:
        super().__init__(text)
        self.name = str(path)
        self._depth = self._values = self._chars = 0
        self._finished: set[Node] = set()

    def compose_node(self, parent: Node | None, index: Any) -> Node:
        event = self.peek_event()
        self._check_depth(self._depth, event)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        assert node is not None
        if isinstance(event, yaml.AliasEvent):
            if node not in self._finished:
                _refuse(event, "an alias refers to itself; write the value out")
            self._count_copy(node, self._depth, event)
            return node
        self._count(node, event)
        if isinstance(node, MappingNode):
            self._check_keys(node)
            self.flatten_mapping(node)
        elif node.tag in (_TAG + "int", _TAG + "float") and isinstance(node, ScalarNode):
            self._check_number(node)
        self._finished.add(node)
        return node

    def fetch_more_tokens(self) -> None:
        try:
            super().fetch_more_tokens()
        except (ValueError, OverflowError):  # PyYAML hands any \U escape to chr()
            raise yaml.MarkedYAMLError(
                problem="an escape or a number is out of range", problem_mark=self.get_mark()
            ) from None

    def _check_depth(self, depth: int, at: yaml.Event) -> None:
        if depth > MAX_TASK_NESTING:
            _refuse(at, f"nested more than {MAX_TASK_NESTING} levels deep; flatten it")

    def _count(self, node: Node, at: yaml.Event) -> None:
        self._values += 1
        self._chars += len(node.value) if isinstance(node, ScalarNode) else 0
        if self._values > MAX_TASK_VALUES or self._chars > MAX_EXPANDED_CHARS:
            _refuse(
                at,
                f"over {MAX_TASK_VALUES:,} values or {MAX_EXPANDED_CHARS:,} characters "
                "with aliases expanded; remove some",
            )

    def _count_copy(self, node: Node, depth: int, at: yaml.Event) -> None:
        """An alias costs what it stands for, which stops a bomb before it is built."""
        self._check_depth(depth, at)
        self._count(node, at)
        if not isinstance(node, ScalarNode):
            for entry in node.value:
                for child in entry if isinstance(node, MappingNode) else [entry]:
                    self._count_copy(child, depth + 1, at)

    def _check_keys(self, node: MappingNode) -> None:
        seen: dict[str, int] = {}
        for key, _ in node.value:
            if not isinstance(key, ScalarNode):
                _refuse(key, "a key must be a name; check for doubled brackets")
            if key.value in seen:
                first = seen[key.value]
                _refuse(key, f"duplicate key {key.value[:40]!r}, also on line {first}; keep one")
            seen[key.value] = key.start_mark.line + 1

    def _check_number(self, node: ScalarNode) -> None:
        if sum(map(str.isalnum, node.value)) > MAX_DIGITS:
            _refuse(node, f"more than {MAX_DIGITS} digits; use a smaller number")
        if ":" in node.value or re.fullmatch(r"[-+]?0[0-9_]+", node.value):
            _refuse(
                node,
                f"{node.value} is ambiguous, as YAML reads 010 as 8 and 1:30 as 90; "
                "write numbers without leading zeros, commas or colons",
            )


# YAML 1.1 takes 1e-5 for a string, as it wants a dot and a signed exponent.
_Loader.add_implicit_resolver(
    _TAG + "float",
    re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)[eE][-+]?[0-9]+$"),
    list("-+.0123456789"),
)
