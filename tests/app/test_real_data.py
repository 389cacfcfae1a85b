"""Real files, as they come, through a real server."""

import pytest

from tests.support.data import example_model, shared_file
from tests.support.learning import TEMPLATES, image_file, shapes, zipped

BIKE_COLUMNS = [
    "season",
    "yr",
    "mnth",
    "hr",
    "holiday",
    "weekday",
    "workingday",
    "weathersit",
    "temp",
    "atemp",
    "hum",
    "windspeed",
]


def as_suggested(api, dataset, **request):
    suggestion = api.post("/suggestions", {"dataset_id": dataset["id"], **request})
    body = suggestion["job"] | {"model_id": api.model(suggestion["graph"])["id"], "device": "cpu"}
    return suggestion, api.finish(api.create("/jobs", body), seconds=1200)


def beside_baseline(job, metric):
    pair = job["best_metrics"][metric], job["baseline"]["metrics"][metric]
    print(f"{job['dataset_name']}: {metric} {pair[0]:.4f}, baseline {pair[1]:.4f}")
    return pair


@pytest.fixture(scope="module")
def bikes(api):
    return api.dataset(shared_file("bike-sharing-hour.csv"))


@pytest.fixture(scope="module")
def banking(api):
    return api.dataset(shared_file("banking77-train.csv"), shared_file("banking77-test.csv"))


def test_bike_sharing(api, bikes):
    data = {"inputs": {"features": BIKE_COLUMNS}}
    job = api.train(api.model(example_model("table")), bikes, "cnt", data, epochs=30, batch_size=64)
    assert job["warnings"] == []
    beside_baseline(job, "val_r2")
    assert api.metrics(job)[-1]["val_r2"] >= 0.92


def test_a_leak_is_pointed_out_to_a_job_and_left_out_of_a_suggestion(api, bikes, linear):
    job = api.submit(linear, bikes, "cnt", epochs=1000)
    api.abandon(job)
    assert any("`casual`" in each and "`registered`" in each for each in job["warnings"])
    suggestion = api.post("/suggestions", {"dataset_id": bikes["id"], "target": "cnt"})
    assert suggestion["job"]["data"]["exclude"] == ["instant", "casual", "registered"]
    assert (suggestion["template"], suggestion["warnings"]) == ("table-resnet", [])


def test_banking77(api, banking):
    settings = {"epochs": 15, "batch_size": 64, "optimizer": {"type": "Adam", "lr": 5e-3}}
    job = api.train(api.model(example_model("text")), banking, "category", **settings)
    result = api.evaluate(job["last_checkpoint_id"], banking)
    print(f"banking77: test accuracy {result['metrics']['accuracy']:.4f}")
    # Up to 7 of the 3,080 test texts repeat a training text, and are not scored.
    assert result["split"] == "test"
    assert 3073 <= result["rows"] < 3080
    assert result["metrics"]["accuracy"] >= 0.87
    (prediction,) = api.predict(job["last_checkpoint_id"], rows=[{"text": "MY CARD STILL HASN'T ARRIVED"}])[
        "predictions"
    ]
    assert prediction["label"] == "card_arrival"


def test_seattle_a_week_ahead(api):
    dataset = api.dataset(shared_file("seattle-weather.csv"))
    suggestion, job = as_suggested(api, dataset, target="temp_max", task="forecasting")
    assert (suggestion["template"], job["data"]["time"], job["data"]["horizon"]) == (
        "forecaster",
        "date",
        7,
    )
    _, seasonal_naive = beside_baseline(job, "val_rmse")
    assert api.metrics(job)[-1]["val_rmse"] < seasonal_naive
    again = api.evaluate(job["best_checkpoint_id"], dataset, split="validation")
    assert (again["metrics"]["rmse"], again["baseline"]["metrics"]["rmse"]) == (
        job["best_metrics"]["val_rmse"],
        seasonal_naive,
    )


def test_raw_penguins_as_suggested(api):
    dataset = api.dataset(shared_file("penguins_raw.csv"))
    suggestion, job = as_suggested(api, dataset, target="Species")
    assert {"Individual ID", "Region", "Stage"} <= set(suggestion["job"]["data"]["exclude"])
    ours, majority = beside_baseline(job, "val_accuracy")
    assert ours >= 0.95 > 0.5 > majority
    rows = api.get(f"/datasets/{dataset['id']}/rows", limit=1000)["items"][::40]
    predictions = api.predict(job["best_checkpoint_id"], rows=rows)["predictions"]
    assert [each["label"] for each in predictions] == [row["Species"] for row in rows]


@pytest.mark.full
def test_banking77_as_suggested(api, banking):
    suggestion, job = as_suggested(api, banking, target="category")
    assert suggestion["template"] == "text-average"
    assert beside_baseline(job, "val_accuracy")[0] > 0.85


@pytest.mark.full
def test_flowers_as_suggested(api):
    dataset = api.dataset(shared_file("flowers-64px-1250.zip"))
    assert (dataset["rows"], len(dataset["columns"][1]["classes"])) == (1250, 5)
    ours, majority = beside_baseline(as_suggested(api, dataset, target="label")[1], "val_accuracy")
    assert ours > 2.5 * majority


def shapes_zip(count, side):
    members = {}
    for n, (image, mask) in enumerate(shapes(count, side)):
        members |= {f"images/{n}.png": image_file(image), f"masks/{n}.png": image_file(mask)}
    return zipped(members, "shapes.zip")


@pytest.mark.full
def test_u_net_on_shapes_as_suggested(api):
    suggestion, job = as_suggested(api, api.dataset(shapes_zip(400, 32)), target="mask")
    assert suggestion["graph"] == TEMPLATES["u-net"]
    assert beside_baseline(job, "val_iou")[0] >= 0.9
