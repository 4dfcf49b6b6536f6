"""kerneljudge checks and times GPU-kernel submissions from outside their process.

PYTEST_DONT_REWRITE: or pytest warns in each program that imports this package before it starts.
"""

import importlib
from typing import TYPE_CHECKING

from kerneljudge.errors import UsageError
from kerneljudge.params import param

if TYPE_CHECKING:
    from kerneljudge.api.judge import Judge, Judgement
    from kerneljudge.api.library.functions import check, compare, grid

__all__ = ["Judge", "Judgement", "UsageError", "check", "compare", "grid", "param"]
__version__ = "0.7.2"

# Every worker imports this package too, so the interface is loaded only on first use.
_LATE = {"Judge": "judge", "Judgement": "judge"}
_LATE |= dict.fromkeys(("check", "compare", "grid"), "library.functions")

if not TYPE_CHECKING:

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LATE})

    def __getattr__(name: str) -> object:
        if name not in _LATE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.api.{_LATE[name]}"), name)
