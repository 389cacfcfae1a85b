"""Workers and scoring processes take their plans from those that ran before."""

import pytest

from tests.support.client import Client
from tests.support.data import assert_identical, blobs, chain, layer, npz
from tests.support.server import Server

MLP = chain(
    layer("x", "Input", shape=[6]),
    *(layer(f"fc{number}", "Linear", out_features=8) for number in range(8)),
    layer("norm", "BatchNorm1d"),
    layer("drop", "Dropout", p=0.2),
    layer("head", "Linear", out_features=3),
)


@pytest.mark.full
def test_a_new_server_makes_no_plan_again_and_gives_the_same_bits(tmp_path):
    rows, results, entries = blobs(64), [], []
    for name in ("first", "again"):
        env = {"LAYERSMITH_CACHE_DIR": str(tmp_path / "cache")}
        with Server(tmp_path / name, env=env, fresh=True) as server, Client(server.url) as api:
            job = api.train(api.model(MLP), api.dataset(npz(**rows)), "y", epochs=2, batch_size=16, seed=1)
            checkpoint = job["last_checkpoint_id"]
            predicted = api.predict(checkpoint, tensors={"x": rows["x"][:3].tolist()})["outputs"]
            results.append((api.weights(checkpoint), predicted))
        # An entry that is written again is a new file.
        entries.append({entry.name: entry.stat().st_ino for entry in tmp_path.glob("cache/plans/*")})
    assert len(entries[0]) >= 6  # a step, validation and the prediction, each with its kernels' names
    assert entries[1] == entries[0]
    assert_identical(results[1][0], results[0][0])
    assert results[1][1] == results[0][1]
