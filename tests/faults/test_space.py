"""What is kept, what cannot be deleted, and the room that comes back."""

import numpy as np
import pytest

from tests.support.client import until
from tests.support.data import blobs, linear_model, noisy_model, npz
from tests.support.disks import bytes_in
from tests.support.jobs import ENDLESS, after_another_epoch

SLACK = 300_000


@pytest.mark.full
def test_only_last_best_and_named_are_kept_and_deleting_gives_the_space_back(server, api):
    def used():
        return bytes_in(server.data_dir) - empty

    def refusal(path):
        return api.refusal("DELETE", path, status=409)

    api.delete(f"/models/{api.model({})['id']}")
    empty = bytes_in(server.data_dir)
    model, dataset = api.model(noisy_model(16_384)), api.dataset(npz(**blobs(64)))
    job = api.train(model, dataset, "y", epochs=1)
    named = api.patch(f"/checkpoints/{job['last_checkpoint_id']}", {"name": "first"})
    job = api.finish(api.post(f"/jobs/{job['id']}/resume", {"epochs": 12}))
    kept = {each["id"] for each in api.get("/checkpoints")["items"]}
    assert kept == {named["id"], job["last_checkpoint_id"], job["best_checkpoint_id"]}
    whole = 3 * named["size"]  # with Adam's two moments
    until(lambda: used() < len(kept) * whole + SLACK, "pruned checkpoints to free their space", 30)

    running = after_another_epoch(api, api.submit(model, dataset, "y", epochs=ENDLESS))
    follower = api.submit(model, dataset, "y", init_from={"checkpoint": job["last_checkpoint_id"]})
    api.post(f"/jobs/{follower['id']}/pause")
    paused = api.post(f"/jobs/{running['id']}/pause")
    assert f"job {paused['id']}, which is paused" in refusal(f"/checkpoints/{paused['last_checkpoint_id']}")
    for path in (f"/checkpoints/{job['last_checkpoint_id']}", f"/jobs/{job['id']}"):
        assert f"needed by jobs `{follower['id']}`" in refusal(path)
    for path in (f"/datasets/{dataset['id']}", f"/models/{model['id']}"):
        assert f"`{job['id']}`, `{paused['id']}`, `{follower['id']}`" in refusal(path)

    evaluation = api.evaluated(api.queue_evaluation(named["id"], dataset))
    for each in (follower, paused, job):
        api.delete(f"/jobs/{each['id']}")
    assert whole * 0.8 < used() < whole + SLACK
    assert f"checkpoints `{named['id']}`" in refusal(f"/models/{model['id']}")
    api.delete("/checkpoints/first")
    for path in (f"/datasets/{dataset['id']}", f"/models/{model['id']}"):
        assert f"evaluations `{evaluation['id']}`" in refusal(path)
    for path in (f"/evaluations/{evaluation['id']}", f"/datasets/{dataset['id']}", f"/models/{model['id']}"):
        api.delete(path)
    assert used() < 50_000

    values = np.random.default_rng(0).random((2000, 4000), np.float32)
    large = api.checkpoint(
        api.model(linear_model()), {"head.weight": values, "head.bias": values[:, 0].copy()}
    )
    with api.http.stream("GET", f"/checkpoints/{large['id']}/download"):
        api.delete(f"/checkpoints/{large['id']}")
        assert used() > values.nbytes
    until(lambda: used() < SLACK, "a download that was left to free its space", 30)
