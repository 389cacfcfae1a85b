"""Where the positions along an axis of inputs or outputs were in a checkpoint."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from app.data.spelling import ClassIndex
from app.learning.features import CategoryFeature, ClassTokenFeature, Feature
from app.learning.feed import Feed

FRESH = -1


@dataclass(frozen=True)
class Slots:
    """How the positions along an axis follow from a checkpoint's."""

    sources: tuple[int, ...]
    """For each position, the old one, or FRESH."""
    old_size: int
    is_negated: bool = False
    """Whether one logit now stands for the other class."""

    @property
    def are_kept(self) -> bool:
        return self.sources == tuple(range(self.old_size)) and not self.is_negated


def value_slots(old: Feed, new: Feed) -> Slots | None:
    """Returns where the values of a flat row of float32 were, or None for any other feed."""
    if old.vocabulary or new.vocabulary or any(len(each.shape) != 1 + each.windowed for each in (old, new)):
        return None
    starts = {feature.column: span.start for feature, span in old.spans()}
    sources: list[int] = []
    for before, feature in zip(_predecessors(old, new), new.features, strict=True):
        size = math.prod(feature.shape)
        if isinstance(before, CategoryFeature) and isinstance(feature, CategoryFeature):
            places = [*by_name(before.classes, feature.classes), len(before.classes)]
        elif before is not None and (before.kind, before.shape) == (feature.kind, feature.shape):
            places = list(range(size))
        else:
            places = [FRESH] * size
        sources += [
            FRESH if before is None or each == FRESH else starts[before.column] + each for each in places
        ]
    return Slots(tuple(sources), old.shape[-1])


def token_sources(old: Feed, new: Feed) -> dict[int, int]:
    """Returns for the token of each class the one that it had, or FRESH."""
    sources = {}
    for before, feature in zip(_predecessors(old, new), new.features, strict=True):
        if isinstance(feature, ClassTokenFeature):
            classes, first = (
                (before.classes, before.first) if isinstance(before, ClassTokenFeature) else ((), 0)
            )
            for token, place in enumerate(by_name(classes, feature.classes), feature.first):
                sources[token] = FRESH if place == FRESH else first + place
    return sources


def by_name(old: Sequence[str], new: Sequence[str]) -> list[int]:
    return [FRESH if place == len(old) else place for place in map(ClassIndex(old).position, new)]


def _predecessors(old: Feed, new: Feed) -> list[Feature | None]:
    """A column goes by its name. One that stands in the place of a column that is gone was renamed."""
    by_column, names = {each.column: each for each in old.features}, {each.column for each in new.features}
    found = [by_column.get(each.column) for each in new.features]
    if len(old.features) != len(new.features):
        return found
    pairs = zip(found, old.features, strict=True)
    return [each or (None if there.column in names else there) for each, there in pairs]
