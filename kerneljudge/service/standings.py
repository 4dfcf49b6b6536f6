"""Ranks each user's best score, marks the ties, and finds how the record fell."""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, false, func, select

from kerneljudge.judge.timing.ties import Score, ties
from kerneljudge.service.leaderboards import Board
from kerneljudge.service.schema import runs, submissions, users


@dataclass
class Entry:
    submission_id: int
    user_id: int
    name: str
    created: float
    edition: int
    score_ns: float
    err_ns: float
    slacks: list[tuple[str, float]]
    rank: int = 0
    is_tied: bool = False

    @property
    def methods(self) -> str:
        return ", ".join(dict.fromkeys(method for method, _ in self.slacks))

    @property
    def slack_ns(self) -> float:
        return self.score.slack_ns

    @property
    def score(self) -> Score:
        return Score(self.score_ns, self.err_ns, self.slacks)


@dataclass(frozen=True)
class Record:
    created: float
    score_ns: float
    name: str


def standing(table: Any, board_id: int, gpu: str) -> list[ColumnElement[bool]]:
    """The conditions under which a row of `submissions`, or of an alias of it, is ranked."""
    columns = table.c
    scored = columns.score_ns.is_not(None)
    return [columns.board_id == board_id, columns.gpu == gpu, columns.hidden == false(), scored]


def best_of(user_id: object, board_id: int, gpu: str) -> Select[Any]:
    own = submissions.alias()
    query = select(own.c.id).where(own.c.user_id == user_id, *standing(own, board_id, gpu))
    return query.order_by(own.c.score_ns, own.c.id).limit(1)


def ranking(connection: Connection, board_id: int, gpu: str) -> list[Entry]:
    """A tie is with the fastest of its group, so a chain of near scores is not one long tie."""
    everyone = users.alias()
    best = best_of(everyone.c.id, board_id, gpu).scalar_subquery().label("id")
    bests = select(best).select_from(everyone).cte().prefix_with("MATERIALIZED")
    columns = submissions.c
    query = (
        select(columns.id, columns.user_id, users.c.name, columns.created)
        .add_columns(columns.edition, columns.score_ns, runs.c.err_ns, runs.c.slacks)
        .join_from(submissions, users)
        .join(runs, runs.c.id == columns.run_id)
        .where(columns.id.in_(select(bests.c.id)))
        .order_by(columns.score_ns, columns.id)
    )
    entries: list[Entry] = []
    head = None
    rows: Sequence[Any] = connection.execute(query).all()
    for place, row in enumerate(rows, 1):
        fields = [*row[:-1], json.loads(row.slacks)]
        entry = Entry(*fields)
        if head and ties(head.score, entry.score):
            entry.rank, entry.is_tied, head.is_tied = head.rank, True, True
        else:
            entry.rank, head = place, entry
        entries.append(entry)
    return entries


def records(connection: Connection, board_id: int, gpu: str) -> list[Record]:
    """Each score that beat all before it, found in one walk along the index."""
    columns, later = submissions.c, submissions.alias()
    oldest = select(later.c.id).where(*standing(later, board_id, gpu)).order_by(later.c.id).limit(1)
    chain = select(oldest.scalar_subquery().label("id")).cte(recursive=True)
    better = oldest.where(later.c.id > columns.id, later.c.score_ns < columns.score_ns)
    chain = chain.union_all(
        select(better.scalar_subquery()).join_from(chain, submissions, columns.id == chain.c.id)
    )
    query = select(columns.created, columns.score_ns, users.c.name).join_from(submissions, users)
    rows = connection.execute(query.where(columns.id.in_(select(chain.c.id))).order_by(columns.id))
    return [Record(*row) for row in rows]


def used_gpus(connection: Connection, board_id: int) -> list[str]:
    """One step in the index for each, where DISTINCT would read every submission."""
    found = [""]
    while True:
        later = submissions.c.board_id == board_id, submissions.c.gpu > found[-1]
        gpu = connection.scalar(select(func.min(submissions.c.gpu)).where(*later))
        if gpu is None:
            return found[1:]
        found.append(gpu)


@dataclass(frozen=True)
class Table:
    entries: list[Entry]
    records: list[Record]


class Standings:
    """Works out a board's tables once for each of its revisions, however many are watching."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[int, dict[str, Table]]] = {}
        self._locks: dict[int, threading.Lock] = {}

    def of(self, connection: Connection, board: Board) -> dict[str, Table]:
        """By GPU, for those with a score. While one caller renews them, others get the last."""
        lock = self._locks.setdefault(board.id, threading.Lock())
        if lock.acquire(blocking=board.id not in self._known):
            try:
                if self._known.get(board.id, (-1,))[0] < board.revision:
                    self._known[board.id] = board.revision, _tables(connection, board.id)
            finally:
                lock.release()
        return self._known[board.id][1]


def _tables(connection: Connection, board_id: int) -> dict[str, Table]:
    return {
        gpu: Table(entries, records(connection, board_id, gpu))
        for gpu in used_gpus(connection, board_id)
        if (entries := ranking(connection, board_id, gpu))
    }
