"""Whatever number a setting has, the job is refused, or trains, or fails with a cause that it can name."""

import numpy as np
import pytest

from app.errors import Refusal
from app.jobs.messages import Assignment, Commands
from app.jobs.resolve import resolve
from app.jobs.spec import JobSettings
from app.jobs.worker import train
from engine import EngineError
from tests.support.data import linear_model
from tests.support.learning import table

NUMBERS = [0, 1, -1, 1e-320, 1e300, 2**31 - 1, 10**400]
CONTROLS = [
    ("schedule", {"type": "StepLR", "step_size": 1}),
    ("schedule", {"type": "ExponentialLR", "gamma": 0.5}),
    ("schedule", {"type": "CosineAnnealingLR"}),
    ("schedule", {"type": "OneCycleLR", "max_lr": 0.1}),
    ("schedule", {"type": "ReduceLROnPlateau", "patience": 0}),
    ("early_stopping", {"patience": 1}),
    ("clipping", {"max_norm": 1.0, "clip_value": 1.0}),
    *(("optimizer", {"type": kind}) for kind in ("SGD", "AdamW", "RMSprop", "Adagrad")),
]


@pytest.mark.full
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Overflow is the point.
@pytest.mark.parametrize(("control", "config"), CONTROLS, ids=[each.get("type", at) for at, each in CONTROLS])
def test_extreme_numbers(tmp_path, control, config):
    dataset, graph, faults = table(x=np.arange(10.0), y=np.arange(10) % 2), linear_model(), []
    dataset.save(tmp_path / "dataset")

    def resolved(config):
        asked = {"data": {"dataset_id": 1, "target": "y"}, "epochs": 3, "device": "cpu", control: config}
        return resolve(JobSettings(**asked), graph, dataset)

    keys = [
        key
        for key, value in getattr(resolved(config).settings, control).items()
        if type(value) in (int, float)
    ]
    assert keys
    for changed in (config | {key: number} for key in keys for number in NUMBERS):
        try:
            job = resolved(changed)
        except (Refusal, EngineError):
            continue
        *_, end = train(
            Assignment(job.settings, graph, job.recipe, tmp_path / "dataset", tmp_path, {}, {}), Commands
        )
        if "unexpectedly" in (end.error or ""):
            faults.append((changed, end.error))
    assert not faults
