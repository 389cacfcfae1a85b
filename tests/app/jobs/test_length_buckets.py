import os
import signal

import numpy as np
import pytest

from app.jobs.spec import ResolvedSettings
from engine.document.catalogue import template_graph
from tests.support.data import assert_identical


def with_uneven_texts(api):
    random = np.random.default_rng(0)
    texts = (random.integers(0, 50, length) for length in random.choice([5, 40], 2000, p=[0.9, 0.1]))
    lines = [f"{' '.join(f'w{word}' for word in text)},class{text[0] % 2}" for text in texts]
    dataset = api.dataset(("texts.csv", "\n".join(["text,label", *lines]).encode()))
    return api.model(template_graph("text-transformer")), dataset


def test_a_job_that_was_stored_without_the_setting_keeps_its_padded_batches():
    stored = {"data": {"dataset_id": 1, "inputs": {}}, "precision": "fp32"}
    assert not ResolvedSettings.load(stored).length_buckets


@pytest.mark.full
def test_a_bucketed_job_that_is_killed_within_an_epoch_ends_as_if_undisturbed(api):
    model, dataset = with_uneven_texts(api)

    def weights(job):
        return api.weights(api.finish(job, seconds=600)["last_checkpoint_id"])

    def submit(**settings):
        return api.submit(model, dataset, "label", epochs=20, batch_size=8, **settings)

    job = submit()
    # The pause saves within the epoch, and the kill then loses the steps after that save.
    while True:
        api.wait(job, lambda now: now["step"] % now["steps_per_epoch"], 600)
        paused = api.post(f"/jobs/{job['id']}/pause")
        api.post(f"/jobs/{job['id']}/resume")
        if paused["step"] % paused["steps_per_epoch"]:
            break
    os.kill(
        api.wait(job, lambda now: now["worker_pid"] and now["step"] > paused["step"], 600)["worker_pid"],
        signal.SIGKILL,
    )
    disturbed = weights(job)
    assert_identical(disturbed, weights(submit()))
    assert not np.array_equal(disturbed["head.weight"], weights(submit(length_buckets=False))["head.weight"])


@pytest.mark.full
def test_micro_batches_change_nothing_but_rounding_in_a_job_with_buckets_and_folds(api):
    model, dataset = with_uneven_texts(api)
    settings = {
        "epochs": 1,
        "folds": 2,
        "optimizer": {"type": "SGD", "lr": 0.05},
        "averaging": {"decay": 0.5},
    }
    whole, parts, padded = (
        api.weights(api.train(model, dataset, "label", **settings, **own)["last_checkpoint_id"])
        for own in ({}, {"micro_batches": 4}, {"length_buckets": False})
    )
    for name, array in whole.items():
        np.testing.assert_allclose(parts[name], array, rtol=0, atol=1e-4, err_msg=name)
    assert np.abs(padded["members.0.head.weight"] - whole["members.0.head.weight"]).max() > 1e-3
