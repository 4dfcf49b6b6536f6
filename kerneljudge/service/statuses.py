"""Where a submission stands."""

from enum import StrEnum


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"  # the submission's fault
    ERROR = "error"  # the problem's or the machine's, so it counts against nobody
    CANCELLED = "cancelled"


UNFINISHED = (Status.QUEUED, Status.RUNNING)
RANKED = "leaderboard"  # the mode that scores


class Kind(StrEnum):
    """Of a rerun."""

    RESCORE = "rescore"
    FINALS = "finals"


class State(StrEnum):
    """Of a rerun. Its runs count only while it is `done`."""

    CHECKING = "checking"  # whether the problem's reference passes
    RUNNING = "running"
    PAUSED = "paused"  # until an organiser continues it or undoes it
    DONE = "done"
    UNDONE = "undone"


ACTIVE = (State.CHECKING, State.RUNNING, State.PAUSED)
