"""A job finds the weights of layers that moved, and a model keeps the checkpoint that it starts from."""

import numpy as np

from engine.document.origins import tensor_renames
from tests.support.client import job_body
from tests.support.data import chain, layer, noisy_model

RATES = {"optimizer.lr": {"low": 0.001, "high": 0.1}}
STILL = {"epochs": 1, "optimizer": {"type": "SGD", "lr": 1e-12}}


def regrouped(frozen):
    """`fc` and `norm` are in a new block, `fc` has a new name, and the head has taken its old one."""
    _, fc, norm, *rest, head = noisy_model()["layers"]
    stem = [layer("x", "Input"), fc | {"name": "first", "origin": "fc"}, norm]
    use = layer("stem", "Stem") | {"origin": "", "frozen": frozen}
    graph = chain(layer("x", "Input"), use, *rest, head | {"name": "fc", "origin": "head"})
    return graph | {"blocks": {"Stem": {"layers": stem}}}


def test_weights_follow_their_layers_from_one_checkpoint_to_the_next(api, noisy, points):
    start = api.train(noisy, points, "y", epochs=1)["last_checkpoint_id"]
    model = api.model(regrouped(frozen=True))
    job = api.train(model, points, "y", init_from={"checkpoint": start}, frozen_must_load=True, **STILL)
    before, after = api.weights(start), api.weights(job["last_checkpoint_id"])
    np.testing.assert_array_equal(after["stem.first.weight"], before["fc.weight"])
    np.testing.assert_array_equal(after["stem.norm.running_var"], before["norm.running_var"])
    np.testing.assert_allclose(after["fc.weight"], before["head.weight"], atol=1e-8)
    assert api.get(f"/models/{model['id']}/start")["init_from"] == {"checkpoint": start, "strict": True}

    api.request("PUT", f"/models/{model['id']}", 200, json={"graph": noisy_model(), "version": 1})
    back = api.train(model, points, "y", init_from={"checkpoint": job["last_checkpoint_id"]}, **STILL)
    weights = api.weights(back["last_checkpoint_id"])
    np.testing.assert_allclose(weights["fc.weight"], before["fc.weight"], atol=1e-8)


def test_a_new_layer_under_a_freed_name_does_not_get_the_weights_that_left_it():
    origins = {"fc.weight": "fc.weight", "old.weight": "fc.weight"}
    assert tensor_renames(origins, {"fc.weight": "fc.weight"}, is_same_model=True) == {
        "fc.weight": "old.weight"
    }


def test_another_model_s_origins_do_not_override_names_that_agree():
    ours = {"body.weight": "body.weight", "linear1.weight": "linear1.weight"}
    assert tensor_renames(ours, {"body.weight": "linear1.weight"}, is_same_model=False) == {}


def test_frozen_weights_that_nothing_loads_are_refused_on_request(api, points):
    model = api.model(regrouped(frozen=True))
    sized = api.model(noisy_model() | {"args": {"outputs": 3, "x_shape": [6]}})
    part = api.checkpoint(sized, {"fc.bias": np.ones(16, np.float32)}, strict=False)
    for start in (None, {"checkpoint": part["id"], "strict": False}):
        body = job_body(model, points, "y", init_from=start, frozen_must_load=True)
        assert "No checkpoint loads the frozen weights `stem.first.weight`" in api.refusal(
            "POST", "/jobs", body
        )
    search = {"job": body, "space": RATES, "trials": 2}
    assert "would stay random" in api.refusal("POST", "/sweeps", search)


def test_a_model_keeps_its_start_and_an_imported_one_starts_from_its_own_weights(api):
    model = api.model(
        chain(layer("x", "Input", shape=[2]), layer("fc", "Linear", out_features=2, bias=False))
    )
    path = f"/models/{model['id']}/start"
    assert api.get(path) == {"init_from": None, "has_checkpoints": False}
    uploaded = api.checkpoint(model, {"fc.weight": np.eye(2, dtype=np.float32)}, name="kept-start")
    assert api.get(path) == {"init_from": None, "has_checkpoints": True}
    api.request("PUT", path, 200, json={"init_from": {"checkpoint": "kept-start"}})
    api.refusal("PUT", path, {"init_from": {"checkpoint": "no-such-start"}}, 404)
    assert api.get(path)["init_from"] == {"checkpoint": uploaded["id"], "strict": True}

    imported = api.create("/models/import", files={"file": ("a.safetensors", api.download(uploaded["id"]))})
    path = f"/models/{imported['model']['id']}/start"
    assert api.get(path)["init_from"] == {"checkpoint": imported["checkpoint"]["id"], "strict": False}
    api.request("PUT", path, 200, json={"init_from": None})
    assert api.get(path)["init_from"] is None
