"""A variant's scores are those of the downloaded file, on rows that the checkpoint never learnt from."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, log_loss

from tests.app.exporting.raw_files import RawFile
from tests.app.exporting.test_downloads import csv_file
from tests.support.data import chain, layer

WIDE = chain(
    layer("x", "Input"),
    layer("a", "Linear", out_features=128),
    layer("relu", "ReLU"),
    layer("b", "Linear", out_features=128),
    layer("head", "Linear", out_features="$outputs"),
)
INPUTS = {"inputs": {"x": ["size", "network/head", "shop"]}}


def sales(count, seed):
    random = np.random.default_rng(seed)
    return [
        {
            "size": round(size, 5),
            "network/head": "abc"[n % 3],
            "shop": f"shop {random.integers(150)}",
            "sold": "yes" if size + noise > 0 else "no",
            "price": round(3 * size + noise, 5),
        }
        for n, (size, noise) in enumerate(random.normal(size=(count, 2)).tolist())
    ]


OLD, NEW = sales(600, 0), sales(200, 1)


@pytest.fixture(scope="module")
def old(api):
    return api.dataset(csv_file(OLD))


@pytest.fixture(scope="module")
def new(api):
    return api.dataset(csv_file(NEW))


def trained(api, dataset, target, **settings):
    return api.train(api.model(WIDE), dataset, target, INPUTS, epochs=2, **settings)["last_checkpoint_id"]


def why_no_file(api, ref):
    return api.refusal("GET", f"/checkpoints/{ref}/download", status=409, params={"format": "onnx-int8"})


def test_the_downloaded_file_has_the_scores_and_a_new_threshold_withdraws_it(api, old, new):
    trained_id = trained(api, old, "sold")
    file = {"file": ("model.safetensors", api.download(trained_id))}
    ref = api.create("/models/import", files=file)["checkpoint"]["id"]
    path = f"/checkpoints/{ref}/int8"
    assert (api.get(path)["status"], api.get(path)["error"]) == ("absent", None)
    assert "has not been made and scored" in why_no_file(api, ref)
    assert "Send the `dataset_id`" in api.refusal("POST", path)
    assert "`split`" in api.refusal("POST", path, {"dataset_id": old["id"], "split": "train"})

    api.request("PUT", f"/checkpoints/{ref}/threshold", 200, json={"threshold": 0.3})
    mixed = api.dataset(csv_file(OLD + NEW))
    variant = api.quantized(ref, dataset_id=new["id"])
    found, truth, labels = variant["comparison"], [row["sold"] for row in NEW], []
    for name, key, kind in (("int8", "value", "onnx-int8"), ("original", "against", "onnx-raw")):
        outputs = RawFile(content := api.download(ref, format=kind)).run(NEW)
        labels.append(outputs["label"])
        assert found[name]["size"] == len(content)
        assert found[name]["rows_per_second"] > 0
        assert found["metrics"]["accuracy"][key] == pytest.approx(accuracy_score(truth, outputs["label"]))
        assert found["metrics"]["log_loss"][key] == pytest.approx(
            log_loss(truth, outputs["probabilities"]), abs=2e-6
        )
    assert found["metrics"]["log_loss"]["difference"] != 0
    assert (found["rows"], found["agreement"]) == (len(NEW), np.mean(labels[0] == labels[1]))
    assert found["int8"]["size"] < 0.5 * found["original"]["size"]
    assert api.post(path) == variant
    assert api.weights(ref).keys() == api.weights(trained_id).keys()

    api.request("PUT", f"/checkpoints/{ref}/threshold", 200, json={"threshold": 0.6})
    assert api.get(path)["status"] == "absent"
    assert "was scored at another threshold" in why_no_file(api, ref)
    again = api.quantized(ref, dataset_id=mixed["id"])["comparison"]
    evaluation = api.evaluate(ref, mixed)
    assert len(NEW) < again["rows"] == evaluation["rows"] < len(OLD)
    assert again["metrics"]["recall"]["against"] == evaluation["metrics"]["recall"]
    api.delete(f"/datasets/{mixed['id']}")
    outputs = RawFile(api.download(ref, format="onnx-int8")).run(NEW)
    assert ((outputs["label"] == "yes") == (outputs["probabilities"][:, 1] >= 0.6)).all()
    api.delete(path)
    assert "has not been made" in why_no_file(api, ref)


def test_an_ensemble_is_scored_out_of_fold(api, old):
    ref = trained(api, old, "price", folds=3)
    found, own = api.quantized(ref)["comparison"], api.get(f"/checkpoints/{ref}")["metrics"]
    assert found["rows"] == len(OLD)
    assert any("out-of-fold" in each for each in found["warnings"])
    assert found["metrics"]["rmse"]["against"] == pytest.approx(own["val_rmse"], rel=1e-5)
    assert found["metrics"]["rmse"]["value"] == pytest.approx(own["val_rmse"], rel=0.01)
    assert found["agreement"] > 0.9
    ours, theirs = (RawFile(api.download(ref, format=each)).run(NEW) for each in ("onnx-int8", "onnx-raw"))
    assert ours.keys() == theirs.keys()
    assert 0 < (ours["value"] - theirs["value"]).std() < 0.03 * theirs["value"].std()


def test_what_cannot_be_scored_is_refused_at_once(api, old):
    ref = api.train(api.model(WIDE), old, "sold", INPUTS | {"validation": 0}, epochs=1)["last_checkpoint_id"]
    assert "held out no rows" in api.refusal("POST", f"/checkpoints/{ref}/int8")
    assert "no dataset" in api.refusal("POST", f"/checkpoints/{ref}/int8", {"dataset_id": 10**6}, 404)
    model = api.model(
        chain(layer("x", "Input", shape=[2]), layer("fc", "Linear", out_features=2, bias=False))
    )
    bare = api.checkpoint(model, {"fc.weight": np.ones((2, 2), np.float32)})["id"]
    assert "without preprocessing" in api.refusal("POST", f"/checkpoints/{bare}/int8")
