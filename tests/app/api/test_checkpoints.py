import io
import json
from urllib.parse import quote

import numpy as np
import pytest
import safetensors.numpy
import torch

from tests.support.client import job_body
from tests.support.data import assert_identical, chain, layer, linear_model, npz

GRAPH = chain(layer("x", "Input", shape=[3]), layer("fc", "Linear", out_features=2))
WEIGHTS = {"fc.weight": np.arange(6, dtype=np.float32).reshape(2, 3), "fc.bias": np.ones(2, np.float32)}


@pytest.fixture(scope="module")
def model(api):
    return api.model(GRAPH)


def as_file(weights, metadata=None):
    return "weights.safetensors", safetensors.numpy.save(weights, metadata)


def metadata_of(download):
    return json.loads(download[8 : 8 + int.from_bytes(download[:8], "little")])["__metadata__"]


def pickled():
    file = io.BytesIO()
    torch.save(torch.nn.Linear(3, 2).state_dict(), file)
    return "model.pt", file.getvalue()


def test_what_is_uploaded_comes_back_in_every_form(api, model):
    checkpoint = api.checkpoint(model, WEIGHTS)
    ref = checkpoint["id"]
    assert (checkpoint["size"], checkpoint["job_id"], checkpoint["name"]) == (32, None, None)
    assert (
        api.get(f"/checkpoints/{ref}")
        == checkpoint
        == api.get("/checkpoints", model_id=model["id"])["items"][0]
    )
    assert api.get(f"/checkpoints/{ref}/parameters")["items"] == [
        {"name": "fc.weight", "shape": [2, 3], "dtype": "float32", "trainable": True},
        {"name": "fc.bias", "shape": [2], "dtype": "float32", "trainable": True},
    ]
    assert_identical(api.weights(ref), WEIGHTS)
    assert_identical(dict(np.load(io.BytesIO(api.download(ref, format="npz")))), WEIGHTS)
    one = api.http.get(f"/checkpoints/{ref}/parameters/fc.weight").content
    np.testing.assert_array_equal(np.load(io.BytesIO(one)), WEIGHTS["fc.weight"], strict=True)
    assert "`fc.bias`?" in api.refusal("GET", f"/checkpoints/{ref}/parameters/fc.bais", status=404)


def test_an_npz_of_other_floats_and_layouts_is_converted(api, model):
    file = npz(**{name: np.asfortranarray(values, ">f8") for name, values in WEIGHTS.items()})
    checkpoint = api.create("/checkpoints", files={"file": file}, data={"model_id": model["id"]})
    assert_identical(api.weights(checkpoint["id"]), WEIGHTS)


