"""A job with `folds` gives one checkpoint, which is scored out of fold and used like any other."""

import io
import json
import os
import signal
import subprocess
import sys
import zipfile
from dataclasses import replace
from functools import partial

import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch

from app.errors import Refusal
from app.jobs.messages import Assignment, Commands
from app.jobs.resolve import resolve
from app.jobs.spec import JobSettings
from app.jobs.worker import train
from engine.layers.ensemble import of_member
from tests.app.jobs.test_worker import after, last_snapshot
from tests.support.client import job_body
from tests.support.data import (
    assert_identical,
    assert_within,
    blobs,
    chain,
    layer,
    linear_model,
    noisy_model,
    npz,
)
from tests.support.frozen import frozen_model, image_zip
from tests.support.jobs import ENDLESS, after_another_epoch, assert_as_if_undisturbed
from tests.support.learning import table, trained

X = blobs(200)["x"]
WIDE = chain(
    layer("x", "Input"),
    layer("fc", "Linear", out_features=128),
    layer("relu", "ReLU"),
    layer("head", "Linear", out_features="$outputs"),
)


@pytest.fixture(scope="module")
def job(api, noisy, points):
    return api.train(noisy, points, "y", folds=3, epochs=4, optimizer={"lr": 0.02})


def outputs(api, ref):
    return np.array(api.predict(ref, tensors={"x": X.tolist()})["outputs"]["head"])


def exported_outputs(api, ref):
    """Each output by onnxruntime, then each by PyTorch."""
    yield onnxruntime.InferenceSession(api.download(ref, format="onnx")).run(None, {"x": X})
    files, source = zipfile.ZipFile(io.BytesIO(api.download(ref, format="pytorch"))), {}
    exec(files.read("model.py"), source)
    module = source["Model"]().eval().requires_grad_(False)
    module.load_state_dict(safetensors.torch.load(files.read("model.safetensors")))
    found = module(torch.tensor(X))
    yield found if isinstance(found, tuple) else [found]


def test_the_checkpoint_predicts_the_mean_of_its_members(api, job):
    ref, model = job["last_checkpoint_id"], api.model(noisy_model())
    members = [api.checkpoint(model, of_member(api.weights(ref), number, 3))["id"] for number in range(3)]
    own = [outputs(api, member) for member in members]
    assert np.abs(own[0] - own[1]).max() > 0.1
    assert_within(outputs(api, ref), np.mean(own, axis=0), 1e-5)
    assert (job["folds"], api.get(f"/checkpoints/{ref}")["members"]) == (3, 3)


def test_every_download_gives_the_same_answers(api, job):
    ref = job["last_checkpoint_id"]
    expected = outputs(api, ref)
    for (found,) in exported_outputs(api, ref):
        assert_within(found, expected, 1e-5)
    form = {"model_id": job["model_id"]}
    for name in ("safetensors", "npz"):
        file = {"file": (f"weights.{name}", api.download(ref, format=name))}
        assert_within(outputs(api, api.create("/checkpoints", files=file, data=form)["id"]), expected, 1e-6)


def test_its_own_validation_split_is_predicted_out_of_fold(api, job, points):
    ref, last = job["last_checkpoint_id"], api.metrics(job)[-1]
    for found in (
        api.evaluate(ref, points),
        api.evaluated(api.queue_evaluation(ref, points)),
        api.post(f"/checkpoints/{ref}/importance", {"dataset_id": points["id"], "repeats": 1}),
    ):
        assert (found["split"], found["rows"]) == ("validation", 200)
        assert found["metrics"]["loss"] == pytest.approx(last["val_loss"], rel=1e-5)
        assert "out-of-fold" in found["warnings"][0]
    assert api.evaluate(ref, points, split="train")["metrics"]["loss"] != pytest.approx(
        last["val_loss"], rel=1e-3
    )


def test_a_copy_of_its_dataset_has_no_held_out_rows(api, job):
    copy = {"dataset_id": api.dataset(npz(**blobs(200)))["id"]}
    assert "learnt from all 200" in api.refusal(
        "POST", f"/checkpoints/{job['last_checkpoint_id']}/evaluate", copy
    )


