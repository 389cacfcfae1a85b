"""Schedules, clipping, early stopping, `freeze` and the losses, as jobs use them."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from tests.support.data import assert_identical, assert_within, blobs, chain, layer, npz
from tests.support.jobs import PLATEAU

# No epoch improves on the first by this much, so it stops after the fourth.
IMPATIENT = {"patience": 3, "min_delta": 100.0}


def assert_same_run(api, ours, theirs):
    assert api.metrics(ours) == api.metrics(theirs)
    assert (ours["epoch"], ours["stopped_early"]) == (theirs["epoch"], theirs["stopped_early"])
    assert_identical(api.weights(ours["last_checkpoint_id"]), api.weights(theirs["last_checkpoint_id"]))


def resume(api, job, **body):
    return api.finish(api.post(f"/jobs/{job['id']}/resume", body))


def test_a_schedule_is_stored_fitted_and_starts_over_for_more_epochs(api, noisy, points):
    settings = {"optimizer": {"type": "AdamW", "lr": 0.01}, "clipping": {"max_norm": 0.5}}
    half = api.train(noisy, points, "y", epochs=3, schedule={"type": "OneCycleLR"}, **settings)
    assert (half["schedule"]["total_steps"], half["schedule"]["max_lr"]) == (9, 0.01)
    assert half["clipping"] == {"max_norm": 0.5, "clip_value": None}
    longer = resume(api, half, epochs=6)
    assert longer["extensions"] == [{"epoch": 3, "old_epochs": 3, "epochs": 6}]
    rows = api.metrics(resume(api, longer, epochs=9))
    assert rows[2]["lr"] < 1e-7 < 0.005 < min(rows[3]["lr"], rows[6]["lr"])
    assert rows[8]["loss"] < rows[5]["loss"] < rows[2]["loss"]


@pytest.mark.parametrize(
    ("monitor", "validation", "watched", "mode"),
    [
        ("val_loss", 0.2, "val_loss", "min"),
        ("val_accuracy", 0.2, "val_accuracy", "max"),
        ("val_loss", 0, "loss", "min"),
        ("val_accuracy", 0, "accuracy", "max"),
    ],
)
def test_a_plateau_schedule_follows_the_monitor_as_pytorch_s_does(
    api, noisy, points, monitor, validation, watched, mode
):
    settings = {"schedule": PLATEAU, "monitor": monitor, "optimizer": {"type": "RMSprop", "lr": 0.01}}
    job = api.train(noisy, points, "y", {"validation": validation}, epochs=12, **settings)
    assert [f"`{watched}`" in warning for warning in job["warnings"]] == [True] * (not validation)
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.01)
    keys = {key: value for key, value in PLATEAU.items() if key != "type"}
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, mode, **keys)
    for row in api.metrics(job):
        assert row["lr"] == pytest.approx(optimizer.param_groups[0]["lr"])
        theirs.step(row[watched])
    assert row["lr"] < 0.01


def test_training_longer_starts_patience_afresh_even_if_it_had_just_run_out(api, noisy, points):
    part = api.train(noisy, points, "y", epochs=4, early_stopping=IMPATIENT)
    longer = resume(api, part, epochs=20)
    assert (part["stopped_early"], longer["epoch"], longer["stopped_early"]) == (False, 8, True)


def test_scores_come_with_their_rows_and_intervals_wherever_they_are_given(api, noisy, points):
    job = api.train(noisy, points, "y", epochs=2)
    last = api.get(f"/checkpoints/{job['last_checkpoint_id']}")
    assert (job["validation_rows"], last["validation_rows"], job["best_by"]) == (20, 20, "val_loss")
    assert job["last_metrics"] == last["metrics"] | {"epoch": 2}
    assert job["last_intervals"] == last["intervals"]
    validated = {name for name in api.metrics(job)[-1] if name.startswith("val_")}
    assert validated == last["intervals"].keys() == job["best_intervals"].keys()
    scored = api.evaluate(last["id"], points, split="validation")
    kept = api.evaluated(api.queue_evaluation(last["id"], points, split="validation"))
    assert (kept["metrics"], kept["intervals"]) == (scored["metrics"], scored["intervals"])
    for name, (low, high) in scored["intervals"].items():
        assert low < scored["metrics"][name] < high
        assert last["intervals"][f"val_{name}"] == pytest.approx([low, high])


def test_evaluations_warn_of_inputs_that_are_unlike_training_s(api, linear):
    def sizes(colour, far):
        rows = "".join(f"{(colour, 'blue')[n % 2]},{n + far}.5,{n / 7}\n" for n in range(30))
        return api.dataset(("sizes.csv", f"colour,size,y\n{rows}".encode()))

    ref, other = api.train(linear, sizes("red", 0), "y", epochs=1)["last_checkpoint_id"], sizes("teal", 9000)
    warnings = api.evaluate(ref, other)["warnings"]
    assert any("teal" in each for each in warnings)
    assert any("`size`" in each for each in warnings)
    assert api.evaluated(api.queue_evaluation(ref, other))["warnings"] == warnings


def test_resuming_a_job_that_stopped_early_trains_it_to_the_end(api, noisy, points):
    resumed = resume(api, api.train(noisy, points, "y", epochs=6, early_stopping=IMPATIENT))
    assert resumed["early_stopping"] is None
    assert_same_run(api, resumed, api.train(noisy, points, "y", epochs=6))


def test_clipping_bounds_a_step(api, linear, points):
    start = api.train(linear, points, "y", epochs=1)["last_checkpoint_id"]
    settings = {"optimizer": {"type": "SGD", "lr": 1.0}, "clipping": {"max_norm": 0.01}, "batch_size": 200}
    job = api.train(linear, points, "y", epochs=1, init_from={"checkpoint": start}, **settings)
    before, after = api.weights(start), api.weights(job["last_checkpoint_id"])
    assert_within(np.sqrt(sum(np.sum((after[name] - before[name]) ** 2) for name in before)), 0.01, 1e-4)


@pytest.mark.parametrize(("optimizer", "freeze"), [("AdamW", ["fc", "norm"]), ("Adagrad", ["*", "!head"])])
def test_a_frozen_batch_norm_is_untouched_by_weight_decay(api, noisy, points, optimizer, freeze):
    start = api.train(noisy, points, "y", epochs=1)["last_checkpoint_id"]
    settings = {"optimizer": {"type": optimizer, "weight_decay": 0.1}, "init_from": {"checkpoint": start}}
    job = resume(api, api.train(noisy, points, "y", epochs=1, freeze=freeze, **settings), epochs=2)
    before, after = api.weights(start), api.weights(job["last_checkpoint_id"])
    assert "norm.running_mean" in before
    assert {name for name in before if before[name].tobytes() != after[name].tobytes()} == {
        "head.weight",
        "head.bias",
    }


@pytest.mark.parametrize(
    ("loss", "theirs"), [("L1Loss", functional.l1_loss), ("HuberLoss", functional.huber_loss)]
)
def test_regression_losses_survive_a_download(api, linear, loss, theirs):
    x = blobs(40)["x"]
    dataset = api.dataset(npz(x=x, y=x[:, 0] * 3))
    ref = api.train(
        linear, dataset, "y", {"normalize": False, "validation": 0}, epochs=1, loss={"type": loss}
    )["last_checkpoint_id"]
    copy = api.create("/models/import", files={"file": ("m.safetensors", api.download(ref))})["checkpoint"]
    outputs = torch.tensor(api.predict(ref, tensors={"x": x.tolist()})["outputs"]["head"])
    expected = theirs(outputs, torch.tensor(x[:, :1] * 3))
    assert_within(api.evaluate(copy["id"], dataset, split="train")["metrics"]["loss"], expected, 1e-5)


def test_dice_trains_a_classifier(api, linear, points):
    job = api.train(linear, points, "y", loss={"type": "DiceLoss"}, optimizer={"lr": 0.1})
    assert api.metrics(job)[-1]["accuracy"] > 0.7


@pytest.mark.parametrize(
    ("units", "loss", "pos_weight"),
    [(1, None, 1.0), ("$outputs", {"type": "BCEWithLogitsLoss", "weight": "balanced"}, 2.0)],
)
def test_one_logit_scores_the_last_of_two_classes(api, units, loss, pos_weight):
    arrays = blobs(90)
    x, positive = arrays["x"], arrays["y"] == 0
    dataset = api.dataset(npz(x=x, y=np.where(positive, "yes", "no")))
    model = api.model(chain(layer("x", "Input"), layer("head", "Linear", out_features=units)))
    data = {"dataset_id": dataset["id"], "target": "y", "normalize": False, "validation": 0}
    assert api.post("/validate", {"graph": model["graph"], "data": data})["problems"] == []
    job = api.train(model, dataset, "y", data, epochs=30, loss=loss, optimizer={"lr": 0.1})
    assert job["loss"]["type"] == "BCEWithLogitsLoss"
    file = ("m.safetensors", api.download(job["last_checkpoint_id"]))
    ref = api.create("/models/import", files={"file": file})["checkpoint"]["id"]
    weights = api.weights(ref)
    logits = torch.tensor(x @ weights["head.weight"].T + weights["head.bias"])[:, 0]
    predictions = api.predict(ref, rows=[{"x": row} for row in x.tolist()])["predictions"]
    assert_within(
        [each["probabilities"]["yes"] for each in predictions], (logits - np.log(pos_weight)).sigmoid(), 1e-5
    )
    assert [each["label"] == "yes" for each in predictions] == (logits > 0).tolist()
    metrics = api.evaluate(ref, dataset, split="train")["metrics"]
    assert metrics["accuracy"] == np.mean((logits > 0).numpy() == positive) > 0.8
    expected = functional.binary_cross_entropy_with_logits(
        logits, torch.tensor(positive).float(), pos_weight=torch.tensor(pos_weight)
    )
    assert_within(metrics["loss"], expected, 1e-5)
