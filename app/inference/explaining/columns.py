"""Attributes a sample's score to columns, by how far it falls when a cell takes other rows' values."""

import math
from itertools import islice
from typing import Any

import numpy as np

from app.data.dataset import Dataset
from app.errors import listing
from app.inference.explaining.estimates import estimated_falls
from app.inference.explaining.images import is_picture
from app.inference.explaining.subject import Inputs, Subject, as_arrays
from app.inference.explaining.swapping import Places, places_of, swapped, work_per_sample
from app.learning.samples import Samples

MAX_DONORS = 64
MIN_SWAPPED = 256

_MIN_DONORS = 8
_MAX_WORK = 2 * 10**10


def explain_columns(subject: Subject, dataset: Dataset | None) -> tuple[list[dict[str, Any]], list[str]]:
    """Returns column attributions and warnings. Pictures and texts count only beside other columns."""
    preprocessing, timeline = subject.preprocessing, subject.preprocessing.timeline
    features = list(preprocessing.features())
    if not timeline and all(is_picture(each) or each.cell.type == "text" for each in features):
        return [], []
    if len(places := places_of(preprocessing)) == 1:
        return [], [f"The model reads only `{features[0].column}`, so there are no columns to tell apart."]
    pool = dataset and (timeline.windows(dataset) if timeline else Samples(dataset, dataset.rows()))
    if not pool:
        return [], [
            "Columns are explained by comparison with other rows, and the training data is not here. "
            "Name a dataset like it in `dataset_id`."
        ]
    variants = _MAX_WORK // work_per_sample(subject.model.predictor.network)
    donors = drawn(pool, min(max(variants // len(places), _MIN_DONORS), MAX_DONORS), np.random.RandomState(0))
    others = as_arrays(preprocessing.encode(donors))
    # A swap costs a whole prediction, which itself grows with the columns.
    if len(places) <= (affordable := max(MIN_SWAPPED, variants // len(donors))):
        falls, warnings = _falls(subject, donors, others, places), list[str]()
    else:
        falls, warnings = _screened_falls(subject, donors, others, places, affordable)
    ranked = sorted(falls, key=lambda column: -abs(falls[column]))
    return [{"column": column, "attribution": falls[column]} for column in ranked], warnings


def _falls(subject: Subject, donors: Samples, others: Inputs, places: dict[str, Places]) -> dict[str, float]:
    falls, (copies, inputs), columns = {}, subject.copies(len(donors)), iter(places)
    while some := list(islice(columns, max(1, subject.batch_size // len(donors)))):
        variants = [swapped(subject.preprocessing, inputs, others, places[column]) for column in some]
        joined = subject.outputs({name: np.concatenate([each[name] for each in variants]) for name in inputs})
        for column, changed, outputs in zip(some, variants, np.split(joined, len(some)), strict=True):
            scores = subject.scores(subject.target.rebased(outputs, copies, donors, column), changed)
            falls[column] = subject.score - float(scores.mean())
    return falls


def _screened_falls(
    subject: Subject, donors: Samples, others: Inputs, places: dict[str, Places], count: int
) -> tuple[dict[str, float], list[str]]:
    """Estimates every column, and swaps the `count` that matter most or that no gradient tells of."""
    estimates = estimated_falls(subject, others, places)

    def urgency(column: str) -> tuple[bool, float]:
        # A forecast may start from its target's last value, which does not pass through the network.
        return column in subject.target.columns, abs(estimates.get(column, math.inf))

    chosen = sorted(places, key=urgency, reverse=True)[:count]
    falls = estimates | _falls(subject, donors, others, {column: places[column] for column in chosen})
    warnings = []
    if estimated := len(falls) - count:
        warnings.append(
            f"Of {len(places):,} columns, the {count:,} that matter most were swapped. "
            f"The attributions of {estimated:,} are estimated from the gradient."
        )
    if unexplained := [column for column in places if column not in falls]:
        warnings.append(
            f"There are too many columns of tokens to swap each, so {listing(unexplained, 3)} are left out."
        )
    return falls, warnings


def drawn(samples: Samples, most: int, random: np.random.RandomState) -> Samples:
    """Returns at most `most` of the samples, drawn at random and left in their own order."""
    return samples if len(samples) <= most else samples[np.sort(random.choice(len(samples), most, False))]