def test_members_go_on_from_their_own_weights_or_all_from_a_plain_checkpoint(api, job, noisy, points):
    plain = api.train(noisy, points, "y", epochs=1)
    for parent, members, rows in ((job, 3, 200), (plain, 1, 20)):
        start = {"checkpoint": parent["last_checkpoint_id"]}
        settings = {"init_from": start, "freeze": ["fc"], "epochs": 1, "seed": 5}
        child = api.train(noisy, points, "y", folds=3 if parent is plain else None, **settings)
        before, now = (api.weights(each["last_checkpoint_id"]) for each in (parent, child))
        for number in range(3):
            old, new = of_member(before, number, members), of_member(now, number, 3)
            assert np.array_equal(old["fc.weight"], new["fc.weight"])
            assert not np.array_equal(old["head.weight"], new["head.weight"])
        assert api.evaluate(child["last_checkpoint_id"], points)["rows"] == rows
    body = job_body(noisy, points, "y", folds=4, init_from={"checkpoint": job["last_checkpoint_id"]})
    assert "an ensemble of 3 members" in api.refusal("POST", "/jobs", body)


def test_stopping_and_changing_cores_leave_every_bit_the_same(tmp_path):
    dataset = table(**blobs(200))
    dataset.save(tmp_path / "dataset")
    asked = JobSettings(data={"dataset_id": 1, "target": "y"}, folds=3, epochs=2, batch_size=30, device="cpu")
    resolved = resolve(asked, noisy_model(), dataset)
    assignment = Assignment(
        resolved.settings, noisy_model(), resolved.recipe, tmp_path / "dataset", tmp_path, {}, {}
    )
    whole = last_snapshot(train(assignment, lambda: Commands(threads=2)))
    assert whole.step == 2 * resolved.steps_per_epoch
    stopped = last_snapshot(train(assignment, after(2, Commands(threads=1), Commands(stop=True))))
    assert 0 < stopped.step < resolved.steps_per_epoch
    going_on = replace(assignment, weights=stopped.weights, state=stopped.state)
    resumed = last_snapshot(train(going_on, after(3, Commands(threads=1), Commands(threads=3))))
    assert_identical(resumed.weights, whole.weights)


def test_noise_that_is_learnt_by_heart_scores_like_noise(tmp_path):
    random = np.random.default_rng(0)
    dataset = table(x=random.normal(size=(300, 30)), y=random.integers(0, 2, 300))
    metrics = trained(tmp_path, WIDE, dataset, {"target": "y"}, folds=3, epochs=25).metrics
    assert metrics["accuracy"] > 0.99
    assert metrics["val_accuracy"] < 0.6


def test_target_encoding_brings_no_held_out_target_into_the_score(tmp_path_factory):
    random = np.random.default_rng(0)
    shops = np.repeat(np.arange(300), 8)
    names = [f"shop {each}" for each in shops]
    dataset = table(shop=names, name=names, x=random.normal(size=2400), y=random.normal(size=300)[shops])
    by_row, by_shop = (
        trained(
            tmp_path_factory.mktemp("job"),
            linear_model(),
            dataset,
            {"target": "y", "group": group, "inputs": {"x": ["name", "x"]}},
            folds=3,
            lr=0.03,
        )
        for group in (None, "shop")
    )
    assert by_row.metrics["val_r2"] > 0.9
    assert by_shop.metrics["val_r2"] < 0.05


def test_a_forecast_is_scored_on_the_latest_periods(tmp_path):
    dataset = table(t=np.arange(400), y=np.sin(np.arange(400) / 3))
    graph = chain(
        layer("x", "Input"), layer("flat", "Flatten"), layer("head", "Linear", out_features="$outputs")
    )
    data = {"target": "y", "task": "forecasting", "time": "t", "window": 12, "horizon": 2}
    run = trained(tmp_path, graph, dataset, data, folds=3, epochs=20)
    assert run.metrics["val_mae"] < run.baseline["val_mae"] / 2


