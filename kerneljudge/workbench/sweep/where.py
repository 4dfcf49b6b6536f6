"""The filter language: Python's arithmetic, comparisons and logic, and nothing else."""

import ast
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

from kerneljudge.errors import UsageError
from kerneljudge.params import Value

MAX_CHARACTERS = 1000
_MAX_DEPTH = 100
_MAX_BITS = 256

_Values = Mapping[str, Value]
_Term = Callable[[_Values], Any]

_CONSTANTS = {"true": True, "false": False}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "abs": abs,
    "cdiv": lambda top, bottom: -(-top // bottom),
}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


class Filter:
    def __init__(self, text: str, names: Collection[str]) -> None:
        self.text, self._names = " ".join(text.strip().splitlines()), names
        if len(self.text) > MAX_CHARACTERS:
            raise self._fault(f"it is over the limit of {MAX_CHARACTERS} characters")
        try:
            tree = ast.parse(self.text, mode="eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            advice = "compare with ==, and join with `and`, `or` and `not`"
            raise self._fault(f"it is not an expression; {advice}") from None
        self._term = self._compile(tree.body, 0)

    def keeps(self, values: _Values) -> bool:
        try:
            return bool(self._term(values))
        except (ArithmeticError, TypeError, ValueError) as error:
            given = " ".join(f"{name}={value}" for name, value in values.items())
            raise self._fault(f"at {given}: {error}") from None

    def _fault(self, cause: str) -> UsageError:
        return UsageError(f"the filter {self.text[:200]!r}: {cause}")

    def _compile(self, node: ast.expr, depth: int) -> _Term:
        if depth > _MAX_DEPTH:
            raise self._fault(f"it is nested more than {_MAX_DEPTH} levels deep")

        def terms(*nodes: ast.expr) -> list[_Term]:
            return [self._compile(each, depth + 1) for each in nodes]

        match node:
            case ast.Constant(value=int() | float() | str() as constant):
                return lambda _: constant
            case ast.Name(id=name) if name in self._names:
                return operator.itemgetter(name)
            case ast.Name(id=name) if name in _CONSTANTS:
                return lambda _: _CONSTANTS[name]
            case ast.Name(id=name):
                known = ", ".join(self._names)
                raise self._fault(f"{name} is not a parameter; use {known}, and quote any text")
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                (negated,) = terms(operand)
                return lambda values: not negated(values)
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _ARITHMETIC:
                return _calculation(_ARITHMETIC[type(sign)], terms(operand))
            case ast.BinOp(left=left, op=symbol, right=right) if type(symbol) in _ARITHMETIC:
                return _calculation(_ARITHMETIC[type(symbol)], terms(left, right))
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if (
                name in _FUNCTIONS
            ):
                return _calculation(_FUNCTIONS[name], terms(*arguments))
            case ast.BoolOp(op=logic, values=operands):
                join, parts = all if isinstance(logic, ast.And) else any, terms(*operands)
                return lambda values: join(part(values) for part in parts)
            case ast.IfExp(test=test, body=body, orelse=other):
                condition, then, otherwise = terms(test, body, other)
                return lambda values: (then if condition(values) else otherwise)(values)
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items) if depth:
                members = terms(*items)
                return lambda values: tuple(member(values) for member in members)
            case ast.Compare(comparators=[*between, _]) if any(map(_is_bitwise, between)):
                raise self._fault("& and | work on bits; join comparisons with `and` and `or`")
            case ast.Compare(left=left, ops=relations, comparators=rights) if all(
                type(relation) in _COMPARISONS for relation in relations
            ):
                return _chain([_COMPARISONS[type(op)] for op in relations], terms(left, *rights))
        raise self._fault(
            f"{ast.get_source_segment(self.text, node)} is not allowed; use arithmetic, "
            f"comparisons, `and`, `or`, `not`, `in` and the functions {', '.join(_FUNCTIONS)}"
        )


def _is_bitwise(node: ast.expr) -> bool:
    """Python reads `A > 1 & B > 2` as `A > (1 & B) > 2`."""
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)


def _calculation(function: Callable[..., Any], operands: list[_Term]) -> _Term:
    def calculate(values: _Values) -> Any:
        numbers = [operand(values) for operand in operands]
        for number in numbers:
            if not isinstance(number, int | float):
                raise TypeError(f"{number!r} is not a number")
        grows = function in (operator.pow, operator.lshift) and numbers[1] > _MAX_BITS
        if grows or abs(result := function(*numbers)) > 2**_MAX_BITS:
            raise OverflowError(f"a number is over {_MAX_BITS} bits")
        return result

    return calculate


def _chain(relations: list[Callable[[Any, Any], bool]], sides: list[_Term]) -> _Term:
    return lambda values: all(
        holds(left(values), right(values))
        for holds, left, right in zip(relations, sides, sides[1:], strict=False)
    )
