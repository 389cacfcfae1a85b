"""Serves the workbench on a port."""

import asyncio
import gc
import ipaddress
import logging
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from urllib.parse import quote

import uvicorn

from app.api import create_app
from app.api.access import Access, access_at
from app.api.page import PAGE
from app.errors import Refusal
from app.idle import is_in_use
from app.settings import Settings
from app.store.folder import check_unlocked, note_address
from app.workbench import Workbench

logger = logging.getLogger(__name__)

_OPEN_FILES = 8192
_TICKS_BETWEEN_CHECKS = 5  # of a tenth of a second


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, workbench: Workbench, is_needed: Callable[[], bool] | None
    ) -> None:
        super().__init__(config)
        self._workbench, self._is_needed = workbench, is_needed

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # A report on a long model makes many short-lived objects. Searching all that has been imported for
        # cycles would then take longer than the report, and happen in every other one.
        gc.freeze()
        gc.set_threshold(50_000)
        # A short request gives up the interpreter's lock at each query and socket call, and then waits this
        # long to get it back from a long one. The default is 5 ms.
        sys.setswitchinterval(0.0005)

    async def on_tick(self, counter: int) -> bool:
        if self._is_needed and counter % _TICKS_BETWEEN_CHECKS == 0:
            self.should_exit |= not await asyncio.to_thread(self._is_needed)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Uvicorn waits for open responses, so the event streams must hear first.
        self._workbench.closing.set()
        await super().shutdown(sockets)


def run(
    settings: Settings, host: str, port: int, asked: Access, *, open_browser: bool, while_used: bool
) -> None:
    """Serves until interrupted, or `while_used`. A taken port or folder is refused before any job starts."""
    check_unlocked(settings.data_dir)  # The same command twice would otherwise hear only of the port.
    _allow_open_files()
    with _listen(host, port) as listener, closing(Workbench(settings)) as workbench:
        access = access_at(listener.getsockname()[0], host, asked, settings.data_dir)
        app = create_app(settings, workbench, access)
        config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=3)
        url = _announce(
            listener, settings, sorted(asked.names), made_token=None if asked.token else access.token
        )
        if open_browser:
            # Not the link with the token, which would show in the list of processes.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        is_needed = partial(is_in_use, settings.data_dir, workbench.store) if while_used else None
        with suppress(KeyboardInterrupt):
            _Server(config, workbench, is_needed).run([listener])


def _allow_open_files() -> None:
    """Raises the limit on open files. An upload holds up to 1,000, and macOS allows only 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            maximum = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (maximum, hard))


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise Refusal(f"Cannot listen on {host}:{port}: {cause}. Try another --port or --host.") from error
    # Connections inherit this. Without it each reply on a kept connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(listener: socket.socket, settings: Settings, names: list[str], made_token: str | None) -> str:
    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    if not address.is_loopback:
        logger.warning(
            "This is plain HTTP, so the network can read the token. docs/server.md shows how to add TLS."
        )
    if not PAGE.is_dir():
        logger.warning("The page is not built, so only the API is served. `scripts/serve` builds it.")
    shown = "localhost" if address.is_unspecified else _in_url(host)
    url = f"http://{shown}:{port}"
    note_address(settings.data_dir, url)
    print(f"Layersmith is at {url}", flush=True)
    if made_token:
        # A browser keeps the fragment to itself, so the token reaches no proxy's log.
        fragment = f"/#token={quote(made_token, safe='')}"
        print(f"Sign in with this link: {url}{fragment}", flush=True)
        if address.is_unspecified:
            for name in names or [socket.gethostname()]:
                print(f"From another machine:   http://{_in_url(name)}:{port}{fragment}", flush=True)
    if names and address.is_loopback:
        logger.info(
            "It listens on this machine alone, so %s needs a proxy here. With no proxy, add --host 0.0.0.0.",
            " or ".join(names),
        )
    logger.info("Data is kept in %s. Press Ctrl-C to stop.", settings.data_dir)
    return url


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host
