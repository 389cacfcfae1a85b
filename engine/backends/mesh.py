"""Joins processes that all-reduce arrays: by shared memory on one machine, and by sockets between.

Every sum is taken in the order of the ranks, so its bits do not depend on where the processes run.
"""

import hmac
import itertools
import secrets
import socket
import struct
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from engine.backends.link import Link, PeerLostError
from engine.kernels.dtypes import Array

Address = tuple[str, int]

RENDEZVOUS_SECONDS = 120
_HANDSHAKE_SECONDS = 5
_RANK = struct.Struct("<I")


def new_secret() -> bytes:
    return secrets.token_bytes(32)


def listen(host: str) -> socket.socket:
    return socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


class Mesh:
    """A mesh links each process to every other. All must make the same calls, in the same order."""

    def __init__(
        self,
        rank: int,
        addresses: Sequence[Address],
        listener: socket.socket,
        secret: bytes,
        *,
        shares_memory: bool = True,
    ) -> None:
        """Waits for the others. `listener` is at `addresses[rank]`, and is closed once they have come."""
        self.rank, self.size, self._shares_memory = rank, len(addresses), shares_memory
        with listener:
            links = {other: _call(addresses[other], secret + _RANK.pack(rank)) for other in range(rank)}
            while len(links) < self.size - 1:
                links |= _answer(listener, secret)
        self._links = dict(sorted(links.items()))
        self._senders = ThreadPoolExecutor(max(1, self.size - 1), "mesh")
        self._parts = np.empty((self.size, 0))

    @property
    def shared_links(self) -> int:
        """Returns how many of the other processes are on this machine."""
        return sum(link.is_shared for link in self._links.values())

    def broadcast(self, message: bytes = b"") -> bytes:
        """Gives everyone the message of rank 0."""
        if self.rank:
            return self._links[0].receive_message()
        for link in self._links.values():
            link.send_message(message)
        return message

    def all_reduce(self, values: Array) -> None:
        """Replaces a flat array with the sum of everyone's. Each sums a part, and hands that round."""
        longest = -(-values.size // self.size)
        if (self._parts.shape[1], self._parts.dtype) != (longest, values.dtype):
            self._make_room(longest, values)
        parts = [values[rank * longest : (rank + 1) * longest] for rank in range(self.size)]
        mine = parts[self.rank]
        terms = list(self._parts[:, : mine.size])
        self._swap(parts, terms)
        terms[self.rank] = mine
        with np.errstate(all="ignore"):  # Training notices divergence by itself.
            for before, term in itertools.pairwise(terms):
                np.add(before, term, out=mine if term is terms[-1] else term)
        self._swap([mine] * self.size, parts)

    def close(self) -> None:
        for link in self._links.values():
            link.close()
        self._senders.shutdown()

    def _make_room(self, longest: int, like: Array) -> None:
        self._parts = np.empty((self.size, longest), like.dtype)
        if self._shares_memory:
            for link in self._links.values():
                link.share_memory(longest * like.itemsize)

    def _swap(self, outgoing: Sequence[Array], incoming: Sequence[Array]) -> None:
        """Exchanges arrays by rank. Another thread writes each socket, or two large sends would deadlock."""
        sending = []
        for other, link in self._links.items():
            if link.is_shared:
                link.send(outgoing[other])
            else:
                sending.append(self._senders.submit(link.send, outgoing[other]))
        for other, link in self._links.items():
            link.receive(incoming[other])
        for sent in sending:
            sent.result()


def _call(address: Address, greeting: bytes) -> Link:
    try:
        connection = socket.create_connection(address, RENDEZVOUS_SECONDS)
        connection.sendall(greeting)
    except OSError as error:
        raise PeerLostError(f"could not reach another replica at {address[0]} ({error})") from error
    return Link(connection)


def _answer(listener: socket.socket, secret: bytes) -> dict[int, Link]:
    """Returns a link to the next caller by its rank, or nothing if it does not know the secret."""
    listener.settimeout(RENDEZVOUS_SECONDS)
    try:
        connection, _ = listener.accept()
    except TimeoutError:
        raise PeerLostError(
            f"was not reached by the other replicas in {RENDEZVOUS_SECONDS} seconds"
        ) from None
    connection.settimeout(_HANDSHAKE_SECONDS)
    with suppress(OSError):
        greeting = b""
        while (left := len(secret) + _RANK.size - len(greeting)) and (chunk := connection.recv(left)):
            greeting += chunk
        if not left and hmac.compare_digest(greeting[: len(secret)], secret):
            return {_RANK.unpack_from(greeting, len(secret))[0]: Link(connection)}
    connection.close()
    return {}
