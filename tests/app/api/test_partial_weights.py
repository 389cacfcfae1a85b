"""Weights from elsewhere, put onto a model by name."""

import io

import numpy as np
import pytest
import safetensors.torch
import torch

from tests.support.data import chain, layer, npz

GRAPH = chain(
    layer("x", "Input", shape=[3]),
    layer("fc", "Linear", out_features=4),
    layer("norm", "BatchNorm1d"),
    layer("head", "Linear", out_features=2),
)
THEIRS = {
    "fc.weight": np.arange(12, dtype=np.float32).reshape(4, 3) / 8,
    "fc.bias": np.full(4, -0.5, np.float32),
    "head.weight": np.ones((7, 4), np.float32),
    "extra.weight": np.full(2, np.nan, np.float32),
}


@pytest.fixture(scope="module")
def model(api):
    return api.model(GRAPH)


def send(api, model, file, status, **form):
    return api.request(
        "POST", "/checkpoints", status, files={"file": file}, data={"model_id": model["id"], **form}
    )


def as_bfloat16(arrays):
    return "w", safetensors.torch.save({name: torch.tensor(each).bfloat16() for name, each in arrays.items()})


@pytest.mark.parametrize("file", [npz(**THEIRS), as_bfloat16(THEIRS)], ids=["npz", "bfloat16"])
def test_what_fits_is_loaded_and_the_rest_is_listed_and_starts_afresh(api, model, file):
    checkpoint = send(api, model, file, 201, strict=False)
    norm = [f"norm.{key}" for key in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked")]
    assert checkpoint["init_report"] == {
        "loaded": ["fc.weight", "fc.bias"],
        "missing": [*norm, "head.bias"],
        "unused": ["extra.weight"],
        "misshapen": ["head.weight"],
    }
    assert api.get(f"/checkpoints/{checkpoint['id']}") == checkpoint
    weights = api.weights(checkpoint["id"])
    for name in ("fc.weight", "fc.bias"):
        np.testing.assert_array_equal(weights[name], THEIRS[name], strict=True)
    assert (weights["norm.running_var"].tolist(), weights["head.weight"].shape) == ([1] * 4, (2, 4))
    (found,) = api.predict(checkpoint["id"], tensors={"x": [[1, 2, 3]]})["outputs"]["head"]
    expected = weights["head.weight"] @ (THEIRS["fc.weight"] @ [1, 2, 3] - 0.5) + weights["head.bias"]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_partial_fit_must_be_asked_for(api, model):
    error = send(api, model, npz(**THEIRS), 422)
    assert "`head.weight` is 7×4 where the model has 2×4" in error["detail"]
    assert "With `strict` off, 2 of its 9 tensors" in error["detail"]
    assert [each["code"] for each in error["problems"]] == ["partial_fit"]


@pytest.mark.parametrize(
    "more", [{}, {"norm.num_batches_tracked": np.array(3)}], ids=["nothing", "a counter"]
)
def test_no_match_at_all_is_an_error(api, model, more):
    before = api.get("/checkpoints", model_id=model["id"])["total"]
    file = npz(**{f"module.{name}": values for name, values in THEIRS.items()}, **more)
    detail = send(api, model, file, 422, strict=False)["detail"]
    assert detail.startswith("No weight in this file fits")
    assert "Not in the model: `module.fc.weight`" in detail
    assert api.get("/checkpoints", model_id=model["id"])["total"] == before


def test_the_two_lines_that_refuse_a_pickle_do_convert_it(api, model, tmp_path, monkeypatch):
    state, file = {name: torch.tensor(values) for name, values in THEIRS.items()}, io.BytesIO()
    torch.save(state, file)
    _, *lines = send(api, model, ("model.pt", file.getvalue()), 422, strict=False)["detail"].splitlines()
    assert len(lines) == 2
    monkeypatch.chdir(tmp_path)
    torch.save(state, "model.pt")
    exec("\n".join(lines), {})
    converted = ("model.safetensors", (tmp_path / "model.safetensors").read_bytes())
    assert send(api, model, converted, 201, strict=False)["init_report"]["loaded"] == ["fc.weight", "fc.bias"]
