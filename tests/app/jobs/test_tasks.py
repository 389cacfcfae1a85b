"""Each task, trained by the worker and used on raw rows."""

import base64

import numpy as np
import pytest

from app.errors import Refusal
from tests.support.data import chain, layer, linear_model
from tests.support.learning import TEMPLATES, image_column, image_file, shapes, table, trained

ROWS = 400
RANDOM = np.random.default_rng(0)
A, B = RANDOM.normal(size=(2, ROWS))
TWO_HEADS = chain(
    layer("x", "Input"),
    layer("kind", "Linear", out_features="$outputs"),
    layer("price", "Linear", out_features="$outputs") | {"inputs": ["x"]},
) | {"outputs": ["kind", "price"]}


def test_one_logit_is_that_of_the_positive_class(tmp_path):
    dataset = table(a=A, y=np.where(A > 1, "ill", "well").tolist())
    loss = {"type": "BCEWithLogitsLoss", "weight": "balanced"}
    run = trained(tmp_path, linear_model(), dataset, {"target": "y", "positive": "ill"}, 0.1, loss=loss)
    assert run.model.predictor.network.get_states()["head.weight"].item() > 1
    assert (run.metrics["val_recall"], run.baseline["val_recall"]) == (1, 0)
    assert [run.predict([{"a": 0.7}], each)[0]["label"] for each in (0.01, 0.99)] == ["ill", "well"]


def test_multilabel(tmp_path):
    dataset = table(a=A, b=B, high=A > 0, wide=B > 0.5)
    run = trained(tmp_path, linear_model(), dataset, {"target": ["high", "wide"]}, 0.1, epochs=40)
    assert (run.settings.data.task, run.settings.loss["type"]) == ("multilabel", "BCEWithLogitsLoss")
    assert run.metrics["val_exact_match"] > 0.9 > run.baseline["val_exact_match"]
    rows = [{"a": 2, "b": 2}, {"a": -2, "b": 2}, {"a": -2, "b": -2}]
    assert [each["labels"] for each in run.predict(rows)] == [["high", "wide"], ["wide"], []]


def test_several_heads(tmp_path):
    dataset = table(a=A, b=B, sort=np.where(A > 0, "up", "down").tolist(), cost=500 + 100 * B)
    heads = {"kind": {"target": "sort"}, "price": {"target": "cost", "loss": "HuberLoss", "weight": 3}}
    run = trained(tmp_path, TWO_HEADS, dataset, {"targets": heads}, 0.05, epochs=20, monitor="val_price.rmse")
    metrics = run.metrics
    assert metrics["val_loss"] == pytest.approx(metrics["val_kind.loss"] + 3 * metrics["val_price.loss"])
    assert metrics["val_price.rmse"] < 5 < run.baseline["val_price.rmse"]
    assert metrics["val_kind.accuracy"] > 0.9
    assert run.settings.data.targets["kind"].task == "classification"
    (prediction,) = run.predict([{"a": 1, "b": -1}])
    assert (prediction["kind"]["label"], prediction["price"]["value"]) == ("up", pytest.approx(400, abs=10))


@pytest.mark.parametrize(
    ("data", "settings", "cause"),
    [
        ({"target": "b"}, {}, r"Say in `data\.targets` what each predicts"),
        ({"targets": {"prize": {"target": "b"}}}, {}, "Did you mean `price`"),
        (
            {"targets": {"price": {"target": "b"}}},
            {"loss": {"type": "L1Loss"}},
            "each head has its own `loss`",
        ),
        ({"targets": {"price": {}}}, {}, "name the column to predict"),
    ],
)
def test_heads_that_are_not_all_said_are_refused(tmp_path, data, settings, cause):
    with pytest.raises(Refusal, match=cause):
        trained(tmp_path, TWO_HEADS, table(a=A, b=B), data, **settings)


