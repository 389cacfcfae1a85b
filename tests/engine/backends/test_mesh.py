import functools
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from engine.backends.link import PeerLostError
from engine.backends.mesh import Mesh, listen, new_secret
from tests.engine.support.replicas import on_mesh


@pytest.mark.parametrize("shares_memory", [True, False], ids=["memory", "sockets"])
@pytest.mark.parametrize(("size", "count"), [(1, 5), (2, 3_000_001), (3, 1000), (4, 2)])
def test_everyone_gets_the_sum_in_the_order_of_the_ranks(size, count, shares_memory):
    rounds = np.random.default_rng(0).standard_normal((3, size, count), np.float32)

    def work(mesh):
        mine = rounds[:, mesh.rank].copy()
        for values in mine:
            mesh.all_reduce(values)
        return mine, mesh.shared_links, mesh.broadcast(b"word" * (1 + mesh.rank))

    for sums, shared_links, message in on_mesh(size, work, shares_memory=shares_memory):
        np.testing.assert_array_equal(sums, functools.reduce(np.add, rounds.swapaxes(0, 1)))
        assert shared_links == (size - 1) * (shares_memory and sys.platform == "linux")
        assert message == b"word"


def test_a_peer_that_leaves_is_noticed():
    def work(mesh):
        mesh.all_reduce(values := np.ones(10, np.float32))
        if mesh.rank == 0:
            with pytest.raises(PeerLostError, match="lost another replica"):
                mesh.all_reduce(values)

    on_mesh(2, work)


def test_a_caller_without_the_secret_is_turned_away():
    listeners, secret = [listen("127.0.0.1") for _ in range(2)], new_secret()
    addresses = [listener.getsockname() for listener in listeners]
    with ThreadPoolExecutor() as pool, socket.create_connection(addresses[0]) as stranger:
        stranger.sendall(new_secret() + (1).to_bytes(4, "little"))
        leading = pool.submit(Mesh, 0, addresses, listeners[0], secret)
        assert stranger.recv(1) == b""
        with closing(Mesh(1, addresses, listeners[1], secret)) as other, closing(leading.result()) as leader:
            leader.broadcast(b"welcome")
            assert other.broadcast() == b"welcome"
