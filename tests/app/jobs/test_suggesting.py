"""A suggestion has passed a job's checks, so these say only that it chooses well."""

import numpy as np
import pytest

from app.data.dataset import Column
from app.errors import Refusal
from app.jobs.suggesting import Wish, suggestion_for
from tests.support.learning import picture_file, pictures, shapes, table, texts

ROWS = 60
RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(2, ROWS))
Y = RANDOM.choice([*"pq"], ROWS).tolist()
DRAWN = list(shapes(ROWS, 10))
PHOTOS = pictures("photo", [picture_file(picture) for picture, _ in DRAWN], (3, 300, 400))
DIGITS = Column("digit", "image", RANDOM.integers(0, 255, (ROWS, 1, 8, 8), np.uint8))
MASKS = Column.packed(
    "y", "mask", [picture_file(mask) for _, mask in DRAWN], labels=("0", "100", "200"), usual_shape=(300, 400)
)
REVIEWS = texts(
    "review", [" ".join(RANDOM.choice(["a", "good", "bad", "film", "book"], 6)) for _ in range(ROWS)]
)
HOURS = np.datetime64("2024-01-01T00") + np.arange(400)


def suggested(dataset, **wish):
    return suggestion_for(dataset, Wish(**{"dataset_id": 1, "target": "y"} | wish))


@pytest.mark.parametrize(
    ("columns", "wish", "template", "data"),
    [
        ({"x": X, "y": Y}, {}, "table-mlp", {"task": "classification"}),
        ({"x": X, "review": REVIEWS, "y": NOISE}, {}, "table-mlp", {"task": "regression", "exclude": []}),
        ({"x": X, "y": X > 0, "z": NOISE > 0}, {"target": ["y", "z"]}, "table-mlp", {"task": "multilabel"}),
        ({"id": range(ROWS), "review": REVIEWS, "y": Y}, {}, "text-average", {"exclude": ["id"]}),
        ({"digit": DIGITS, "y": Y}, {}, "small-cnn", {"inputs": {"image": ["digit"]}}),
        ({"photo": PHOTOS, "y": Y}, {}, "photo-cnn", {"preprocess": {"image": {"resize": 64, "crop": 64}}}),
        (
            {"photo": PHOTOS, "x": X, "y": Y},
            {},
            "picture-and-table",
            {"inputs": {"image": ["photo"], "features": ["x"]}},
        ),
        ({"photo": PHOTOS, "y": MASKS}, {}, "u-net", {"preprocess": {"image": {"resize": [96, 128]}}}),
        ({"digit": DIGITS}, {"target": None, "task": "reconstruction"}, "autoencoder", {}),
        ({"x": X, "y": NOISE}, {"target": None, "task": "reconstruction"}, "autoencoder", {}),
        ({"steps": RANDOM.normal(size=(ROWS, 9, 2)), "y": Y}, {}, "lstm-forecaster", {}),
        (
            {"hour": HOURS, "y": np.sin(np.arange(400))},
            {"task": "forecasting"},
            "lstm-forecaster",
            {"horizon": 24},
        ),
    ],
)
def test_each_kind_of_data_gets_its_template(columns, wish, template, data):
    suggestion = suggested(table(**columns), **wish)
    assert suggestion.template == template
    assert data.items() <= suggestion.job["data"].items()
    assert suggestion.reasons
    if "horizon" in data:
        assert "It forecasts the next 24 rows, with the rows ordered by `hour`." in suggestion.reasons


def test_the_parts_of_a_sum_are_left_out_together():
    a, b = np.random.default_rng(1).integers(0, 500, (2, 400))
    reasons = suggested(table(a=a, b=b, x=np.sin(np.arange(400)), y=a + b)).reasons
    assert "`y` follows from `a` + `b`, so `a`, `b` are left out." in reasons


def test_rare_classes_are_weighted():
    assert "loss" not in suggested(table(x=X, y=Y)).job
    assert suggested(table(x=X, y=["rare"] * 4 + ["usual"] * 56)).job["loss"]["weight"] == "balanced"


def test_pictures_saved_channels_last_get_the_way_out():
    with pytest.raises(Refusal, match="change the column's type to image"):
        suggested(table(x=RANDOM.random((ROWS, 8, 8, 3)), y=Y))
