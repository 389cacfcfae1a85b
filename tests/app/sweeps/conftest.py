import pytest

from tests.support.client import job_body
from tests.support.data import chain, layer


@pytest.fixture(scope="session")
def graph():
    return chain(
        layer("x", "Input"),
        layer("fc", "Linear", out_features="$width") | {"repeat": "$depth"},
        layer("bend", "$activation"),
        layer("drop", "Dropout", p="$dropout"),
        layer("head", "Linear", out_features="$outputs"),
    ) | {"args": {"width": 8, "depth": 1, "activation": "ReLU", "dropout": 0}}


@pytest.fixture(scope="session")
def job(api, graph, points):
    return job_body(api.model(graph, "Deep"), points, "y", {"validation": 0.2}, epochs=2, batch_size=160)
