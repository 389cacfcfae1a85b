"""Maps the indices along an axis of inputs or outputs to those that they had in a checkpoint."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from app.learning.features import Feature
from app.learning.features.base import NO_SOURCE
from app.learning.input_encoder import InputEncoder


@dataclass(frozen=True)
class IndexMap:
    """Maps each index along an axis to the one that it had in a checkpoint."""

    sources: tuple[int, ...]
    """Holds for each index the old one, or NO_SOURCE."""
    old_size: int
    is_negated: bool = False
    """Tells whether one logit now stands for the other class."""

    @property
    def are_kept(self) -> bool:
        return self.sources == tuple(range(self.old_size)) and not self.is_negated


def value_index_map(old: InputEncoder, new: InputEncoder) -> IndexMap | None:
    """Returns where the values of a flat row of float32 were, or None for any other Input."""
    if old.vocabulary or new.vocabulary or any(len(each.shape) != 1 + each.windowed for each in (old, new)):
        return None
    starts = {key: span.start for key, (_, span) in zip(_keys(old), old.spans(), strict=True)}
    sources: list[int] = []
    for before, feature, (_, count) in zip(_predecessors(old, new), new.features, _keys(new), strict=True):
        if before is None or (start := starts.get((before.column, count))) is None:
            sources += [NO_SOURCE] * math.prod(feature.shape)
        else:
            places = feature.sources_from(before)
            sources += [NO_SOURCE if each == NO_SOURCE else start + each for each in places]
    return IndexMap(tuple(sources), old.shape[-1])


def token_sources(old: InputEncoder, new: InputEncoder) -> dict[int, int]:
    """Returns for the token of each class the one that it had, or NO_SOURCE."""
    sources: dict[int, int] = {}
    for before, feature in zip(_predecessors(old, new), new.features, strict=True):
        sources |= feature.tokens_from(before)
    return sources


def _keys(encoder: InputEncoder) -> list[tuple[str, int]]:
    """Returns each feature's column and how often that came before, as a forecast reads one many times."""
    counters = defaultdict[str, Iterator[int]](itertools.count)
    return [(each.column, next(counters[each.column])) for each in encoder.features]


def _predecessors(old: InputEncoder, new: InputEncoder) -> list[Feature | None]:
    """Returns each feature's old one by its column's name, or else that of a vanished column in its place."""
    by_key, names = dict(zip(_keys(old), old.features, strict=True)), {each.column for each in new.features}
    found = [by_key.get(key) for key in _keys(new)]
    if len(old.features) != len(new.features):
        return found
    pairs = zip(found, old.features, strict=True)
    return [each or (None if there.column in names else there) for each, there in pairs]
