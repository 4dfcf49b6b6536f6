"""Works out a spec's numbers and dtypes from a case, by walking syntax trees: nothing is run."""

import ast
import math
import numbers
import operator
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

_TORCH_NAMES = (
    *("float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"),
    *("int64", "int32", "int16", "int8", "uint8", "bool"),
)
_DTYPES: dict[str, torch.dtype] = {
    "fp64": torch.float64,
    "fp32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    **{name: getattr(torch, name) for name in _TORCH_NAMES},
}
_INTEGERS = range(-(2**63), 2**63)


class SpecError(Exception):
    """The cause alone. The caller knows which tensor it is about."""


def _power(base: float, exponent: float) -> float:
    estimate = math.pow(base, exponent)  # overflows at once, where ** could take hours
    return base**exponent if exponent >= 0 else estimate


_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}


class Scope:
    def __init__(self, case: Mapping[str, object]) -> None:
        self._case = case

    def dtype(self, name: str) -> torch.dtype:
        given = self._case.get(name, name)
        if dtype := _DTYPES.get(str(given).removeprefix("torch.")):
            return dtype
        known = ", ".join(_DTYPES)
        if name in self._case:
            raise SpecError(f"{name} is {reprlib.repr(given)}, which is not one of {known}")
        raise SpecError(f"{name} is neither a key of the case nor one of {known}")

    def number(self, node: ast.expr) -> float:
        match node:
            case ast.Name("inf") if "inf" not in self._case:
                return math.inf
            case ast.Name(name):
                value = self._look_up(name)
            case ast.Constant():
                value = node.value
            case ast.UnaryOp(ast.USub(), operand):
                value = -self.number(operand)
            case ast.BinOp(left, operation, right) if type(operation) in _OPERATORS:
                try:
                    value = _OPERATORS[type(operation)](self.number(left), self.number(right))
                except (ArithmeticError, ValueError) as error:
                    raise SpecError(f"{ast.unparse(node)} has no value: {error}") from None
            case _:
                raise SpecError(
                    f"{ast.unparse(node)} is not a number; use numbers, the case's keys "
                    "and + - * / // % **"
                )
        return _as_number(value, node)

    def integer(self, node: ast.expr) -> int:
        return _as_integer(self.number(node), node)

    def integers(self, nodes: Iterable[ast.expr]) -> list[int]:
        found: list[int] = []
        for node in nodes:
            match node:
                case ast.Starred(ast.Name(name)):
                    items = self._look_up(name)
                    if not isinstance(items, tuple | list):
                        raise SpecError(f"*{name} needs a list, not {reprlib.repr(items)}")
                    found += (_as_integer(_as_number(item, node), node) for item in items)
                case _:
                    found.append(self.integer(node))
        return found

    def _look_up(self, name: str) -> object:
        if name not in self._case:
            keys = ", ".join(self._case) or "none"
            raise SpecError(f"{name} is not a key of the case; its keys are {keys}")
        return self._case[name]


def _as_number(value: object, node: ast.expr) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | numbers.Real):
        raise SpecError(f"{ast.unparse(node)} gives {reprlib.repr(value)}, which is not a number")
    if not isinstance(value, int | numbers.Integral):
        return float(value)
    if int(value) not in _INTEGERS:
        raise SpecError(f"{ast.unparse(node)} does not fit in 64 bits")
    return int(value)


def _as_integer(value: float, node: ast.expr) -> int:
    if not isinstance(value, int):
        raise SpecError(f"{ast.unparse(node)} gives {value}, where an integer is needed")
    return value
