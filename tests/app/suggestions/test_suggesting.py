"""A suggestion has passed a job's checks, so these say only that it chooses well."""

import numpy as np
import pytest

from app.data.codes import holds_codes
from app.data.dataset import Column
from app.errors import Refusal
from app.suggestions.suggesting import SuggestionRequest, suggestion_for
from tests.support.learning import fitted, image_column, image_file, shapes, table, texts

ROWS = 60
RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(2, ROWS))
Y = RANDOM.choice([*"pq"], ROWS).tolist()
DRAWN = list(shapes(ROWS, 10))
PHOTOS = image_column("photo", [image_file(image) for image, _ in DRAWN], (3, 300, 400))
DIGITS = Column("digit", "image", RANDOM.integers(0, 255, (ROWS, 1, 8, 8), np.uint8))
MASKS = Column.packed(
    "y", "mask", [image_file(mask) for _, mask in DRAWN], labels=("0", "100", "200"), usual_shape=(300, 400)
)
REVIEWS = texts(
    "review", [" ".join(RANDOM.choice(["a", "good", "bad", "film", "book"], 6)) for _ in range(ROWS)]
)
HOURS = np.datetime64("2024-01-01T00") + np.arange(400)


def suggested(dataset, **asked):
    return suggestion_for(dataset, SuggestionRequest(**{"dataset_id": 1, "target": "y"} | asked))


@pytest.mark.parametrize(
    ("columns", "asked", "template", "data"),
    [
        ({"x": X, "y": Y}, {}, "table-resnet", {"task": "classification"}),
        ({"x": X, "review": REVIEWS, "y": NOISE}, {}, "table-resnet", {"task": "regression", "exclude": []}),
        (
            {"x": X, "y": X > 0, "z": NOISE > 0},
            {"target": ["y", "z"]},
            "table-resnet",
            {"task": "multilabel"},
        ),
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
            "forecaster",
            {"horizon": 24},
        ),
    ],
)
def test_each_kind_of_data_gets_its_template(columns, asked, template, data):
    suggestion = suggested(table(**columns), **asked)
    assert suggestion.template == template
    assert data.items() <= suggestion.job["data"].items()
    assert suggestion.reasons
    if "horizon" in data:
        assert "It forecasts the next 24 rows, with the rows ordered by `hour`." in suggestion.reasons


def test_the_parts_of_a_sum_are_left_out_together():
    a, b = np.random.default_rng(1).integers(0, 500, (2, 400))
    reasons = suggested(table(a=a, b=b, x=np.sin(np.arange(400)), y=a + b)).reasons
    assert "`y` follows from `a` + `b`, so `a`, `b` are left out." in reasons


def labelled(*counts):
    y = np.repeat([*"abcd"][: len(counts)], counts).tolist()
    return table(x=np.random.default_rng(1).normal(size=len(y)), y=y)


@pytest.mark.parametrize(
    ("counts", "threshold", "monitor", "validation"),
    [
        ((1000, 900), None, "val_log_loss", None),
        ((4000, 800), None, "val_auc", None),
        ((9500, 500), "balanced", "val_auc", None),
        ((190, 10), "balanced", "val_log_loss", None),
        ((5000, 5000, 400), "balanced", "val_balanced_accuracy", None),
        ((100, 100), None, "val_log_loss", None),
        ((6, 6), None, "val_loss", 0.25),
    ],
)
def test_a_job_is_judged_by_its_balance_and_size(counts, threshold, monitor, validation):
    job = suggested(labelled(*counts)).job
    assert "loss" not in job
    assert [job["data"].get("threshold"), job["monitor"]] == [threshold, monitor]
    assert job["data"].get("validation") == validation


@pytest.mark.parametrize(
    ("rows", "monitor", "validation"), [(2000, "val_accuracy", None), (200, "val_loss", 0.2)]
)
def test_a_single_network_is_judged_by_accuracy_if_it_holds_out_enough(rows, monitor, validation):
    random = np.random.default_rng(1)
    job = suggested(
        table(steps=random.normal(size=(rows, 3, 2)), y=random.choice([*"ab"], rows).tolist())
    ).job
    assert (job["monitor"], job["data"].get("validation")) == (monitor, validation)


def test_numbers_are_judged_by_their_rmse_unless_an_outlier_would_rule_it():
    x, y = np.random.default_rng(1).normal(size=(2, 2000))
    assert suggested(table(x=x, y=y)).job["monitor"] == "val_rmse"
    y[::40] = -9999
    assert suggested(table(x=x, y=y)).job["monitor"] == "val_mae"


def test_the_other_task_is_offered_where_it_is_in_doubt():
    def tasks(y, **asked):
        suggestion = suggested(table(x=X, y=y), **asked)
        return suggestion.task, suggestion.other_task

    assert tasks([1, 2, 3] * 20) == ("classification", "regression")
    assert tasks([1, 2, 3] * 20, task="regression") == ("regression", "classification")
    assert tasks(["a", "b", "a;b"] * 20) == ("classification", "multilabel")
    assert (tasks(NOISE), tasks(Y)) == (("regression", None), ("classification", None))


