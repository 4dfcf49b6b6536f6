"""Queues a board's leaders again. `queue` deals with their other scores as the verdicts come."""

from pathlib import Path

from sqlalchemy import Connection

from kerneljudge.errors import Fault
from kerneljudge.problem.formats.popcorn.competition import Listing
from kerneljudge.service import leaderboards, standings
from kerneljudge.service.digests import evaluator_digest
from kerneljudge.service.leaderboards import Board
from kerneljudge.service.problems import load_problem
from kerneljudge.service.queue import enqueue
from kerneljudge.service.refusal import Refusal


def rescore(connection: Connection, name: str, top: int | None, *, force: bool) -> tuple[int, str]:
    """Queues each leader whose score is an earlier edition's. Gives their number, and the cause."""
    board = leaderboards.named(connection, name)
    _check_restarted(board)
    if force:
        leaderboards.begin_edition(connection, board.id, "the organisers asked for it")
        board = leaderboards.named(connection, name)
    outdated = [
        entry.submission_id
        for gpu in standings.used_gpus(connection, board.id)
        for entry in standings.ranking(connection, board.id, gpu)
        if entry.edition < board.edition and (top is None or entry.rank <= top)
    ]
    for number in outdated:
        enqueue(connection, number, is_rescore=True)
    return len(outdated), board.edition_cause


def _check_restarted(board: Board) -> None:
    try:
        digest = load_problem(Listing(Path(board.path), board.name)).digest
    except (Fault, Refusal):
        digest = board.problem_hash  # the service may be on another machine
    if (digest, evaluator_digest()) != (board.problem_hash, board.evaluator_hash):
        part = "evaluator" if digest == board.problem_hash else "problem"
        raise Refusal(f"the {part} has changed since `serve` read it; restart `serve` first")
