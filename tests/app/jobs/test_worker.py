"""The worker as a plain function, and what its process loads."""

import math
import subprocess
import sys
import time
from dataclasses import replace
from itertools import count, pairwise

import pytest

from app.data.dataset import Column, Dataset
from app.jobs.messages import (
    Assignment,
    Commands,
    Ended,
    ExpectedDuration,
    HealthSample,
    Losses,
    Notice,
    Snapshot,
)
from app.jobs.resolve import resolve
from app.jobs.spec import JobSettings
from app.jobs.worker import train
from engine.core.session import Session
from engine.train import Trainer
from tests.engine.support.fake_gpu import fake_backend
from tests.support.data import assert_identical, blobs, noisy_model
from tests.support.server import ROOT


@pytest.fixture
def assignment(tmp_path):
    arrays = blobs(100)
    dataset = Dataset([Column("x", "array", arrays["x"]), Column("y", "number", arrays["y"].astype(float))])
    dataset.save(tmp_path / "dataset")
    asked = JobSettings(data={"dataset_id": 1, "target": "y"}, epochs=2, batch_size=30, device="cpu")
    resolved = resolve(asked, noisy_model(), dataset)
    return Assignment(
        resolved.settings, noisy_model(), resolved.recipe, tmp_path / "dataset", tmp_path, {}, {}
    )


def last_snapshot(events):
    *_, snapshot, ended = events
    assert ended == Ended()
    assert isinstance(snapshot, Snapshot)
    return snapshot


def after(calls, first, then):
    """Orders that change once the worker has asked for them `calls` times."""
    asked = count()
    return lambda: first if next(asked) < calls else then


def test_stopping_within_an_epoch_and_changing_cores_leave_every_bit_the_same(assignment):
    whole = last_snapshot(train(assignment, Commands))
    stopped = last_snapshot(train(assignment, after(2, Commands(), Commands(stop=True))))
    assert (stopped.epoch, stopped.step, stopped.metrics) == (0, 1, {})
    going_on = replace(assignment, weights=stopped.weights, state=stopped.state)
    finished = last_snapshot(train(going_on, after(2, Commands(threads=1), Commands(threads=2))))
    assert_identical(finished.weights, whole.weights)
    assert finished.metrics | {"seconds": 0} == whole.metrics | {"seconds": 0}


def test_a_job_that_is_trained_longer_goes_on_from_any_save_with_the_same_bits(assignment):
    schedule = {"type": "OneCycleLR", "total_steps": 6}
    longer = {"schedule": schedule, "epochs": 4, "extensions": [{"epoch": 1, "old_epochs": 2, "epochs": 4}]}
    assignment = replace(assignment, settings=assignment.settings.replace(**longer))
    saves = [each for each in train(assignment, Commands) if isinstance(each, Snapshot)]
    assert saves[1].metrics["lr"] < 1e-8 < 5e-4 < saves[2].metrics["lr"]
    going_on = replace(assignment, weights=saves[1].weights, state=saves[1].state)
    stopped = last_snapshot(train(going_on, after(2, Commands(), Commands(stop=True))))
    assert stopped.step == 7
    finished = last_snapshot(
        train(replace(assignment, weights=stopped.weights, state=stopped.state), Commands)
    )
    assert_identical(finished.weights, saves[-1].weights)


def test_on_a_gpu_results_lag_a_call_behind_and_fallbacks_are_told(assignment, monkeypatch):
    on_cpu = last_snapshot(train(assignment, Commands))
    monkeypatch.setattr("engine.train.trainer.open_backend", lambda *asked: fake_backend(captures=False))
    events = list(train(assignment, Commands))
    assert ["one by one" in event.message for event in events if isinstance(event, Notice)] == [True]
    assert sum(len(event.values) for event in events if isinstance(event, Losses)) == 6
    whole = last_snapshot(events)
    assert whole.metrics["val_loss"] == pytest.approx(on_cpu.metrics["val_loss"], rel=1e-3)
    stopped = list(train(assignment, after(2, Commands(), Commands(stop=True))))
    assert sum(len(event.values) for event in stopped if isinstance(event, Losses)) == stopped[-2].step == 1
    going_on = replace(assignment, weights=stopped[-2].weights, state=stopped[-2].state)
    assert_identical(last_snapshot(train(going_on, Commands)).weights, whole.weights)


