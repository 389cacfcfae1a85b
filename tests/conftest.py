import pytest

from tests.support.client import Client
from tests.support.server import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One real server, shared by the tests that do not restart it."""
    with Server(tmp_path_factory.mktemp("server") / "data") as running:
        yield running


@pytest.fixture(scope="session")
def api(server):
    with Client(server.url) as client:
        yield client
