"""Adds up a run's wall time by activity."""

import contextlib
import time
from collections.abc import Iterator

_ACTIVITIES = ("startup", "compile", "generate", "kernel", "check")


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = dict.fromkeys(_ACTIVITIES, 0.0)
        self._opened = time.monotonic()

    @contextlib.contextmanager
    def measure(self, activity: str) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self.seconds[activity] += time.monotonic() - began

    @property
    def problem_s(self) -> float:
        return self.seconds["generate"] + self.seconds["check"]

    def add(self, other: "Stopwatch") -> None:
        for activity, seconds in other.seconds.items():
            self.seconds[activity] += seconds

    def totals(self) -> dict[str, float]:
        return {**self.seconds, "total": time.monotonic() - self._opened}
