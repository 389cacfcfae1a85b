"""Reports over HTTP: their costs, and the fixes and warnings that data brings out."""

import jsonpatch
import numpy as np
import pytest

from tests.support.client import job_body
from tests.support.data import chain, layer, npz

X, HEAD = layer("x", "Input"), layer("head", "Linear", out_features="$outputs")
CONV, FLAT = layer("conv", "Conv2d", out_channels=4, kernel_size=3), layer("flat", "Flatten")
EMBED = layer("embed", "Embedding", num_embeddings="$vocabulary", embedding_dim=4)
ONE_UNIT = layer("head", "Linear", out_features=1)


@pytest.fixture(scope="module")
def mixed(api):
    random, rows = np.random.default_rng(0), np.arange(12)
    arrays = {"vector": random.normal(size=(12, 6)), "image": random.normal(size=(12, 2, 8, 8))}
    targets = {"three": rows % 3, "two": rows % 2, "amount": rows * 1.5}
    return api.dataset(npz(**arrays, tokens=random.integers(0, 9, (12, 5)), **targets))


def test_costs_follow_args_and_batch_size(api, mixed):
    graph = chain(layer("x", "Input", shape=[6]), layer("fc", "Linear", out_features="$width")) | {
        "args": {"width": 50}
    }
    body = {"graph": graph, "args": {"width": 3}, "batch_size": 10}
    report = api.post("/validate", body)
    assert [(each["multiply_adds"], each["activation_bytes"]) for each in report["layers"]][1] == (18, 12)
    assert (report["multiply_adds"], report["batch_size"]) == (18, 10)
    assert report["training_bytes"] == 16 * 21 + 10 * report["activation_bytes"]
    data = {"dataset_id": mixed["id"], "target": "three", "inputs": {"x": "vector"}}
    assert api.post("/validate", body | {"data": data}) == report


@pytest.mark.parametrize(
    ("layers", "column", "target", "code"),
    [
        ([X, layer("head", "Linear", out_features=7)], "vector", "three", "output_mismatch"),
        ([X, layer("head", "Linear", out_features=7)], "vector", "two", "output_mismatch"),
        ([X, layer("head", "Linear", out_features=7)], "vector", "amount", "output_mismatch"),
        ([X, CONV], "image", "three", "output_mismatch"),
        ([X, CONV, HEAD], "image", "three", "missing_flatten"),
        ([X, CONV, ONE_UNIT], "image", "two", "missing_flatten"),
        ([X, layer("lstm", "LSTM", hidden_size=4), HEAD], "image", "three", "shape"),
        ([layer("x", "Input", shape=[9]), HEAD], "vector", "three", "input_mismatch"),
        (
            [X, layer("conv", "Conv2d", out_channels=4, kernel_size=9), FLAT, HEAD],
            "image",
            "three",
            "shape",
        ),
        ([X, EMBED, FLAT, HEAD], "tokens", "three", "dtype"),
        ([X, HEAD, layer("end", "Softmax")], "vector", "three", "squashed_logits"),
        ([X, ONE_UNIT, layer("end", "Sigmoid")], "vector", "two", "squashed_logits"),
        ([X, ONE_UNIT, layer("end", "Softmax")], "vector", "two", "softmax_of_one"),
        ([X, HEAD, layer("end", "ReLU")], "vector", "amount", "bounded_output"),
    ],
)
def test_each_fix_removes_its_problem_and_only_errors_block_a_job(api, mixed, layers, column, target, code):
    graph, data = chain(*layers), {"dataset_id": mixed["id"], "target": target, "inputs": {"x": column}}
    (problem,) = api.post("/validate", {"graph": graph, "data": data})["problems"]
    assert problem["code"] == code
    assert problem["fixes"]
    for fix in problem["fixes"]:
        fixed = jsonpatch.apply_patch(graph, fix["patch"])
        assert api.post("/validate", {"graph": fixed, "data": data})["problems"] == [], fix["label"]
    body = job_body(api.model(graph), mixed, target, data, epochs=1)
    if problem["severity"] == "error":
        assert api.request("POST", "/jobs", 422, json=body)["problems"] == [problem]
    else:
        assert problem["message"] in api.finish(api.create("/jobs", body))["warnings"]
