"""Extends a checkpoint's preprocessing with the categories that only the new data has."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from app.data.dataset import Column, Rows
from app.errors import Refusal, listing
from app.learning.features.categories import classes_of, holds_classes
from app.learning.preprocessing import Preprocessing
from engine.document.signature import ModelSignature


def with_new_categories(
    earlier: Preprocessing, columns: Mapping[str, Sequence[Column]], rows: Rows, signature: ModelSignature
) -> tuple[Preprocessing, list[str]]:
    """Returns the preprocessing with the categories that only the new rows have, and notes on those."""
    by_name = {each.name: each for some in columns.values() for each in some if holds_classes(each)}
    encoders, notes = {}, {}
    for name, encoder in earlier.inputs.items():
        features, shift = [], 0
        for old in encoder.features:
            labels = classes_of(by_name[old.column], rows) if old.column in by_name else ()
            feature, new = old.grown(labels, shift)
            if new:
                shift += len(new)
                notes[old.column] = (
                    f"`{old.column}` has new categories, which start afresh: {listing(new, 5)}."
                )
            features.append(feature)
        width = sum(math.prod(each.shape) for each in features)
        is_wider = width > sum(math.prod(each.shape) for each in encoder.features)
        if is_wider and signature.inputs.get(name) == encoder.shape:
            raise Refusal(
                f"{' '.join(notes.values())} Each needs a slot of its own, but the Input `{name}` has a "
                "fixed `shape`. Clear that, so that it takes the data's."
            )
        shape = (*encoder.shape[: encoder.windowed], width) if is_wider else encoder.shape
        encoders[name] = replace(encoder, features=tuple(features), shape=shape)
    return replace(earlier, inputs=encoders), list(notes.values())
