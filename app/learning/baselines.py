"""Gives the outputs of a baseline: a model that has learnt nothing, at its best under the job's loss."""

from typing import Any

from numpy.typing import NDArray

from app.learning.preprocessing import Preprocessing
from app.learning.samples import Samples
from engine.train.step import Objective


def baseline_outputs(
    preprocessing: Preprocessing, objective: Objective, samples: Samples
) -> dict[str, NDArray[Any]]:
    return {
        name: each.baseline_outputs(objective[name][0].config(), samples)
        for name, each in preprocessing.targets.items()
    }


def baseline_name(preprocessing: Preprocessing, objective: Objective) -> str:
    names = (
        target.baseline_name(objective[name][0].config()) for name, target in preprocessing.targets.items()
    )
    return " and ".join(dict.fromkeys(names))
