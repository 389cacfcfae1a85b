"""Column attributions for one sample: how far the score falls when a cell takes other rows' values."""

from typing import Any

import numpy as np

from app.checkpoints.explaining.pictures import is_picture
from app.checkpoints.explaining.subject import Subject, as_arrays
from app.checkpoints.explaining.swapping import rebased, swapped, work_per_sample
from app.data.dataset import Dataset
from app.learning.samples import Samples

MOST_DONORS = 64

_LEAST_DONORS = 8
_MOST_WORK = 2 * 10**10


def explain_columns(subject: Subject, dataset: Dataset | None) -> tuple[list[dict[str, Any]], list[str]]:
    """Pictures and texts have explanations of their own, and count here only beside other columns."""
    preprocessing, timeline = subject.preprocessing, subject.preprocessing.timeline
    features = list(preprocessing.features())
    if not timeline and all(is_picture(each) or each.cell.type == "text" for each in features):
        return [], []
    if len(columns := list(dict.fromkeys(each.column for each in features))) == 1:
        return [], [f"The model reads only `{columns[0]}`, so there are no columns to tell apart."]
    pool = dataset and (timeline.windows(dataset) if timeline else Samples(dataset, dataset.rows()))
    if not pool:
        return [], [
            "Columns are explained by comparison with other rows, and the training data is not here. "
            "Name a dataset like it in `dataset_id`."
        ]
    affordable = _MOST_WORK // (len(columns) * work_per_sample(subject.model.predictor.network))
    donors = drawn(pool, min(max(affordable, _LEAST_DONORS), MOST_DONORS), np.random.RandomState(0))
    others, (copies, inputs) = as_arrays(preprocessing.encode(donors)), subject.copies(len(donors))
    found = []
    for column in columns:
        changed = swapped(preprocessing, inputs, others, column)
        outputs = rebased(subject.target, subject.outputs(changed), copies, donors, column)
        found.append((column, subject.score - float(subject.scores(outputs, changed).mean())))
    found.sort(key=lambda each: -abs(each[1]))
    return [{"column": column, "attribution": fall} for column, fall in found], []


def drawn(samples: Samples, most: int, random: np.random.RandomState) -> Samples:
    """In their own order."""
    return samples if len(samples) <= most else samples[np.sort(random.choice(len(samples), most, False))]
