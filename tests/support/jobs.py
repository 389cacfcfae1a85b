"""Disturbing jobs. They are given more epochs than they could finish, so no test races one to its end."""

from tests.support.data import assert_identical

ENDLESS = 1_000_000
PLATEAU = {"type": "ReduceLROnPlateau", "patience": 1, "factor": 0.5, "threshold": 0.05}
SETTINGS = (
    "model_id",
    "data",
    "batch_size",
    "folds",
    "seed",
    "optimizer",
    "device",
    "replicas",
    "schedule",
    "clipping",
    "early_stopping",
    "freeze",
)


def after_another_epoch(api, job):
    epoch = api.get(f"/jobs/{job['id']}")["epoch"]
    return api.wait(job, lambda now: now["epoch"] > epoch and now["status"] == "running")


def assert_as_if_undisturbed(api, job):
    """Let the job finish an epoch, cancel it, and compare it with a new job of as many epochs."""
    after_another_epoch(api, job)
    job = api.post(f"/jobs/{job['id']}/cancel")
    twin = api.finish(api.create("/jobs", {key: job[key] for key in SETTINGS} | {"epochs": job["epoch"]}))
    assert api.metrics(job) == api.metrics(twin)
    for key in ("last_checkpoint_id", "best_checkpoint_id"):
        assert_identical(api.weights(job[key]), api.weights(twin[key]))
    return job
