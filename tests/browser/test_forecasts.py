"""A forecast with known columns, from the suggestion to trying it and to its scores."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.forecasts import as_csv, made_up_shops
from tests.browser.accessibility import AXE, violations
from tests.browser.test_job_form import latest, pick, train_proposal, try_the_best
from tests.support.learning import TEMPLATES


@pytest.mark.full
def test_known_columns_are_chosen_entered_and_scored(bench, api):
    bench.page.add_init_script(path=AXE)
    rows = made_up_shops(1).rows(0, 200, 200)[:800]
    name, content = as_csv(
        [{key.replace("promo", "flyer"): cell for key, cell in row.items()} for row in rows]
    )

    def prepare():
        bench.select("Column to predict", "sales")
        bench.select("Task", "Forecasting")
        expect(bench.text("It takes open, holiday as known ahead")).to_be_visible()
        pick(bench, "Known ahead", "flyer")
        expect(bench.page).to_have_url(re.compile("known=open&known=holiday&known=flyer"))
        expect(bench.button("Open in the editor")).to_be_visible()

    train_proposal(bench, api, name, content, prepare)
    bench.train()
    job = latest(bench, api)
    assert job["data"]["known"] == ["open", "holiday", "flyer"]
    first = try_the_best(bench, "Take the latest rows").get_by_role("definition").first
    expect(first).to_have_text(re.compile(r"[1-9][\d,.]+ \([\d,.]+ to [\d,.]+\)"))
    expect(bench.field("date, step 1")).to_have_value("2022-07-22")
    bench.type("open, step 1", "0")
    expect(first).to_have_text("0 (0 to 0)")
    assert violations(bench) == []
    bench.expected_refusals.append("422")
    bench.field("flyer, step 2").clear()
    expect(bench.text("flyer is known ahead, so every row to forecast needs its value")).to_be_visible()

    evaluation = api.evaluated(
        api.queue_evaluation(job["best_checkpoint_id"], {"id": job["data"]["dataset_id"]})
    )
    bench.open(f"/evaluations/{evaluation['id']}")
    expect(bench.page.get_by_label("Scores", exact=True).get_by_role("term")).to_have_text(
        ["Loss", "MASE", "sMAPE", "RMSE", "MAE", "R²"]
    )
    bench.page.get_by_role("table", name="Scores by series").get_by_role("button", name="shop 2").click()
    expect(bench.field("Series")).to_have_value("shop 2")
    assert violations(bench) == []


@pytest.mark.full
def test_a_forecast_that_loses_to_its_baseline_is_no_success(bench, api):
    week = np.random.default_rng(0).normal(size=7)
    days = np.datetime64("2024-01-01") + np.arange(140)
    dataset = api.dataset(as_csv([{"day": day, "y": week[n % 7] + n / 999} for n, day in enumerate(days)]))
    job = api.train(api.model(TEMPLATES["lstm-forecaster"]), dataset, "y", {"window": 2}, epochs=1)
    bench.open(f"/runs/{job['id']}")
    expect(bench.status("Run status")).to_have_text("Lost to baseline")
    expect(bench.text("This forecast is worse than the seasonal naive forecast: MASE")).to_be_visible()
