"""Checks every request's host, origin and token before its body is read."""

from starlette.requests import cookie_parser
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.access import Access, host_name

SESSION_PATH = "/api/session"
_MAX_SIGN_IN_BYTES = 4096

# The page's own files and the schema, which are the same on every server. All else needs the token.
_PUBLIC_PATHS = frozenset({"/", "/index.html", "/logo.svg", "/openapi.json"})
_PUBLIC_FOLDER = "/assets/"

_POLICY = b"content-security-policy"
_INERT = (_POLICY, b"default-src 'none'; frame-ancestors 'none'")
_ALWAYS = [(b"x-content-type-options", b"nosniff"), (b"cross-origin-resource-policy", b"same-origin")]

Headers = dict[bytes, bytes]


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = [*message.get("headers", ()), *_ALWAYS]
                if all(name != _POLICY for name, _ in headers):
                    headers.append(_INERT)
                message["headers"] = headers
            await send(message)

        return await (self._refusal(scope) or self._app)(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        headers, path = dict(scope["headers"]), scope["path"]
        host = _text(headers, b"host")
        if not self._access.answers_to(host):
            is_a_person = b"text/html" in headers.get(b"accept", b"")
            detail = _unknown_host(host)
            return PlainTextResponse(detail, 403) if is_a_person else _refused(403, detail)
        if self._is_from_another_site(scope, headers, host):
            return _refused(
                403,
                "This request comes from a page that Layersmith did not serve. "
                "If it came through your own proxy, have that pass on the Host header, and see --allow-host.",
            )
        if self._access.token is None or path in _PUBLIC_PATHS or path.startswith(_PUBLIC_FOLDER):
            return None
        if (path == SESSION_PATH and _is_short(headers)) or is_signed_in(self._access, scope):
            return None
        detail = (
            "That is not this server's token."
            if _bearer(headers) is not None
            else "This server needs its token. Sign in on the page, or send `Authorization: Bearer TOKEN`."
        )
        return _refused(401, detail, {"WWW-Authenticate": "Bearer"})

    def _is_from_another_site(self, scope: Scope, headers: Headers, host: str) -> bool:
        """Returns whether a browser sent this from another site or port. A script's request passes."""
        site = headers.get(b"sec-fetch-site")
        if site in (b"cross-site", b"same-site"):
            is_followed_link = scope.get("method") == "GET" and headers.get(b"sec-fetch-dest") == b"document"
            return not is_followed_link
        if b"origin" not in headers:
            return False
        origin = _text(headers, b"origin").partition("://")[2]
        if origin.lower() == host.lower():
            return False
        # A proxy may have rewritten the host, but no page can forge this header.
        return not (site == b"same-origin" and self._access.answers_to(origin))


def is_signed_in(access: Access, scope: Scope) -> bool:
    if access.token is None:
        return True
    if (offered := _bearer(dict(scope["headers"]))) is not None:
        return access.is_token(offered)
    cookies = b"; ".join(value for name, value in scope["headers"] if name == b"cookie")
    return access.is_cookie(cookie_parser(cookies.decode("latin-1")).get(cookie_name(scope), ""))


def cookie_name(scope: Scope) -> str:
    """Returns a cookie name for this port, since a browser shares cookies among a machine's ports."""
    return f"layersmith-{scope['server'][1]}"


def _bearer(headers: Headers) -> str | None:
    scheme, _, credentials = _text(headers, b"authorization").partition(" ")
    return credentials.strip() if scheme.lower() == "bearer" else None


def _is_short(headers: Headers) -> bool:
    """Returns whether a body is small enough for a sign-in, which anyone may send."""
    return (
        b"transfer-encoding" not in headers and int(headers.get(b"content-length", 0)) <= _MAX_SIGN_IN_BYTES
    )


def _unknown_host(host: str) -> str:
    if (name := host_name(host)) is None:
        return "The Host header is missing or malformed."
    return f"This server does not answer to `{name}`. If that is its name, start it with --allow-host {name}."


def _refused(status: int, detail: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": detail, "problems": []}, status, headers)


def _text(headers: Headers, name: bytes) -> str:
    return headers.get(name, b"").decode("latin-1")
