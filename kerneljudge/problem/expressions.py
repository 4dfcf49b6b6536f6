"""Evaluates Python's arithmetic, comparisons and logic from a syntax tree, and nothing else.

Input specs and the sweep's filters are written in this language. Their text is never run.
"""

import ast
import operator
import reprlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

_MAX_DEPTH = 100
_MAX_BITS = 256

Expression = Callable[[Mapping[str, Any]], Any]

_CONSTANTS = {"true": True, "false": False, "inf": float("inf")}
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


class ExpressionError(ValueError):
    """The message is the cause alone, and the caller says where it is."""


class UnknownName(ExpressionError):
    """The message is the name."""


def compile_expression(node: ast.expr, names: Collection[str], depth: int = 0) -> Expression:
    """A function of the names' values. It may raise ArithmeticError, TypeError or ValueError."""
    if depth > _MAX_DEPTH:
        raise ExpressionError(f"it is nested more than {_MAX_DEPTH} levels deep")

    def terms(*nodes: ast.expr) -> list[Expression]:
        return [compile_expression(each, names, depth + 1) for each in nodes]

    match node:
        case ast.Constant(value=int() | float() | str() as constant):
            return lambda _: constant
        case ast.Name(id=name) if name in names:
            return operator.itemgetter(name)
        case ast.Name(id=name) if name in _CONSTANTS:
            return lambda _: _CONSTANTS[name]
        case ast.Name(id=name):
            raise UnknownName(name)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            (negated,) = terms(operand)
            return lambda values: not negated(values)
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _ARITHMETIC:
            return _calculation(_ARITHMETIC[type(sign)], terms(operand))
        case ast.BinOp(left=left, op=symbol, right=right) if type(symbol) in _ARITHMETIC:
            return _calculation(_ARITHMETIC[type(symbol)], terms(left, right))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in _FUNCTIONS:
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
            raise ExpressionError("& and | work on bits; join comparisons with `and` and `or`")
        case ast.Compare(left=left, ops=relations, comparators=rights) if all(
            type(relation) in _COMPARISONS for relation in relations
        ):
            return _chain([_COMPARISONS[type(op)] for op in relations], terms(left, *rights))
    raise ExpressionError(
        f"{ast.unparse(node)} is not allowed; use arithmetic, "
        f"comparisons, `and`, `or`, `not`, `in` and the functions {', '.join(_FUNCTIONS)}"
    )


def _is_bitwise(node: ast.expr) -> bool:
    """Python reads `A > 1 & B > 2` as `A > (1 & B) > 2`."""
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)


def _calculation(function: Callable[..., Any], operands: list[Expression]) -> Expression:
    def calculate(values: Mapping[str, Any]) -> Any:
        numbers = [operand(values) for operand in operands]
        for number in numbers:
            if not isinstance(number, int | float):
                raise TypeError(f"{reprlib.repr(number)} is not a number")
        # The size of a power or a shift is checked first, since working it out could take hours.
        grows = function is operator.lshift or (function is operator.pow and abs(numbers[0]) > 1)
        too_long = grows and type(numbers[0]) is int and numbers[1] > _MAX_BITS
        if too_long or (type(result := function(*numbers)) is int and abs(result) > 2**_MAX_BITS):
            raise OverflowError(f"a number is over {_MAX_BITS} bits")
        return result

    return calculate


def _chain(relations: list[Callable[[Any, Any], bool]], sides: list[Expression]) -> Expression:
    return lambda values: all(
        holds(left(values), right(values))
        for holds, left, right in zip(relations, sides, sides[1:], strict=False)
    )
