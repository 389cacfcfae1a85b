"""What a submitted job is filled in with, and what is refused before anything is queued."""

import pytest

from tests.support.client import job_body
from tests.support.data import blobs, chain, layer, linear_model, npz


def test_three_keys_are_enough_and_the_reply_fills_in_the_rest(api, linear, pets):
    job = api.create(
        "/jobs", {"model_id": linear["id"], "data": {"dataset_id": pets["id"], "target": "kind"}}
    )
    expected = {
        "model_version": 1,
        "args": {},
        "epochs": 10,
        "batch_size": 64,
        "seed": 0,
        "shuffle": True,
        "length_buckets": True,
        "calibrate": True,
        "device": "auto",
        "replicas": 1,
        "monitor": "val_loss",
        "init_from": None,
        "schedule": None,
        "clipping": None,
        "early_stopping": None,
        "freeze": [],
        "stopped_early": False,
        "status": "queued",
        "error": None,
        "epoch": 0,
        "step": 0,
        "steps_per_epoch": 1,
        "last_checkpoint_id": None,
    }
    assert {key: job[key] for key in expected} == expected
    assert job["data"] == {
        "dataset_id": pets["id"],
        "target": "kind",
        "task": "classification",
        "inputs": {"x": ["colour", "weight", "age"]},
        "exclude": [],
        "validation": 0.1,
        "normalize": True,
        "preprocess": {},
        "characters": None,
        "positive": "dog",
    } | dict.fromkeys(
        ["targets", "threshold", "group", "time", "series", "window", "horizon", "season", "known"]
    )
    assert (job["optimizer"]["type"], job["optimizer"]["lr"], job["optimizer"]["eps"]) == ("Adam", 1e-3, 1e-8)
    assert job["loss"]["type"] == "CrossEntropyLoss"
    done = api.finish(job)
    assert (done["epoch"], done["step"], done["worker_pid"]) == (10, 10, None)
    assert done["samples_per_second"] > 0
    assert api.get("/jobs", model_id=linear["id"], limit=1)["items"] == [done]