def test_a_forecast_follows_a_trend_past_all_that_training_saw(tmp_path):
    steps = np.arange(ROWS)
    dataset = table(day=np.datetime64("2020-01-01") + steps, sales=steps + 20 * (steps % 7 == 3))
    run = trained(
        tmp_path, TEMPLATES["lstm-forecaster"], dataset, {"target": "sales", "horizon": 3}, epochs=30
    )
    assert {key: getattr(run.settings.data, key) for key in ("task", "time", "window")} == {
        "task": "forecasting",
        "time": "day",
        "window": 12,
    }
    assert run.metrics["val_rmse"] < run.baseline["val_rmse"] / 3


def test_reconstruction_points_out_the_odd_row(tmp_path):
    dataset = table(a=A, twice=2 * A, b=B)
    run = trained(
        tmp_path,
        TEMPLATES["autoencoder"],
        dataset,
        {"task": "reconstruction"},
        0.003,
        epochs=30,
        args={"code": 2, "width": 16},
    )
    assert run.metrics["val_rmse"] < run.baseline["val_rmse"] / 3
    usual, odd = run.predict([{"a": 1, "twice": 2, "b": 0}, {"a": 1, "twice": -2, "b": 0}])
    assert odd["error"] > 3 * usual["error"]


@pytest.mark.parametrize(
    "graph",
    [
        TEMPLATES["autoencoder"],
        chain(layer("x", "Input"), layer("y", "Conv2d", out_channels="$outputs", kernel_size=1)),
    ],
    ids=["flat", "in its shape"],
)
def test_images_are_reconstructed_with_their_augmentation(tmp_path, graph):
    files = [image_file(image) for image, _ in shapes(20, 8)]
    dataset = table(image=image_column("image", files, (3, 8, 8)))
    run = trained(
        tmp_path, graph, dataset, {"task": "reconstruction"}, epochs=1, augmentation={"flip": "both"}
    )
    (prediction,) = run.predict([{"image": {"base64": base64.b64encode(files[0]).decode()}}])
    assert base64.b64decode(prediction["image"]["base64"]).startswith(b"\x89PNG")
    assert prediction["error"] > 0


def test_an_image_and_its_row_are_both_learnt_from(tmp_path):
    levels = np.clip(128 + 40 * A, 0, 255).astype(np.uint8)
    files = [image_file(np.full((8, 8), level)) for level in levels]
    dataset = table(photo=image_column("photo", files, (1, 8, 8)), b=B, y=A + B)
    data = {"target": "y", "inputs": {"image": "photo", "features": "b"}}
    run = trained(tmp_path, TEMPLATES["picture-and-table"], dataset, data, args={"width": 4}, epochs=20)
    assert run.metrics["val_r2"] > 0.8  # Either alone explains half.


def test_augmentation_needs_images(tmp_path):
    with pytest.raises(Refusal, match="`augmentation` changes images"):
        trained(tmp_path, linear_model(), table(a=A, y=B), {"target": "y"}, augmentation={"flip": "both"})


@pytest.mark.parametrize(
    ("target", "loss", "data"),
    [
        ("y", None, {"threshold": "balanced"}),
        ("y", {"weight": "balanced"}, {}),
        ("y", {"type": "BCEWithLogitsLoss", "pos_weight": [12]}, {}),
        (["y", "z"], {"weight": "balanced"}, {}),
    ],
)
def test_a_rare_class_is_found_and_its_probability_is_its_rate(tmp_path, target, loss, data):
    random = np.random.default_rng(0)
    a = random.normal(size=2000)
    y = random.random(2000) < 1 / (1 + np.exp(3.5 - 1.5 * a))
    settings = {"loss": loss, "epochs": 8, "schedule": {"type": "OneCycleLR"}}
    run = trained(
        tmp_path,
        linear_model(),
        table(a=a, y=y, z=a > 0),
        {"target": target, **data, "inputs": {"x": "a"}},
        0.1,
        **settings,
    )
    answers, label = run.predict([{"a": each} for each in a]), "1" if target == "y" else "y"
    assert np.mean([each["probabilities"][label] for each in answers]) == pytest.approx(y.mean(), rel=0.15)
    is_found = np.array([label in each.get("labels", [each.get("label")]) for each in answers])
    assert is_found[y].mean() > 0.65
    assert run.settings.data.positive == ("1" if target == "y" else None)
