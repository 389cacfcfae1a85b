"""Reads a request's body within its size limit, and as strict JSON."""

from collections.abc import AsyncGenerator, Callable, Coroutine
from functools import wraps
from inspect import isasyncgenfunction, iscoroutinefunction
from typing import Any

from fastapi import HTTPException, Request, Response, params
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from starlette.datastructures import Headers
from starlette.formparsers import MultiPartParser
from starlette.routing import Match
from starlette.types import Scope

from app.common.schema import parse_json
from app.errors import Refusal
from app.limits import REQUEST, UPLOAD
from engine.limits import show_size

# A form's 1,000 files wait on the disk unless they are small. Each other field may take 1 MB of memory.
MultiPartParser.spool_max_size = 64 << 10
MAX_FORM_FIELDS = 200


class _CheckedRequest(Request):
    """Raises a bad body's error as an HTTPException, since FastAPI turns any other into a bare 400."""

    takes_files = False

    async def stream(self) -> AsyncGenerator[bytes]:
        # Only the form parser puts files on the disk. Any other reader keeps the body in memory.
        is_upload = self.takes_files and self.headers.get("content-type", "").startswith("multipart/")
        limit, kind = (UPLOAD, "upload") if is_upload else (REQUEST, "request")
        room = limit.maximum
        if (declared := int(self.headers.get("content-length", 0))) > room:
            raise HTTPException(413, limit.passed(f"This {kind} of {show_size(declared)} is"))
        async for chunk in super().stream():
            if (room := room - len(chunk)) < 0:
                raise HTTPException(413, limit.passed(f"This {kind} is"))
            yield chunk

    def form(self, **limits: Any) -> Any:
        return super().form(**limits | {"max_fields": MAX_FORM_FIELDS})

    async def json(self) -> Any:
        try:
            return parse_json(await self.body())
        except ValueError as error:
            raise HTTPException(422, f"The body is not valid JSON: {error}.") from error
        except Refusal as refusal:
            raise HTTPException(422, str(refusal)) from refusal


def _in_thread(endpoint: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a blocking endpoint as a coroutine. FastAPI would go to a second thread to check its reply."""

    @wraps(endpoint)
    async def run(**arguments: Any) -> Any:
        return await run_in_threadpool(endpoint, **arguments)

    return run


class CheckedRoute(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        is_async = iscoroutinefunction(endpoint) or isasyncgenfunction(endpoint)
        super().__init__(path, endpoint if is_async else _in_thread(endpoint), **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        takes_files = self.body_field is not None and isinstance(self.body_field.field_info, params.Form)

        async def handle_checked(request: Request) -> Response:
            checked = _CheckedRequest(request.scope, request.receive)
            checked.takes_files = takes_files
            return await handle(checked)

        return handle_checked


class MultipartRoute(CheckedRoute):
    """Takes the requests with files, since FastAPI gives a route only one kind of body."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        match, found = super().matches(scope)
        if match is Match.NONE or Headers(scope=scope).get("content-type", "").startswith("multipart/"):
            return match, found
        return Match.NONE, {}
