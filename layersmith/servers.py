"""Finds the server to talk to: one at an address, or the one of a data folder, which it starts if need be."""

import os
import subprocess
import sys
import threading
import time
import uuid
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from layersmith.errors import LayersmithError

TOKEN_VARIABLE = "LAYERSMITH_TOKEN"

# Upgrading a large data folder comes before the server listens.
_START_SECONDS = 600
_POLL_SECONDS = 0.02


class RemoteServer:
    def __init__(self, address: str, token: str | None) -> None:
        """Takes the address as a browser shows it, or the sign-in link that the server prints."""
        parts = urlsplit(address if "://" in address else f"http://{address}")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(
                f"`{address}` is not an address such as http://127.0.0.1:8000. "
                "For a server on a folder, give `data_dir`."
            )
        self._url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/api')}"
        linked = parse_qs(parts.fragment).get("token", [""])[0]
        self._token = token or linked or os.environ.get(TOKEN_VARIABLE)

    def find(self) -> tuple[str, str | None]:
        return self._url, self._token

    def close(self) -> None:
        pass


class LocalServer:
    """Shares one server among all the programs that use a data folder.

    Each holds a lock in the folder's `clients`. A server that was started here stops once none is held and
    no job is left, so it outlives a Ctrl-C but is not left behind.
    """

    def __init__(self, folder: str | os.PathLike[str] | None, token: str | None) -> None:
        from filelock import FileLock  # It loads asyncio, which would slow every import.
        from platformdirs import user_data_path

        usual = os.environ.get("LAYERSMITH_DATA_DIR") or user_data_path("layersmith", appauthor=False)
        self._folder = Path(folder or usual).expanduser().resolve()
        self._token = token or os.environ.get(TOKEN_VARIABLE)
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        self._lease = FileLock(self._folder / "clients" / uuid.uuid4().hex, thread_local=False)
        self._starting = FileLock(self._folder / "starting.lock")
        self._serving = FileLock(self._folder / "server.lock", blocking=False)
        self._lease.acquire()

    def find(self) -> tuple[str, str | None]:
        note, process = self._folder / "server.txt", None
        with self._starting:
            deadline = time.monotonic() + _START_SECONDS
            while time.monotonic() < deadline:
                if process is None and not self._is_served():
                    note.unlink(missing_ok=True)
                    process = self._start()
                with suppress(FileNotFoundError):
                    if (text := note.read_text("utf-8")).endswith("\n"):
                        return text.split()[-1], self._token or self._kept_token()
                if process and process.returncode is not None:
                    log = (self._folder / "server.log").read_text("utf-8", errors="replace")
                    raise LayersmithError(f"The local server did not start.\n{log.strip()}")
                time.sleep(_POLL_SECONDS)
        raise LayersmithError(f"A process holds {self._folder}, but has not begun to serve it.")

    def close(self) -> None:
        self._lease.release()

    def _is_served(self) -> bool:
        try:
            with self._serving:
                return False
        except TimeoutError:
            return True

    def _kept_token(self) -> str | None:
        """Returns the token that a server made for itself, because others can reach it."""
        path = self._folder / "token"
        return path.read_text("ascii").strip() if path.exists() else None

    def _start(self) -> "subprocess.Popen[bytes]":
        options = ["--host", "127.0.0.1", "--port", "0", "--no-browser", "--while-used"]
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(_server_path())}
        with (self._folder / "server.log").open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "app", "serve", "--data-dir", self._folder, *options],
                env=variables | ({TOKEN_VARIABLE: self._token} if self._token else {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Either keeps Ctrl-C from it: the first on POSIX, and the second on Windows.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        threading.Thread(target=process.wait, daemon=True).start()
        return process


def _server_path() -> list[str]:
    """Returns this program's import path, less the folders whose files could hide the server's modules."""
    ours = Path(__file__).resolve().parents[1]

    def is_safe(folder: Path) -> bool:
        hides = any(PathFinder.find_spec(name, [str(folder)]) for name in ("app", "engine"))
        return folder == ours or not (hides or folder == Path.cwd())

    folders = [Path(entry).resolve() for entry in sys.path]
    return [str(folder) for folder in dict.fromkeys([*folders, ours]) if is_safe(folder)]
