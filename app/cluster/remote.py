"""The server's end of a worker on a node. It talks to the actor directly, and not through Ray."""

import pickle
import socket
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from app.background.piping import read_exactly, read_streaming, write_message
from app.background.process import ChildDiedError
from app.background.watchdog import Watchdog
from app.cluster.cache import PIECE_BYTES, digest_of
from app.cluster.messages import Died, Endpoint, Heartbeat, Next, Offer
from app.errors import Refusal
from app.jobs.messages import Assignment
from app.limits import NODE_CACHE

_FILES = ("manifest.json", "columns.bin")
_SECONDS_TO_CONNECT = 10
_SECONDS_OF_GRACE = 15  # beyond what the node's own watchdog allows


class Shipper:
    """Datasets never change, so each is hashed once."""

    def __init__(self) -> None:
        self._offers: dict[Path, Offer] = {}
        self._locks: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)

    def offer(self, folder: Path, check: Callable[[], None]) -> Offer:
        with self._locks[folder]:
            if folder not in self._offers:
                digest = digest_of(self.pieces(folder, check))
                sizes = {name: (folder / name).stat().st_size for name in _FILES}
                self._offers[folder] = Offer(digest, sizes, NODE_CACHE.most)
            return self._offers[folder]

    def pieces(self, folder: Path, check: Callable[[], None]) -> Iterator[bytes]:
        """`check` raises to give up."""
        try:
            for name in _FILES:
                with (folder / name).open("rb") as file:
                    while piece := file.read(PIECE_BYTES):
                        check()
                        yield piece
        except OSError as error:
            raise Refusal(f"The dataset's files cannot be read ({error}). Upload it again.") from error


class RemoteWorker:
    """Raises OSError if the actor cannot be reached. Without a shipper, the node reads the server's files."""

    def __init__(self, endpoint: Endpoint, node: str, shipper: Shipper | None) -> None:
        self.pid, self.node_id = endpoint.pid, endpoint.node_id
        self._node, self._shipper = node, shipper
        self._death: str | None = None
        self._sending = threading.Lock()
        self._socket = _knock(endpoint)
        self._incoming, self._outgoing = self._socket.makefile("rb"), self._socket.makefile("wb")

    def send(self, message: object) -> None:
        try:
            with suppress(ChildDiedError), self._sending, self._connected():
                if isinstance(message, Assignment) and self._shipper:
                    self._ship(self._shipper, message.dataset)
                write_message(self._outgoing, message)
        except Refusal:  # A tensor was damaged, and the actor is left with half a message.
            self.kill()
            raise

    def receive(self, usual_seconds: float | None = None) -> Any:
        self.send(Next(usual_seconds))
        return self._answer()

    def kill(self) -> None:
        self._end("was ended")

    def lose(self) -> None:
        """An actor can outlive its node, so nothing more is taken from it."""
        self._end(f"was lost with the node `{self._node}`")

    def close(self) -> None:
        self.kill()
        for end in (self._incoming, self._outgoing, self._socket):
            with suppress(OSError):
                end.close()

    def _ship(self, shipper: Shipper, folder: Path) -> None:
        write_message(self._outgoing, shipper.offer(folder, self._check))
        if self._answer():
            self._outgoing.writelines(shipper.pieces(folder, self._check))
            self._outgoing.flush()
            self._answer()

    def _answer(self) -> Any:
        with self._connected():
            while isinstance(answer := read_streaming(self._incoming, self._read), Heartbeat):
                pass
        if isinstance(answer, Died):
            self._end(answer.how)
        self._check()
        return answer

    def _read(self, size: int) -> bytes:
        with self._connected():
            return read_exactly(self._incoming, size)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        self._check()
        try:
            yield
        except (OSError, EOFError, pickle.UnpicklingError):
            self.lose()
            raise ChildDiedError(self._death) from None

    def _check(self) -> None:
        if self._death:
            raise ChildDiedError(self._death)

    def _end(self, how: str) -> None:
        self._death = self._death or how
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


def _knock(endpoint: Endpoint) -> socket.socket:
    connection = socket.create_connection((endpoint.host, endpoint.port), _SECONDS_TO_CONNECT)
    try:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(endpoint.secret)
        if not connection.recv(1):
            raise ConnectionError("it hung up")
    except OSError:
        connection.close()
        raise
    connection.settimeout(2 * Watchdog.patience + _SECONDS_OF_GRACE)
    return connection
