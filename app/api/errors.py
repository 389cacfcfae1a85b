"""The one place where exceptions become responses."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from app.api.common import Reply
from app.api.reports import Problem
from app.errors import Conflict, NotFound, Refusal, problem
from app.process import ChildDiedError
from engine.errors import EngineError, show_value


class Error(Reply):
    detail: str
    problems: list[Problem]


def install(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refused(_: Request, refusal: Refusal) -> JSONResponse:
        status = 404 if isinstance(refusal, NotFound) else 409 if isinstance(refusal, Conflict) else 422
        return _response(status, str(refusal), refusal.problems)

    @app.exception_handler(EngineError)
    async def refused_by_engine(_: Request, error: EngineError) -> JSONResponse:
        return _response(422, str(error))

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        if isinstance(error.body, bytes):
            return _response(415, "This route takes JSON. Send it with `Content-Type: application/json`.")
        # A value that fits no member of a union is reported once for each; the first says enough.
        by_place: dict[str, str] = {}
        for fault in error.errors():
            by_place.setdefault(place := _place(fault["loc"]), _sentence(place, fault))
        sentences = list(by_place.values())[:20]
        return _response(422, " ".join(sentences[:3]), [problem("bad_request", each) for each in sentences])

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> JSONResponse:
        detail = {
            404: f"There is nothing at {request.url.path}.",
            405: f"{request.url.path} does not take {request.method}.",
        }.get(error.status_code, error.detail)
        return _response(error.status_code, detail, headers=error.headers)

    @app.exception_handler(ChildDiedError)
    async def child_died(_: Request, death: ChildDiedError) -> JSONResponse:
        return _response(503, f"The process that was doing this {death}.")

    @app.exception_handler(Exception)
    async def failed(_: Request, fault: Exception) -> JSONResponse:
        return _response(500, f"The server failed with {type(fault).__name__}. Its log has the details.")


def _response(
    status: int,
    detail: str,
    problems: Sequence[dict[str, Any]] = (),
    headers: Mapping[str, str] | None = None,
) -> JSONResponse:
    if status == HTTPStatus.UNPROCESSABLE_ENTITY and not problems:
        problems = [problem("bad_request", detail)]
    return JSONResponse({"detail": detail, "problems": problems}, status, headers)


def _place(location: Sequence[str | int]) -> str:
    """("body", "data", "target", "str") is `data.target`: pydantic adds the union member that it tried."""
    place = ""
    for part in location[1:]:
        if isinstance(part, int):
            place += f"[{part}]"
        elif part not in ("str", "int", "constrained-int") and "[" not in part:
            place += f".{part}"
    return place.removeprefix(".")


def _sentence(place: str, fault: Mapping[str, Any]) -> str:
    subject = f"`{place}`" if place else "The body"
    if fault["type"] == "missing":
        return f"{subject} is required."
    if fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
        if cause.startswith("Expected UploadFile"):
            return f"{subject} must be an uploaded file."
        return f"In `{place}`, {cause}" if place else cause
    if fault["type"] in ("model_type", "model_attributes_type", "dict_type"):
        return f"{subject} should be a JSON object, but it is {show_value(fault['input'])}."
    return f"{subject} {fault['msg'].partition(' ')[2]}, but it is {show_value(fault['input'])}."
