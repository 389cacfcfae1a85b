"""An `onnx-raw` file of a table's model gives what the server does, from the same raw rows."""

import pytest

from tests.app.exporting.raw_files import check_against_server
from tests.app.exporting.test_downloads import HOSTILE, csv_file
from tests.support.data import linear_model


def visit(n):
    return {
        HOSTILE: ("red", HOSTILE, "007")[n % 3],
        "label": None if n % 11 == 0 else n % 17 / 4,
        "value": 1.7e9 + n % 23,
        "network/head.weight": n % 4,
        "outcome": (HOSTILE, "well")[n % 2],
        "ward": "abc"[n % 5 % 3],
        "high": n % 3 == 0,
        "wide": n % 5 < 2,
        "cost": 500.5 + (n % 17) * (n % 13),
    }


VISITS = [visit(n) for n in range(400)]
INPUTS = [*VISITS[0]][:4]
NEW = [
    *VISITS[:40],
    visit(1) | {HOSTILE: "mauve", "label": 40},
    visit(2) | {"label": -1e9},
    dict.fromkeys(INPUTS),
]


@pytest.fixture(scope="module")
def visits(api):
    return api.dataset(csv_file(VISITS))


@pytest.mark.parametrize("target", ["outcome", "ward", "cost", ["high", "wide"]], ids=str)
def test_each_task_agrees_with_the_server(api, visits, target):
    job = api.train(
        api.model(linear_model()),
        visits,
        target,
        data={"inputs": {"x": INPUTS}},
        epochs=2,
        optimizer={"lr": 0.05},
    )
    file = check_against_server(api, job["last_checkpoint_id"], NEW)
    assert [each.name for each in file.session.get_inputs()] == INPUTS
