"""Templates through a real job, and the kinds of data that they need. `test_forecasts` has the forecaster."""

import numpy as np
import pytest
import torch

from engine.document import setup
from engine.document.catalogue import TEMPLATES
from tests.support.client import job_body
from tests.support.data import assert_within, chain, layer, npz
from tests.support.sweeping import sampled

ROWS = 20
RANDOM = np.random.default_rng(0)
CLASSES = np.arange(ROWS) % 3
IMAGES = RANDOM.integers(0, 256, (ROWS, 3, 12, 12), np.uint8)
TOKENS = RANDOM.integers(0, 30, (ROWS, 7), np.int16)
VECTORS = RANDOM.normal(size=(ROWS, 5))
SERIES = {"series": RANDOM.normal(size=(ROWS, 9, 2)), "y": VECTORS[:, :3]}
ARRAYS = {
    "table-resnet": {"numbers": VECTORS, "categories": TOKENS, "y": CLASSES},
    "table-periodic": {"numbers": VECTORS, "y": CLASSES},
    "table-mlp": {"features": VECTORS, "y": CLASSES},
    "autoencoder": {"features": VECTORS, "y": VECTORS},
    "vae": {"features": VECTORS, "y": VECTORS},
    "contrastive": {"features": VECTORS, "y": CLASSES},
    "lstm-forecaster": SERIES,
    "temporal-cnn": SERIES,
    "siamese": {"left": IMAGES, "right": IMAGES[::-1] // 2, "y": CLASSES % 2},
    "u-net": {"image": IMAGES, "y": IMAGES[:, 0] % 2},
    "picture-and-table": {"image": IMAGES, "features": VECTORS, "y": CLASSES},
    "audio-cnn": {"audio": IMAGES[:, :1], "y": CLASSES},
    "audio-and-table": {"audio": IMAGES[:, :1], "features": VECTORS, "y": CLASSES},
    **{
        name: {"image": IMAGES, "y": CLASSES}
        for name in ("small-cnn", "photo-cnn", "resnet-20", "resnet-18", "mobilenet", "vision-transformer")
    },
    **{name: {"tokens": TOKENS, "y": CLASSES} for name in ("text-average", "text-cnn", "text-transformer")},
}
SLOW = (
    "audio-cnn",
    "audio-and-table",
    "resnet-18",
    "resnet-20",
    "mobilenet",
    "photo-cnn",
    "picture-and-table",
    "u-net",
    "vision-transformer",
)


@pytest.fixture(scope="module")
def template(api):
    graphs = {each["name"]: each["graph"] for each in api.get("/templates")["items"]}
    return lambda name: api.model(graphs[name])


@pytest.fixture(scope="module")
def text_job(api, template):
    held_out = np.full((2, 7), 41)
    dataset = api.dataset(npz(tokens_train=TOKENS, y_train=CLASSES, tokens_test=held_out, y_test=CLASSES[:2]))
    return api.train(template("text-average"), dataset, "y", epochs=1)


@pytest.mark.parametrize(
    "name",
    [
        sampled(name, quick=name not in SLOW)
        for name in TEMPLATES
        if name not in ("forecaster", "gpt", "detector")
    ],
)
def test_a_template_trains_predicts_and_comes_back_from_its_download(api, template, name):
    inputs = {key: values[:2].tolist() for key, values in ARRAYS[name].items() if key != "y"}
    model, dataset = template(name), api.dataset(npz(**ARRAYS[name]))
    job = api.train(
        model, dataset, "y", {"inputs": {key: key for key in inputs}, "normalize": False}, epochs=1
    )
    assert [each for each in job["warnings"] if "`y`" not in each] == []
    ref, paths = job["last_checkpoint_id"], [each["path"] for each in model["report"]["layers"]]
    paths = [path for path in paths if path not in setup(model["graph"]).network.loss_wiring]
    rows = [{key: values[row] for key, values in inputs.items()} for row in range(2)]
    from_rows = api.predict(ref, rows=rows, layers=paths)
    assert set(from_rows["activations"]) == set(paths)
    outputs = api.predict(ref, tensors=inputs)["outputs"]
    assert_within(outputs[paths[-1]], from_rows["activations"][paths[-1]], 1e-5)
    copy = api.create("/models/import", files={"file": ("model.safetensors", api.download(ref))})
    assert copy["model"]["graph"] == model["graph"]
    assert api.predict(copy["checkpoint"]["id"], rows=rows, layers=paths) == from_rows | {
        "checkpoint_id": copy["checkpoint"]["id"]
    }


TABLE = ("t.csv", ("x,y\n" + "".join(f"{n},{n * 1.5}\n" for n in range(ROWS))).encode())


@pytest.mark.parametrize(
    ("name", "file", "data", "cause"),
    [
        ("u-net", npz(image=IMAGES, y=CLASSES), {}, "it needs a column of masks"),
        ("u-net", npz(image=IMAGES, y=CLASSES), {"task": "segmentation"}, "Segmentation needs masks"),
        ("autoencoder", npz(y=VECTORS), {}, "set the `task` to `reconstruction`"),
        ("autoencoder", npz(y=VECTORS), {"inputs": {"features": "y"}}, "`y` is the target"),
        ("autoencoder", npz(y=VECTORS), {"task": "reconstruction"}, "takes no `target`"),
        ("text-cnn", npz(x=VECTORS, y=CLASSES), {}, "must hold whole numbers"),
        ("text-cnn", npz(x=TOKENS - 30, y=CLASSES), {}, "The tokens in `x` must run from 0"),
        ("lstm-forecaster", TABLE, {}, "set `data.task` to `forecasting`"),
        ("temporal-cnn", TABLE, {}, "set `data.task` to `forecasting`"),
        ("siamese", npz(**ARRAYS["siamese"]), {}, "which columns feed each of `left`, `right`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_data_that_a_template_cannot_learn_from_is_refused_plainly(api, template, name, file, data, cause):
    assert cause in api.refusal("POST", "/jobs", job_body(template(name), api.dataset(file), "y", data))


def test_tokens_are_looked_up_unscaled_in_a_vocabulary_of_the_whole_dataset(api, text_job):
    ref = text_job["last_checkpoint_id"]
    weights = {name: torch.tensor(values) for name, values in api.weights(ref).items()}
    assert weights["embed.weight"].shape == (42, 128)
    result = api.predict(ref, rows=[{"tokens": [3, 41, 5, 0, 0, 0, 0]}], layers=["tokens", "head"])
    assert result["activations"]["tokens"] == [[3, 41, 5, 0, 0, 0, 0]]
    logits = weights["head.weight"] @ weights["embed.weight"][[3, 41, 5]].mean(0) + weights["head.bias"]
    assert_within(result["activations"]["head"][0], logits, 1e-5)
    assert api.evaluate(ref, {"id": text_job["data"]["dataset_id"]})["rows"] == 2


@pytest.mark.parametrize(
    ("token", "cause"), [(42, "0 to 41"), (-1, "0 to 41"), (1.5, "whole"), (1e30, "whole")]
)
def test_a_stray_token_is_refused(api, text_job, token, cause):
    path, tokens = f"/checkpoints/{text_job['last_checkpoint_id']}/predict", [token] * 7
    for body in ({"rows": [{"tokens": tokens}]}, {"tensors": {"tokens": [tokens]}}):
        assert cause in api.refusal("POST", path, body)


def test_a_later_job_keeps_the_vocabulary_that_it_starts_from(api, text_job):
    start, dataset = (
        {"checkpoint": text_job["last_checkpoint_id"]},
        api.dataset(npz(tokens=TOKENS, y=CLASSES)),
    )
    job = api.train({"id": text_job["model_id"]}, dataset, "y", epochs=1, init_from=start)
    assert api.weights(job["last_checkpoint_id"])["embed.weight"].shape == (42, 128)


def test_bare_weights_give_the_vocabulary_and_the_classes(api, template, text_job):
    ref = api.checkpoint(template("text-average"), api.weights(text_job["last_checkpoint_id"]))["id"]
    assert np.shape(api.predict(ref, tensors={"tokens": [[41] * 32]})["outputs"]["head"]) == (1, 3)


def test_twins_are_scaled_alike(api, template):
    inputs, dataset = {"left": "left", "right": "right"}, api.dataset(npz(**ARRAYS["siamese"]))
    ref = api.train(template("siamese"), dataset, "y", {"inputs": inputs}, epochs=1)["last_checkpoint_id"]
    result = api.predict(ref, rows=[dict.fromkeys(inputs, IMAGES[0].tolist())], layers=["distance"])
    assert_within(result["activations"]["distance"], np.zeros((1, 64)), 0)


@pytest.mark.parametrize(("share", "sizes"), [({}, {"a": 3, "b": ROWS}), ({"share": "a"}, {"a": ROWS})])
def test_id_columns_have_a_vocabulary_each_unless_they_share(api, share, sizes):
    embedding = {"num_embeddings": "$vocabulary", "embedding_dim": 4}
    graph = chain(
        layer("user", "Input", dtype="int64"),
        layer("a", "Embedding", **embedding),
        layer("item", "Input", dtype="int64"),
        layer("b", "Embedding", **embedding) | share,
        layer("both", "Multiply") | {"inputs": ["a", "b"]},
        layer("flat", "Flatten"),
        layer("head", "Linear", out_features="$outputs"),
    )
    dataset = api.dataset(npz(user=CLASSES, item=np.arange(ROWS), y=VECTORS[:, 0]))
    job = api.train(api.model(graph), dataset, "y", {"inputs": {"user": "user", "item": "item"}}, epochs=1)
    weights = api.weights(job["last_checkpoint_id"])
    assert {name[0]: len(values) for name, values in weights.items() if "head" not in name} == sizes
    assert api.predict(job["last_checkpoint_id"], rows=[{"user": 2, "item": 7}])["predictions"][0]["value"]
    body = {"rows": [{"user": None, "item": 7}]}
    assert "`user`" in api.refusal("POST", f"/checkpoints/{job['last_checkpoint_id']}/predict", body)


@pytest.mark.parametrize("dtype", ["int64", "float64"])
def test_other_types_may_pass_through_a_model_but_not_end_a_trained_one(api, points, dtype):
    layers = [layer("x", "Input"), layer("fc", "Linear", out_features=3), layer("cast", "Cast", dtype=dtype)]
    assert f"gives {dtype}" in api.refusal("POST", "/jobs", job_body(api.model(chain(*layers)), points, "y"))
    model = api.model(chain(*layers, layer("back", "Cast", dtype="float32")))
    ref = api.train(model, points, "y", epochs=1)["last_checkpoint_id"]
    seen = api.predict(ref, tensors={"x": [[9.0] * 6]}, layers=["fc", "cast"])["activations"]
    assert seen["cast"] == np.array(seen["fc"]).astype(dtype).tolist()


def test_several_outputs_predict_and_train_only_by_name(api, points):
    layers = layer("x", "Input", shape=[6]), layer("fc", "Linear", out_features=3, bias=False)
    model = api.model(chain(*layers, layer("cut", "Split", sizes=[1, 2])) | {"outputs": ["cut", "cut:1"]})
    assert "`data.targets`" in api.refusal("POST", "/jobs", job_body(model, points, "y"))
    ref = api.checkpoint(model, {"fc.weight": np.eye(3, 6, dtype=np.float32)})["id"]
    assert api.predict(ref, tensors={"x": [[1, 2, 3, 4, 5, 6]]})["outputs"] == {
        "cut": [[1]],
        "cut:1": [[2, 3]],
    }