def test_a_number_that_the_classes_are_cut_from_stays_if_nothing_else_tells_of_them():
    a, b = np.random.default_rng(1).normal(size=(2, 400))
    y = np.where(a > 0, "yes", "no").tolist()
    alone = suggested(table(a=a, b=b, y=y))
    assert (alone.job["data"]["exclude"], "gives `y` away" in alone.warnings[0]) == ([], True)
    assert suggested(table(a=a, b=a + b, y=y)).job["data"]["exclude"] == ["a"]


def dated(seed):
    """By name, a table's columns and whether its target follows its date."""
    random, start = np.random.default_rng(seed), np.datetime64("2020-01-01")
    days, noise = start + np.arange(600), random.normal(size=600)
    walk, mixed, births = noise.cumsum(), random.permutation(600), random.integers(-25_000, -7000, 600)
    shops = {"when": np.tile(days[:60], 10), "shop": np.repeat([*"abcdefghij"], 60).tolist()}
    levels = np.repeat(random.normal(0, 50, 10), 60)
    turns = np.arange(600) // 200
    drift = np.linspace(0.02, 0.2, 6000)
    return {
        "walk": ({"when": days, "y": walk}, True),
        "shuffled": ({"when": days[mixed], "y": walk[mixed]}, True),
        "several a day": ({"when": np.repeat(days[:100], 6), "y": np.repeat(walk[:100], 6) + noise}, True),
        "several series": (shops | {"y": levels + noise.reshape(10, 60).cumsum(axis=1).ravel()}, True),
        "drifting rate": ({"when": start + np.arange(6000), "y": random.random(6000) < drift}, True),
        "classes in turn": ({"when": days, "x": noise + turns, "y": turns}, False),
        "model year": ({"year": 1994 + np.arange(600) // 20, "y": np.arange(600) // 20 + noise}, False),
        "temperature": ({"T": np.arange(600) / 2, "x": mixed, "y": np.arange(600) / 50 + noise}, False),
        "noise": ({"when": days, "y": noise}, False),
        "steady series": (shops | {"y": levels + noise}, False),
        "age": ({"when": start + births, "y": births / 1000 + noise}, False),
        "born": ({"born": days, "y": np.arange(600) / 50 + noise}, False),
    }


@pytest.mark.parametrize("case", dated(0))
def test_the_latest_period_is_held_out_only_where_the_target_follows_time(case):
    columns, follows = dated(0)[case]
    assert suggested(table(**columns)).job["data"].get("time") == ("when" if follows else None)


@pytest.mark.parametrize(
    "forms", [{"year": "%Y", "month": "%m", "day": "%d"}, {"Tag": "%Y%m%d"}, {"created_at": "%s"}]
)
def test_a_time_kept_in_numbers_is_held_out_like_a_date(forms):
    columns = dated(0)["shuffled"][0]
    days = columns["when"].tolist()
    numbers = {name: [int(day.strftime(form)) for day in days] for name, form in forms.items()}
    dataset = table(**numbers, x=np.random.default_rng(1).normal(size=600), y=columns["y"])
    time = suggested(dataset).job["data"].get("time")
    assert time == next(iter(forms))
    held = fitted(dataset, time=time).validation.rows
    assert sorted(columns["when"][held]) == sorted(columns["when"])[-60:]


@pytest.mark.parametrize(
    "time", [{"when": np.tile(HOURS[:40], 6)}, {"year": np.tile(np.arange(1980, 2020), 6)}]
)
def test_a_forecast_finds_the_columns_that_tell_series_apart(time):
    names = {"town": np.repeat([*"ab"], 120).tolist(), "shop": np.tile(np.repeat([1, 2, 3], 40), 2)}
    dataset = table(**time, **names, y=np.random.default_rng(0).normal(size=240))
    assert suggested(dataset, task="forecasting").job["data"]["series"] == ["town", "shop"]


def test_images_saved_channels_last_get_the_way_out():
    with pytest.raises(Refusal, match="change the column's type to image"):
        suggested(table(x=RANDOM.random((ROWS, 8, 8, 3)), y=Y))


@pytest.mark.parametrize(("share", "excluded"), [(0, []), (1, ["a", "b"])])
def test_a_formula_is_left_out_only_if_something_else_predicts_the_target(share, excluded):
    a, b, noise = np.random.default_rng(1).normal(size=(3, 300))
    dataset = table(a=a, b=b, other=noise + share * a, y=3 * a - 2 * b)
    assert suggested(dataset).job["data"]["exclude"] == excluded


@pytest.mark.parametrize("name", ["shop", "Filiale", "Kundennummer", "PLZ", "tienda"])
def test_whole_numbers_under_the_name_of_a_thing_are_codes(name):
    values = 10_000.0 + np.arange(1000) % 100
    assert holds_codes(Column(name, "number", values))
    assert not holds_codes(Column("Preis", "number", values))


def test_a_group_beside_a_time_is_refused():
    with pytest.raises(Refusal, match="by `group` or by `time`, not by both"):
        suggested(table(x=X, shop=Y, y=NOISE), group="shop", time="x")
