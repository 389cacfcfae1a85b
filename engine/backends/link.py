"""Connects two processes of a mesh."""

import itertools
import mmap
import os
import secrets
import socket
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from engine.kernels.dtypes import UINT8, Array

# A process that waits for a slow peer stirs this often, so that nobody takes it for one that hangs.
_POLL_SECONDS = 0.01
_LENGTH = struct.Struct("<Q")
# One is read while the other is written: a sender is never more than one array ahead.
_BUFFER_COUNT = 2


class PeerLostError(Exception):
    """Another replica has gone. The message completes "It ..."."""


class Link:
    """A link sends arrays through shared memory where both ends can map it, and else through its socket."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(_POLL_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._socket = connection
        self._outboxes: Iterator[Array] | None = None
        self._inboxes: Iterator[Array] | None = None

    @property
    def is_shared(self) -> bool:
        return self._outboxes is not None

    def send(self, values: Array) -> None:
        if self._outboxes is None:
            self._write(values.view(UINT8).data)
        else:
            next(self._outboxes)[: values.nbytes] = values.view(UINT8)
            self._write(b"\0")

    def receive(self, into: Array) -> None:
        if self._inboxes is None:
            self._read(into.view(UINT8).data)
        else:
            self._read(memoryview(bytearray(1)))
            into.view(UINT8)[:] = next(self._inboxes)[: into.nbytes]

    def send_message(self, message: bytes) -> None:
        self._write(_LENGTH.pack(len(message)))
        self._write(message)

    def receive_message(self) -> bytes:
        self._read(memoryview(length := bytearray(_LENGTH.size)))
        self._read(memoryview(message := bytearray(*_LENGTH.unpack(length))))
        return bytes(message)

    def share_memory(self, nbytes: int) -> None:
        """Swaps files in memory with the other end. They have no path, so a crash leaves nothing behind."""
        with ExitStack() as files:
            offer = ""
            if sys.platform == "linux":
                own = os.memfd_create(name := f"layersmith-{secrets.token_hex(16)}")
                files.callback(os.close, own)
                os.ftruncate(own, _BUFFER_COUNT * nbytes)
                offer = f"/proc/{os.getpid()}/fd/{own} {name}"
            self.send_message(offer.encode())
            theirs = _open_if_here(*self.receive_message().decode().split())
            self.send_message(b"" if theirs is None else b"found")
            is_found = bool(self.receive_message())
            self._outboxes = _boxes(mmap.mmap(own, 0)) if is_found else None
            self._inboxes = None if theirs is None else _boxes(theirs)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # This also wakes a thread that is sending.
        self._socket.close()

    def _write(self, data: bytes | memoryview) -> None:
        _transfer(self._socket.send, memoryview(data))

    def _read(self, place: memoryview) -> None:
        _transfer(self._socket.recv_into, place)


def _transfer(move: Callable[[memoryview], int], rest: memoryview) -> None:
    while rest:
        try:
            if not (count := move(rest)):
                raise ConnectionError("the connection was closed")
            rest = rest[count:]
        except OSError as error:
            if error.errno or not isinstance(error, TimeoutError):  # The socket's own timeout has no number.
                raise PeerLostError(f"lost another replica ({error})") from error


def _open_if_here(path: str = "", name: str = "") -> mmap.mmap | None:
    """Maps the other end's file, or returns None on another machine or in another container."""
    with suppress(OSError):
        if name and name in str(Path(path).readlink()):
            with Path(path).open("rb") as file:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return None


def _boxes(memory: mmap.mmap) -> Iterator[Array]:
    return itertools.cycle(np.frombuffer(memory, UINT8).reshape(_BUFFER_COUNT, -1))
