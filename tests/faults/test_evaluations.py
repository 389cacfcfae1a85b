import pytest

from tests.support.client import until
from tests.support.data import blobs, chain, layer, npz
from tests.support.jobs import ENDLESS, after_another_epoch

WIDE = chain(
    layer("x", "Input"),
    *(layer(name, "Linear", out_features=768) for name in "ab"),
    layer("head", "Linear", out_features="$outputs"),
)


def under_way(api, evaluation):
    until(lambda: api.get(f"/evaluations/{evaluation['id']}")["progress"] > 0, "progress")
    assert api.get(f"/evaluations/{evaluation['id']}")["status"] == "running"


@pytest.mark.parametrize("end", ["kill", pytest.param("stop", marks=pytest.mark.full)])
def test_evaluations_hold_their_checkpoint_block_nothing_and_run_again_after_a_stop(server, api, end):
    small, large = api.dataset(npz(**blobs(60))), api.dataset(npz(**blobs(1_000_000)))
    job = api.submit(api.model(WIDE), small, "y", {"validation": 0}, epochs=ENDLESS)
    after_another_epoch(api, job)
    api.post(f"/jobs/{job['id']}/pause")
    checkpoint = until(
        lambda: (now := api.get(f"/jobs/{job['id']}"))["worker_pid"] is None and now["last_checkpoint_id"],
        "a pause",
    )
    # One row at a time, it would take minutes.
    endless = api.queue_evaluation(checkpoint, large, batch_size=1)
    waiting = api.queue_evaluation(checkpoint, small, split="train")
    under_way(api, endless)
    assert "is queued" in api.refusal("GET", f"/evaluations/{waiting['id']}/confusion", status=409)
    assert api.predict(checkpoint, rows=[{"x": [0] * 6}])["predictions"]
    metrics = api.evaluate(checkpoint, small, split="train")["metrics"]

    api.post(f"/jobs/{job['id']}/resume")
    after_another_epoch(api, job)
    api.post(f"/jobs/{job['id']}/cancel")
    for needed in (f"/checkpoints/{checkpoint}", f"/jobs/{job['id']}"):
        assert "evaluations `1`, `2`, which have not ended" in api.refusal("DELETE", needed, status=409)

    getattr(server, end)()
    server.start()
    under_way(api, endless)
    api.delete(f"/evaluations/{endless['id']}")
    assert api.evaluated(waiting)["metrics"] == metrics
    assert [each.name for each in (server.data_dir / "evaluations").iterdir()] == ["evaluation-2"]
    api.delete(f"/checkpoints/{checkpoint}")
    assert api.get("/evaluations/2/rows")["total"] == 60
