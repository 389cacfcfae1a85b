"""Short epochs are saved together, and nothing that a save of each would keep is lost."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from app.jobs.messages import Ended, Snapshot, StoppedEarly
from app.jobs.save_batching import with_batched_saves
from app.learning.selection import SELECTION
from tests.support.client import job_body
from tests.support.data import assert_identical, chain, layer

LOSSES = [5, 4, 2, 3, 1, 6, 7]


def epoch(number, step=None):
    metrics = {} if step else {"loss": 1, "val_loss": LOSSES[number - 1]}
    tensors = {"w": np.array(number)}
    return Snapshot(number, step or 10 * number, metrics, 1, tensors, frozenset(), frozenset(), tensors)


def saves(events, epochs=100, clock=lambda: 0, judged_every=None):
    """Each save's epoch, with those that it brings along, and those of them that have weights."""
    settings = SimpleNamespace(epochs=epochs, selection=SELECTION, monitor="val_loss")
    found = with_batched_saves(
        events, SimpleNamespace(settings=settings, save_seconds=60, judged_every=judged_every), clock
    )
    return [
        (
            save.epoch,
            [each.epoch for each in save.earlier],
            [each.epoch for each in save.earlier if each.weights],
        )
        for save in found
        if isinstance(save, Snapshot) and save.state
    ]


@pytest.mark.parametrize("end", [StoppedEarly(), Ended(), Ended("Training diverged.")])
def test_whatever_ends_a_worker_saves_every_epoch_and_the_best_one_s_weights(end):
    assert saves([*map(epoch, range(1, 8)), end]) == [(1, [], []), (7, [2, 3, 4, 5, 6], [5])]


def test_the_last_epoch_and_a_save_within_one_are_not_held_back():
    assert saves(map(epoch, range(1, 6)), epochs=5) == [(1, [], []), (5, [2, 3, 4], [])]
    assert saves([*map(epoch, range(1, 5)), epoch(4, 45)]) == [(1, [], []), (4, [2, 3, 4], [3])]


def test_an_epoch_that_a_sweep_judges_is_not_held_back():
    assert saves(map(epoch, range(1, 8)), judged_every=3) == [(1, [], []), (3, [2], []), (6, [4, 5], [5])]


def test_a_trial_of_many_short_epochs_is_scored_by_its_best_and_stopped_only_where_it_is_judged(api, points):
    model = api.model(chain(layer("x", "Input"), layer("head", "Linear", out_features="$outputs")))
    job = job_body(model, points, "y", epochs=70)
    trials = api.trials(
        api.swept(
            api.sweep(job, {"optimizer.lr": {"low": 1e-5, "high": 1, "log": True}}, 9, sampler="random")
        )
    )
    for trial in trials:
        assert trial["score"] == min(each["val_loss"] for each in api.metrics({"id": trial["job_id"]}))
    assert {trial["epoch"] % 4 for trial in trials if trial["status"] == "stopped"} == {0}


def test_long_epochs_are_each_saved():
    assert saves(map(epoch, range(1, 4)), clock=count().__next__) == [
        (number, [], []) for number in (1, 2, 3)
    ]


def test_the_best_of_many_short_epochs_has_the_weights_of_a_job_that_ended_there(api, points):
    wide = [layer("fc", "Linear", out_features=256), layer("relu", "ReLU")]
    model = api.model(chain(layer("x", "Input"), *wide, layer("head", "Linear", out_features="$outputs")))
    settings = {"folds": 2, "optimizer": {"lr": 0.003}}
    job = api.train(model, points, "y", epochs=40, **settings)
    losses = [each["val_loss"] for each in api.metrics(job)]
    best = api.get(f"/checkpoints/{job['best_checkpoint_id']}")
    assert len(losses) == 40 > best["epoch"] == np.argmin(losses) + 1 > 1
    twin = api.train(model, points, "y", epochs=best["epoch"], **settings)
    assert_identical(api.weights(best["id"]), api.weights(twin["last_checkpoint_id"]))
    assert (
        api.evaluate(best["id"], points)["metrics"]
        == api.evaluate(twin["last_checkpoint_id"], points)["metrics"]
    )
