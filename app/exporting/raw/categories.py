"""Writes the features of a category."""

from collections.abc import Sequence

import numpy as np

from app.exporting.raw.class_lookup import class_positions
from app.exporting.raw.graph import RawGraph, integer
from app.exporting.raw.rules import encodes_runs
from app.learning.features import CategoryFeature, ClassTokenFeature, LargeCategoryFeature


@encodes_runs("category")
def _one_hot(g: RawGraph, features: Sequence[CategoryFeature]) -> str:
    found, levels = zip(features, class_positions(g, features), strict=True), np.array([0, 1], np.float32)
    return g.op("Concat", *(g.op("OneHot", x, integer(*each.shape), levels) for each, x in found), axis=1)


@encodes_runs("large-category")
def _large(g: RawGraph, features: Sequence[LargeCategoryFeature]) -> str:
    parts = list[str]()
    for feature, places in zip(features, class_positions(g, features), strict=True):
        parts.append(g.op("Gather", feature.table, places))
        if feature.flagged:
            parts.append(g.op("Equal", g.as_column(places), [*feature.flagged]))
        if feature.code_size:
            parts.append(g.op("Gather", feature.codes, places))
    return g.side_by_side(parts)


@encodes_runs("class-token")
def _token(g: RawGraph, features: Sequence[ClassTokenFeature]) -> str:
    found = zip(features, class_positions(g, features), strict=True)
    tokens = [g.op("Gather", [*range(each.first, each.vocabulary), 0], places) for each, places in found]
    return g.op("Transpose", g.stacked(tokens))