@pytest.mark.parametrize(
    ("data", "settings", "cause"),
    [
        ({}, {"epoch": 3}, "`epoch` is not a known key. Did you mean `epochs`?"),
        ({"validaton": 0}, {}, "Did you mean `validation`?"),
        ({}, {"epochs": 0}, "`epochs` should be greater than or equal to 1"),
        ({}, {"epochs": "3"}, "`epochs` should be a valid integer"),
        ({}, {"batch_size": True}, "`batch_size` should be a valid integer"),
        ({}, {"freeze": ["nrom"]}, "Did you mean `norm`?"),
        ({}, {"freeze": ["*"]}, "nothing to learn"),
        ({}, {"schedule": {"type": "StepLR"}}, "step_size"),
        ({}, {"schedule": {"type": "CosineAnnealing"}}, "Did you mean `CosineAnnealingLR`?"),
        ({}, {"schedule": {"type": "OneCycleLR"}, "optimizer": {"type": "Adagrad"}}, "cycle_momentum"),
        ({}, {"clipping": {}}, "max_norm"),
        ({}, {"early_stopping": {"patiense": 2}}, "Did you mean `patience`?"),
        ({"target": "colour"}, {"loss": {"type": "BCEWithLogitsLoss"}}, "`colour` has 3"),
        ({}, {"replicas": 0}, "replicas"),
        ({}, {"replicas": 2, "batch_size": 3}, "every replica's share"),
        ({"group": "aeg"}, {}, "Did you mean `age`?"),
        ({"task": "forecasting"}, {}, "the type of `kind` is category"),
        ({"target": "kinds"}, {}, "no column `kinds`. Did you mean `kind`?"),
        ({"target": 3}, {}, "`data.target` should be a valid string"),
        ({"exclude": ["wieght"]}, {}, "Did you mean `weight`?"),
        ({"exclude": ["colour", "weight", "age"]}, {}, "No column is left"),
        ({"inputs": {"xx": ["age"]}}, {}, "`xx`, which is no Input"),
        ({"inputs": {}}, {}, "no columns for the Input `x`"),
        ({"inputs": {"x": ["age", "kind"]}}, {}, "`kind` is the target"),
        ({"task": "regression"}, {}, "Only numbers can be estimated"),
        ({"validation": 0.999}, {}, "none to train on"),
        ({}, {"optimizer": {"type": "Adma"}}, "Adam"),
        ({}, {"optimizer": {"type": "SGD", "momentun": 0.9}}, "momentum"),
        ({}, {"optimizer": {"lr": -1}}, "lr"),
        ({}, {"loss": {"type": "MSELoss"}}, "does not suit classification"),
        ({}, {"loss": {"weight": [1, 2, 3]}}, "weight"),
        ({}, {"monitor": "val_acuracy"}, "Did you mean `val_accuracy`?"),
        ({}, {"device": "tpu"}, "tpu"),
        ({}, {"device": "cuda:99"}, "cuda:99"),
        ({}, {"args": {"widht": 3}}, "widht"),
        ({}, {"batch_size": 1}, "norm"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_job_that_could_not_train_is_refused_and_stores_nothing(api, noisy, pets, data, settings, cause):
    before = api.get("/jobs")["total"]
    error = api.request("POST", "/jobs", 422, json=job_body(noisy, pets, "kind", data, **settings))
    assert cause in error["detail"]
    assert cause in error["problems"][0]["message"]
    assert api.get("/jobs")["total"] == before


def test_what_does_not_exist_is_a_404(api, linear, pets):
    for body in (
        job_body({"id": 999_999}, pets, "kind"),
        job_body(linear, {"id": 999_999}, "kind"),
        job_body(linear, pets, "kind", model_version=999_999),
        job_body(linear, pets, "kind", init_from={"checkpoint": 999_999}),
    ):
        assert "999999" in api.refusal("POST", "/jobs", body, 404)


@pytest.mark.parametrize(
    ("graph", "faulty"),
    [
        (chain(layer("x", "Input"), layer("head", "Linear", out_features=5)), "head"),
        (chain(layer("x", "Input"), layer("conv", "Conv2d", out_channels=2, kernel_size=3)), "conv"),
        (linear_model([99]), "x"),
        (chain(), None),
    ],
)
def test_a_model_that_does_not_suit_the_data_is_refused_with_its_problems(api, pets, graph, faulty):
    error = api.request("POST", "/jobs", 422, json=job_body(api.model(graph), pets, "kind"))
    assert error["problems"][0]["layer"] == faulty


def test_a_job_keeps_its_version_and_args_whatever_is_edited_later(api, pets):
    graph = chain(
        layer("x", "Input"), layer("fc", "Linear", out_features="$width"), linear_model()["layers"][1]
    )
    model = api.model(graph | {"args": {"width": 4}})
    api.request("PUT", f"/models/{model['id']}", 200, json={"graph": chain(), "version": 1})
    job = api.train(model, pets, "kind", model_version=1, args={"width": 7}, epochs=1)
    assert api.weights(job["last_checkpoint_id"])["fc.weight"].shape == (7, 6)
    reply = api.predict(job["last_checkpoint_id"], rows=[{"colour": "red", "weight": 4, "age": 1}])
    assert reply["predictions"][0]["label"] in ("cat", "dog")


def test_each_input_takes_its_own_columns(api):
    arrays = blobs(30)
    dataset = api.dataset(npz(a=arrays["x"], b=arrays["x"][:, ::-1], y=arrays["y"]))
    both = layer("sum", "Add") | {"inputs": ["p", "q"]}
    model = api.model(chain(layer("p", "Input"), layer("q", "Input"), both, linear_model()["layers"][1]))
    assert "`data.inputs`" in api.refusal("POST", "/jobs", job_body(model, dataset, "y"))
    job = api.train(model, dataset, "y", {"inputs": {"p": "a", "q": ["b"]}, "normalize": False}, epochs=1)
    assert job["data"]["inputs"] == {"p": ["a"], "q": ["b"]}
    reply = api.predict(job["last_checkpoint_id"], rows=[{"a": [1] * 6, "b": [2] * 6}], layers=["p", "sum"])
    assert reply["activations"] == {"p": [[1] * 6], "sum": [[3] * 6]}
