"""Public: compares an output with a reference's. docs/problems.md describes each function."""

from kerneljudge.problem.checking.comparison import (
    make_match_reference,
    match_reference,
    verbose_allclose,
    verbose_allequal,
)

__all__ = ["make_match_reference", "match_reference", "verbose_allclose", "verbose_allequal"]
