"""Attributes a sample's score to columns, by how far it falls when a cell takes other rows' values."""

import math
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from app.data.dataset import Dataset
from app.errors import listing
from app.inference.explaining.grad_cam import is_image
from app.inference.explaining.subject import Inputs, Subject, as_arrays
from app.inference.explaining.swapping import Places, places_of, swapped, work_per_sample
from app.learning.samples import Samples
from engine.train.predictor import NoGradient

MAX_DONORS = 64
MIN_SWAPPED = 256

_MIN_DONORS = 8
_MAX_WORK = 2 * 10**10


def explain_columns(subject: Subject, dataset: Dataset | None) -> tuple[list[dict[str, Any]], list[str]]:
    """Returns column attributions and warnings. Images and texts count only beside other columns."""
    preprocessing, timeline = subject.preprocessing, subject.preprocessing.timeline
    features = list(preprocessing.features())
    if not timeline and all(is_image(each) or each.cell.type == "text" for each in features):
        return [], []
    if len(places := places_of(preprocessing)) == 1:
        return [], [f"The model reads only `{features[0].column}`, so there are no columns to tell apart."]
    pool = dataset and (timeline.windows(dataset) if timeline else Samples(dataset, dataset.rows()))
    # A padded window would say more of its padding than of the column.
    if timeline and pool and (is_whole := pool.depths() >= timeline.window).any():
        pool = pool[is_whole]
    if not pool:
        return [], [
            "Columns are explained by comparison with other rows, and the training data is not here. "
            "Name a dataset like it in `dataset_id`."
        ]
    variants = _MAX_WORK // work_per_sample(subject.model.predictor)
    donors = subsample(
        pool, min(max(variants // len(places), _MIN_DONORS), MAX_DONORS), np.random.RandomState(0)
    )
    others = as_arrays(preprocessing.encode(donors))
    # A swap costs a whole prediction, which itself grows with the columns.
    if len(places) <= (affordable := max(MIN_SWAPPED, variants // len(donors))):
        drops, warnings = _score_drops(subject, donors, others, places), list[str]()
    else:
        drops, warnings = _screened_drops(subject, donors, others, places, affordable)
    ranked = sorted(drops, key=lambda column: -abs(drops[column]))
    return [{"column": column, "attribution": drops[column]} for column in ranked], warnings


def _score_drops(
    subject: Subject, donors: Samples, others: Inputs, places: dict[str, Places]
) -> dict[str, float]:
    drops, (copies, inputs), columns = {}, subject.copies(len(donors)), iter(places)
    while some := list(islice(columns, max(1, subject.batch_size // len(donors)))):
        variants = [swapped(subject.preprocessing, inputs, others, places[column]) for column in some]
        joined = subject.outputs({name: np.concatenate([each[name] for each in variants]) for name in inputs})
        for column, changed, outputs in zip(some, variants, np.split(joined, len(some)), strict=True):
            scores = subject.scores(subject.target.rebased(outputs, copies, donors, column), changed)
            drops[column] = subject.score - float(scores.mean())
    return drops


def _screened_drops(
    subject: Subject, donors: Samples, others: Inputs, places: dict[str, Places], count: int
) -> tuple[dict[str, float], list[str]]:
    """Estimates every column, and swaps the `count` that matter most or that no gradient tells of."""
    estimates = _estimated_drops(subject, others, places)

    def urgency(column: str) -> tuple[bool, float]:
        # A forecast may start from its target's last value, which does not pass through the network.
        return column in subject.target.columns, abs(estimates.get(column, math.inf))

    chosen = sorted(places, key=urgency, reverse=True)[:count]
    drops = estimates | _score_drops(subject, donors, others, {column: places[column] for column in chosen})
    warnings = []
    if estimated := len(drops) - count:
        warnings.append(
            f"Of {len(places):,} columns, the {count:,} that matter most were swapped. "
            f"The attributions of {estimated:,} are estimated from the gradient."
        )
    if unexplained := [column for column in places if column not in drops]:
        warnings.append(
            f"There are too many columns of tokens to swap each, so {listing(unexplained, 3)} are left out."
        )
    return drops, warnings


def _estimated_drops(subject: Subject, donors: Inputs, places: dict[str, Places]) -> dict[str, float]:
    """Returns how far the score would fall with the donors' values, for the columns that feed floats."""
    outputs = subject.outputs(subject.inputs).astype(np.float64)
    slope, drops = subject.target.slope(subject.focus, outputs).astype(np.float32), {}
    for name, encoder in subject.preprocessing.inputs.items():
        if encoder.vocabulary:
            continue
        own = subject.inputs[name]
        drop = np.zeros(own.shape)
        with suppress(NoGradient):  # This head does not read the Input.
            _, gradient = subject.model.predictor.gradient(subject.inputs, subject.output, slope, name)
            drop = gradient * (own - donors[name].mean(axis=0, dtype=np.float64))
        drop += subject.target.direct_fall(subject.focus, outputs, name, donors[name])
        drops[name] = drop.reshape(encoder.shape[0] if encoder.windowed else 1, -1).sum(axis=0)
    return {
        column: float(sum(drops[name][span].sum() for name, span in spans))
        for column, spans in places.items()
        if all(name in drops for name, _ in spans)
    }


def subsample(samples: Samples, maximum: int, random: np.random.RandomState) -> Samples:
    """Returns at most `maximum` of the samples, drawn at random and left in their own order."""
    return (
        samples if len(samples) <= maximum else samples[np.sort(random.choice(len(samples), maximum, False))]
    )
