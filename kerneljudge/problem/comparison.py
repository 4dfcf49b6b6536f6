"""Public: compares an output with a reference's. docs/problems.md describes each function."""

from kerneljudge.problem.checking.comparison import (
    make_match_reference,
    match_reference,
    verbose_allclose,
    verbose_allequal,
)
from kerneljudge.problem.checking.rules import Close, Indices, make_checker

__all__ = [
    "Close",
    "Indices",
    "make_checker",
    "make_match_reference",
    "match_reference",
    "verbose_allclose",
    "verbose_allequal",
]
