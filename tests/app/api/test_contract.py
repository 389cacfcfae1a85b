"""The names and conventions that programs are written against. More may be added, but these must stay."""

import numpy as np
import pytest

from tests.support.client import job_body
from tests.support.data import blobs, chain, layer, linear_model, npz


def named_dataset(api):
    sizes = {"train": 5, "validation": 3, "test": 2}
    dataset = api.dataset(*(npz(f"{split}.npz", **blobs(rows)) for split, rows in sizes.items()), name="Mine")
    assert (dataset["name"], dataset["rows"], dataset["splits"]) == ("Mine", 10, sizes)
    return dataset


@pytest.mark.parametrize(
    "collection", [pytest.param("datasets", marks=pytest.mark.full), "jobs", "checkpoints"]
)
def test_a_collection_is_paged_and_never_reuses_an_id(api, linear, points, pet_job, collection):
    weights = {"head.weight": np.ones((3, 6), np.float32), "head.bias": np.ones(3, np.float32)}
    make = {
        "datasets": lambda: named_dataset(api),
        "jobs": lambda: api.post(f"/jobs/{api.submit(linear, points, 'y', epochs=10_000)['id']}/cancel"),
        "checkpoints": lambda: api.checkpoint(linear, weights),
    }[collection]
    newest, path = make()["id"], f"/{collection}"
    both, second = api.get(path, limit=2), api.get(path, limit=1, offset=1)
    assert set(both) == {"items", "total"}
    assert both["items"][0] == api.get(f"{path}/{newest}")
    assert second == {"items": both["items"][1:], "total": both["total"]}
    api.delete(f"{path}/{newest}")
    api.refusal("GET", f"{path}/{newest}", status=404)
    assert api.get(path)["total"] == both["total"] - 1
    assert make()["id"] > newest


def test_a_job_with_every_named_key(api, pets):
    dense = layer("body", "Linear", out_features="$width")
    graph = chain(layer("features", "Input"), dense, linear_model()["layers"][1]) | {"args": {"width": 2}}
    model, start = api.model(graph), np.full((8, 5), 0.5, np.float32)
    source = api.model(
        chain(layer("x", "Input", shape=[5]), layer("body", "Linear", out_features=8, bias=False))
    )
    backbone = api.checkpoint(source, {"body.weight": start}, name="my-backbone")
    data = {"task": "classification", "inputs": {"features": ["colour", "weight"]}, "validation": 0.1}
    asked = job_body(model, pets, "kind", data | {"normalize": True, "positive": "cat"}) | {
        "model_version": 1,
        "args": {"width": 8},
        "epochs": 3,
        "batch_size": 64,
        "seed": 0,
        "shuffle": True,
        "device": "auto",
        "replicas": 1,
        "optimizer": {"type": "Adam", "lr": 0.001},
        "loss": {"type": "CrossEntropyLoss", "weight": "balanced"},
        "monitor": "val_loss",
        "init_from": {"checkpoint": "my-backbone", "strict": False},
        "freeze": ["*", "!head"],
    }
    job = api.create("/jobs", asked)
    # The name was resolved as the job was submitted.
    api.patch(f"/checkpoints/{backbone['id']}", {"name": None})
    job = api.finish(job)
    ref = job["last_checkpoint_id"]
    assert job["backend"] in ("numpy", "cpu", "cuda")
    np.testing.assert_array_equal(api.weights(ref)["body.weight"], start)
    epochs = api.get(f"/jobs/{job['id']}/metrics")["epochs"]
    assert [each["epoch"] for each in epochs] == [1, 2, 3]
    assert all(each["seconds"] > 0 and {"loss", "val_loss", "val_accuracy"} < set(each) for each in epochs)

    rows = [{"colour": "red", "weight": 9}]
    for threshold, label, recall in ((1e-6, "cat", 1), (1 - 1e-6, "dog", 0)):
        assert api.predict(ref, rows=rows, threshold=threshold)["predictions"][0]["label"] == label
        result = api.evaluate(ref, pets, threshold=threshold)
        assert (result["checkpoint_id"], result["metrics"]["recall"]) == (ref, recall)


def test_a_report_has_the_named_fields(api):
    graph = chain(
        layer("x", "Input", shape=[3]),
        layer("norm", "BatchNorm1d"),
        layer("one", "Linear", out_features=1),
        layer("soft", "Softmax"),
        layer("bad", "Linear"),
    )
    report = api.post("/validate", {"graph": graph})
    norm, bad = report["layers"][1], report["layers"][-1]
    assert (norm["path"], norm["type"], norm["output_shapes"]) == ("norm", "BatchNorm1d", [[3]])
    assert [norm["parameters"][0][key] for key in ("name", "shape", "trainable")] == [
        "norm.weight",
        [3],
        True,
    ]
    assert (report["valid"], report["parameter_count"], bad["output_shapes"]) == (False, 6 + 4, None)
    problems = {each["layer"]: each for each in report["problems"]}
    assert {name: each["severity"] for name, each in problems.items()} == {"soft": "warning", "bad": "error"}
    assert set(problems["soft"]) == {"severity", "layer", "code", "message", "fixes"}
    assert set(problems["soft"]["fixes"][0]) == {"label", "patch"}
