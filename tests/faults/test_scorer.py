import asyncio
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress

import httpx
import numpy as np
import pytest

from app.background.process import ChildDiedError
from app.checkpoints.files import upload
from app.errors import Conflict
from app.inference.predicting import Model
from app.inference.scorer import Scorer
from app.store import Store
from tests.support.client import until
from tests.support.data import blobs, linear_model, npz
from tests.support.processes import children_of, is_running


@pytest.fixture
def stored(tmp_path):
    """A store, and two checkpoints in it."""
    np.savez(path := tmp_path / "weights.npz", **{"head.weight": np.eye(2), "head.bias": np.ones(2)})
    with closing(Store(tmp_path / "db")) as store:
        model = store.models.create("model", linear_model())
        yield store, *(upload(store, path, model, None, False, strict=True).id for _ in range(2))


async def predicted(scorer, checkpoint_id):
    reply = await scorer.run(Model.run_tensors, checkpoint_id, {"x": [[1, 2]]}, [], threads=1)
    return reply["outputs"]["head"].tolist()


def test_a_scoring_process_that_dies_is_replaced(stored):
    with closing(Scorer(stored[0])) as scorer:
        with pytest.raises(ChildDiedError):
            asyncio.run(scorer.run(sys.exit, stored[1], threads=1))
        assert asyncio.run(predicted(scorer, stored[1])) == [[2, 3]]


def endless(key):
    time.sleep(3600)


def test_endless_work_on_one_checkpoint_holds_up_no_other_and_ends_with_its_clients(stored, monkeypatch):
    store, slow, quick = stored
    monkeypatch.setenv("LAYERSMITH_MAX_SCORERS", "2")

    async def crowd():
        gone = asyncio.Event()
        runs = (
            scorer.run(endless, slow, threads=1, departure=gone.wait(), grace_seconds=0) for _ in range(3)
        )
        outcomes = asyncio.gather(*runs, return_exceptions=True)
        await asyncio.sleep(0.5)  # They have lost patience with the first process.
        assert await predicted(scorer, quick) == [[2, 3]]
        gone.set()
        assert list(map(type, await outcomes)) == [ChildDiedError, Conflict, Conflict]
        assert await predicted(scorer, slow) == [[2, 3]]

    with closing(Scorer(store)) as scorer:
        asyncio.run(asyncio.wait_for(crowd(), 120))


def test_a_stalled_evaluation_holds_up_no_other_and_ends_with_its_dataset_or_its_client(server, api):
    dataset, other = api.dataset(npz(**blobs(60))), api.dataset(npz(**blobs(60, seed=1)))
    ref = api.train(api.model(linear_model()), dataset, "y", epochs=1)["last_checkpoint_id"]
    route, body = f"/checkpoints/{ref}/evaluate", {"dataset_id": other["id"]}

    def signal_children(how):
        for pid in (children := children_of(server.process.pid)):
            os.kill(pid, how)
        return children

    scores = api.post(route, body)
    signal_children(signal.SIGSTOP)
    with ThreadPoolExecutor(2) as pool:
        replies = as_completed([pool.submit(api.http.post, route, json=body) for _ in range(2)])
        assert next(replies).result().json() == scores
        api.delete(f"/datasets/{other['id']}")
        signal_children(signal.SIGCONT)
        refusal = next(replies).result()
    assert refusal.status_code == 404
    assert str(server.data_dir) not in refusal.text

    def leaving_ends_a_process():
        with suppress(httpx.TimeoutException):
            api.http.post(route, json={"dataset_id": dataset["id"]}, timeout=0.3)
        return not all(map(is_running, stalled))

    stalled = signal_children(signal.SIGSTOP)
    until(leaving_ends_a_process, "the end of its process", 30)


def test_a_dataset_is_not_deleted_under_its_retype(api):
    dataset = api.dataset(("a.csv", "x,y\n1,2\n3,4\n"))
    copy = api.create(f"/datasets/{dataset['id']}/retype", {"types": {"x": "category"}, "wait": 0})
    deleted = api.http.delete(f"/datasets/{dataset['id']}")
    assert deleted.status_code == 204 or "is being made into" in deleted.text
    assert api.imported(copy)["columns"][0]["type"] == "category"
    if deleted.status_code == 409:
        api.delete(f"/datasets/{dataset['id']}")
