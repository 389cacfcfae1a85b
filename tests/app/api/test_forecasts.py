"""A suggested forecast through a real server, checked against sums of the test's own."""

import csv
import io

import numpy as np
import pytest

from benchmarks.forecasts import DAYS, KNOWN, as_csv, made_up_shops
from tests.support.learning import TEMPLATES

SEEN, HORIZON, COUNT = 300, 7, 6
ALL = made_up_shops(1)
SHOPS = ALL._replace(
    sales=ALL.sales[:COUNT],
    known={name: each[:COUNT] for name, each in ALL.known.items()},
    kinds=ALL.kinds[:COUNT],
)
ORIGINS = range(SEEN, DAYS - 300, HORIZON)


@pytest.fixture(scope="module")
def sales(api):
    return api.dataset(as_csv(SHOPS.rows(0, SEEN, SEEN)))


@pytest.fixture(scope="module")
def suggestion(api, sales):
    return api.post("/suggestions", {"dataset_id": sales["id"], "target": "sales", "task": "forecasting"})


def train(api, graph, job):
    return api.finish(api.create("/jobs", job | {"model_id": api.model(graph)["id"], "device": "cpu"}))


@pytest.fixture(scope="module")
def job(api, suggestion):
    return train(api, suggestion["graph"], suggestion["job"] | {"epochs": 12})


def later_forecasts(api, job, days=100):
    """The truth, then the values and the ends of their bands, for weeks that the dataset does not have."""
    found = [
        each
        for origin in ORIGINS
        for each in api.predict(
            job["best_checkpoint_id"], rows=SHOPS.rows(origin - days, origin, origin + HORIZON)
        )["predictions"]
    ]
    truth = np.vstack([SHOPS.sales[:, origin : origin + HORIZON] for origin in ORIGINS])
    return truth, *(np.array([each[key] for each in found]) for key in ("value", "low", "high"))


def assert_band_holds(truth, value, low, high):
    assert ((low >= 0) & (low <= value) & (value <= high)).all()
    assert 0.7 < np.mean(((low <= truth) & (truth <= high))[truth > 0]) < 0.9


def test_the_suggestion_halves_the_seasonal_naive_error_and_its_band_holds(api, suggestion, job):
    assert (suggestion["template"], job["data"]["known"], job["data"]["season"]) == ("forecaster", KNOWN, 7)
    assert (job["loss"]["type"], job["baseline"]["name"]) == ("QuantileLoss", "the seasonal naive forecast")
    truth, value, low, high = later_forecasts(api, job)
    naive = np.vstack([SHOPS.sales[:, origin - 7 : origin] for origin in ORIGINS])
    assert np.abs(value - truth).mean() < np.abs(naive - truth).mean() / 2
    assert not high[truth == 0].any()
    assert_band_holds(truth, value, low, high)


def test_a_network_with_plain_outputs_gets_its_band_from_held_out_errors(api, suggestion):
    job = train(api, TEMPLATES["lstm-forecaster"], suggestion["job"] | {"epochs": 3})
    assert job["loss"]["type"] == "MSELoss"
    assert_band_holds(*later_forecasts(api, job))


def test_scores_are_from_every_origin_overall_and_for_each_series(api, sales, job):
    evaluation = api.evaluated(api.queue_evaluation(job["best_checkpoint_id"], sales))
    path = f"/evaluations/{evaluation['id']}"
    windows = api.get(f"{path}/rows", order="dataset", limit=1000)["items"]
    actual, value, low, high = (
        np.array([each[key] for each in windows]) for key in ("actual", "predicted", "low", "high")
    )
    shops, days = np.divmod([each["row"] for each in windows], SEEN)
    pasts = [SHOPS.sales[shop, : day + 1] for shop, day in zip(shops, days, strict=True)]
    naive, scales = (
        np.array([each[-7:] for each in pasts]),
        np.array([[np.abs(each[7:] - each[:-7]).mean()] for each in pasts]),
    )

    def assert_scores(scores, guess, chosen):
        errors, sizes = np.abs(actual - guess)[chosen], (actual + guess)[chosen]
        smape = 200 * np.mean(errors / np.where(sizes > 0, sizes, 1))
        expected = [np.mean(errors / scales[chosen]), smape, errors.mean()]
        assert [scores[name] for name in ("mase", "smape", "mae")] == pytest.approx(expected, rel=1e-4)

    assert_scores(evaluation["metrics"], value, shops >= 0)
    assert_scores(evaluation["baseline"]["metrics"], naive, shops >= 0)
    assert job["best_metrics"]["val_mase"] == pytest.approx(evaluation["metrics"]["mase"])
    assert job["baseline"]["metrics"]["val_mase"] == pytest.approx(evaluation["baseline"]["metrics"]["mase"])
    page = api.get(f"{path}/series", offset=2)
    assert (page["total"], len(page["items"])) == (COUNT, COUNT - 2)
    for shop, item in enumerate(page["items"], 2):
        own = shops == shop
        assert (item["series"], item["origins"]) == ({"shop": f"shop {shop}"}, own.sum())
        assert item["coverage"] == pytest.approx(np.mean(((low <= actual) & (actual <= high))[own]))
        assert_scores(item["metrics"], value, own)
        assert_scores(item["baseline"], naive, own)


