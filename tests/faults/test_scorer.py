import asyncio
import sys
from contextlib import closing

import numpy as np
import pytest

from app.checkpoints import exchange, scoring
from app.checkpoints.scorer import Scorer
from app.process import ChildDiedError
from app.store import Store
from tests.support.data import linear_model


def test_a_scoring_process_that_dies_is_replaced(tmp_path):
    np.savez(tmp_path / "weights.npz", **{"head.weight": np.eye(2), "head.bias": np.ones(2)})
    with closing(Store(tmp_path / "db")) as store, closing(Scorer(store)) as scorer:
        model = store.models.create("model", linear_model())
        checkpoint = exchange.upload(store, tmp_path / "weights.npz", model, None, False, strict=True)
        with pytest.raises(ChildDiedError):
            asyncio.run(scorer.run(sys.exit, checkpoint.id, threads=1))
        reply = asyncio.run(
            scorer.run(scoring.predict_tensors, checkpoint.id, {"x": [[1, 2]]}, [], threads=1)
        )
    assert reply["outputs"] == {"head": [[2, 3]]}
