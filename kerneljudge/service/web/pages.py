"""The pages that only show things."""

import math
from importlib import resources
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from kerneljudge.job import MODES
from kerneljudge.service import history, intake, leaderboards
from kerneljudge.service.accounts import fold
from kerneljudge.service.standings import Table
from kerneljudge.service.web import charts
from kerneljudge.service.web.rendering import page
from kerneljudge.service.web.state import contest_of
from kerneljudge.service.web.visitors import signed_in, visitor_of

ROWS = 50

router = APIRouter()
PageNumber = Annotated[int, Query(alias="page", ge=1, le=1_000_000)]


@router.get("/")
def problems(request: Request) -> Response:
    contest, visitor = contest_of(request), visitor_of(request)
    rows = []
    with contest.database.read() as connection:
        for problem in contest.catalogue.problems.values():
            board = leaderboards.named(connection, problem.name)
            tables = dict.fromkeys(contest.gpus(problem)) | contest.standings.of(connection, board)
            rows.append((problem, board, tables))
    description = contest.catalogue.description
    return page(request, "problems.html", visitor, rows=rows, description=description)


@router.get("/problems/{name}")
def problem(request: Request, name: str, gpu: str = "", number: PageNumber = 1) -> Response:
    contest, visitor = contest_of(request), visitor_of(request)
    shown = contest.problem(name)
    with contest.database.read() as connection:
        board = leaderboards.named(connection, shown.name)
        tables = contest.standings.of(connection, board)
        is_admitted = visitor and intake.is_admitted(connection, visitor.user, board)
    offered = contest.gpus(shown)
    gpus = list(dict.fromkeys([*tables, *offered]))
    gpu = next((each for each in gpus if fold(each) == fold(gpu)), gpus[0] if gpus else "")
    table = tables.get(gpu, Table([], []))
    last_page = max(1, math.ceil(len(table.entries) / ROWS))
    number = min(number, last_page)
    entries = table.entries[(number - 1) * ROWS : number * ROWS]
    own = [entry for entry in table.entries if visitor and entry.user_id == visitor.user.id]
    steps, steps_end = charts.steps(table.records, board.deadline)
    return page(
        request,
        "problem.html",
        visitor,
        problem=shown,
        board=board,
        gpus=gpus,
        gpu=gpu,
        offered=offered,
        modes=[mode for mode in MODES if not shown.lacks(mode)],
        is_admitted=is_admitted,
        rows=list(zip(entries, charts.error_bars(entries), strict=True)),
        own=own[0] if own else None,
        entrants=len(table.entries),
        number=number,
        last_page=last_page,
        steps=steps,
        steps_end=steps_end,
    )


@router.get("/submissions")
def submissions(request: Request, number: PageNumber = 1) -> Response:
    visitor = signed_in(request)
    with contest_of(request).database.read() as connection:
        rows = history.latest(connection, visitor.user, None, ROWS + 1, (number - 1) * ROWS)
    rows, more = rows[:ROWS], rows[ROWS:]
    return page(request, "submissions.html", visitor, rows=rows, number=number, has_more=bool(more))


@router.get("/submissions/{number}")
def submission(request: Request, number: int, live: bool = False) -> Response:
    """With `live`, only the part that changes."""
    contest, visitor = contest_of(request), signed_in(request)
    with contest.database.read() as connection:
        found = history.find(connection, visitor.user, number, code=not live)
        places = contest.places(connection, found)
    return page(
        request,
        "verdict.html" if live else "submission.html",
        visitor,
        submission=found,
        is_done=history.is_done(found),
        report=history.report_of(found),
        places=places,
        why_kept=history.why_kept(found),
    )


@router.get("/submissions/{number}/traces.zip")
def traces(request: Request, number: int) -> Response:
    user = signed_in(request).user
    with contest_of(request).database.read() as connection:
        return Response(history.traces_of(connection, user, number), media_type="application/zip")


@router.get("/live.js")
def script() -> Response:
    source = resources.files("kerneljudge.service") / "templates" / "live.js"
    return Response(source.read_text(), media_type="text/javascript")