def test_rows_to_forecast_need_only_what_is_known_and_a_file_gets_their_bands(api, job):
    ref, rows = job["best_checkpoint_id"], SHOPS.rows(200, SEEN, SEEN + HORIZON)[:107]
    (whole,) = api.predict(ref, rows=rows)["predictions"]
    brief = [{name: row[name] for name in ("date", "shop", *KNOWN)} for row in rows[100:]]
    assert api.predict(ref, rows=rows[:100] + brief)["predictions"] == [whole]
    del brief[1]["promo"]
    refusal = api.refusal("POST", f"/checkpoints/{ref}/predict", {"rows": rows[:100] + brief})
    assert refusal.endswith(f"It is missing in the row for `date` {brief[1]['date']} of the series `shop 0`.")

    reply = api.http.post(
        f"/checkpoints/{ref}/predict", files={"file": as_csv(rows)}, data={"download": "true"}
    )
    asking = list(csv.DictReader(io.StringIO(reply.content.decode("utf-8-sig"))))[100:]
    for title, key in (("predicted", "value"), ("low", "low"), ("high", "high")):
        assert [float(row[f"{title} sales"]) for row in asking] == pytest.approx(whole[key], rel=1e-5)

    taken = api.get(f"/checkpoints/{ref}/history", series=0)
    assert [row["date"] for row in taken["future"]] == whole["times"]
    assert api.predict(ref, rows=taken["rows"] + taken["future"])["warnings"] == []


def test_an_explanation_blames_a_closed_day_on_its_closure(api, sales, job):
    rows = SHOPS.rows(200, SEEN, SEEN + HORIZON)[:107]
    rows[100] |= {"open": 0}
    found = api.post(f"/checkpoints/{job['best_checkpoint_id']}/explain", {"rows": rows, "label": "sales +1"})
    assert (found["columns"][0]["column"], found["prediction"]["value"][0]) == ("open", 0)
    assert found["columns"][0]["attribution"] < -SHOPS.sales[0, 200:SEEN].mean() / 2


def test_a_forecast_resumes_and_goes_on_to_a_dataset_with_a_new_series(api, suggestion, job):
    grown = api.dataset(as_csv(ALL.rows(0, SEEN + 60, SEEN + 60)[: (COUNT + 1) * (SEEN + 60)]))
    body = suggestion["job"] | {"epochs": 1, "model_id": job["model_id"], "device": "cpu"}
    body |= {
        "data": job["data"] | {"dataset_id": grown["id"]},
        "init_from": {"checkpoint": job["best_checkpoint_id"]},
    }
    later = api.finish(api.create("/jobs", body | {"optimizer": {"lr": 1e-5}, "schedule": None}))
    assert "`shop` has new categories, which start afresh: `shop 6`." in later["warnings"]
    rows = SHOPS.rows(200, SEEN, SEEN + HORIZON)[:107]
    before, after = (
        api.predict(each["best_checkpoint_id"], rows=rows)["predictions"][0] for each in (job, later)
    )
    assert after["value"] == pytest.approx(before["value"], rel=0.01)
    assert api.finish(api.post(f"/jobs/{later['id']}/resume", {"epochs": 2}))["epoch"] == 2


def test_the_band_still_holds_for_a_history_of_a_few_days(api, job):
    assert_band_holds(*later_forecasts(api, job, days=5))


def test_days_that_a_file_skips_are_left_out_of_the_scores_and_shift_nothing(api):
    random = np.random.default_rng(0)
    days = (np.datetime64("2022-01-03") + np.arange(400)).astype(str)
    truth = (100 + 40 * np.sin(2 * np.pi * np.arange(400) / 7) + random.normal(0, 3, 400)).round(1)
    truth[1:-1][random.random(398) < 0.08] = np.nan
    kept = np.flatnonzero(~np.isnan(truth))
    rows = [{"day": days[n], "y": truth[n]} for n in kept]
    dataset = api.dataset(as_csv(rows))
    made = api.post("/suggestions", {"dataset_id": dataset["id"], "target": "y", "task": "forecasting"})
    job = train(api, made["graph"], made["job"] | {"epochs": 8})
    evaluation = api.evaluated(api.queue_evaluation(job["best_checkpoint_id"], dataset))
    path = f"/evaluations/{evaluation['id']}"
    windows = api.get(f"{path}/rows", order="dataset", limit=1000)["items"]
    ahead = kept[[each["row"] for each in windows]][:, np.newaxis] + np.arange(1, 8)
    actual, value = (np.array([each[key] for each in windows], float) for key in ("actual", "predicted"))
    np.testing.assert_array_equal(actual, truth[ahead])
    assert np.isnan(actual).any()
    assert [each["times"][-7:] for each in windows] == days[ahead].tolist()
    naive = truth[ahead[:, :1] - 1]
    for back in (14, 7):
        naive = np.where(np.isnan(truth[ahead - back]), naive, truth[ahead - back])
    (series,) = api.get(f"{path}/series")["items"]
    for scores, guess in (
        (evaluation["metrics"], value),
        (series["metrics"], value),
        (evaluation["baseline"]["metrics"], naive),
        (series["baseline"], naive),
    ):
        assert scores["mae"] == pytest.approx(np.nanmean(np.abs(actual - guess)), rel=1e-4)
    assert job["best_metrics"]["val_mae"] == pytest.approx(evaluation["metrics"]["mae"])
    assert evaluation["metrics"]["mae"] < 4
    residuals = api.get(f"{path}/residuals")
    assert residuals["metrics"]["mae"] == pytest.approx(np.nanmean(np.abs(actual - value)[:, 0]))
    drawn = api.get(f"{path}/forecasts", limit=1000)["items"]
    assert [each["time"] for each in drawn] == days[-len(drawn) :].tolist()
    np.testing.assert_array_equal(np.array([each["actual"] for each in drawn], float), truth[-len(drawn) :])
