"""Which epoch is the best, and when there are too few rows to say."""

import numpy as np
import pytest

from app.jobs.messages import Assignment, Commands, Notice, Snapshot
from app.jobs.resolve import resolve
from app.jobs.spec import JobSettings, ResolvedSettings
from app.jobs.worker import train
from app.learning.selection import SELECTION, Selection
from engine.train.early_stopping import EarlyStopping
from tests.support.data import linear_model
from tests.support.learning import table


def epoch(accuracy, loss, rows=50):
    return {"val_accuracy": accuracy, "val_loss": loss, "val_rows": rows, "loss": 1.0}


def test_of_equal_accuracies_the_lower_loss_is_the_best_and_counts_as_progress():
    first, second = epoch(0.9, 0.4), epoch(0.9, 0.3)
    assert SELECTION.beats("val_accuracy", second, first)
    assert not SELECTION.beats("val_accuracy", first, second)
    assert SELECTION.beats("val_accuracy", epoch(0.900001, 50.0), second)
    history = np.array([[SELECTION.value("val_accuracy", each), 1] for each in (first, second)])
    assert not EarlyStopping(patience=1).is_due(history)
    assert not Selection().beats("val_accuracy", second, first)


def test_on_too_few_rows_the_last_epoch_is_the_best_unless_the_job_was_stored_without_that_rule():
    lucky, last = epoch(1.0, 0.1, rows=1), epoch(0.0, 2.0, rows=1)
    assert SELECTION.beats("val_loss", last, lucky)
    assert not SELECTION.beats("val_loss", {}, lucky)
    assert not Selection().beats("val_loss", last, lucky)


@pytest.mark.parametrize("is_old", [False, True])
def test_early_stopping_and_a_plateau_go_by_the_training_rows_where_one_row_is_held_out(tmp_path, is_old):
    dataset = table(x=np.arange(12.0), y=np.arange(12.0) / 3)
    dataset.save(tmp_path / "dataset")
    asked = JobSettings(
        data={"dataset_id": 1, "target": "y"},
        epochs=2,
        device="cpu",
        early_stopping={},
        schedule={"type": "ReduceLROnPlateau"},
    )
    resolved = resolve(asked, linear_model(), dataset)
    stored = resolved.settings.model_dump(exclude={"selection"} if is_old else None)
    work = Assignment(
        ResolvedSettings.load(stored), linear_model(), resolved.recipe, tmp_path / "dataset", tmp_path, {}, {}
    )
    events = list(train(work, Commands))
    saves = [each for each in events if isinstance(each, Snapshot)]
    assert saves[-1].metrics["val_rows"] == 1
    watched = [each.metrics["val_loss" if is_old else "loss"] for each in saves]
    assert saves[-1].state["history"][:, 0].tolist() == watched
    assert any(isinstance(each, Notice) and "this job has 1." in each.message for each in events) != is_old
