import sqlite3
from contextlib import closing

import pytest

from tests.support.client import Client
from tests.support.server import Server


@pytest.fixture
def workers():
    return 1


@pytest.fixture
def variables():
    return {}


@pytest.fixture
def fresh():
    return False


@pytest.fixture
def server(tmp_path, workers, variables, fresh):
    """A server of the test's own, which must leave a sound database and a log with no traceback."""
    with Server(tmp_path / "data", workers=workers, env=variables, fresh=fresh) as running:
        yield running
    with closing(sqlite3.connect(running.data_dir / "layersmith.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("PRAGMA foreign_key_check").fetchall() == []
    assert "Traceback" not in running.log


@pytest.fixture
def api(server):
    with Client(server.url) as client:
        yield client
