"""Chooses and fits the features of each Input."""

import math
import operator
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from app.data.codes import holds_codes
from app.data.dataset import Column, Dataset, Rows
from app.errors import Refusal, listing
from app.learning.features import (
    ArrayFeature,
    AudioFeature,
    CalendarFeature,
    CategoryFeature,
    ClassTokenFeature,
    ContextFeature,
    DateFeature,
    Feature,
    ImageFeature,
    LargeCategoryFeature,
    NumberFeature,
    TextFeature,
    TokenFeature,
    WordsFeature,
)
from app.learning.features.audio_fitting import SOUND_TASKS, fitted_audio_feature
from app.learning.features.base import squeezed
from app.learning.features.categories import CODE_SIZE, MAX_ONE_HOT, class_counts, classes_of
from app.learning.features.numbers import levels_of
from app.learning.features.pretrained_tokenizer import PretrainedTokenizer
from app.learning.features.text import (
    MAX_FITTED_LENGTH,
    MAX_QUIETLY_CUT_SHARE,
    SAMPLED_TEXTS,
    AnyTokenizer,
    fitting_length,
    texts_of,
    tokens_of,
)
from app.learning.features.tokenizer import Tokenizer, words_of
from app.learning.forecasts.layout import FUTURE, future_readings, has_future, history_readings
from app.learning.image_size import sized_image_feature
from app.learning.input_encoder import InputEncoder
from app.learning.preprocessing import Preprocessing
from app.learning.scaling import Scaling, subsample
from app.learning.spec import JobData, Preprocess
from app.learning.tasks import Task
from app.learning.timeline import Timeline
from engine.document.signature import ModelSignature
from engine.errors import show_shape

# More columns of small integers than this are counts or pixels, not names.
MAX_COLUMNS_WITH_LEVELS = 24
_MAX_ONE_HOT_PER_STEP = 32  # Every step of a horizon repeats them.

_Kind = TypeVar("_Kind")
_APPLIES_TO = {
    **dict.fromkeys(("mean", "std"), "numbers or images"),
    **dict.fromkeys(("resize", "crop", "interpolation"), "images"),
    **dict.fromkeys(("sample_rate", "bands", "seconds"), "sound"),
    **dict.fromkeys(("tokenizer", "length"), "text, and an Input of int64"),
}


