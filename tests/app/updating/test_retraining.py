"""A checkpoint is retrained on more rows, and compared with the new one on rows that neither learnt."""

import numpy as np
import pytest
from scipy import stats

from tests.app.updating.conftest import ADAM, append, customers, table

STILL = {"type": "SGD", "lr": 1e-6}


def retrain(api, ref, dataset, **options):
    return api.finish(api.create(f"/checkpoints/{ref}/retrain", {"dataset_id": dataset["id"], **options}))


def compare(api, ref, against, **options):
    return api.post(f"/checkpoints/{ref}/compare", {"against": against, **options})


def test_retraining_keeps_the_settings_of_a_deleted_job_and_holds_out_fair_rows(api, linear, first, grown):
    settings = {"epochs": 2, "batch_size": 20, "optimizer": ADAM, "schedule": {"type": "OneCycleLR"}}
    old = api.train(linear, first, "left", {"exclude": ["spend"]}, **settings)
    api.patch(f"/checkpoints/{old['best_checkpoint_id']}", {"name": "kept"})
    api.request("PUT", "/checkpoints/kept/threshold", 200, json={"threshold": 0.3})
    api.delete(f"/jobs/{old['id']}")
    new = retrain(api, "kept", grown)
    assert new["data"] == old["data"] | {"dataset_id": grown["id"], "threshold": 0.3}
    assert new["schedule"] == old["schedule"] | {"total_steps": 2 * 18}
    assert (new["optimizer"], new["init_from"], new["warnings"]) == (old["optimizer"], None, [])
    assert new["replaces"] == old["best_checkpoint_id"]
    found = compare(api, new["best_checkpoint_id"], "kept")
    assert found["rows"] == new["validation_rows"] == 40
    assert found["metrics"]["recall"]["value"] == pytest.approx(new["best_metrics"]["val_recall"])


def test_going_on_from_the_weights_takes_a_new_class(api, first, trained):
    rows = [
        row | ({"left": "maybe", "plan": "gold"} if n % 4 == 0 else {})
        for n, row in enumerate(customers(200, 3))
    ]
    old = trained["best_checkpoint_id"]
    new = retrain(api, old, append(api, first, rows), from_weights=True, epochs=1)
    assert (new["init_from"]["checkpoint"], new["data"]["positive"]) == (old, None)
    found = compare(api, new["best_checkpoint_id"], old)
    assert "does not know the class" in found["warnings"][0]
    assert found["rows"] < new["validation_rows"]
    assert "f1" not in found["metrics"]


def test_the_interval_is_that_of_a_paired_test(api, linear, first, trained):
    data, rows = {"exclude": ["left"], "validation": 0}, customers(30, 4)
    good, poor = (
        api.train(linear, first, "spend", data, epochs=8, optimizer=each)["last_checkpoint_id"]
        for each in (ADAM, STILL)
    )
    assert "learnt from every row" in api.refusal("POST", f"/checkpoints/{good}/compare", {"against": poor})
    dataset = append(api, first, rows)
    found = compare(api, good, poor, dataset_id=dataset["id"], metric="mae")
    errors = [
        [
            abs(each["value"] - row["spend"])
            for each, row in zip(api.predict(ref, rows=rows)["predictions"], rows, strict=True)
        ]
        for ref in (good, poor)
    ]
    mae = found["metrics"]["mae"]
    assert (found["rows"], found["verdict"], found["decided_by"]) == (30, "better", ["mae"])
    assert [mae["value"], mae["against"]] == pytest.approx(np.mean(errors, axis=1), rel=1e-4)
    assert mae["interval"] == pytest.approx(stats.ttest_rel(*errors).confidence_interval(), rel=1e-3)
    assert compare(api, poor, good, dataset_id=dataset["id"])["verdict"] == "worse"
    other = {"against": trained["best_checkpoint_id"]}
    assert "predict different things" in api.refusal("POST", f"/checkpoints/{good}/compare", other)
    assert "has none" in api.refusal("PUT", f"/checkpoints/{good}/threshold", {"threshold": 0.4})


