"""Jobs whose models add terms to the loss, from submission to export."""

import io
import json
import zipfile

import numpy as np
import onnxruntime
import pytest

from tests.app.exporting.outsider import outsider
from tests.engine.support.drawn_losses import PENALTY, PINBALL, TERM, TRUTH, with_loss
from tests.engine.support.networks import wired
from tests.support.client import job_body
from tests.support.data import assert_within, layer, linear_model, npz
from tests.support.learning import TEMPLATES, table, trained

RANDOM = np.random.default_rng(0)
CLASSES = np.arange(150) // 50
X = (RANDOM.normal(size=(150, 4)) + 4 * np.eye(3, 4)[CLASSES]).astype(np.float32)
BORROWING = with_loss(wired("twin", "Linear", ["x"], out_features="$outputs"), TERM)
BORROWING["layers"][1]["share"] = "twin"
SMALL = {"width": 8, "dimensions": 3}


@pytest.fixture(scope="module")
def dataset(api):
    return api.dataset(npz(x=X, y=CLASSES, amount=X[:, 0] * 1.5))


@pytest.fixture(scope="module")
def contrastive(api, dataset):
    model = api.model(TEMPLATES["contrastive"])
    settings = {"epochs": 8, "batch_size": 27, "optimizer": {"lr": 0.02}, "loss_weight": 0.5}
    return api.train(model, dataset, "y", {"exclude": ["amount"]}, args=SMALL, **settings)


def test_a_pinball_term_alone_learns_its_quantile(tmp_path):
    x, noise = np.random.default_rng(1).normal(size=(2, 2000))
    settings = {"loss_weight": 0, "epochs": 10, "lr": 0.02, "schedule": {"type": "CosineAnnealingLR"}}
    run = trained(tmp_path, PINBALL, table(x=x, y=50 + 3 * x + noise), {"target": "y"}, **settings)
    assert run.predict([{"x": 0}])[0]["value"] == pytest.approx(50 + 1.28, abs=0.15)
    assert (run.metrics["loss"], run.metrics["val_loss"]) == pytest.approx(
        (run.metrics["own.loss"], run.metrics["val_own.loss"])
    )
    assert "val_loss" not in run.baseline
    assert run.baseline["val_head.loss"] > run.metrics["val_head.loss"]


def test_each_member_of_an_ensemble_measures_the_rows_that_it_holds_out(tmp_path):
    dataset = table(x=X[:, 0], y=X[:, 1])
    run = trained(tmp_path, PINBALL, dataset, {"target": "y"}, folds=3, epochs=1, lr=1e-9)
    assert run.metrics["val_rows"] == 150
    assert run.metrics["val_own.loss"] == pytest.approx(run.metrics["own.loss"], rel=0.25)


def test_each_term_has_its_curves_and_evaluation_has_none(api, contrastive, dataset):
    first, *_, last = api.metrics(contrastive)
    for prefix in ("", "val_"):
        parts = 0.5 * last[f"{prefix}head.loss"] + last[f"{prefix}contrast.loss"]
        assert last[f"{prefix}loss"] == pytest.approx(parts)
    assert last["contrast.loss"] < first["contrast.loss"]
    assert last["val_accuracy"] > 0.85
    assert "val_contrast.loss" in contrastive["monitors"]
    metrics = api.evaluate(contrastive["last_checkpoint_id"], dataset, split="validation")["metrics"]
    assert metrics["loss"] == pytest.approx(last["val_head.loss"], rel=1e-5)
    assert not any("contrast" in name for name in metrics)


def test_nothing_after_training_asks_for_the_target(api, contrastive, tmp_path):
    ref, rows = contrastive["last_checkpoint_id"], [{"x": each} for each in X[::50].tolist()]
    predictions = api.predict(ref, rows=rows)["predictions"]
    assert [each["label"] for each in predictions] == ["0", "1", "2"]
    api.post(f"/checkpoints/{ref}/explain", {"rows": rows[:1]})
    inside = {"rows": rows, "layers": ["label"]}
    assert "`label` is part of the loss" in api.refusal("POST", f"/checkpoints/{ref}/predict", inside)
    embedded = api.post(f"/checkpoints/{ref}/embed", {"rows": rows})
    assert embedded["layer"] == "embedding"
    assert_within(np.linalg.norm(embedded["embeddings"], axis=1), np.ones(3), 1e-5)

    (tmp_path / "model.onnx").write_bytes(api.download(ref, format="onnx"))
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert [each.name for each in (*session.get_inputs(), *session.get_outputs())] == [
        "features",
        "head",
        "embedding",
    ]
    zipfile.ZipFile(io.BytesIO(api.download(ref, format="pytorch"))).extractall(tmp_path)
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    with outsider("torch") as run:
        exported, vectors = (
            run(tmp_path, "rows.json", "--onnx", "model.onnx", *more) for more in ([], ["--embed"])
        )
    assert [each["label"] for each in exported["predictions"]] == ["0", "1", "2"]
    assert_within(vectors["embeddings"], embedded["embeddings"], 1e-5)