@dataclass
class FeatureFitter:
    spec: JobData
    signature: ModelSignature
    columns: dict[str, list[Column]]
    """Lists the columns of each Input, by its name."""
    rows: Rows
    """Holds the rows that training sees."""
    tasks: Collection[type[Task]]
    earlier: Preprocessing | None
    """Holds the preprocessing of the checkpoint that the job starts from. What still fits is kept."""
    timeline: Timeline | None
    dataset: Dataset
    has_gaps: bool = False
    """Tells whether a forecast's windows have steps with no row."""
    warnings: list[str] = field(default_factory=list)

    def encoders(self) -> dict[str, InputEncoder]:
        features = {name: self._features(name) for name in self.columns}
        # Twice, so that the largest vocabulary reaches every twin of one owner.
        for owner, twin in self.signature.twins * 2:
            if len(features[owner]) == len(features[twin]):
                pairs = list(map(_matched, features[owner], features[twin]))
                features[owner], features[twin] = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        return {name: self._encoder(name, each) for name, each in features.items()}

    def _features(self, name: str) -> list[Feature]:
        given, columns = self.spec.preprocess.get(name) or Preprocess.model_construct(), self.columns[name]
        if any(task.continues_text for task in self.tasks):
            features = [self._context(name, given)]
        elif name in self.signature.integers:
            features = self._tokens(name, given)
        else:
            features = self._with_levels(name, [self._floats(name, column, given) for column in columns])
            features = self._with_gap_flags(name, features)
        empty = [feature.column for feature in features if not math.prod(feature.shape)]
        # A forecast's date still orders its rows.
        dates = {column.name for column in columns if self.timeline and column.type == "date"}
        if unused := [each for each in empty if each not in dates]:
            self.warnings.append(f"{listing(unused)} is left out, as it has nothing that recurs and varies.")
        if len(empty) == len(features):
            raise Refusal(
                f"{listing(empty)} has nothing that recurs and varies, so `{name}` cannot learn from it."
            )
        _check_applies(name, given, features)
        return _rescaled(name, given, [feature for feature in features if feature.column not in empty])

    def _inherited(self, name: str, column: Column) -> Feature | None:
        """Returns the checkpoint's feature by column name or, for an Input's only one, by Input."""
        if self.earlier is None:
            return None
        old = self.earlier.inputs[name].features if name in self.earlier.inputs else ()
        if len(old) == len(self.columns[name]) == 1 and isinstance(
            old[0], ImageFeature | AudioFeature | TextFeature
        ):
            return replace(old[0], column=column.name)
        return next((each for each in self.earlier.features() if each.column == column.name), None)

    def _floats(self, name: str, column: Column, given: Preprocess) -> Feature:
        old, normalize = self._inherited(name, column), self.spec.normalize
        if what := {"mask": "masks", "boxes": "boxes"}.get(column.type):
            raise Refusal(
                f"The {what} in `{column.name}` cannot feed a network. Leave them out (`data.exclude`)."
            )
        if column.type == "audio":
            if not all(task.is_per_row for task in self.tasks):
                raise Refusal(SOUND_TASKS.format(column.name))
            declared = self.signature.inputs[name]
            return fitted_audio_feature(column, self.rows, declared, given, _only(AudioFeature, old))
        if column.type == "image":
            kept = _only(ImageFeature, old)
            feature = sized_image_feature(
                name,
                column,
                self.signature.inputs[name],
                given,
                kept,
                whole=self._is_spatial,
                multiple=max(task.side_multiple for task in self.tasks),
            )
            if not normalize:
                return replace(feature, scaling=None)
            is_known = feature.scaling or (given.mean is not None and given.std is not None)
            return feature if is_known else feature.normalized(column, self.rows)
        if old and (refitted := old.refitted(column, self.rows, normalize)):
            return refitted
        match column.type:
            case "category":
                return self._category(name, column)
            case "text":
                return WordsFeature.fit(column, self.rows)
            case "date":
                return DateFeature.fit(column, self.rows, trend=self.timeline is None)
        return (NumberFeature if column.type == "number" else ArrayFeature).fit(column, self.rows, normalize)

    def _with_gap_flags(self, name: str, features: list[Feature]) -> list[Feature]:
        """Returns the features with a flag on each target for a forecast's gaps, or as a fixed shape asks."""
        if not (self.timeline and self.has_gaps) or self.earlier:
            return features
        choices = [
            [
                replace(each, flag_gaps=True)
                if isinstance(each, NumberFeature) and each.column in names
                else each
                for each in features
            ]
            for names in (self.timeline.targets, (), self.dataset.names)
        ]
        declared = self.signature.inputs[name]
        return next((each for each in choices if declared and declared[-1] == _size(each)), choices[0])

    def _category(self, name: str, column: Column) -> Feature:
        counts = class_counts(column, self.rows)
        if self._reads_future and len(counts) > _MAX_ONE_HOT_PER_STEP:
            return LargeCategoryFeature(
                column.name, tuple(counts), tuple(counts.values()), code_size=CODE_SIZE
            )
        if len(counts) <= MAX_ONE_HOT:
            return CategoryFeature(column.name, tuple(counts))
        # An effect on the target means nothing within a window, or for one of a pair.
        is_coded = self.timeline or self._is_spatial or self._has_twin(name)
        return LargeCategoryFeature.of(column.name, counts, CODE_SIZE if is_coded else 0)

    @property
    def _reads_future(self) -> bool:
        return self.timeline is not None and has_future(self.signature)

    @property
    def _is_spatial(self) -> bool:
        return any(task.is_spatial for task in self.tasks)

    def _has_twin(self, name: str) -> bool:
        return any(name in pair for pair in self.signature.twins)

    def _with_levels(self, name: str, features: list[Feature]) -> list[Feature]:
        """Returns the features with codes as classes and a few integers one-hot, if the shape is free."""
        declared, given = self.signature.inputs[name], self.spec.preprocess.get(name)
        if self.timeline and self._reads_future and name == FUTURE:
            return [
                self._category(name, column)
                if column.name in self.timeline.series and isinstance(feature, NumberFeature)
                else feature
                for feature, column in zip(features, self.columns[name], strict=True)
            ]
        is_exact = declared is not None and math.prod(declared) == _size(features)
        has_twin = self._has_twin(name)
        is_copied = not all(task.takes_target for task in self.tasks)
        is_special = self.timeline or is_copied or self.earlier or has_twin or given
        if is_exact or is_special or not self.spec.normalize:
            return features
        features = [
            self._category(name, column) if holds_codes(column) else feature
            for feature, column in zip(features, self.columns[name], strict=True)
        ]
        if name in self.signature.embedded:  # Its embedding tells the values apart.
            return features
        changed = [
            replace(feature, levels=levels_of(column, self.rows))
            if isinstance(feature, NumberFeature)
            else feature
            for feature, column in zip(features, self.columns[name], strict=True)
        ]
        return changed if sum(map(operator.ne, changed, features)) <= MAX_COLUMNS_WITH_LEVELS else features

    def _context(self, name: str, given: Preprocess) -> Feature:
        (column,), declared = self.columns[name], self.signature.inputs[name]
        old = _only(ContextFeature, next(self.earlier.features()) if self.earlier else None)
        length = given.length or (declared[0] if declared else None)
        return ContextFeature.fit(column, self.rows, given.tokenizer, length, old)

    def _tokens(self, name: str, given: Preprocess) -> list[Feature]:
        columns = self.columns[name]
        are_classes = name in self.signature.embedded
        texts = [column for column in columns if not are_classes and _is_text(column, given)]
        if texts and (others := [column.name for column in columns if not _is_text(column, given)]):
            raise Refusal(
                f"`{name}` takes the text of {listing(each.name for each in texts)}, so it cannot take "
                f"{listing(others)} too. Choose columns with `data.inputs` or `data.exclude`."
            )
        if texts:
            return self._texts(name, given)
        features: list[Feature] = []
        for column in columns:
            features.append(self._ids(column, self._inherited(name, column), features, is_class=are_classes))
        return features

    def _ids(
        self, column: Column, old: Feature | None, before: Sequence[Feature], *, is_class: bool
    ) -> Feature:
        if column.type == "category" or (is_class and column.type in ("number", "text")):
            first = max([1, *(feature.vocabulary for feature in before)])
            new = ClassTokenFeature(column.name, classes_of(column, self.rows), first)
            return _only(ClassTokenFeature, old) or new
        if column.type not in ("number", "array"):
            raise Refusal(
                f"An Input of int64 takes text, categories or whole numbers, but the type of `{column.name}` "
                f"is {column.type}."
            )
        feature, kept = TokenFeature.fit(column), _only(TokenFeature, old)
        return replace(feature, count=max(feature.count, kept.count)) if kept else feature

    def _texts(self, name: str, given: Preprocess) -> list[Feature]:
        """Returns an Input's text features. Columns that reach one Embedding have one tokenizer."""
        columns, declared = self.columns[name], self.signature.inputs[name]
        partners = {name}.union(*(pair for pair in self.signature.twins if name in pair))
        shared = [
            each for partner in sorted(partners) for each in self.columns[partner] if _is_text(each, given)
        ]
        rows = subsample(self.rows, SAMPLED_TEXTS)
        olds = [_only(TextFeature, self._inherited(name, column)) for column in columns]
        asked = given.length or (max(1, declared[0] // len(columns)) if declared else None)
        inherited = [old for old in olds if old]
        reach = max(MAX_FITTED_LENGTH, asked or 0, *(old.length for old in inherited))
        texts = (
            text for each in {each.name: each for each in shared}.values() for text in texts_of(each, rows)
        )
        known = [*(old.tokenizer for old in inherited), *self._pretrained_tokenizers(name)]
        tokenizer = next(
            (each for each in known if given.tokenizer in (None, each.kind)), None
        ) or Tokenizer.fit(given.tokenizer or "subwords", texts, reach)
        features: list[Feature] = []
        for column, old in zip(columns, olds, strict=True):
            lengths = [len(tokens) for tokens in tokens_of(tokenizer, column, rows, reach + 1)]
            length = asked or _text_length(tokenizer, old, lengths, len(columns))
            if (cut := np.mean(np.array(lengths) > length)) > MAX_QUIETLY_CUT_SHARE:
                self.warnings.append(
                    f"{cut:.0%} of the texts in `{column.name}` are cut to {length:,} tokens. "
                    f"`data.preprocess.{name}.length` sets that."
                )
            features.append(TextFeature(column.name, tokenizer, length))
        return features

    def _pretrained_tokenizers(self, name: str) -> list[PretrainedTokenizer]:
        """Returns the tokenizers that came with the Input's embeddings, which suit any of its columns."""
        old = self.earlier.inputs[name].features if self.earlier and name in self.earlier.inputs else ()
        tokenizers = (each.tokenizer for each in old if isinstance(each, TextFeature))
        return [each for each in tokenizers if isinstance(each, PretrainedTokenizer)]

    def _encoder(self, name: str, features: list[Feature]) -> InputEncoder:
        if (timeline := self.timeline) is None:
            return InputEncoder(tuple(features), _shape(name, features, self.signature.inputs[name]))
        if images := [feature.column for feature in features if feature.is_image]:
            raise Refusal(f"A forecast cannot look back on the images in {listing(images)}. Leave them out.")
        if self._reads_future and name == FUTURE:
            length, read = timeline.horizon, future_readings([*features, *self._calendar(timeline)], timeline)
        else:
            length, read = (
                timeline.window,
                history_readings(features, timeline, looks_ahead=not self._reads_future),
            )
        repeated, readings = zip(*read, strict=True)
        return InputEncoder(repeated, (length, _size(repeated)), windowed=True, readings=readings)

    def _calendar(self, timeline: Timeline) -> list[Feature]:
        """Returns the feature of the times to come, if they are dates with something that recurs."""
        if not (timeline.time and timeline.is_dated) or timeline.time.column in self.spec.exclude:
            return []
        old = self.earlier.inputs.get(FUTURE) if self.earlier else None
        if old is not None:
            return [
                replace(each, time=timeline.time)
                for each in old.features
                if isinstance(each, CalendarFeature)
            ]
        feature = CalendarFeature.of(timeline.time, timeline.times(self.dataset, self.rows).values)
        return [feature] if feature.parts else []


def _only(kind: type[_Kind], old: Feature | None) -> _Kind | None:
    """Returns a checkpoint's feature if it is of the kind that is being fitted."""
    return old if isinstance(old, kind) else None


def _text_length(tokenizer: AnyTokenizer, old: TextFeature | None, lengths: list[int], columns: int) -> int:
    """Returns the checkpoint's length, unless that is only the most that a pretrained model takes."""
    if not isinstance(tokenizer, PretrainedTokenizer):
        return old.length if old else fitting_length(lengths)
    is_fitted = old is not None and old.length != tokenizer.default_length(MAX_FITTED_LENGTH)
    length = old.length if old and is_fitted else fitting_length(lengths)
    return max(1, min(length, tokenizer.max_length // columns))


def _size(features: Sequence[Feature]) -> int:
    return sum(math.prod(feature.shape) for feature in features)


def _is_text(column: Column, given: Preprocess) -> bool:
    """Returns whether a column is tokenized. Phrases that recur are a category, but still have words."""
    if column.type != "category":
        return column.type == "text"
    spaced = sum(" " in label and len(words_of(label)) > 1 for label in column.labels)
    return bool(given.tokenizer or given.length) or 2 * spaced > len(column.labels)


def _matched(first: Feature, second: Feature) -> tuple[Feature, Feature]:
    """Returns twin Inputs' features with one vocabulary and the owner's scaling, as they share weights."""
    if isinstance(first, TokenFeature) and isinstance(second, TokenFeature):
        count = max(first.count, second.count)
        return replace(first, count=count), replace(second, count=count)
    shared = first.shared_with(second)
    return (shared, replace(shared, column=second.column)) if shared else (first, second)


def _shape(name: str, features: list[Feature], declared: tuple[int, ...] | None) -> tuple[int, ...]:
    """Returns the data's own shape, or the declared one where there is one way alone to fill it."""
    size = _size(features)
    is_one_value_a_column = 1 < len(features) == size
    if declared == (size,) or (declared and is_one_value_a_column and math.prod(declared) == size):
        return declared
    for feature in features:
        if len(features) > 1 and len(feature.shape) > 1:
            others = (other.column for other in features if other is not feature)
            raise Refusal(
                f"`{feature.column}` is {show_shape(feature.shape)}, so it cannot be joined with "
                f"{listing(others)} to feed `{name}`. Choose columns with `data.inputs` or `data.exclude`."
            )
    own = features[0].input_shape if len(features) == 1 else (size,)
    return declared if declared is not None and squeezed(declared) == squeezed(own) else own


def _check_applies(name: str, given: Preprocess, features: list[Feature]) -> None:
    for key in given.model_dump(exclude_none=True):
        if not any(key in feature.options for feature in features):
            words = _APPLIES_TO[key]
            raise Refusal(f"`data.preprocess.{name}.{key}` is for {words}, which `{name}` does not have.")


def _rescaled(name: str, given: Preprocess, features: list[Feature]) -> list[Feature]:
    """Returns the features with the given mean and std. A list runs through all their channels in turn."""
    if given.mean is None and given.std is None:
        return features
    counts = [feature.scaled_channels for feature in features]
    means, stds = (_spread(f"{name}.{key}", getattr(given, key), sum(counts)) for key in ("mean", "std"))
    changed, start = [], 0
    for feature, count in zip(features, counts, strict=True):
        if count:
            old, own = feature.value_scaling or Scaling((0.0,), (1.0,)), slice(start, start := start + count)
            repeats = count // len(old.mean)
            feature = feature.with_scaling(
                Scaling(means[own] or old.mean * repeats, stds[own] or old.std * repeats)
            )
        changed.append(feature)
    return changed


def _spread(key: str, values: float | list[float] | None, count: int) -> tuple[float, ...]:
    if values is None:
        return ()
    values = values if isinstance(values, list) else [values]
    if len(values) not in (1, count):
        raise Refusal(f"`data.preprocess.{key}` has {len(values)} values, but it takes 1 or {count}.")
    return tuple(values * (count // len(values)))
