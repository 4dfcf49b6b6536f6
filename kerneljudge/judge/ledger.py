"""Where the wall time went."""

import contextlib
import time
from collections.abc import Iterator

_ACCOUNTS = ("startup", "compile", "generate", "kernel", "check")


class Ledger:
    def __init__(self) -> None:
        self.seconds = dict.fromkeys(_ACCOUNTS, 0.0)
        self._opened = time.monotonic()

    @contextlib.contextmanager
    def charge(self, account: str) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self.seconds[account] += time.monotonic() - began

    @property
    def problem_s(self) -> float:
        return self.seconds["generate"] + self.seconds["check"]

    def add(self, other: "Ledger") -> None:
        for account, seconds in other.seconds.items():
            self.seconds[account] += seconds

    def totals(self) -> dict[str, float]:
        return {**self.seconds, "total": time.monotonic() - self._opened}