def test_a_model_that_takes_its_sizes_from_data_takes_them_from_the_weights(api, linear):
    checkpoint = api.checkpoint(
        linear, {"head.weight": WEIGHTS["fc.weight"], "head.bias": WEIGHTS["fc.bias"]}
    )
    assert api.predict(checkpoint["id"], tensors={"x": [[1, 0, 0]]})["outputs"] == {"head": [[1, 4]]}
    assert "only predict from `tensors`" in api.refusal(
        "POST", f"/checkpoints/{checkpoint['id']}/predict", {"rows": [{}]}
    )


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (as_file({"fc.weight": WEIGHTS["fc.weight"]}), "fc.bias"),
        (as_file(WEIGHTS | {"extra": np.ones(1)}), "extra"),
        (as_file(WEIGHTS | {"fc.weight": np.ones((3, 2))}), "fc.weight"),
        (as_file(WEIGHTS | {"fc.bias": np.array([1, np.nan])}), "`fc.bias` holds NaN"),
        (as_file(WEIGHTS, {"layersmith": '{"format": 2}'}), "newer Layersmith"),
        (as_file(WEIGHTS, {"layersmith": '{"format": 1, "preprocessing": 3}'}), "damaged"),
        (("cut.safetensors", as_file(WEIGHTS)[1][:-1]), "cut short"),
        (("notes.txt", b"hello"), "neither"),
        (pickled(), "safetensors.torch.save_file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_refused_and_stores_nothing(api, model, file, cause):
    before = api.get("/checkpoints")["total"], api.get("/models")["total"]
    assert cause in api.refusal("POST", "/checkpoints", files={"file": file}, data={"model_id": model["id"]})
    api.refusal("POST", "/models/import", files={"file": file})
    assert (api.get("/checkpoints")["total"], api.get("/models")["total"]) == before


def test_a_name_is_unique_and_can_be_moved_or_cleared(api, model):
    first, second = api.checkpoint(model, WEIGHTS, name="champion"), api.checkpoint(model, WEIGHTS)
    path = f"/checkpoints/{second['id']}"
    assert "`move: true`" in api.refusal("PATCH", path, {"name": "champion"}, 409)
    form = {"model_id": model["id"], "name": "champion"}
    api.refusal("POST", "/checkpoints", status=409, files={"file": as_file(WEIGHTS)}, data=form)
    assert api.get("/checkpoints", limit=1)["items"] == [second]
    assert api.patch("/checkpoints/champion", {"name": "champion"}) == first
    api.patch(path, {"name": "champion", "move": True})
    assert api.get("/checkpoints/champion")["id"] == second["id"]
    assert api.get(f"/checkpoints/{first['id']}")["name"] is None
    assert api.patch("/checkpoints/champion", {"name": None}) == second | {"names": ["champion"]}
    api.refusal("GET", "/checkpoints/champion", status=404)


@pytest.mark.parametrize("name", ["123", " 7 ", "a/b", "", "..", "two\nlines", "x" * 201, 5])
def test_a_name_that_could_not_be_a_reference_is_refused(api, pet_job, name):
    assert "`name`" in api.refusal("PATCH", f"/checkpoints/{pet_job['last_checkpoint_id']}", {"name": name})


def test_a_download_with_no_name_is_called_after_its_model(api, model):
    ref = api.checkpoint(api.model(model["graph"], "Wine: class/2"), WEIGHTS)["id"]
    header = api.http.get(f"/checkpoints/{ref}/download?format=npz").headers["content-disposition"]
    assert header == f'attachment; filename="Wine-class-2-checkpoint-{ref}.npz"'


def test_any_other_name_survives_to_the_download(api, model):
    name = 'naïve "模型" 50%; v1?'
    api.checkpoint(model, WEIGHTS, name=name)
    response = api.http.get(f"/checkpoints/{quote(name)}/download")
    assert (
        response.headers["content-disposition"] == f"attachment; filename*=utf-8''{quote(name)}.safetensors"
    )


def test_a_download_holds_exactly_the_model_s_tensors_and_describes_itself(api, noisy, pet_job):
    ref = pet_job["last_checkpoint_id"]
    listed = {each["name"]: each["trainable"] for each in api.get(f"/checkpoints/{ref}/parameters")["items"]}
    assert set(api.weights(ref)) == set(listed)
    assert {name for name, trainable in listed.items() if not trainable} == {
        f"norm.{name}" for name in ("running_mean", "running_var", "num_batches_tracked")
    }
    described = json.loads(metadata_of(api.download(ref))["layersmith"])
    assert (described["format"], described["graph"]) == (1, noisy["graph"])
    assert described["preprocessing"]["targets"]["head"]["classes"] == ["cat", "dog"]


def test_a_download_uploaded_again_keeps_its_preprocessing(api, noisy, pet_job):
    ref, rows = pet_job["last_checkpoint_id"], [{"colour": "red", "weight": 5, "age": 2}]
    again = api.create(
        "/checkpoints", files={"file": ("w", api.download(ref))}, data={"model_id": noisy["id"]}
    )
    assert api.predict(again["id"], rows=rows)["predictions"] == api.predict(ref, rows=rows)["predictions"]


def test_preprocessing_is_dropped_for_a_model_whose_input_it_does_not_feed(api, noisy, pet_job):
    renamed = api.model(chain(layer("other", "Input", shape=[6]), *noisy["graph"]["layers"][1:]))
    file = ("w", api.download(pet_job["last_checkpoint_id"]))
    checkpoint = api.create("/checkpoints", files={"file": file}, data={"model_id": renamed["id"]})
    assert "without preprocessing" in api.refusal(
        "POST", f"/checkpoints/{checkpoint['id']}/predict", {"rows": [{}]}
    )


def test_a_partial_start_lists_what_it_loaded(api, points):
    source = api.model(
        chain(
            layer("x", "Input", shape=[6]),
            layer("fc", "Linear", out_features=4),
            layer("head", "Linear", out_features=9),
            layer("old", "Linear", out_features=1, bias=False),
        )
    )
    shapes = {
        "fc.weight": (4, 6),
        "fc.bias": (4,),
        "head.weight": (9, 4),
        "head.bias": (9,),
        "old.weight": (1, 9),
    }
    checkpoint = api.checkpoint(
        source, {name: np.full(shape, 0.25) for name, shape in shapes.items()}, name="backbone"
    )
    new = layer("new", "Linear", out_features=4, bias=False)
    model = api.model(chain(*source["graph"]["layers"][:2], new, linear_model()["layers"][1]))
    strict = job_body(model, points, "y", init_from={"checkpoint": "backbone"})
    assert "`init_from.strict`" in api.refusal("POST", "/jobs", strict)

    start = {"checkpoint": "backbone", "strict": False}
    job = api.train(model, points, "y", init_from=start, epochs=1, optimizer={"type": "SGD", "lr": 1e-12})
    assert job["init_from"] == {"checkpoint": checkpoint["id"], "strict": False}
    assert {key: sorted(names) for key, names in job["init_report"].items()} == {
        "loaded": ["fc.bias", "fc.weight"],
        "missing": ["new.weight"],
        "unused": ["old.weight"],
        "misshapen": ["head.bias", "head.weight"],
    }
    weights = api.weights(job["last_checkpoint_id"])
    assert (weights["fc.weight"] == 0.25).all()
    assert weights["head.weight"].std() > 0


def test_a_start_that_would_load_nothing_is_refused(api, model, linear, points):
    start = {"checkpoint": api.checkpoint(model, WEIGHTS)["id"], "strict": False}
    assert "No tensor" in api.refusal("POST", "/jobs", job_body(linear, points, "y", init_from=start))
