import pytest

from tests.cluster.inside.work import Work
from tests.cluster.namespace import require_isolation
from tests.cluster.nodes import ADDRESS, Cluster
from tests.support.client import Client
from tests.support.server import Server


@pytest.fixture(scope="session", autouse=True)
def isolation():
    require_isolation()


@pytest.fixture(scope="session")
def local(api):
    return Work(api)


@pytest.fixture(scope="module")
def cluster():
    """It has no nodes yet."""
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def ray_server(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray") / "data"
    with Server(folder, env=cluster.variables, options=("--ray", ADDRESS)) as server:
        yield server
    assert "Traceback" not in server.log


@pytest.fixture(scope="module")
def work(ray_server):
    with Client(ray_server.url) as api:
        yield Work(api)
