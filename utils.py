"""The helper names that popcorn problems import from `utils`."""

from kerneljudge.problem.comparison import (
    make_match_reference,
    match_reference,
    verbose_allclose,
    verbose_allequal,
)
from kerneljudge.problem.helpers import (
    DeterministicContext,
    clear_l2_cache,
    clear_l2_cache_large,
    get_device,
    set_seed,
)

__all__ = [
    "DeterministicContext",
    "clear_l2_cache",
    "clear_l2_cache_large",
    "get_device",
    "make_match_reference",
    "match_reference",
    "set_seed",
    "verbose_allclose",
    "verbose_allequal",
]
