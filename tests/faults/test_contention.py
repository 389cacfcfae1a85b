import numpy as np
import pytest
import safetensors.numpy

from tests.support.client import until
from tests.support.data import assert_identical, blobs, linear_model, noisy_model, npz


@pytest.fixture
def workers():
    return 4


def test_four_workers_save_often_while_one_client_polls_and_one_downloads_slowly(api):
    random = np.random.default_rng(0)
    big = {
        "head.weight": random.random((2000, 4000), np.float32),
        "head.bias": random.random(2000, np.float32),
    }
    checkpoint = api.checkpoint(api.model(linear_model()), big)
    model, dataset = api.model(noisy_model(256)), api.dataset(npz(**blobs(100)))
    jobs = [api.submit(model, dataset, "y", epochs=30) for _ in range(4)]

    with api.http.stream("GET", f"/checkpoints/{checkpoint['id']}/download") as download:
        chunks = download.iter_bytes()
        first_chunk = next(chunks)
        api.delete(f"/checkpoints/{checkpoint['id']}")
        until(
            lambda: all(job["status"] not in ("queued", "running") for job in api.get("/jobs")["items"]),
            "the jobs",
        )
        assert_identical(safetensors.numpy.load(first_chunk + b"".join(chunks)), big)

    # Each ran on a changing share of the cores, which must not show.
    first, *others = (api.metrics(api.finish(job)) for job in jobs)
    assert len(first) == 30
    assert others == [first] * 3
