"""Reads YAML strictly, as nodes that know their lines. Every refusal is a `bad-task` fault."""

import difflib
import itertools
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from kerneljudge.errors import ProblemFault, Reason
from kerneljudge.problem.cases import MAX_DIGITS
from kerneljudge.problem.text import UnreadableText, read_text

MAX_YAML_BYTES = 256 << 10
MAX_YAML_NESTING = 16
MAX_YAML_VALUES = 30_000
MAX_EXPANDED_CHARS = 1 << 20

_TAG = "tag:yaml.org,2002:"
_SPACES = str.maketrans("\xa0\u2007\u202f", "   ", "\ufeff\u200b\u2060")
_LONE_SEMICOLON = re.compile(r"; *[#}\n\0]")
_LOOK_AHEAD = 200
_MINUS_SIGN = re.compile(r"(?:^|(?<=[0-9.][eE]))[\u2010-\u2014\u2212\uff0d](?=\.?[0-9])")
_VALUE = r"(?:[-+\u2013\u2212]?\.?[0-9][\w.+-]*|(?i:true|false))"
_SEVERAL_VALUES = re.compile(rf"{_VALUE}(?:[\s\uff0c]+{_VALUE})+|[\w.+-]+(?:\s*;\s*[^\s;]+)+")
_JSON_FLOATS = {"NaN": ".nan", "Infinity": ".inf", "-Infinity": "-.inf"}
_T = TypeVar("_T")


def choice_of(fields: dict[str, Node], key: str, choices: tuple[str, ...]) -> str:
    choice = field_of(fields, key, choices[0])
    if choice not in choices:
        refuse(fields[key], f"unknown {key} {choice[:40]!r}; {suggest(choice, choices)}")
    return choice


def field_of(fields: dict[str, Node], key: str, default: _T) -> _T:
    value = value_of(fields[key]) if key in fields else default
    if value is None:
        refuse(fields[key], f"{key} has no value; give it one")
    if type(value) is not type(default):
        kinds: dict[type, str] = {
            str: "text, in quotes",
            int: "an integer without quotes",
            bool: "true or false without quotes",
        }
        refuse(fields[key], f"{key} must be {kinds[type(default)]}")
    return value


def is_given(fields: dict[str, Node], key: str) -> bool:
    return key in fields and fields[key].tag != _TAG + "null"


def sequence_of(node: Node, what: str) -> list[Node]:
    if not isinstance(node, SequenceNode):
        refuse(node, f"{what} must be a list; start each entry with `- `")
    return node.value


def mapping_of(
    node: Node, what: str, allowed: Collection[str] = (), required: Collection[str] = ()
) -> dict[str, Node]:
    if not isinstance(node, MappingNode):
        refuse(node, f"{what} must hold `key: value` pairs, with a space after each colon")
    fields = {}
    for key, value in node.value:
        if allowed and key.value not in allowed:
            refuse(key, f"unknown key {key.value[:40]!r}; {suggest(key.value, allowed)}")
        # This is also how YAML reads {eps: 0,5} and {n:1}.
        if not allowed and value.tag == _TAG + "null" and not value.value:
            refuse(
                key,
                f"missing value for {key.value[:40]!r}; write `key: value` with a space, "
                "numbers without commas (0.5, 1024) and lists in square brackets",
            )
        fields[key.value] = value
    for name in required:
        if name not in fields:
            refuse(node, f"{what} has no `{name}`; add it")
    return fields


def value_of(node: Node) -> Any:
    try:
        return yaml.constructor.SafeConstructor().construct_document(node)
    except Exception:  # PyYAML lets ValueError, KeyError and others out of its constructors
        refuse(node, "YAML cannot read this value; drop any !tag, or put it in quotes")


