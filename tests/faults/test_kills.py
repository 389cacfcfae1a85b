"""Whatever is killed, a job ends as its undisturbed twin does."""

import os
import random
import re
import signal
import time

import pytest

from tests.support.client import job_body, until
from tests.support.data import assert_identical, blobs, chain, layer, noisy_model, npz
from tests.support.images import noise, saved, zipped
from tests.support.jobs import ENDLESS, PLATEAU, after_another_epoch, assert_as_if_undisturbed
from tests.support.processes import is_running


@pytest.fixture
def submit(api):
    """Jobs whose epochs are so short that most of their time goes on saving."""
    model, dataset = api.model(noisy_model(1024)), api.dataset(npz(**blobs(150, features=100)))

    def submit(epochs=ENDLESS, **headers):
        return api.create(
            "/jobs", job_body(model, dataset, "y", epochs=epochs, batch_size=45), headers=headers
        )

    return submit


def test_after_a_kill_finished_stays_finished_running_resumes_and_queued_runs_once(server, api, submit):
    key = {"Idempotency-Key": "third"}
    finished, running, queued = api.finish(submit(2)), submit(), submit(2, **key)
    worker = after_another_epoch(api, running)["worker_pid"]
    stored = api.get("/models"), api.get("/datasets")
    server.kill()
    until(lambda: not is_running(worker), "the worker to end with its server")
    server.start()
    assert (api.get("/models"), api.get("/datasets")) == stored
    assert api.get(f"/jobs/{finished['id']}") == finished
    assert submit(2, **key)["id"] == queued["id"]
    assert api.get(f"/jobs/{running['id']}")["epoch"] > 0
    assert_as_if_undisturbed(api, running)
    assert api.metrics(api.finish(queued)) == api.metrics(finished)


@pytest.mark.parametrize("fresh", [True], ids=["each process with its own hash seed"])
def test_six_epochs_equal_three_a_restart_and_three_more(server, api):
    model, dataset = api.model(noisy_model()), api.dataset(npz(**blobs(60)))
    settings = {"batch_size": 18, "schedule": {"type": "CosineAnnealingLR", "T_max": 6, "warmup_steps": 4}}
    whole, half = (api.train(model, dataset, "y", epochs=epochs, **settings) for epochs in (6, 3))
    server.stop()
    server.start()
    resumed = api.finish(api.post(f"/jobs/{half['id']}/resume", {"epochs": 6}))
    assert api.metrics(resumed) == api.metrics(whole)
    assert_identical(api.weights(resumed["last_checkpoint_id"]), api.weights(whole["last_checkpoint_id"]))


@pytest.mark.parametrize("variables", [{"LAYERSMITH_SAVE_SECONDS": "0.01"}], ids=["saving often"])
def test_a_kill_within_a_long_epoch_keeps_what_the_timer_saved(server, api):
    model, dataset = api.model(noisy_model(4096)), api.dataset(npz(**blobs(300_000)))
    job = api.wait(api.submit(model, dataset, "y", batch_size=2), lambda now: now["last_checkpoint_id"])
    server.kill()
    server.start()
    after = api.post(f"/jobs/{job['id']}/pause")
    assert (after["epoch"], after["last_checkpoint_id"] >= job["last_checkpoint_id"]) == (0, True)
    assert api.get(f"/jobs/{job['id']}/steps")["total"] == after["step"] > 0


def resident_job(api):
    return job_body(api.model(noisy_model(4096)), api.dataset(npz(**blobs(20_000))), "y")


def decoded_job(api):
    """Returns a job on small files that would take over a gigabyte as float32 at the model's size."""
    files = {f"{row % 2}/{row}.jpg": saved(noise(row), "JPEG") for row in range(400)}
    model = chain(
        layer("x", "Input", shape=[3, 512, 512]),
        layer("pool", "AvgPool2d", kernel_size=64),
        layer("flat", "Flatten"),
        layer("head", "Linear", out_features="$outputs"),
    )
    return job_body(api.model(model), api.dataset(zipped(files)), "label")


@pytest.mark.full
@pytest.mark.parametrize("body_for", [resident_job, decoded_job])
@pytest.mark.parametrize("variables", [{"LAYERSMITH_SAVE_SECONDS": "0.01"}], ids=["saving often"])
def test_a_kill_within_an_epoch_changes_no_weight_whatever_the_source(server, api, body_for):
    body = body_for(api) | {"batch_size": 2, "epochs": 2}
    job = api.wait(api.create("/jobs", body), lambda now: now["last_checkpoint_id"])
    server.kill()
    server.start()
    job, twin = api.finish(job), api.finish(api.create("/jobs", body))
    log = " ".join(line["message"] for line in api.get(f"/jobs/{job['id']}/log")["items"])
    first, resumed = (int(step.replace(",", "")) for step in re.findall(r"from step ([\d,]+),", log))
    assert first == 0 < resumed % job["steps_per_epoch"]
    assert api.metrics(job) == api.metrics(twin)
    assert_identical(api.weights(job["last_checkpoint_id"]), api.weights(twin["last_checkpoint_id"]))


