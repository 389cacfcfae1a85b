"""Pausing, resuming, cancelling and following jobs, and which checkpoints they keep."""

import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.data import assert_identical, blobs, noisy_model, npz
from tests.support.jobs import ENDLESS, assert_as_if_undisturbed
from tests.support.processes import is_running


@pytest.fixture
def endless(api, noisy, points):
    """A job that holds the only worker until the test ends."""
    job = api.wait(api.submit(noisy, points, "y", epochs=ENDLESS), lambda now: now["epoch"] > 0)
    yield job
    api.post(f"/jobs/{job['id']}/cancel")


def events(api, job, **headers):
    with api.http.stream("GET", f"/jobs/{job['id']}/events", headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        event = {}
        for line in response.iter_lines():
            if line and not line.startswith(":"):
                key, _, value = line.partition(": ")
                event[key] = json.loads(value) if key == "data" else value
            elif event:
                yield event
                event = {}


def test_resuming_a_finished_job_equals_training_straight_through(api, noisy, points):
    whole, half = (api.train(noisy, points, "y", epochs=epochs, batch_size=32) for epochs in (6, 3))
    path = f"/jobs/{half['id']}"
    assert "higher `epochs`" in api.refusal("POST", f"{path}/resume", status=409)
    assert "only be raised" in api.refusal("POST", f"{path}/resume", {"epochs": 2}, 409)
    assert "already ended" in api.refusal("POST", f"{path}/pause", status=409)
    resumed = api.finish(api.post(f"{path}/resume", {"epochs": 6}))
    assert api.metrics(resumed) == api.metrics(whole)
    assert_identical(api.weights(resumed["last_checkpoint_id"]), api.weights(whole["last_checkpoint_id"]))


def test_a_pause_within_an_epoch_changes_nothing(api):
    model, dataset = api.model(noisy_model(512)), api.dataset(npz(**blobs(60_000, features=64)))
    job = api.submit(model, dataset, "y", epochs=ENDLESS, batch_size=8)
    path = f"/jobs/{job['id']}"
    next(event for event in events(api, job) if event["event"] == "progress")
    paused = api.post(f"{path}/pause")
    assert (paused["status"], paused["worker_pid"]) == ("paused", None)
    assert api.get(f"/checkpoints/{paused['last_checkpoint_id']}")["step"] == paused["step"] > 0
    assert "which is paused" in api.refusal(
        "DELETE", f"/checkpoints/{paused['last_checkpoint_id']}", status=409
    )
    assert_as_if_undisturbed(api, api.post(f"{path}/resume"))


@pytest.mark.full
def test_without_validation_a_save_within_an_epoch_keeps_the_last_metrics_in_view(api):
    model, dataset = api.model(noisy_model(512)), api.dataset(npz(**blobs(20_000, features=64)))
    job = api.submit(model, dataset, "y", {"validation": 0}, epochs=ENDLESS, batch_size=8)
    api.wait(job, lambda now: now["epoch"] > 0)
    # A pause may fall on an epoch's end, but a new worker starts with a few steps at a time.
    while (job := api.post(f"/jobs/{job['id']}/pause"))["step"] % job["steps_per_epoch"] == 0:
        api.wait(api.post(f"/jobs/{job['id']}/resume"), lambda now: now["step"] % now["steps_per_epoch"])
    assert job["best_checkpoint_id"] == job["last_checkpoint_id"]
    assert job["best_metrics"] == api.get(f"/jobs/{job['id']}/metrics")["epochs"][-1]


def test_events_say_paused_only_once_the_worker_has_saved(api, endless):
    os.kill(endless["worker_pid"], signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        pausing = pool.submit(api.post, f"/jobs/{endless['id']}/pause")
        api.wait(endless, lambda now: now["status"] == "paused")
        threading.Timer(0.5, os.kill, (endless["worker_pid"], signal.SIGCONT)).start()
        statuses = [each["data"] for each in events(api, endless) if each["event"] == "status"]
    assert statuses == [pausing.result()]
    assert statuses[0]["worker_pid"] is None


def test_cancelling_ends_the_worker_and_keeps_what_was_learnt(api, endless):
    path = f"/jobs/{endless['id']}"
    assert "Cancel it first" in api.refusal("DELETE", path, status=409)
    assert "already running" in api.refusal("POST", f"{path}/resume", status=409)
    assert is_running(endless["worker_pid"])
    cancelled = api.post(f"{path}/cancel")
    assert (cancelled["status"], cancelled["worker_pid"], cancelled["warnings"]) == ("cancelled", None, [])
    assert not is_running(endless["worker_pid"])
    assert len(api.metrics(cancelled)) == cancelled["epoch"]
    assert api.weights(cancelled["last_checkpoint_id"])


def test_queued_jobs_wait_their_turn_while_predictions_do_not(api, noisy, pets, pet_job, endless):
    start = api.checkpoint(noisy, api.weights(pet_job["last_checkpoint_id"]))
    paused, cancelled, waiting = (
        api.submit(noisy, pets, "kind", epochs=1, init_from={"checkpoint": start["id"]}) for _ in range(3)
    )
    assert api.post(f"/jobs/{paused['id']}/pause")["status"] == "paused"
    assert api.post(f"/jobs/{cancelled['id']}/cancel")["status"] == "cancelled"
    assert "start from it" in api.refusal("DELETE", f"/checkpoints/{start['id']}", status=409)
    assert api.evaluate(pet_job["last_checkpoint_id"], pets)["rows"] == 6
    assert api.get(f"/jobs/{waiting['id']}")["status"] == "queued"

    api.post(f"/jobs/{endless['id']}/cancel")
    api.finish(waiting)
    assert [api.get(f"/jobs/{job['id']}")["step"] for job in (paused, cancelled)] == [0, 0]
    api.finish(api.post(f"/jobs/{paused['id']}/resume"))
    api.delete(f"/checkpoints/{start['id']}")
    assert "was deleted" in api.refusal("POST", f"/jobs/{cancelled['id']}/resume", status=409)


def test_events_follow_a_job_to_its_end_and_catch_up_from_an_id(api, noisy, points):
    job = api.submit(noisy, points, "y", epochs=4)
    live = list(events(api, job))
    stored = api.get(f"/jobs/{job['id']}/metrics")["epochs"]
    assert [(each["id"], each["data"]) for each in live if each["event"] == "epoch"] == [
        (str(row["epoch"]), row) for row in stored
    ]
    assert live[-1] == {"event": "status", "data": api.finish(job)}
    again = events(api, job, **{"Last-Event-ID": "2"})
    assert [(each["event"], each.get("id")) for each in again] == [
        ("epoch", "3"),
        ("epoch", "4"),
        ("status", None),
    ]


def test_the_best_checkpoint_is_the_best_and_only_last_best_and_named_are_kept(api):
    random = np.random.default_rng(0)
    noise = api.dataset(npz(x=random.normal(size=(80, 20)), y=random.integers(2, size=80)))
    job = api.train(
        api.model(noisy_model(64)), noise, "y", {"validation": 0.5}, epochs=10, optimizer={"lr": 0.02}
    )
    named = api.patch(f"/checkpoints/{job['last_checkpoint_id']}", {"name": "tenth"})
    job = api.finish(api.post(f"/jobs/{job['id']}/resume", {"epochs": 20}))

    kept = [each["id"] for each in api.get("/checkpoints", job_id=job["id"])["items"]]
    assert kept == [job["last_checkpoint_id"], named["id"], job["best_checkpoint_id"]]
    lowest = min(epoch["val_loss"] for epoch in api.metrics(job))
    assert api.evaluate(job["best_checkpoint_id"], noise, split="validation")["metrics"]["loss"] == lowest

    api.delete(f"/checkpoints/{job['last_checkpoint_id']}")
    assert "was deleted" in api.refusal("POST", f"/jobs/{job['id']}/resume", {"epochs": 21}, 409)
    api.delete(f"/jobs/{job['id']}")
    api.refusal("GET", f"/checkpoints/{job['best_checkpoint_id']}", status=404)
    assert api.get("/checkpoints/tenth")["job_id"] is None
    assert api.evaluate("tenth", noise, split="validation")["metrics"]["loss"] == named["metrics"]["val_loss"]


def test_monitor_picks_the_best_and_without_validation_it_is_the_last(api, linear, points):
    job = api.train(linear, points, "y", monitor="val_accuracy", optimizer={"lr": 0.1})
    accuracies = [epoch["val_accuracy"] for epoch in api.metrics(job)]
    assert api.get(f"/checkpoints/{job['best_checkpoint_id']}")["epoch"] == 1 + np.argmax(accuracies)
    job = api.train(linear, points, "y", {"validation": 0}, epochs=3)
    assert job["best_checkpoint_id"] == job["last_checkpoint_id"]
    assert set(api.metrics(job)[0]) == {"epoch", "lr", "loss", "accuracy"}


def test_a_last_batch_of_one_trains_through_batch_norm(api, noisy):
    job = api.train(noisy, api.dataset(npz(**blobs(33))), "y", {"validation": 0}, batch_size=16, epochs=1)
    assert job["step"] == 3
    assert len(api.predict(job["last_checkpoint_id"], rows=[{"x": [0] * 6}])["predictions"]) == 1


def test_a_diverged_job_fails_and_says_what_to_try(api, linear):
    x = blobs(64)["x"] * 1000
    dataset = api.dataset(npz(x=x, y=x[:, 0]))
    job = api.submit(linear, dataset, "y", {"normalize": False}, optimizer={"type": "SGD", "lr": 0.1})
    job = api.finish(job, "failed")
    assert "diverged" in job["error"]
    assert "lower learning rate" in job["error"]
    assert "`data.normalize`" in job["error"]
    assert len(api.metrics(job)) == job["epoch"] < 10


def test_a_model_goes_with_its_jobs_and_checkpoints_or_nothing_goes(api, noisy, points, endless):
    assert "Cancel it first" in api.refusal("DELETE", f"/models/{noisy['id']}?cascade=true", status=409)
    model = api.model(noisy_model())
    path = f"/models/{model['id']}?cascade=true"
    weights = api.weights(api.post(f"/jobs/{endless['id']}/pause")["last_checkpoint_id"])
    api.post(f"/jobs/{endless['id']}/resume")
    start = api.checkpoint(model, weights, name="doomed")
    own, other = (
        api.submit(each, points, "y", init_from={"checkpoint": "doomed"}) for each in (model, noisy)
    )
    api.post(f"/jobs/{own['id']}/pause")
    assert "start from it" in api.refusal("DELETE", path, status=409)
    assert api.get(f"/jobs/{own['id']}")["status"] == "paused"

    api.post(f"/jobs/{other['id']}/cancel")
    twin = api.checkpoint(noisy, weights)
    api.delete(path)
    for gone in (f"/models/{model['id']}", f"/jobs/{own['id']}", f"/checkpoints/{start['id']}"):
        api.refusal("GET", gone, status=404)
    assert_identical(api.weights(twin["id"]), weights)