@pytest.mark.parametrize(
    "runs_ahead", [False, pytest.param(True, marks=pytest.mark.full)], ids=["cpu", "gpu"]
)
def test_a_job_goes_on_from_each_timed_save_with_the_same_bits(assignment, monkeypatch, runs_ahead):
    if runs_ahead:
        monkeypatch.setattr("engine.train.trainer.open_backend", lambda *asked: fake_backend(captures=False))
    monkeypatch.setattr("app.jobs.training_loop.MAX_SHARE_FOR_SAVING", math.inf)
    untimed = [each for each in train(assignment, Commands) if isinstance(each, Snapshot)]
    assert [each.step for each in untimed] == [3, 6]
    saves, losses = [], 0
    for event in train(replace(assignment, save_seconds=1e-9), Commands):
        losses += len(event.values) if isinstance(event, Losses) else 0
        if isinstance(event, Snapshot):
            assert event.step == losses
            saves.append(event)
    assert [each.step for each in saves] == ([2, 3, 5, 6] if runs_ahead else [1, 2, 3, 4, 5, 6])
    assert_identical(saves[-1].weights, untimed[-1].weights)
    state = saves[-2].state | {"seconds": saves[-2].state["seconds"] + 1000}
    finished = last_snapshot(train(replace(assignment, weights=saves[-2].weights, state=state), Commands))
    assert_identical(finished.weights, untimed[-1].weights)
    assert finished.metrics | {"seconds": 0} == untimed[-1].metrics | {"seconds": 0}
    assert finished.metrics["seconds"] > 1000


def test_only_work_that_has_been_timed_is_expected_and_never_compiling(assignment, monkeypatch):
    kinds, compile_ = [], Session.compile

    def noting(*args, **options):
        kinds.append("compile")
        return compile_(*args, **options)

    def commands():
        """The second epoch has other cores, and so compiles everything again."""
        return Commands(threads=2 if Snapshot in kinds else 1, health_wanted=True)

    monkeypatch.setattr(Session, "compile", noting)
    for event in train(replace(assignment, settings=assignment.settings.replace(epochs=3)), commands):
        kinds.append(type(event))
    assert "compile" in kinds[kinds.index(Snapshot) :]
    expected = [then for first, then in pairwise(kinds) if first is ExpectedDuration]
    assert (set(expected), expected.count(Snapshot)) == ({Losses, Snapshot}, 1)


def test_health_is_sampled_early_only_when_wanted_and_changes_no_bit(assignment):
    unwatched = list(train(assignment, Commands))
    watched = list(train(assignment, lambda: Commands(health_wanted=True)))
    assert [event.step for event in unwatched if isinstance(event, HealthSample)] == []
    steps = [event.step for event in watched if isinstance(event, HealthSample)]
    assert (steps[0], steps[-1]) == (1, 6)
    assert_identical(last_snapshot(watched).weights, last_snapshot(unwatched).weights)


def test_a_job_outlasts_a_look_at_its_health_that_fails(assignment, monkeypatch):
    def fail(trainer):
        raise MemoryError

    expected = last_snapshot(train(assignment, Commands))
    monkeypatch.setattr(Trainer, "health", fail)
    events = list(train(assignment, lambda: Commands(health_wanted=True)))
    (note,) = (event.message for event in events if isinstance(event, Notice))
    assert "health could not be measured" in note and "MemoryError" in note
    assert_identical(last_snapshot(events).weights, expected.weights)


def test_compiling_does_not_count_as_training(assignment, monkeypatch):
    compile_, clock, compiled = Session.compile, time.perf_counter, []

    def slowly(*args, **options):
        compiled.append(1)
        return compile_(*args, **options)

    monkeypatch.setattr(Session, "compile", slowly)
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + 1e6 * len(compiled))
    speeds = [each.samples_per_second for each in train(assignment, Commands) if isinstance(each, Snapshot)]
    assert compiled
    assert min(speeds) > 0.01


def test_missing_files_end_the_job_with_a_reason(assignment, tmp_path):
    (ended,) = train(replace(assignment, dataset=tmp_path / "gone"), Commands)
    assert "dataset's files cannot be read" in ended.error


def test_a_worker_loads_none_of_the_server_s_libraries():
    code = "import sys, app.jobs.worker; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True
    )
    heavy = {"sklearn", "scipy", "fastapi", "sqlalchemy", "sqlite3", "duckdb", "typer", "torch"}
    assert heavy.isdisjoint(loaded.stdout.split())
