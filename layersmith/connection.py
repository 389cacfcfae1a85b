"""Sends requests to a server, and sends them again while it restarts."""

import json
import re
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from email.message import Message
from pathlib import Path
from typing import Any, NoReturn, Protocol, Self
from urllib.parse import unquote

import httpx

from layersmith.errors import LayersmithError, warn
from layersmith.values import plain

Json = dict[str, Any]

_RESTART_SECONDS = 300.0
_RETRY_SECONDS = 0.25
# A request that ends its server would otherwise end it again and again.
_MAX_LOST_REPLIES = 3
_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|::1")
# A second one of these would do the work twice, or be refused. Jobs are safe, as they carry a key.
_NOT_REPEATABLE = re.compile(r"/sweeps|/names/.*/back|/models/\d+/layers|/checkpoints|.*/(pause|resume)")


class Server(Protocol):
    def find(self) -> tuple[str, str | None]:
        """Returns its address and its token, which may both change when it restarts."""

    def close(self) -> None: ...


class Connection:
    """Holds what everything that came from one `connect` shares. It may be used by several threads."""

    def __init__(self, server: Server, *, shows_progress: bool) -> None:
        self.shows_progress, self._server = shows_progress, server
        self.url, self._token = server.find()
        # A proxy from the environment would look for this machine's server on its own machine.
        is_local = bool(_LOOPBACK.fullmatch(httpx.URL(self.url).host))
        self._http = httpx.Client(timeout=httpx.Timeout(None, connect=10), trust_env=not is_local)
        self._has_answered = False

    def close(self) -> None:
        self._http.close()
        self._server.close()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        """Refuses, since an id would mean something else in another data folder."""
        raise TypeError(
            "What is stored on a server cannot be pickled. Name a checkpoint and open it later with "
            "`bench.checkpoints[name]`, or `download` it. Another process can open anything by its id."
        )

    def separate_client(self) -> httpx.Client:
        """Returns a client of the API that shares no lock with this one, and does not wait for a restart."""
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        return httpx.Client(base_url=f"{self.url}/api", headers=headers, trust_env=self._http.trust_env)

    def get(self, path: str, **query: Any) -> Any:
        return self.request("GET", path, query=query)

    def post(self, path: str, body: Json | None = None) -> Any:
        return self.request("POST", path, body)

    def request(self, method: str, path: str, body: Json | None = None, **parts: Any) -> Any:
        """Returns the JSON of the reply, or None if it has no content. `parts` are those of `stream`."""
        with self.stream(method, path, body, is_read=True, **parts) as reply:
            if reply.content and "json" not in reply.headers.get("Content-Type", ""):
                raise LayersmithError(f"The reply from {self.url}/api{path} is not JSON.")
            return reply.json() if reply.content else None

    @contextmanager
    def stream(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        query: Mapping[str, Any] | None = None,
        files: Sequence[Path] = (),
        is_read: bool = False,
    ) -> Iterator[httpx.Response]:
        """Yields a successful reply. With `files`, the body goes as the other fields of their form."""
        with ExitStack() as opened:
            content: Json = {"json": plain(body)}
            if files:
                uploads = [("file", (each.name, opened.enter_context(each.open("rb")))) for each in files]
                content = {"files": uploads, "data": _form(content["json"] or {})}
            content["params"] = _form(plain(query)) if query else None
            reply = opened.enter_context(closing(self._send(method, path, content, is_read)))
            if not reply.is_success:
                raise _refusal(reply)
            warn(json.loads(unquote(reply.headers.get("Layersmith-Warnings", "[]"))))
            try:
                yield reply
            except httpx.TransportError as error:
                raise LayersmithError(f"The reply from {self.url} broke off. Ask again.") from error

    def _send(self, method: str, path: str, content: Json, is_read: bool) -> httpx.Response:
        key, lost, deadline = uuid.uuid4().hex, 0, None
        while True:
            headers = {"Idempotency-Key": key} if method == "POST" else {}
            headers |= {"Authorization": f"Bearer {self._token}"} if self._token else {}
            request = self._http.build_request(method, f"{self.url}/api{path}", headers=headers, **content)
            try:
                reply = self._http.send(request, stream=not is_read)
                if not _is_from_proxy(reply):
                    self._has_answered = True
                    return reply
                reply.close()
                cause, may_have_arrived = f"a proxy answered {reply.status_code}", False
            except httpx.TransportError as error:
                cause = str(error) or type(error).__name__
                may_have_arrived = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            if may_have_arrived and method == "POST" and _NOT_REPEATABLE.fullmatch(path):
                raise LayersmithError(
                    f"The server at {self.url} stopped before it answered POST {path}. "
                    "It may have done it, so look before you ask again."
                )
            lost, deadline = lost + may_have_arrived, deadline or time.monotonic() + _RESTART_SECONDS
            earlier = self.url
            self.url, self._token = self._server.find()
            is_wrong_address = not self._has_answered and self.url == earlier
            if is_wrong_address or lost > _MAX_LOST_REPLIES or time.monotonic() > deadline:
                raise LayersmithError(
                    f"No server answers at {self.url}: {cause.rstrip('.')}. `layersmith serve` starts one, "
                    "and so does `layersmith.connect()` with no address."
                )
            time.sleep(_RETRY_SECONDS)


def file_name(reply: httpx.Response) -> str:
    """Returns the name that the server gives a download, without any folder."""
    header = Message()
    header["Content-Disposition"] = reply.headers.get("Content-Disposition", "")
    return Path(header.get_filename("download")).name


def save(reply: httpx.Response, path: Path) -> Path:
    """Writes a reply to a file, or into a folder. An earlier file stays until the new one is whole."""
    path = path / file_name(reply) if path.is_dir() else path
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to save {path.name} in.")
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            file.writelines(reply.iter_bytes())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return path


def _form(fields: Json) -> Json:
    """Returns the fields that are set, with objects as JSON. httpx repeats a list's field."""
    return {
        name: json.dumps(value) if isinstance(value, dict) else value
        for name, value in fields.items()
        if value is not None
    }


def _is_from_proxy(reply: httpx.Response) -> bool:
    """Returns whether a proxy says that the server behind it is down. Our own errors are JSON."""
    return reply.status_code in (502, 503) and "json" not in reply.headers.get("Content-Type", "")


def _refusal(reply: httpx.Response) -> LayersmithError:
    reply.read()
    try:
        error = reply.json()
        return LayersmithError(error["detail"], reply.status_code, error["problems"])
    except (ValueError, KeyError, TypeError):
        moved = f", and points to {reply.headers['Location']}" if reply.has_redirect_location else ""
        answer = f"{reply.url} answered {reply.status_code} {reply.reason_phrase}{moved}."
        return LayersmithError(f"{answer} Is that the address of a Layersmith server?", reply.status_code)
