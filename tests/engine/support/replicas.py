"""Replicas as threads of one process, joined by a real mesh."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from engine.backends.mesh import Mesh, listen, new_secret


def on_mesh(size, work, **options):
    """What `work(mesh)` gives, by rank."""
    listeners, secret = [listen("127.0.0.1") for _ in range(size)], new_secret()
    addresses = [listener.getsockname() for listener in listeners]

    def member(rank):
        with closing(Mesh(rank, addresses, listeners[rank], secret, **options)) as mesh:
            return work(mesh)

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(member, range(size)))
