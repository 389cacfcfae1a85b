"""Each kind of process that a server has, stopped where it stands."""

import os
import signal

import numpy as np
import psutil
import pytest

from tests.faults.test_evaluations import WIDE, under_way
from tests.support.client import until
from tests.support.data import blobs, linear_model, noisy_model, npz
from tests.support.jobs import ENDLESS, after_another_epoch, assert_as_if_undisturbed
from tests.support.processes import children_of


@pytest.fixture
def variables():
    return {"LAYERSMITH_HANG_SECONDS": "2"}


def test_a_hung_scorer_spare_and_worker_are_replaced_and_the_logs_say_so(server, api):
    model, dataset = api.model(noisy_model()), api.dataset(npz(**blobs(60)))
    weights = {"head.weight": np.eye(2, dtype=np.float32), "head.bias": np.ones(2, np.float32)}
    checkpoint, tensors = api.checkpoint(api.model(linear_model()), weights), {"x": [[1, 2]]}
    for pid in until(lambda: len(found := children_of(server.process.pid)) == 2 and found, "a spare"):
        os.kill(pid, signal.SIGSTOP)
    job = api.submit(model, dataset, "y", epochs=ENDLESS)
    assert "hung" in api.refusal(
        "POST", f"/checkpoints/{checkpoint['id']}/predict", {"tensors": tensors}, 503
    )
    assert api.predict(checkpoint["id"], tensors=tensors)["outputs"] == {"head": [[2, 3]]}

    worker = after_another_epoch(api, job)["worker_pid"]
    os.kill(worker, signal.SIGSTOP)
    api.wait(job, lambda now: now["worker_pid"] not in (worker, None))
    unsaved, saved = assert_as_if_undisturbed(api, job)["warnings"]
    hung = "A worker hung (it did nothing for 2 seconds) and was ended."
    assert unsaved == f"{hung} The job had saved nothing yet, so it started again."
    assert saved == f"{hung} The job went on from its last checkpoint."

    api.delete(f"/jobs/{job['id']}")
    said = [line.partition(" Job 1: ")[2] for line in server.log.splitlines() if " Job 1: " in line]
    assert [line.partition(" on cpu")[0] for line in said] == [
        *("Queued.", unsaved, "Training", saved, "Training"),
        *("Cancelled.", "Deleted."),
    ]
    assert "INFO Job 2: Finished." in server.log


@pytest.mark.full
def test_an_evaluation_starts_over_when_its_process_hangs_or_dies_and_fails_the_third_time(server, api):
    job = api.train(api.model(WIDE), api.dataset(npz(**blobs(60))), "y", epochs=1)
    large = api.dataset(npz(**blobs(1_000_000)))
    others = until(lambda: len(found := children_of(server.process.pid)) == 2 and found, "a spare")
    evaluation = api.queue_evaluation(job["last_checkpoint_id"], large, batch_size=1)
    for how in (signal.SIGSTOP, signal.SIGKILL, signal.SIGSTOP):
        (pid,) = until(lambda: set(children_of(server.process.pid)) - set(others), "its process")
        under_way(api, evaluation)
        os.kill(pid, how)
        others.append(pid)
    assert "hung" in api.evaluated(evaluation, "failed")["error"]
    assert server.log.count("It starts over.") == 2
    assert not psutil.pid_exists(pid)
    assert list((server.data_dir / "evaluations").iterdir()) == []


@pytest.mark.full
def test_a_hung_import_fails_and_leaves_no_files(server, api):
    others = until(lambda: len(found := children_of(server.process.pid)) == 2 and found, "a spare")
    dataset = api.upload(npz(**blobs(1_000_000)), wait=0)
    (pid,) = until(lambda: set(children_of(server.process.pid)) - set(others), "its process")
    os.kill(pid, signal.SIGSTOP)
    assert "hung" in api.imported(dataset, "failed")["error"]
    assert list((server.data_dir / "datasets").iterdir()) == []
