from contextlib import closing
from types import SimpleNamespace

import numpy as np

from app.store import Store
from app.store.attempts import Save
from app.store.tables import JobRow, Part


def test_a_checkpoint_within_an_epoch_keeps_the_last_calibration(tmp_path):
    with closing(Store(tmp_path / "store.db")) as store:
        model, dataset = store.models.create("model", {}), store.datasets.begin("data", "folder")
        sources = {"model_id": model.id, "model_version": model.version, "dataset_id": dataset.id}
        recipe = {"preprocessing": {"targets": {"kind": "plain", "mask": "plain"}}}
        job = store.jobs.add(
            JobRow(
                **sources, spec={"epochs": 9}, recipe=recipe, warnings=[], steps_per_epoch=2, backend="cpu"
            )
        )
        kept = []
        for step, targets in enumerate([{}, {"kind": "first"}, {}, {"kind": "second"}], 1):
            at = SimpleNamespace(epoch=step // 2, step=step, metrics={}, samples_per_second=1.0, sample=None)
            with store.chunks.lease() as lease:
                store.chunks.put(lease, Part.WEIGHTS, [("weight", np.full(1, step), True)])
                store.attempts.record(job.id, [Save(at, lease, "Saved.", lambda _: True, targets)], b"")
            last = store.checkpoints.get(store.jobs.get(job.id).last_checkpoint_id)
            kept.append(last.recipe["preprocessing"]["targets"])
        assert kept == [{"kind": each, "mask": "plain"} for each in ("plain", "first", "first", "second")]
        assert store.jobs.get(job.id, with_recipe=True).recipe == recipe
