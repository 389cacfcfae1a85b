import base64
import io

import numpy as np
import pytest
from PIL import ExifTags, Image
from sklearn.datasets import load_digits

from tests.support.data import blobs, linear_model, npz

CAT = {"colour": "red", "weight": 4.5, "age": 2}
DOG = {"colour": "grey", "weight": 14, "age": 5}


@pytest.fixture(scope="module")
def ref(pet_job):
    return pet_job["last_checkpoint_id"]


def png(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", **options)
    return {"base64": base64.b64encode(file.getvalue()).decode()}


def test_raw_rows_get_labels_and_probabilities_in_order(api, ref):
    reply = api.predict(ref, rows=[DOG, CAT | {"kind": "dog", "note": []}])
    assert (reply["checkpoint_id"], reply["warnings"]) == (ref, [])
    assert [prediction["label"] for prediction in reply["predictions"]] == ["dog", "cat"]
    probabilities = reply["predictions"][0]["probabilities"]
    assert probabilities["dog"] > 0.5
    assert probabilities["dog"] + probabilities["cat"] == pytest.approx(1)


def test_cells_may_be_as_a_csv_has_them(api, ref):
    as_text = api.predict(ref, rows=[{"colour": " red ", "weight": "4.5", "age": "NA"}])
    assert as_text == api.predict(ref, rows=[CAT | {"age": None}])


def test_an_unseen_category_is_predicted_with_a_warning(api, ref):
    reply = api.predict(ref, rows=[CAT | {"colour": "mauve"}])
    assert reply["predictions"] == api.predict(ref, rows=[CAT | {"colour": None}])["predictions"]
    assert "never saw `mauve` in `colour`" in reply["warnings"][0]


def test_tensors_skip_preprocessing_and_layers_give_activations(api, ref):
    by_row = api.predict(ref, rows=[CAT], layers=["x", "fc", "head"])["activations"]
    assert api.predict(ref, tensors={"x": by_row["x"]})["outputs"] == {"head": by_row["head"]}
    weights = api.weights(ref)
    np.testing.assert_allclose(
        by_row["fc"], by_row["x"] @ weights["fc.weight"].T + weights["fc.bias"], atol=1e-5
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "either `rows` or `tensors`"),
        ({"rows": []}, "`rows` should have at least 1"),
        ({"rows": [CAT, {"colour": "red", "age": 1}]}, "`rows[1]` has no `weight`"),
        ({"rows": [CAT | {"weight": "heavy"}]}, "`weight` in `rows[0]` must be a number"),
        ({"rows": [CAT | {"weight": "12,3,4"}]}, "must be a number"),
        ({"rows": [CAT | {"weight": 10**400}]}, "must be a number"),
        ({"rows": [CAT | {"colour": ["red"]}]}, "must be a string"),
        ({"rows": [CAT], "layers": ["fcc"]}, "fcc"),
        ({"rows": [CAT], "threshold": 1.3}, "`threshold` should be less"),
        ({"tensors": {}}, "no batch for the Input `x`"),
        ({"tensors": {"y": [[1]]}}, "`y`, which is no Input"),
        ({"tensors": {"x": [1, 2, 3, 4, 5, 6]}}, "a list of samples"),
        ({"tensors": {"x": [[1], [1, 2]]}}, "different lengths"),
        ({"tensors": {"x": [["a"] * 6]}}, "lists of numbers"),
        ({"tensors": {"x": [[3.4e38, -3.4e38] * 3]}}, "overflow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause(api, ref, body, cause):
    assert cause in api.refusal("POST", f"/checkpoints/{ref}/predict", body)


def test_an_image_scores_the_same_in_any_form(api, digits):
    ref = api.train(api.model(linear_model([64])), digits, "label", epochs=1)["last_checkpoint_id"]
    pixels = load_digits().images[3].astype(np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    forms = [
        png(pixels),
        png(np.rot90(pixels), exif=exif),
        png(pixels.astype(np.uint16) * 257),
    ]
    inputs = api.predict(ref, rows=[{"image": form} for form in forms], layers=["x"])["activations"]["x"]
    assert inputs == api.predict(ref, rows=[{"image": pixels.tolist()}], layers=["x"])["activations"]["x"] * 3
    for cell, cause in [(pixels[:4].tolist(), "4×8"), ({"base64": "AAAA"}, "rows[0]")]:
        assert cause in api.refusal("POST", f"/checkpoints/{ref}/predict", {"rows": [{"image": cell}]})


def test_evaluation_agrees_with_the_job_and_with_prediction(api, pets, pet_job, ref):
    logged = api.metrics(pet_job)[-1]
    held_out = api.evaluate(ref, pets, split="validation")
    assert held_out["rows"] == 6
    assert held_out["metrics"] == {name[4:]: value for name, value in logged.items() if name[:4] == "val_"}
    assert api.evaluate(ref, pets, split="train")["rows"] == 54

    rows = api.get(f"/datasets/{pets['id']}/rows")["items"]
    predictions = api.predict(ref, rows=rows)["predictions"]
    losses = [
        -np.log(each["probabilities"][row["kind"]]) for each, row in zip(predictions, rows, strict=True)
    ]
    default, learnt = (api.evaluate(ref, pets, batch_size=7, split=split) for split in (None, "train"))
    assert (default["rows"], default["split"]) == (6, "validation")
    total = 6 * default["metrics"]["loss"] + 54 * learnt["metrics"]["loss"]
    assert total == pytest.approx(np.sum(losses), rel=1e-4)


def test_evaluation_takes_the_test_split_and_training_never_does(api, linear):
    dataset = api.dataset(npz("train.npz", **blobs(40)), npz("test.npz", **blobs(25, seed=1)))
    job = api.train(linear, dataset, "y", {"validation": 0}, batch_size=8, epochs=1)
    assert job["step"] == 5
    result = api.evaluate(job["last_checkpoint_id"], dataset)
    assert (result["split"], result["rows"]) == ("test", 25)
    body = {"dataset_id": dataset["id"], "split": "validation"}
    assert "held out no rows" in api.refusal(
        "POST", f"/checkpoints/{job['last_checkpoint_id']}/evaluate", body
    )


def test_another_dataset_is_matched_by_column_and_class_names(api, ref):
    dogs = api.dataset(("dogs.csv", b"age,weight,kind,colour\n1,14.2,dog,red\n2,15.2,dog,red\n3,4,,red\n"))
    result = api.evaluate(ref, dogs)
    assert (result["rows"], result["metrics"]["accuracy"]) == (2, 1)
    assert "left out: 1 of 3" in result["warnings"][0]


@pytest.mark.parametrize(
    ("table", "split", "cause"),
    [
        (b"age,weight,kind,colour\n1,14.2,fox,red\n", None, "the class `fox`"),
        (b"age,kind,colour\n1,dog,red\n", None, "needs `weight`"),
        (
            b"age,weight,kind,colour\n1,big,dog,red\n",
            None,
            "`weight` in line 2 of `other.csv` must be a number",
        ),
        (b"age,weight,kind,colour\n1,14.2,dog,red\n", "validation", "no `validation` split"),
    ],
)
def test_a_dataset_that_does_not_suit_is_refused(api, ref, table, split, cause):
    body = {"dataset_id": api.dataset(("other.csv", table))["id"], "split": split}
    assert cause in api.refusal("POST", f"/checkpoints/{ref}/evaluate", body)


@pytest.mark.parametrize("target", ["price", ["price", "rent"]])
def test_regression_is_reported_in_the_target_s_own_units(api, linear, target):
    area = np.linspace(20, 200, 100)
    dataset = api.dataset(npz(area=area, price=50_000 + 3000 * area, rent=12 * area))
    sgd = {"type": "SGD", "lr": 0.3}
    job = api.train(
        linear, dataset, target, {"inputs": {"x": ["area"]}}, optimizer=sgd, monitor="val_r2", epochs=20
    )
    assert (job["data"]["task"], job["loss"]["type"]) == ("regression", "MSELoss")
    first, *_, last = api.metrics(job)
    assert set(last) == {"epoch", "lr", "loss", "val_loss", "val_rmse", "val_mae", "val_r2"}
    assert first["val_rmse"] > 1000
    assert last["val_r2"] > 0.9999
    (prediction,) = api.predict(job["best_checkpoint_id"], rows=[{"area": 100}])["predictions"]
    expected = pytest.approx(350_000 if target == "price" else [350_000, 1200], rel=1e-3)
    assert prediction == dict.fromkeys(("value", "low", "high"), expected)
