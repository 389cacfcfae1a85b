"""Each checkpoint has the calibration of its own weights, wherever it goes."""

import csv
import io

import numpy as np
import pytest
from sklearn import metrics

from tests.support.data import noisy_model

A, B, NOISE = np.random.default_rng(0).normal(size=(3, 600))
PRICE, KIND = np.exp(A / 2) * (10 + 2 * NOISE), np.where(A + NOISE > 1, "rare", "usual")
ROWS = [{"a": a, "b": b} for a, b in zip(A.tolist(), B.tolist(), strict=True)]
CSV = "a,b,price,kind\n" + "".join(
    ",".join(map(str, row)) + "\n" for row in zip(A, B, PRICE, KIND, strict=True)
)


@pytest.fixture(scope="module")
def train(api):
    model, dataset = api.model(noisy_model()), api.dataset(("goods.csv", CSV.encode()))

    def run(target, data=None, **settings):
        data = {"exclude": [*{"price", "kind"} - {target}], "validation": 0.5, **(data or {})}
        return api.train(model, dataset, target, data, **{"epochs": 3, "optimizer": {"lr": 0.02}} | settings)

    run.dataset = dataset
    return run


def test_validation_agrees_with_an_evaluation_and_the_baseline_stays_naive(api, train):
    job = train("kind", loss={"type": "CrossEntropyLoss", "weight": "balanced", "label_smoothing": 0.3})
    plain = train("kind", loss=job["loss"], calibrate=False)
    assert job["last_metrics"]["val_loss"] == plain["last_metrics"]["val_loss"]
    for end in ("best", "last"):
        scored = api.evaluate(job[f"{end}_checkpoint_id"], train.dataset, split="validation")
        assert scored["metrics"] == pytest.approx(
            {name: job[f"{end}_metrics"][f"val_{name}"] for name in scored["metrics"]}
        )
        assert scored["baseline"]["metrics"]["log_loss"] == pytest.approx(
            job["baseline"]["metrics"]["val_log_loss"]
        )
    low, high = job["best_intervals"]["val_log_loss"]
    assert low < job["best_metrics"]["val_log_loss"] < high

    def log_loss(job):
        predictions = api.predict(job["last_checkpoint_id"], rows=ROWS)["predictions"]
        return metrics.log_loss(KIND == "rare", [each["probabilities"]["rare"] for each in predictions])

    assert log_loss(job) < 0.95 * log_loss(plain)


def test_a_regression_gives_its_interval_everywhere(api, train):
    job = train("price")
    checkpoint = job["best_checkpoint_id"]
    predictions = api.predict(checkpoint, rows=ROWS)["predictions"]
    low, value, high = np.array([[each[key] for key in ("low", "value", "high")] for each in predictions]).T
    assert ((low >= 0) & (low <= value) & (value <= high)).all()
    evaluation = api.evaluated(api.queue_evaluation(checkpoint, train.dataset, split="validation"))
    held_out = [each["row"] for each in api.get(f"/evaluations/{evaluation['id']}/rows", limit=300)["items"]]
    assert np.mean(((low <= PRICE) & (high >= PRICE))[held_out]) == pytest.approx(0.8, abs=0.005)

    path = f"/evaluations/{evaluation['id']}"
    coverage = api.get(f"{path}/residuals")["interval"]
    assert (coverage["below"], coverage["above"]) == (
        sum((low > PRICE)[held_out]),
        sum((high < PRICE)[held_out]),
    )
    assert coverage["mean_width"] == pytest.approx((high - low)[held_out].mean())
    assert api.get(f"{path}/rows/{held_out[0]}")["low"] == pytest.approx([low[held_out[0]]], rel=1e-5)
    cells = csv.DictReader(io.StringIO(api.http.get(f"{path}/download").text))
    assert [float(each["low price"]) for each in cells] == pytest.approx(low[sorted(held_out)], rel=1e-5)

    file = api.http.post(
        f"/checkpoints/{checkpoint}/predict", files={"file": ("goods.csv", CSV)}, data={"download": "true"}
    )
    cells = list(csv.DictReader(io.StringIO(file.text)))
    assert [float(each["high price"]) for each in cells] == pytest.approx(high.tolist())

    uploaded = api.create("/models/import", files={"file": ("model.safetensors", api.download(checkpoint))})
    assert api.predict(uploaded["checkpoint"]["id"], rows=ROWS)["predictions"] == predictions

    unvalidated = train("price", {"validation": 0}, init_from={"checkpoint": checkpoint}, epochs=1)
    assert [*api.predict(unvalidated["best_checkpoint_id"], rows=ROWS[:1])["predictions"][0]] == ["value"]
