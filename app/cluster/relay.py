"""Starts the usual worker process on an actor's node, and relays between it and the server."""

import hmac
import os
import pickle
import secrets
import socket
import threading
import traceback
from collections.abc import Callable
from concurrent import futures
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from app.background.piping import read_exactly, read_streaming, write_message
from app.background.process import Child, ChildDiedError
from app.background.watchdog import Watchdog
from app.cluster.dataset_cache import CachedDataset, ChecksumError
from app.cluster.messages import (
    SECRET_BYTES,
    ClusterConfig,
    DatasetOffer,
    Endpoint,
    Heartbeat,
    NextEvent,
    WorkerDied,
)
from app.jobs import worker
from app.jobs.messages import Assignment
from engine.backends.cache import cache_root

_HEARTBEAT_SECONDS = 5
_SECONDS_TO_AUTHENTICATE = 5


def open_relay(config: ClusterConfig, node_id: str, host: str) -> Endpoint:
    os.environ.update(config.variables)
    Watchdog.hang_seconds = config.hang_seconds
    listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    child = Child(worker.serve)
    endpoint = Endpoint(
        node_id, host, listener.getsockname()[1], secrets.token_bytes(SECRET_BYTES), child.pid
    )
    threading.Thread(target=_serve, args=(listener, endpoint, child), name="relay", daemon=True).start()
    return endpoint


def _serve(listener: socket.socket, endpoint: Endpoint, child: Child) -> None:
    with listener:
        connection = _accept(listener, endpoint.secret)
    with connection, closing(child), closing(_Relay(connection, endpoint.host, child)) as relay:
        try:
            relay.run()
        except (EOFError, pickle.UnpicklingError, ConnectionError, ChildDiedError):
            pass  # The server has hung up, which is how it ends a worker.
        except Exception:
            traceback.print_exc()


def _accept(listener: socket.socket, secret: bytes) -> socket.socket:
    """Returns the first connection that sends the secret. Nothing is unpickled from any other."""
    while True:
        connection, _ = listener.accept()
        connection.settimeout(_SECONDS_TO_AUTHENTICATE)
        with suppress(OSError, EOFError), connection.makefile("rb") as stream:
            if hmac.compare_digest(read_exactly(stream, len(secret)), secret):
                connection.settimeout(None)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection.sendall(b"\n")
                return connection
        connection.close()


class _Relay:
    def __init__(self, connection: socket.socket, host: str, child: Child) -> None:
        self._connection, self._host, self._child = connection, host, child
        self._incoming, self._outgoing = connection.makefile("rb"), connection.makefile("wb")
        self._answering = futures.ThreadPoolExecutor(1, "answering")
        self._working = futures.ThreadPoolExecutor(1, "working")
        self._held = ExitStack()
        self._dataset: Path | None = None

    def run(self) -> None:
        """Handles the server's messages. Commands and a hang-up are heard while an event is awaited."""
        read = partial(read_exactly, self._incoming)
        while True:
            match message := read_streaming(self._incoming, read):
                case NextEvent():
                    self._answering.submit(self._pass_event, message.usual_seconds)
                case DatasetOffer():
                    self._take(message)
                case Assignment():
                    self._child.send(self._on_this_node(message))
                case _:
                    self._child.send(message)

    def close(self) -> None:
        self._child.kill()
        self._hang_up()
        self._answering.shutdown()
        self._working.shutdown()
        with suppress(OSError), self._held, self._incoming:
            self._outgoing.close()

    def _on_this_node(self, assignment: Assignment) -> Assignment:
        assignment = replace(assignment, host=self._host)
        if self._dataset is None:  # The cluster is the server's own machine.
            return assignment
        # Scratch files have no names, so one folder serves all and never needs clearing.
        return replace(
            assignment,
            dataset=self._dataset,
            scratch=self._dataset.parent,
            feature_cache=cache_root() / "features",
        )

    def _take(self, offer: DatasetOffer) -> None:
        root = cache_root() / "datasets"
        try:
            copy = self._held.enter_context(closing(CachedDataset(root, offer)))
            write_message(self._outgoing, is_missing := self._with_heartbeats(copy.is_missing))
            if is_missing:
                self._with_heartbeats(partial(copy.fill, partial(read_exactly, self._incoming)))
                write_message(self._outgoing, None)
            self._dataset = copy.folder
        except (OSError, ChecksumError) as error:
            write_message(self._outgoing, WorkerDied(f"could not keep the dataset in {root} ({error})"))
            while self._incoming.read1():  # Hanging up on unread bytes would lose that answer.
                pass

    def _pass_event(self, usual_seconds: float | None) -> None:
        try:
            try:
                event = self._with_heartbeats(partial(self._child.receive, usual_seconds))
            except ChildDiedError as death:
                event = WorkerDied(str(death))
            write_message(self._outgoing, event)
        except Exception as fault:  # Half a message may have gone, so all that is left is to hang up.
            if not isinstance(fault, OSError | ChildDiedError):
                traceback.print_exc()
            self._hang_up()

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def _with_heartbeats(self, work: Callable[[], Any]) -> Any:
        outcome = self._working.submit(work)
        while futures.wait([outcome], _HEARTBEAT_SECONDS).not_done:
            write_message(self._outgoing, Heartbeat())
        return outcome.result()
