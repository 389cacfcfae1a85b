"""Real faults, made on purpose, get the sentence that names them; a healthy run gets none."""

import numpy as np
import pytest

from app.jobs.diagnosis import diagnose
from app.jobs.messages import Assignment, Commands, HealthSample, Snapshot
from app.jobs.resolve import resolve
from app.jobs.spec import JobSettings
from app.jobs.worker import train
from tests.support.data import blobs, chain, layer
from tests.support.learning import table

NOISE = table(x=np.random.default_rng(0).normal(size=(120, 40)), y=np.arange(120) % 2)
BLOBS = table(**blobs(300))


def network(activation="ReLU", depth=1, width=32):
    stage = [layer("x", "Input"), layer("fc", "Linear", out_features=width), layer("act", activation)]
    layers = [layer("x", "Input"), layer("body", "Stage") | {"repeat": depth}]
    return chain(*layers, layer("head", "Linear", out_features="$outputs")) | {
        "blocks": {"Stage": {"layers": stage}}
    }


def findings(folder, graph, dataset, optimizer, epochs=6, weights=None):
    data = {"dataset_id": 1, "target": "y", "validation": 0.3}
    resolved = resolve(
        JobSettings(data=data, optimizer=optimizer, epochs=epochs, device="cpu"), graph, dataset
    )
    dataset.save(folder / "dataset")
    assignment = Assignment(
        resolved.settings, graph, resolved.recipe, folder / "dataset", folder, weights or {}, {}
    )
    baseline, *events, ended = train(assignment, lambda: Commands(health_wanted=True))
    *_, health = (event for event in events if isinstance(event, HealthSample))
    epochs = [{"epoch": event.epoch, **event.metrics} for event in events if isinstance(event, Snapshot)]
    return {each.code: each.layer for each in diagnose(health.layers, epochs, vars(baseline), ended.error)}


def test_a_healthy_run_has_no_finding(tmp_path):
    assert findings(tmp_path, network(depth=2), BLOBS, {"lr": 0.003}, epochs=20) == {}


def test_dead_units(tmp_path):
    found = findings(
        tmp_path, network(), BLOBS, {"lr": 0.01}, weights={"body.0.fc.bias": np.full(32, -50, np.float32)}
    )
    assert found["dead_units"] == "body.0.act"


def test_vanishing_gradients(tmp_path):
    found = findings(tmp_path, network("Sigmoid", depth=9), BLOBS, {"type": "SGD", "lr": 0.001})
    assert found["vanishing_gradients"] == "body.0.fc"
    assert "no_progress" in found


def test_overfitting(tmp_path):
    assert "overfitting" in findings(tmp_path, network(width=64), NOISE, {"lr": 0.01}, epochs=30)


@pytest.mark.parametrize("lr", [1e3, 1e12], ids=["huge", "overflowing"])
def test_exploding_gradients_and_divergence(tmp_path, lr):
    found = findings(tmp_path, network(depth=2, activation="LeakyReLU"), BLOBS, {"type": "SGD", "lr": lr})
    assert {"divergence", "exploding_gradients"} <= found.keys()