@pytest.mark.parametrize(
    ("graph", "target", "settings", "cause"),
    [
        (linear_model(), "y", {"loss_weight": 0}, "Add a LossTerm"),
        (PENALTY, "y", {"loss_weight": 0, "args": {"weight": 0}}, "nothing would be learnt"),
        (PENALTY, "y", {"loss_weight": 0, "loss": {"weight": "balanced"}}, "skew the probabilities"),
        (TEMPLATES["contrastive"], "amount", {}, "Choose a target that has classes"),
        (TEMPLATES["contrastive"], "y", {"micro_batches": 2}, "cannot run in parts"),
        (BORROWING, "amount", {}, "Let `twin` share those of `head` instead"),
        (PINBALL | {"outputs": ["error"]}, "amount", {}, "The output `error` depends on `truth`"),
    ],
)
def test_a_job_that_could_not_learn_is_refused(api, dataset, graph, target, settings, cause):
    assert cause in api.refusal("POST", "/jobs", job_body(api.model(graph), dataset, target, **settings))


def test_an_output_that_no_term_trains_is_warned_of(api, dataset):
    model, settings = api.model(TEMPLATES["contrastive"]), {"args": SMALL, "loss_weight": 0, "epochs": 6}
    job = api.train(model, dataset, "y", {"validation": 0}, **settings)
    assert "divergence" not in {each["code"] for each in api.get(f"/jobs/{job['id']}/health")["findings"]}
    assert any("no term trains `head`" in each for each in job["warnings"])


def test_weights_are_searched_by_a_score_that_they_do_not_define(api, dataset):
    job = job_body(api.model(PENALTY), dataset, "y", epochs=1)
    space = {"args.weight": [0.1, 2.0], "loss_weight": [0.5]}
    for path, domain in space.items():
        asked = {"job": job, "space": {path: domain}, "trials": 1}
        assert f"`{path}` changes what `val_loss` means" in api.refusal("POST", "/sweeps", asked)
    sweep = api.swept(api.sweep(job | {"monitor": "val_accuracy"}, space, 2, sampler="grid"))
    assert len(api.trials(sweep)) == 2


@pytest.mark.parametrize("folds", [None, 2])
def test_the_pytorch_weights_import_without_those_that_only_the_loss_has(api, dataset, folds):
    graph = with_loss(layer("critic", "Linear", out_features=2), layer("size", "Abs"), TERM)
    job = api.train(api.model(graph), dataset, "y", {"exclude": ["amount"]}, epochs=1, folds=folds)
    ref, rows = job["last_checkpoint_id"], [{"x": X[0].tolist()}]
    weights = zipfile.ZipFile(io.BytesIO(api.download(ref, format="pytorch"))).read("model.safetensors")
    files = {"file": ("model.safetensors", weights)}
    imported = api.create("/models/import", files=files)["checkpoint"]
    uploaded = api.create("/checkpoints", files=files, data={"model_id": job["model_id"]})
    for each in (imported, uploaded):
        assert {name.split(".")[-2] for name in each["init_report"]["missing"]} == {"critic"}
        assert api.predict(each["id"], rows=rows)["predictions"] == api.predict(ref, rows=rows)["predictions"]


def test_a_term_that_is_not_finite_is_named(api, dataset):
    graph = with_loss(TRUTH, wired("error", "Subtract", ["truth", "head"]), layer("log", "Log"), TERM)
    job = api.submit(api.model(graph), dataset, "amount", {"validation": 0}, args={"weight": 0}, epochs=1)
    assert "the term `own` is no longer finite. Check that its layers" in api.finish(job, "failed")["error"]


def test_a_stop_gradient_and_a_monitor_of_the_task_are_warned_of(api, dataset):
    graph = with_loss(layer("stop", "StopGradient"), layer("size", "Abs"), TERM)
    job = api.train(api.model(graph), dataset, "amount", loss_weight=0, epochs=1, monitor="val_rmse")
    assert any("`val_rmse` picks the best checkpoint" in each for each in job["warnings"])
    assert any("no term trains `head`" in each for each in job["warnings"])
