"""Writes the features of a category."""

import numpy as np

from app.exporting.raw.class_lookup import class_positions
from app.exporting.raw.graph import RawGraph, integer
from app.exporting.raw.rules import encodes
from app.learning.features import CategoryFeature, ClassTokenFeature, LargeCategoryFeature


@encodes("category")
def _one_hot(g: RawGraph, feature: CategoryFeature) -> str:
    places = class_positions(g, feature.column, feature.classes)
    return g.op("OneHot", places, integer(*feature.shape), np.array([0, 1], np.float32))


@encodes("large-category")
def _large(g: RawGraph, feature: LargeCategoryFeature) -> str:
    places = class_positions(g, feature.column, feature.classes)
    parts = [g.op("Gather", feature.table, places)]
    if feature.flagged:
        parts.append(g.op("Equal", g.as_column(places), [*feature.flagged]))
    if feature.code_size:
        parts.append(g.op("Gather", feature.codes, places))
    return g.side_by_side(parts)


@encodes("class-token")
def _token(g: RawGraph, feature: ClassTokenFeature) -> str:
    tokens = [*range(feature.first, feature.vocabulary), 0]
    return g.as_column(g.op("Gather", tokens, class_positions(g, feature.column, feature.classes)))