@pytest.mark.parametrize("from_weights", [False, pytest.param(True, marks=pytest.mark.full)])
def test_ensembles_meet_on_the_added_rows_out_of_fold(api, linear, first, grown, from_weights):
    job = api.train(linear, first, "left", epochs=3, optimizer=ADAM, folds=3)
    new = retrain(api, job["best_checkpoint_id"], grown, from_weights=from_weights)
    found = compare(api, new["best_checkpoint_id"], job["best_checkpoint_id"])
    assert (new["folds"], found["rows"], new["validation_rows"]) == (3, 200, 200 if from_weights else 400)
    assert "one member" in found["warnings"][0]
    if from_weights:
        assert found["metrics"]["log_loss"]["value"] == pytest.approx(
            new["best_metrics"]["val_log_loss"], 1e-5
        )


@pytest.mark.full
def test_new_rows_of_a_learnt_group_are_no_fair_test(api, linear):
    rows = [row | {"home": f"h{n // 4}"} for n, row in enumerate(customers(160, 6))]
    later = [row | {"home": "h0"} for row in customers(30, 7)]
    dataset = api.dataset(table(rows[:100]), types='{"home": "category"}')
    old = api.train(linear, dataset, "left", {"group": "home"}, epochs=1, folds=2)["best_checkpoint_id"]
    new = retrain(api, old, append(api, dataset, rows[100:] + later))
    assert compare(api, new["best_checkpoint_id"], old)["rows"] == 60


@pytest.mark.full
def test_a_download_is_retrained_from_its_recipe_and_is_no_better_than_itself(api, grown, trained):
    ref = trained["best_checkpoint_id"]
    copy = api.create("/models/import", files={"file": ("a.safetensors", api.download(ref))})["checkpoint"]
    found = compare(api, copy["id"], ref, dataset_id=grown["id"])
    assert (found["rows"], found["verdict"]) == (220, "too_close")
    new = retrain(api, copy["id"], grown, epochs=1, device="cpu")
    assert new["data"]["inputs"] == trained["data"]["inputs"]
    assert "job is not known" in new["warnings"][0]


@pytest.mark.full
def test_reconstructions_are_compared_in_the_same_units(api, linear, first):
    data = {"task": "reconstruction", "exclude": ["left", "plan"]}
    scaled, plain = (
        api.train(linear, first, None, data | {"normalize": each}, epochs=1)["last_checkpoint_id"]
        for each in (True, False)
    )
    rows = customers(30, 5)
    found = compare(api, plain, scaled, dataset_id=append(api, first, rows, split="test")["id"], split="test")
    restored = [each["value"] for each in api.predict(scaled, rows=rows)["predictions"]]
    errors = [
        value - row[name] for each, row in zip(restored, rows, strict=True) for name, value in each.items()
    ]
    assert found["metrics"]["mae"]["against"] == pytest.approx(np.abs(errors).mean(), rel=1e-3)


@pytest.mark.full
def test_forecasts_are_compared_on_the_latest_windows(api):
    rows = [
        {
            "day": str(np.datetime64("2023-01-01") + n),
            "shop": shop,
            "sold": round(size * (9 + n % 7 + np.sin(n * n)), 2),
        }
        for n in range(300)
        for shop, size in (("a", 1), ("b", 2), ("c", 5), ("d", 9))
    ]
    dataset = api.dataset(table(rows[:800]))
    asked = {"dataset_id": dataset["id"], "target": "sold", "task": "forecasting", "horizon": 2}
    suggested = api.post("/suggestions", asked)
    job = suggested["job"] | {"model_id": api.model(suggested["graph"])["id"], "epochs": 2}
    old = api.finish(api.create("/jobs", job))["best_checkpoint_id"]
    new = retrain(api, old, append(api, dataset, rows))
    found = compare(api, new["best_checkpoint_id"], old)
    assert found["rows"] == new["validation_rows"]
    assert found["metrics"]["mae"]["value"] == pytest.approx(new["best_metrics"]["val_mae"], 1e-4)
    assert found["metrics"]["mae"]["interval"]
