"""The commands of the manual's page on updating run as they stand."""

import os
import shutil
import subprocess

import pytest

from tests.app.updating.conftest import ADAM, customers, table
from tests.engine.test_docs import examples
from tests.support.client import Client
from tests.support.data import linear_model
from tests.support.server import Server


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_walk_through_moves_a_name_there_and_back(tmp_path):
    def run(commands):
        script = f'API={server.url}/api\ncurl() {{ command curl -sS --fail-with-body "$@"; }}\n{commands}'
        env = os.environ | {"no_proxy": "127.0.0.1"}
        subprocess.run(["sh", "-eu", "-c", script], cwd=tmp_path, env=env, check=True, timeout=300)

    retraining, moving = examples("updating.md", "sh")
    (tmp_path / "march.csv").write_bytes(table(customers(100, 1))[1])
    with Server(tmp_path / "data") as server, Client(server.url) as api:
        dataset = api.dataset(table(customers(100, 0)))
        old = api.train(api.model(linear_model()), dataset, "left", epochs=1, optimizer=ADAM)[
            "best_checkpoint_id"
        ]
        api.patch(f"/checkpoints/{old}", {"name": "churn"})
        run(retraining.split("\n", 1)[1])
        new = api.get("/jobs/2")["best_checkpoint_id"]
        run(moving.replace("/20", f"/{new}"))
        assert [each["checkpoint_id"] for each in api.get("/names/churn")["history"]] == [old, new, old]
        assert api.get("/checkpoints/churn")["threshold"] == 0.3
