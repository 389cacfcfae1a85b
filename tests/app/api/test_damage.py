"""Bytes that rot in the database, and downloads that end early."""

import io
import sqlite3
from contextlib import closing

import httpx
import numpy as np
import pytest

DAMAGED = "`head.weight` are damaged"
LAST_CHUNK = """
    SELECT hash FROM tensor_chunks JOIN tensors ON id = tensor_id
    WHERE checkpoint_id = ? AND name = 'head.weight' ORDER BY position DESC LIMIT 1
"""


def damage(server, checkpoint_id):
    with closing(sqlite3.connect(server.data_dir / "layersmith.db", isolation_level=None)) as database:
        rot = f"UPDATE chunks SET data = zeroblob(length(data)) WHERE hash = ({LAST_CHUNK})"
        assert database.execute(rot, (checkpoint_id,)).rowcount == 1


def test_damaged_weights_are_refused_and_fixed_by_the_same_bytes(server, api, noisy, points):
    job = api.train(noisy, points, "y", epochs=1, seed=909)  # No other test's weights share its chunks.
    path = f"/checkpoints/{(checkpoint := job['last_checkpoint_id'])}"
    file, weights, rows = api.download(checkpoint), api.weights(checkpoint), {"rows": [{"x": [0] * 6}]}
    damage(server, checkpoint)

    downloads = [f"download?format={each}" for each in ("safetensors", "npz", "onnx", "pytorch")]
    for route in (*downloads, "parameters/head.weight", "summaries/head.weight"):
        assert DAMAGED in api.refusal("GET", f"{path}/{route}", status=409)
    assert DAMAGED in api.refusal("POST", f"{path}/predict", rows, 409)
    sound = np.load(io.BytesIO(api.http.get(f"{path}/parameters/fc.weight").content))
    np.testing.assert_array_equal(sound, weights["fc.weight"])

    api.checkpoint(noisy, weights)
    assert api.download(checkpoint) == file
    assert len(api.post(f"{path}/predict", rows)["predictions"]) == 1


@pytest.mark.full
def test_no_job_or_evaluation_starts_from_damaged_weights(server, api, noisy, points):
    job = api.train(noisy, points, "y", epochs=1, seed=910)
    path = f"/checkpoints/{(checkpoint := job['last_checkpoint_id'])}"
    weights = api.weights(checkpoint)
    damage(server, checkpoint)
    assert DAMAGED in api.refusal("POST", f"{path}/evaluate", {"dataset_id": points["id"]}, 409)
    assert DAMAGED in api.evaluated(api.queue_evaluation(checkpoint, points), "failed")["error"]
    follower = api.submit(noisy, points, "y", init_from={"checkpoint": checkpoint})
    for each in (follower, api.post(f"/jobs/{job['id']}/resume", {"epochs": 2})):
        assert DAMAGED in api.finish(each, "failed")["error"]
    api.checkpoint(noisy, weights)
    assert api.finish(api.post(f"/jobs/{job['id']}/resume"))["epoch"] == 2


def test_a_download_that_is_cut_short_does_not_look_whole(server, api, linear):
    values = np.random.default_rng(9).random((2000, 4000), np.float32)
    weights = {"head.weight": values, "head.bias": values[:, 0].copy()}
    checkpoint = api.checkpoint(linear, weights)["id"]
    with api.http.stream("GET", f"/checkpoints/{checkpoint}/download") as download:
        # A proxy that speaks HTTP/1.0 has only this to tell a whole reply by.
        assert int(download.headers["Content-Length"]) > values.nbytes
        damage(server, checkpoint)
        with pytest.raises(httpx.RemoteProtocolError):
            download.read()
    api.delete(f"/checkpoints/{checkpoint}")
