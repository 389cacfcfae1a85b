import pytest

import layersmith
from tests.support.customers import customers


@pytest.fixture(scope="session")
def bench(server):
    with layersmith.connect(server.url, progress=False) as connected:
        yield connected


@pytest.fixture(scope="session")
def table(bench):
    return bench.upload(customers(), name="Customers")


@pytest.fixture(scope="session")
def churn(bench, table):
    return bench.fit(table, "churn", effort="quick", epochs=5)
