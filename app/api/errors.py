"""Turns exceptions into responses, for every route."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from app.background.process import ChildDiedError
from app.common.disk import disk_full_behind
from app.common.validation_errors import sentences
from app.errors import Busy, Conflict, NotFound, Refusal, problem
from engine.errors import EngineError

_STATUSES = {NotFound: 404, Conflict: 409, Busy: 429}


def install(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refused(_: Request, refusal: Refusal) -> JSONResponse:
        if full := disk_full_behind(refusal):
            return _no_room(full)
        status = next((code for kind, code in _STATUSES.items() if isinstance(refusal, kind)), 422)
        return _response(status, str(refusal), refusal.problems)

    @app.exception_handler(EngineError)
    async def refused_by_engine(_: Request, error: EngineError) -> JSONResponse:
        return _response(422, str(error))

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        if isinstance(error.body, bytes):
            return _response(415, "This route takes JSON. Send it with `Content-Type: application/json`.")
        causes = sentences(error.errors(), skipped_places=1)[:20]  # The first place is "body" or "query".
        return _response(422, " ".join(causes[:3]), [problem("bad_request", each) for each in causes])

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> JSONResponse:
        if full := disk_full_behind(error):  # While an upload was arriving.
            return _no_room(full)
        detail = {
            404: f"There is nothing at {request.url.path}.",
            405: f"{request.url.path} does not take {request.method}.",
        }.get(error.status_code, error.detail)
        return _response(error.status_code, detail, headers=error.headers)

    @app.exception_handler(OSError)
    async def unwritten(_: Request, error: OSError) -> JSONResponse:
        if full := disk_full_behind(error):
            return _no_room(full)
        raise error

    @app.exception_handler(ChildDiedError)
    async def child_died(_: Request, death: ChildDiedError) -> JSONResponse:
        return _response(503, f"The process that was doing this {death}.")

    @app.exception_handler(Exception)
    async def failed(_: Request, fault: Exception) -> JSONResponse:
        return _response(500, f"The server failed with {type(fault).__name__}. Its log has the details.")


def _no_room(refusal: Refusal) -> JSONResponse:
    return _response(HTTPStatus.INSUFFICIENT_STORAGE, str(refusal), [problem("disk_full", str(refusal))])


def _response(
    status: int,
    detail: str,
    problems: Sequence[dict[str, Any]] = (),
    headers: Mapping[str, str] | None = None,
) -> JSONResponse:
    if status == HTTPStatus.UNPROCESSABLE_ENTITY and not problems:
        problems = [problem("bad_request", detail)]
    return JSONResponse({"detail": detail, "problems": problems}, status, headers)