@pytest.mark.full
def test_members_share_a_frozen_prefix_s_features_and_explain_together(api):
    model, images = api.model(frozen_model()), api.dataset(image_zip(60))
    parent = api.train(model, images, "label", epochs=1, data={"validation": 0.5})
    job = api.train(
        model, images, "label", folds=2, epochs=2, init_from={"checkpoint": parent["last_checkpoint_id"]}
    )
    assert any("from the cache" in each["message"] for each in api.get(f"/jobs/{job['id']}/log")["items"])
    ref = job["last_checkpoint_id"]
    loss = api.evaluate(ref, images)["metrics"]["loss"]
    assert loss == pytest.approx(api.metrics(job)[-1]["val_loss"], rel=1e-4)
    found = api.post(
        f"/checkpoints/{ref}/explain", {"dataset_id": images["id"], "row": 0, "layers": ["pool"]}
    )
    assert np.max(found["pictures"][0]["heat"]) in (0, 1)
    assert np.shape(found["activations"]["pool"]) == (12, 2, 2)


@pytest.mark.full
def test_several_outputs_and_shared_and_renamed_weights_export(api, points):
    graph = chain(
        layer("x", "Input"),
        layer("fc", "Linear", out_features=6) | {"param_names": {"weight": "kernel"}},
        layer("again", "Linear", out_features=6) | {"share": "fc"},
        layer("head", "Linear", out_features="$outputs"),
    ) | {"outputs": ["head", "again"]}
    heads = {"targets": {"head": {"target": "y"}}}
    ref = api.train(api.model(graph), points, None, heads, folds=2, epochs=1)["last_checkpoint_id"]
    assert "members.1.kernel" in api.weights(ref)
    expected = api.predict(ref, tensors={"x": X.tolist()})["outputs"]
    for found in exported_outputs(api, ref):
        for values, name in zip(found, ("head", "again"), strict=True):
            assert_within(values, expected[name], 1e-5)


@pytest.mark.full
def test_the_downloaded_script_and_an_imported_model_predict_rows_alike(api, pets, noisy, tmp_path):
    ref = api.train(noisy, pets, "kind", folds=2, epochs=2)["last_checkpoint_id"]
    rows = [{"colour": "red", "weight": 5, "age": 2}]
    expected = api.predict(ref, rows=rows)["predictions"][0]["probabilities"]
    imported = api.create("/models/import", files={"file": ("model.safetensors", api.download(ref))})
    (checkpoint,) = api.get("/checkpoints", model_id=imported["model"]["id"])["items"]
    assert checkpoint["members"] == 2
    assert api.predict(checkpoint["id"], rows=rows)["predictions"][0]["probabilities"] == expected
    zipfile.ZipFile(io.BytesIO(api.download(ref, format="pytorch"))).extractall(tmp_path)
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    printed = subprocess.check_output([sys.executable, "predict.py", "rows.json"], cwd=tmp_path)
    assert json.loads(printed)["predictions"][0]["probabilities"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.full
def test_a_killed_ensemble_with_replicas_ends_as_if_undisturbed(api, points):
    job = api.submit(api.model(WIDE), points, "y", folds=2, replicas=2, epochs=ENDLESS)
    os.kill(after_another_epoch(api, job)["worker_pid"], signal.SIGKILL)
    api.wait(job, lambda now: any("went on from" in each for each in now["warnings"]))
    assert_as_if_undisturbed(api, job)


def test_memory_is_checked_for_all_the_members(monkeypatch):
    monkeypatch.setenv("LAYERSMITH_MAX_TRAINING_MEMORY", "100000")
    asked = partial(JobSettings, data={"dataset_id": 1, "target": "y"}, batch_size=2, device="cpu")
    resolve(asked(folds=2), WIDE, table(**blobs(200)))
    with pytest.raises(Refusal, match="Use fewer `folds`"):
        resolve(asked(folds=20), WIDE, table(**blobs(200)))
