"""Listening on a port."""

import gc
import ipaddress
import logging
import os
import socket
import threading
import webbrowser
from contextlib import closing, suppress

import uvicorn

from app.api import PAGE, create_app
from app.errors import Refusal
from app.settings import Settings
from app.workbench import Workbench

logger = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, workbench: Workbench) -> None:
        super().__init__(config)
        self._workbench = workbench

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # A report on a long model makes many short-lived objects. Searching all that has been imported for
        # cycles would then take longer than the report, and happen in every other one.
        gc.freeze()
        gc.set_threshold(50_000)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Uvicorn waits for open responses, so the event streams must hear first.
        self._workbench.closing.set()
        await super().shutdown(sockets)


def run(settings: Settings, host: str, port: int, *, open_browser: bool) -> None:
    """Serve until interrupted. A taken port or data folder is refused before any job starts."""
    with _listen(host, port) as listener, closing(Workbench(settings)) as workbench:
        app = create_app(settings, workbench)
        config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=3)
        url = _announce(listener, settings)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        with suppress(KeyboardInterrupt):
            _Server(config, workbench).run([listener])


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


def _announce(listener: socket.socket, settings: Settings) -> str:
    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    if warning := exposure_warning(host):
        logger.warning(warning)
    if not PAGE.is_dir():
        logger.warning("The page is not built, so only the API is served. `scripts/serve` builds it.")
    shown = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host
    url = f"http://{shown}:{port}"
    print(f"Layersmith is at {url}", flush=True)
    logger.info("Data is kept in %s. Press Ctrl-C to stop.", settings.data_dir)
    return url


def exposure_warning(address: str) -> str | None:
    if ipaddress.ip_address(address).is_loopback:
        return None
    return (
        f"Listening on {address} with no sign-in: anyone who can reach this port can read, change and delete "
        "every model, dataset and checkpoint. Prefer the default --host 127.0.0.1 with an SSH tunnel."
    )
