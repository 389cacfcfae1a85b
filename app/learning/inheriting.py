"""Going on from a checkpoint's preprocessing: slots for new categories, and where the old slots are now."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from app.data.dataset import Column, Rows
from app.data.spelling import ClassIndex
from app.data.words import names_a_code
from app.errors import Refusal, listing
from app.learning.features import CategoryFeature, ClassTokenFeature, Feature
from app.learning.features.categories import classes_of
from app.learning.feed import Feed
from app.learning.preprocessing import Preprocessing
from app.learning.tasks import Classification, Multilabel, Reconstruction, Segmentation, Target
from engine.document.signature import ModelSignature

_BLACK = "0"  # Nearly every palette has it, so it shows no likeness.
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


def with_new_categories(
    earlier: Preprocessing, columns: Mapping[str, Sequence[Column]], rows: Rows, ends: ModelSignature
) -> tuple[Preprocessing, list[str]]:
    """Returns it with a slot for each category that only the new training rows have, and notes on those."""
    by_name = {each.name: each for some in columns.values() for each in some if _is_category(each)}
    feeds, notes = {}, {}
    for name, feed in earlier.inputs.items():
        features, shift = [], 0
        for old in feed.features:
            feature = replace(old, first=old.first + shift) if isinstance(old, ClassTokenFeature) else old
            if isinstance(feature, CategoryFeature | ClassTokenFeature) and old.column in by_name:
                labels = classes_of(by_name[old.column], rows)
                if new := [each for each in labels if feature.position(each) == len(feature.classes)]:
                    feature, shift = replace(feature, classes=(*feature.classes, *new)), shift + len(new)
                    notes[old.column] = (
                        f"`{old.column}` has new categories, which start afresh: {listing(new, 5)}."
                    )
            features.append(feature)
        width = sum(math.prod(each.shape) for each in features)
        is_wider = width > sum(math.prod(each.shape) for each in feed.features)
        if is_wider and ends.inputs.get(name) == feed.shape:
            raise Refusal(
                f"{' '.join(notes.values())} Each needs a slot of its own, but the Input `{name}` has a "
                "fixed `shape`. Clear that, so that it takes the data's."
            )
        shape = (*feed.shape[: feed.windowed], width) if is_wider else feed.shape
        feeds[name] = replace(feed, features=tuple(features), shape=shape)
    return replace(earlier, inputs=feeds), list(notes.values())


def _is_category(column: Column) -> bool:
    return column.type == "category" or (column.type == "number" and names_a_code(column.name))


def value_slots(old: Feed, new: Feed) -> Slots | None:
    """Returns where the values of a flat row of float32 were, or None for any other feed."""
    if old.vocabulary or new.vocabulary or any(len(each.shape) != 1 + each.windowed for each in (old, new)):
        return None
    starts = {feature.column: span.start for feature, span in old.spans()}
    sources: list[int] = []
    for before, feature in zip(_predecessors(old, new), new.features, strict=True):
        size = math.prod(feature.shape)
        if isinstance(before, CategoryFeature) and isinstance(feature, CategoryFeature):
            places = [*_by_name(before.classes, feature.classes), len(before.classes)]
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
            for token, place in enumerate(_by_name(classes, feature.classes), feature.first):
                sources[token] = FRESH if place == FRESH else first + place
    return sources


def output_slots(old: Target, new: Target) -> Slots | None:
    """Returns where each score of a head was, or None if they have no names to go by."""
    if isinstance(old, Reconstruction) and isinstance(new, Reconstruction):
        return value_slots(old.feed, new.feed)
    named = Classification | Multilabel | Segmentation
    if not (isinstance(old, named) and isinstance(new, named)):
        return None
    places = _by_name(*_class_names(old, new))
    old_positive, positive = map(_class_of_one_logit, (old, new))
    if old_positive is None and positive is None:
        return Slots(tuple(places), len(old.classes))
    if old_positive is None or positive is None:
        return None
    if places[positive] == FRESH:
        return Slots((FRESH,), 1)
    return Slots((0,), 1, is_negated=places[positive] != old_positive)


def _class_names(
    old: Classification | Multilabel | Segmentation, new: Classification | Multilabel | Segmentation
) -> tuple[Sequence[str], Sequence[str]]:
    """Returns what the classes go by. Palettes come in any order, so masks that share colours go by those."""
    if isinstance(old, Segmentation) and isinstance(new, Segmentation):
        before, after = old.colours or old.classes, new.colours or new.classes
        are_distinct = all(len(set(each)) == len(each) for each in (before, after))
        if are_distinct and (set(before) & set(after)) - {_BLACK}:
            return before, after
    return old.classes, new.classes


def _class_of_one_logit(target: Target) -> int | None:
    return target.positive if isinstance(target, Classification) and target.one_logit else None


def _by_name(old: Sequence[str], new: Sequence[str]) -> list[int]:
    return [FRESH if place == len(old) else place for place in map(ClassIndex(old).position, new)]


def _predecessors(old: Feed, new: Feed) -> list[Feature | None]:
    """A column goes by its name. One that stands in the place of a column that is gone was renamed."""
    by_name, names = {each.column: each for each in old.features}, {each.column for each in new.features}
    found = [by_name.get(each.column) for each in new.features]
    if len(old.features) != len(new.features):
        return found
    pairs = zip(found, old.features, strict=True)
    return [each or (None if there.column in names else there) for each, there in pairs]
