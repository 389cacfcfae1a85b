"""These routes sign the page in and out. Scripts send the token with each request instead."""

import logging
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from pydantic import Field

from app.api.access import SESSION_SECONDS, Access
from app.api.common import INTERNAL_ROUTE, Reply, router_for
from app.api.guard import Guard, cookie_name, is_signed_in
from app.common.schema import Strict

logger = logging.getLogger(__name__)

router = router_for("session")


class Session(Reply):
    needs_token: bool
    signed_in: bool


class SignIn(Strict):
    token: str = Field(repr=False)


@router.get("/session", response_model=Session, openapi_extra=INTERNAL_ROUTE)
async def get_session(request: Request, response: Response) -> Any:
    """Needs no token."""
    access: Access = request.app.state.access
    response.headers["Cache-Control"] = "no-store"
    return {"needs_token": access.token is not None, "signed_in": is_signed_in(access, request.scope)}


@router.post("/session", response_model=Session, openapi_extra=INTERNAL_ROUTE)
async def sign_in(request: Request, response: Response, offer: SignIn) -> Any:
    """Sets an HttpOnly cookie that stands for the token."""
    access: Access = request.app.state.access
    if access.token is None:
        return {"needs_token": False, "signed_in": True}
    if not access.is_token(offer.token.strip()):
        logger.warning("A sign-in from %s gave the wrong token.", request.client and request.client.host)
        raise HTTPException(401, "That is not this server's token.", {"WWW-Authenticate": "Bearer"})
    _set_cookie(request, response, access.new_cookie(), SESSION_SECONDS)
    return {"needs_token": True, "signed_in": True}


@router.delete("/session", status_code=204, openapi_extra=INTERNAL_ROUTE)
async def sign_out(request: Request, response: Response) -> None:
    """Has the browser forget its cookie."""
    _set_cookie(request, response, "", 0)


def _set_cookie(request: Request, response: Response, value: str, seconds: int) -> None:
    over_tls = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
    # With no path, a browser keeps it to this route's folder: `/api`, under whatever prefix a proxy adds.
    response.set_cookie(
        cookie_name(request.scope),
        value,
        seconds,
        path=None,
        secure=over_tls,
        httponly=True,
        samesite="strict",
    )


def install(app: FastAPI, access: Access) -> None:
    """Adds the guard and these routes. Call it after adding other middleware, so the guard comes first."""
    app.state.access = access
    app.add_middleware(Guard, access=access)
    app.router.routes += router.routes
    describe = app.openapi

    def describe_with_token() -> dict[str, Any]:
        document = describe()
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}] if access.token else [{}, {"token": []}]
        return document

    app.openapi = describe_with_token  # type: ignore[method-assign]