def suggest(word: str, choices: Collection[str]) -> str:
    word = word[:40].lower()
    # By likeness alone, "geomean" would be taken for "mean".
    prefixes = [choice for choice in choices if word.startswith(choice)]
    close = prefixes or difflib.get_close_matches(word, choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"use one of {', '.join(choices)}"


def place_of(at: Node | yaml.Event) -> str:
    assert at.start_mark is not None
    return f"{at.start_mark.name}:{at.start_mark.line + 1}"


def refuse(at: Node | yaml.Event, cause: str) -> NoReturn:
    raise ProblemFault(Reason.BAD_TASK, f"{place_of(at)}: {cause}")


def read_yaml(path: Path, needs: str) -> Node:
    """`needs` says what an empty file lacks."""
    try:
        text = read_text(path, MAX_YAML_BYTES).translate(_SPACES)
    except UnreadableText as error:
        raise ProblemFault(Reason.BAD_TASK, str(error)) from None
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
            line, cause = 1, f"the file is empty; it needs {needs}"
    raise ProblemFault(Reason.BAD_TASK, f"{path}:{line}: {cause}")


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
                refuse(event, "an alias refers to itself; write the value out")
            self._count_copy(node, self._depth, event)
            return node
        self._count(node, event)
        if isinstance(node, MappingNode):
            self._check_keys(node)
            self.flatten_mapping(node)
        elif isinstance(node, SequenceNode):
            self._check_items(node)
        elif isinstance(node, ScalarNode):
            is_padded = not node.style and re.fullmatch(r"[-+]?0[0-9]+", node.value)  # 089 is text
            if is_padded or node.tag in (_TAG + "int", _TAG + "float"):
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

    def fetch_plain(self) -> None:
        """Reads a typeset minus and JSON's NaN as meant, and drops a final semicolon."""
        if _LONE_SEMICOLON.match(self.prefix(_LOOK_AHEAD)):
            self.forward()
            return
        super().fetch_plain()
        if isinstance(token := self.tokens[-1], yaml.ScalarToken):
            text = _MINUS_SIGN.sub("-", token.value.removesuffix(";").rstrip())
            token.value = _JSON_FLOATS.get(text, text)

    def _check_depth(self, depth: int, at: yaml.Event) -> None:
        if depth > MAX_YAML_NESTING:
            refuse(at, f"nested more than {MAX_YAML_NESTING} levels deep; flatten it")

    def _count(self, node: Node, at: yaml.Event) -> None:
        self._values += 1
        self._chars += len(node.value) if isinstance(node, ScalarNode) else 0
        if self._values > MAX_YAML_VALUES or self._chars > MAX_EXPANDED_CHARS:
            refuse(
                at,
                f"over {MAX_YAML_VALUES:,} values or {MAX_EXPANDED_CHARS:,} characters "
                "with aliases expanded; remove some",
            )

    def _count_copy(self, node: Node, depth: int, at: yaml.Event) -> None:
        """Counts an alias as the values it stands for, before any of them is built."""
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
                refuse(key, "a key must be a name; check for doubled brackets")
            if key.value in seen:
                first = seen[key.value]
                refuse(key, f"duplicate key {key.value[:40]!r}, also on line {first}; keep one")
            seen[key.value] = key.start_mark.line + 1

    def _check_items(self, node: SequenceNode) -> None:
        items = [item for item in node.value if isinstance(item, ScalarNode) and not item.style]
        for item in items:
            if _SEVERAL_VALUES.fullmatch(item.value):
                refuse(
                    item,
                    f"{item.value[:40]!r} would be one string; put commas between a list's "
                    "values, as in [32, 64], or quote it",
                )
        gaps = [
            (before, after, after.start_mark.index - before.end_mark.index)
            for before, after in itertools.pairwise(items)
        ]
        # [32,128] is two numbers, but beside a comma with a space, 16,384 looks like one.
        for before, after, gap in gaps if any(gap > 1 for *_, gap in gaps) else ():
            text = f"{before.value},{after.value}"
            if gap == 1 and re.fullmatch(r"-?[0-9]{1,3},[0-9]{3}", text):
                refuse(
                    after,
                    f"{text} is ambiguous; write {text.replace(',', '')} for one number, "
                    f"or {text.replace(',', ', ')} for two",
                )

    def _check_number(self, node: ScalarNode) -> None:
        if sum(map(str.isalnum, node.value)) > MAX_DIGITS:
            refuse(node, f"more than {MAX_DIGITS} digits; use a smaller number")
        if ":" in node.value or re.fullmatch(r"[-+]?0[0-9_]+", node.value):
            refuse(
                node,
                f"{node.value} is ambiguous, as YAML reads 010 as 8, 1:30 as 90 and 1,024 in a "
                "list as two numbers; "
                "write numbers without leading zeros, commas or colons",
            )


# YAML 1.1 takes 1e-5 for a string, as it wants a dot and a signed exponent.
_Loader.add_implicit_resolver(
    _TAG + "float",
    re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)[eE][-+]?[0-9]+$"),
    list("-+.0123456789"),
)
