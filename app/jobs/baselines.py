"""What a model that has learnt nothing would give."""

from typing import Any

from numpy.typing import NDArray

from app.learning.preprocessing import Preprocessing
from app.learning.samples import Samples
from engine.train.step import Objective


def naive_outputs(
    preprocessing: Preprocessing, objective: Objective, samples: Samples
) -> dict[str, NDArray[Any]]:
    return {name: each.naive(samples) for name, each in preprocessing.targets.items()}


def baseline_name(preprocessing: Preprocessing) -> str:
    return " and ".join(dict.fromkeys(each.baseline for each in preprocessing.targets.values()))
