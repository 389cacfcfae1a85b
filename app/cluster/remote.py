"""Connects the server to a worker on a node, directly and not through Ray."""

import pickle
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from app.background.piping import read_exactly, read_streaming, write_message
from app.background.process import ChildDiedError
from app.background.watchdog import Watchdog
from app.cluster.dataset_cache import CHUNK_BYTES, digest_of
from app.cluster.messages import DatasetOffer, Endpoint, Heartbeat, NextEvent, WorkerDied
from app.common.memo import Memo
from app.errors import Refusal
from app.jobs.messages import Assignment
from app.limits import NODE_CACHE

_FILES = ("manifest.json", "columns.bin")
_SECONDS_TO_CONNECT = 10
_SECONDS_OF_GRACE = 15  # beyond what the node's own watchdog allows


class RemoteWorker:
    """Connects to an actor, or raises OSError. Without `offers`, the node reads the server's files."""

    def __init__(self, endpoint: Endpoint, node: str, offers: Memo | None) -> None:
        self.pid, self.node_id = endpoint.pid, endpoint.node_id
        self._node, self._offers = node, offers
        self._death: str | None = None
        self._sending = threading.Lock()
        self._socket = _connect(endpoint)
        self._incoming, self._outgoing = self._socket.makefile("rb"), self._socket.makefile("wb")

    def send(self, message: object) -> None:
        try:
            with suppress(ChildDiedError), self._sending, self._connected():
                if isinstance(message, Assignment) and self._offers:
                    self._send_dataset(self._offers, message.dataset)
                write_message(self._outgoing, message)
        except Refusal:  # A tensor was damaged, and the actor is left with half a message.
            self.kill()
            raise

    def receive(self, usual_seconds: float | None = None) -> Any:
        self.send(NextEvent(usual_seconds))
        return self._answer()

    def kill(self) -> None:
        self._end("was ended")

    def mark_lost(self) -> None:
        """Takes nothing more from the worker, as an actor can outlive its node."""
        self._end(f"was lost with the node `{self._node}`")

    def close(self) -> None:
        self.kill()
        for end in (self._incoming, self._outgoing, self._socket):
            with suppress(OSError):
                end.close()

    def _send_dataset(self, offers: Memo, folder: Path) -> None:
        """Offers a dataset, and sends it if the node lacks it. Datasets never change, so offers are kept."""
        write_message(self._outgoing, offers.get(folder, lambda: self._offer(folder)))
        if self._answer():
            self._outgoing.writelines(self._chunks(folder))
            self._outgoing.flush()
            self._answer()

    def _offer(self, folder: Path) -> DatasetOffer:
        digest = digest_of(self._chunks(folder))
        return DatasetOffer(
            digest, {name: (folder / name).stat().st_size for name in _FILES}, NODE_CACHE.maximum
        )

    def _chunks(self, folder: Path) -> Iterator[bytes]:
        try:
            for name in _FILES:
                with (folder / name).open("rb") as file:
                    while chunk := file.read(CHUNK_BYTES):
                        self._check()
                        yield chunk
        except OSError as error:
            raise Refusal(f"The dataset's files cannot be read ({error}). Upload it again.") from error

    def _answer(self) -> Any:
        with self._connected():
            while isinstance(answer := read_streaming(self._incoming, self._read), Heartbeat):
                pass
        if isinstance(answer, WorkerDied):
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
            self.mark_lost()
            raise ChildDiedError(self._death) from None

    def _check(self) -> None:
        if self._death:
            raise ChildDiedError(self._death)

    def _end(self, how: str) -> None:
        self._death = self._death or how
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


def _connect(endpoint: Endpoint) -> socket.socket:
    connection = socket.create_connection((endpoint.host, endpoint.port), _SECONDS_TO_CONNECT)
    try:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(endpoint.secret)
        if not connection.recv(1):
            raise ConnectionError("it hung up")
    except OSError:
        connection.close()
        raise
    connection.settimeout(2 * Watchdog.hang_seconds + _SECONDS_OF_GRACE)
    return connection