@pytest.mark.full
def test_kills_at_ten_moments_leave_every_listed_checkpoint_whole(server, api, submit):
    job, moments = submit(), random.Random(0)
    for _ in range(10):
        after_another_epoch(api, job)
        time.sleep(moments.uniform(0, 0.05))
        server.kill()
        server.start()
        api.post(f"/jobs/{job['id']}/pause")
        listed = api.get("/checkpoints")["items"]
        assert listed
        for checkpoint in listed:
            assert sum(array.nbytes for array in api.weights(checkpoint["id"]).values()) == checkpoint["size"]
        api.post(f"/jobs/{job['id']}/resume")
    assert_as_if_undisturbed(api, job)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=lambda how: how.name)
def test_a_stopped_server_ends_its_worker_and_streams_and_goes_on_later(server, api, submit, how):
    job = submit()
    worker = after_another_epoch(api, job)["worker_pid"]
    with api.http.stream("GET", f"/jobs/{job['id']}/events") as events:
        server.stop(how)
        events.read()  # Raises if the stream was cut rather than ended.
    assert not is_running(worker)
    server.start()
    assert assert_as_if_undisturbed(api, job)["warnings"] == []


def test_a_killed_worker_is_replaced_and_the_job_says_so(api, submit):
    job = submit()
    worker = after_another_epoch(api, job)["worker_pid"]
    os.kill(worker, signal.SIGKILL)
    api.wait(job, lambda now: now["worker_pid"] not in (worker, None))
    (warning,) = assert_as_if_undisturbed(api, job)["warnings"]
    assert "SIGKILL" in warning


@pytest.mark.parametrize(
    ("whom", "how"),
    [
        ("both", signal.SIGTERM),
        pytest.param("server", signal.SIGINT, marks=pytest.mark.full),
        pytest.param("server", signal.SIGTERM, marks=pytest.mark.full),
        pytest.param("worker", signal.SIGTERM, marks=pytest.mark.full),
    ],
)
def test_a_signal_to_stop_saves_every_step_of_an_unfinished_epoch(server, api, whom, how):
    model, dataset = api.model(noisy_model(4096)), api.dataset(npz(**blobs(300_000)))
    job = api.wait(api.submit(model, dataset, "y", batch_size=2), lambda now: now["step"])
    assert job["last_checkpoint_id"] is None
    if whom != "server":
        os.kill(job["worker_pid"], how)
    if whom != "worker":
        server.stop(how)
        assert "did not save in time" not in server.log
        server.start()
    saved = api.wait(job, lambda now: now["last_checkpoint_id"], seconds=30)["last_checkpoint_id"]
    assert api.get(f"/checkpoints/{saved}")["step"] >= job["step"]
    api.post(f"/jobs/{job['id']}/cancel")


def test_a_worker_that_keeps_dying_fails_its_job_with_the_reason(api):
    model, dataset = api.model(noisy_model(4096)), api.dataset(npz(**blobs(100_000)))
    job, killed = api.submit(model, dataset, "y", batch_size=2), [None]
    for _ in range(3):
        killed.append(api.wait(job, lambda now: now["worker_pid"] not in killed)["worker_pid"])
        os.kill(killed[-1], signal.SIGKILL)
    error = api.finish(job, "failed")["error"]
    assert "died 3 times" in error
    assert "out of memory" in error


@pytest.mark.full
def test_a_kill_and_a_pause_leave_a_plateau_schedule_and_early_stopping_where_they_were(server, api):
    model, dataset = api.model(noisy_model(64)), api.dataset(npz(**blobs(150)))
    # An epoch takes a few milliseconds, and the job must outlast two waits, a kill and a pause.
    stopping = {"patience": 1500, "min_delta": 100.0}
    settings = {"schedule": PLATEAU | {"factor": 0.998}, "early_stopping": stopping, "epochs": ENDLESS}
    job = api.submit(model, dataset, "y", **settings)
    after_another_epoch(api, job)
    server.kill()
    server.start()
    after_another_epoch(api, job)
    assert api.post(f"/jobs/{job['id']}/pause")["epoch"] < 1501
    job, twin = api.finish(api.post(f"/jobs/{job['id']}/resume")), api.train(model, dataset, "y", **settings)
    assert (job["epoch"], job["stopped_early"]) == (1501, True)
    assert api.metrics(job) == api.metrics(twin)
    assert api.metrics(job)[-1]["lr"] < api.metrics(job)[0]["lr"]
    assert_identical(api.weights(job["last_checkpoint_id"]), api.weights(twin["last_checkpoint_id"]))
