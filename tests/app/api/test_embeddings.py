import io

import duckdb
import numpy as np
import pytest

from app.inference.embedding_files import WRITERS
from tests.app.conftest import PETS
from tests.support.data import chain, layer

ROWS = [{"colour": "red", "weight": 4, "age": 0}, {"colour": "grey", "weight": 13.5, "age": 1}]


@pytest.fixture(scope="module")
def checkpoint(pet_job):
    return pet_job["best_checkpoint_id"]


def test_the_head_makes_the_prediction_of_the_embedding(api, checkpoint):
    found, weights = api.post(f"/checkpoints/{checkpoint}/embed", {"rows": ROWS}), api.weights(checkpoint)
    logits = api.predict(checkpoint, rows=ROWS, layers=["head"])["activations"]["head"]
    assert found["layer"] == "relu"
    assert np.allclose(
        found["embeddings"] @ weights["head.weight"].T + weights["head.bias"], logits, atol=1e-5
    )


def test_a_file_comes_back_as_json_parquet_or_npy(api, checkpoint, tmp_path):
    def sent(**form):
        return api.http.post(
            f"/checkpoints/{checkpoint}/embed", files={"file": ("pets.csv", PETS)}, data=form
        )

    expected = sent(layer="fc").json()["embeddings"]
    assert np.allclose(
        expected[:2], api.predict(checkpoint, rows=ROWS, layers=["fc"])["activations"]["fc"], atol=1e-5
    )
    assert np.load(io.BytesIO(sent(layer="fc", format="npy").content)).tolist() == expected
    (path := tmp_path / "pets.parquet").write_bytes(sent(layer="fc", download=True).content)
    with duckdb.connect() as database:
        found = database.execute("SELECT row, line, embedding FROM read_parquet(?)", [str(path)]).fetchall()
    assert found == [(row, row + 2, vector) for row, vector in enumerate(expected)]
    assert "no layer `f`" in sent(layer="f").json()["detail"]


def test_weights_with_no_head_give_their_pooled_output(api):
    graph = chain(
        layer("x", "Input", shape=[3, 2]),
        layer("fc", "Linear", out_features=2),
        layer("pool", "Mean", axis=0),
    )
    weights = {"fc.weight": 2 * np.eye(2, dtype="f4"), "fc.bias": np.ones(2, "f4")}
    path = f"/checkpoints/{api.checkpoint(api.model(graph), weights)['id']}/embed"
    body = {"tensors": {"x": [[[0, 1], [2, 3], [4, 5]]]}}
    found = api.post(path, body)
    assert (found["layer"], found["embeddings"]) == ("pool", [[5, 7]])
    assert api.post(path, body | {"layer": "fc"})["embeddings"] == [[1, 3, 5, 7, 9, 11]]


def test_an_ensembles_members_lie_end_to_end_and_an_activation_is_part_of_the_head(api, pets):
    graph = chain(
        layer("x", "Input"),
        layer("fc", "Linear", out_features=3),
        layer("head", "Linear", out_features="$outputs"),
        layer("squash", "Tanh"),
    )
    ensemble = api.train(api.model(graph), pets, "kind", epochs=1, folds=2)["best_checkpoint_id"]
    found = np.array(api.post(f"/checkpoints/{ensemble}/embed", {"rows": ROWS})["embeddings"])
    assert np.allclose(found[:, :3], api.predict(ensemble, rows=ROWS, layers=["fc"])["activations"]["fc"])
    assert found.shape == (2, 6)
    assert not np.allclose(found[:, :3], found[:, 3:])


def test_parquet_keeps_the_order_of_many_blocks(tmp_path):
    vectors = np.arange(60, dtype="f4").reshape(30, 2)
    names = np.array([f"{n}é.png" for n in range(30)], object)
    WRITERS["parquet"][0](tmp_path / "out", vectors.shape, np.split(vectors, 15), {"file": names})
    with duckdb.connect() as database:
        found = database.execute("FROM read_parquet(?)", [str(tmp_path / "out")]).fetchall()
    assert found == list(zip(range(30), names, vectors.tolist(), strict=True))
