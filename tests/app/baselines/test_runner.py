"""A server fits a strong baseline once, only while no job trains, and keeps it."""

import numpy as np

from tests.support.client import Client, until
from tests.support.data import linear_model
from tests.support.server import Server

A, B = np.random.default_rng(0).normal(size=(2, 400))
RINGS = "a,b,ring\n" + "".join(
    f"{a},{b},{'in' if a * a + b * b < 1.4 else 'out'}\n" for a, b in zip(A, B, strict=True)
)


def test_a_strong_baseline_waits_for_the_cores_and_is_shared_and_kept(tmp_path):
    with Server(tmp_path / "data") as server:
        with Client(server.url) as api:
            model, dataset = api.model(linear_model()), api.dataset(("rings.csv", RINGS.encode()))
            job, twin = (api.train(model, dataset, "ring", epochs=2, batch_size=size) for size in (16, 32))
            unvalidated = api.train(model, dataset, "ring", {"validation": 0}, epochs=1)
            reply = api.get(f"/jobs/{unvalidated['id']}/strong-baseline")
            assert (reply["status"], reply["reason"][-18:]) == ("unavailable", "this job has none.")

            path = f"/jobs/{job['id']}/strong-baseline"
            api.get(path)
            endless = api.submit(model, dataset, "ring", epochs=1_000_000)
            for epoch in (5, 50):
                api.wait(endless, lambda now, epoch=epoch: now["epoch"] > epoch)
                assert api.get(path)["status"] == "queued"
            api.post(f"/jobs/{endless['id']}/cancel")

        server.stop()
        server.start()
        with Client(server.url) as api:
            found = until(lambda: (now := api.get(path))["metrics"] and now, "a strong baseline")
            assert found["comparisons"] == [
                {
                    "metric": "val_log_loss",
                    "network": job["best_metrics"]["val_log_loss"],
                    "baseline": found["metrics"]["val_log_loss"],
                    "better": "baseline",
                    "is_clear": True,
                }
            ]
            assert api.get(f"/jobs/{job['id']}") == job
            assert api.get(f"/jobs/{twin['id']}/strong-baseline")["metrics"] == found["metrics"]
            api.delete(f"/jobs/{twin['id']}")
            api.finish(api.post(f"/jobs/{job['id']}/resume", {"epochs": 3}))
            assert api.get(path)["metrics"] == found["metrics"]
