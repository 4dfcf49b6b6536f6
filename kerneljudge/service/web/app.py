"""Puts the routes together, with what holds for all of them: errors, headers and metrics."""

import asyncio
import contextlib
import logging
import time
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy import exc as sql_errors
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kerneljudge.service.contest import Contest
from kerneljudge.service.metrics import Metrics
from kerneljudge.service.refusal import Refusal
from kerneljudge.service.web import api, forms, monitoring, pages, rendering, visitors

_DISCARD_S = 1.0
_METHODS = ("GET", "HEAD", "POST", "DELETE")
_DATABASE_ERRORS = (sql_errors.OperationalError, sql_errors.TimeoutError)

_log = logging.getLogger(__name__)


def create_app(contest: Contest) -> ASGIApp:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.contest = contest
    rendering.compile_templates()
    for module in (api, pages, forms, monitoring):
        app.include_router(module.router)
    expected = (Refusal, HTTPException, RequestValidationError, ClientDisconnect, *_DATABASE_ERRORS)
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, _answer_error)
    return _Envelope(app, contest.metrics)


def _answer_error(request: Request, error: Exception) -> Response:
    refusal = _as_refusal(error)
    response: Response = JSONResponse({"detail": str(refusal)}, refusal.status)
    if "text/html" in request.headers.get("accept", ""):
        visitor = None
        with contextlib.suppress(*_DATABASE_ERRORS):
            visitor = visitors.visitor_of(request) if refusal.status < 500 else None
        template = "account.html" if refusal.status == HTTPStatus.UNAUTHORIZED else "refusal.html"
        response = rendering.page(
            request, template, visitor, status=refusal.status, error=str(refusal)
        )
    if refusal.retry_after_s:
        response.headers["retry-after"] = str(refusal.retry_after_s)
    return response


def _as_refusal(error: Exception) -> Refusal:
    """popcorn-cli shows a `detail` only if it is a string."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):
        return Refusal(error.detail, error.status_code)
    if isinstance(error, RequestValidationError):
        return Refusal("; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()))
    if isinstance(error, ClientDisconnect):
        return Refusal("the upload was cut short")
    if isinstance(error, _DATABASE_ERRORS):
        _log.error("the database failed: %s", getattr(error, "orig", error))
        return Refusal("the database is not available; try again", HTTPStatus.SERVICE_UNAVAILABLE)
    return Refusal("the service failed; tell the organisers", HTTPStatus.INTERNAL_SERVER_ERROR)


class _Envelope:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics
        self._headers = [
            (b"content-security-policy", rendering.content_policy().encode()),
            (b"x-content-type-options", b"nosniff"),
            (b"referrer-policy", b"same-origin"),
            (b"cache-control", b"no-store"),
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        method = scope["method"] if scope["method"] in _METHODS else "other"
        is_sending = method == "POST" and "expect" not in Headers(scope=scope)

        async def track() -> Message:
            nonlocal is_sending
            message = await receive()
            is_sending = message.get("more_body", False)
            return message

        async def finish(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Drain the upload, or a client that is still sending sees a reset, not the answer.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_DISCARD_S):
                        while is_sending:
                            await track()
                message["headers"] = [*message["headers"], *self._headers]
                route = getattr(scope.get("route"), "path", "other")
                seconds = time.perf_counter() - started
                self._metrics.requests.labels(method, route, message["status"]).observe(seconds)
            await send(message)

        await self._app(scope, track, finish)
