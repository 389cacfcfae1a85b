"""Serves the built page, under a policy that lets it run only its own code and call only this server."""

import secrets
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import HTMLResponse

PAGE = Path(__file__).parent.parent / "page"

# The page's components write style elements, which carry a nonce. `vite.config.ts` leaves this in its place.
_NONCE_PLACE = "NONCE_OF_THIS_REPLY"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self' data: blob:; "
    "media-src blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def install(app: FastAPI) -> None:
    if PAGE.is_dir():
        for path in ("/", "/index.html"):
            app.add_api_route(path, _index, methods=["GET", "HEAD"], include_in_schema=False)
        app.frontend("/", directory=PAGE, fallback=None)


def _index() -> HTMLResponse:
    nonce = secrets.token_urlsafe(18)
    headers = {
        "Content-Security-Policy": _POLICY.format(nonce=nonce),
        "Cache-Control": "no-cache",
        "Referrer-Policy": "same-origin",
    }
    return HTMLResponse(
        (PAGE / "index.html").read_text("utf-8").replace(_NONCE_PLACE, nonce), headers=headers
    )
