"""A real server on a temporary folder, for the benchmarks that go over HTTP."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.client import Client
from tests.support.server import Server


@contextmanager
def served(workers: int = 1, env: dict[str, str] | None = None) -> Iterator[tuple[Server, Client]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder, "data"), workers=workers, env=env) as server,
        Client(server.url) as api,
    ):
        yield server, api
