"""A baseline is the best constant under its model's loss."""

import numpy as np
import pytest
from scipy.optimize import minimize

from app.jobs.resolve import resolve
from app.jobs.spec import JobSettings
from app.learning.metrics import EvalSet
from tests.support.data import linear_model
from tests.support.learning import everything, table

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=200)
TWO, THREE = ["ill"] * 20 + ["well"] * 180, ["a"] * 10 + ["b"] * 50 + ["c"] * 140
SKEWED = RANDOM.exponential(size=200) ** 1.5 - 1


def exam_for(folder, y, loss, **data):
    dataset = table(x=X, y=y)
    asked = JobSettings(data={"dataset_id": 1, "target": "y", "validation": 0, **data}, loss=loss)
    recipe = resolve(asked, linear_model(), dataset).recipe
    ((name, target),) = recipe.preprocessing.targets.items()
    return EvalSet(recipe.preprocessing, recipe.objective, everything(dataset), folder), name, target


@pytest.mark.parametrize(
    ("y", "loss"),
    [
        (TWO, {"weight": "balanced"}),
        (TWO, {"type": "BCEWithLogitsLoss", "pos_weight": [4]}),
        (THREE, {"weight": [5, 1, 2], "label_smoothing": 0.2}),
        (RANDOM.random((200, 2)) < [0.1, 0.7], {"weight": "balanced"}),
        (SKEWED, {"type": "L1Loss"}),
        (SKEWED, {"type": "HuberLoss", "delta": 0.8}),
        (SKEWED, None),
    ],
)
def test_no_constant_has_a_lower_loss(tmp_path, y, loss):
    eval_set, name, target = exam_for(tmp_path, y, loss)

    def loss_of(constant):
        return eval_set.score(lambda part: {name: np.tile(np.float32(constant), (len(X), 1))})["loss"]

    minimum = minimize(loss_of, np.zeros(target.shape), method="Powell").fun
    assert eval_set.baseline().metrics["loss"] == pytest.approx(minimum, rel=1e-4)


@pytest.mark.parametrize(("y", "accuracy"), [(TWO, 0.9), (THREE, 0.7), ([1] * 180 + [0] * 20, 0.9)])
@pytest.mark.parametrize(("loss", "threshold"), [(None, "balanced"), ({"weight": "balanced"}, None)])
def test_where_the_classes_are_balanced_it_still_answers_the_majority(tmp_path, y, accuracy, loss, threshold):
    eval_set, _, _ = exam_for(tmp_path, y, loss, threshold=threshold)
    assert eval_set.baseline().metrics["accuracy"] == accuracy
