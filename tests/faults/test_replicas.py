"""A job's replicas train as one, and start again together when one is lost."""

import os
import signal

import numpy as np
import psutil
import pytest

from tests.support.client import until
from tests.support.data import blobs, chain, layer, noisy_model, npz
from tests.support.jobs import ENDLESS, PLATEAU, after_another_epoch, assert_as_if_undisturbed
from tests.support.processes import is_running

WITHOUT_BATCH_NORM = chain(
    layer("x", "Input"),
    layer("fc", "Linear", out_features=32),
    layer("relu", "ReLU"),
    layer("drop", "Dropout", p=0.2),
    layer("head", "Linear", out_features="$outputs"),
)


def follower_of(job):
    """The process at the other end of the leader's socket."""
    leader = psutil.Process(job["worker_pid"])
    (link,) = leader.net_connections("tcp")
    siblings = (each for each in leader.parent().children() if each != leader and is_running(each.pid))
    return next(
        each.pid for each in siblings if link.raddr in [own.laddr for own in each.net_connections("tcp")]
    )


def assert_alike(api, one, two):
    for ours, theirs in zip(api.metrics(two), api.metrics(one), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-4)
    weights = api.weights(two["last_checkpoint_id"])
    for name, array in api.weights(one["last_checkpoint_id"]).items():
        np.testing.assert_allclose(weights[name], array, rtol=0, atol=1e-4)


def test_two_replicas_train_as_one_worker_does(api):
    model, dataset = api.model(WITHOUT_BATCH_NORM), api.dataset(npz(**blobs(200)))
    settings = {"epochs": 4, "batch_size": 37, "schedule": PLATEAU | {"patience": 0, "threshold": 0.9}}
    one, two = (api.train(model, dataset, "y", replicas=replicas, **settings) for replicas in (1, 2))
    assert_alike(api, one, two)
    assert (two["replicas"], two["step"]) == (2, 20)
    assert api.metrics(two)[-1]["lr"] < api.metrics(two)[0]["lr"]
    assert "(replicas)" in [each["path"] for each in api.get(f"/jobs/{two['id']}/timing")["layers"]]

    one, two = (
        api.finish(api.post(f"/jobs/{job['id']}/resume", {"epochs": 5, "replicas": 1})) for job in (one, two)
    )
    assert (two["replicas"], two["step"]) == (1, 25)
    assert_alike(api, one, two)

    failed = api.submit(model, dataset, "y", replicas=2, optimizer={"type": "SGD", "lr": 1e30})
    assert "diverged" in api.finish(failed, "failed")["error"]


def test_a_group_that_loses_either_replica_or_is_paused_ends_as_if_undisturbed(api):
    model, dataset = api.model(noisy_model(1024)), api.dataset(npz(**blobs(300, features=100)))
    job = api.submit(model, dataset, "y", epochs=ENDLESS, batch_size=45, replicas=2)
    for victim in (1, 0):
        job = after_another_epoch(api, job)
        group = job["worker_pid"], follower_of(job)
        os.kill(group[victim], signal.SIGKILL)
        until(lambda group=group: not any(map(is_running, group)), "the whole group to end")
        api.wait(job, lambda now, group=group: now["worker_pid"] not in (None, group[0]))
    follower = follower_of(after_another_epoch(api, job))
    api.post(f"/jobs/{job['id']}/pause")
    until(lambda: not is_running(follower), "the follower to leave too")
    api.post(f"/jobs/{job['id']}/resume")
    assert_as_if_undisturbed(api, job)
    log = [line["message"] for line in api.get(f"/jobs/{job['id']}/log")["items"]]
    assert sum("A worker was killed (SIGKILL)" in message for message in log) == 2
