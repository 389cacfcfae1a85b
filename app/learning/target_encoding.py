"""Fits target encoding: what each class of a large category adds to the targets in the training rows.

A row's own target must not reach the network. So the effects that are stored, which come from all training
rows, serve every other row, and a training row gets those of the folds that it is not in.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from app.data.dataset import Rows
from app.data.fingerprints import distinct, row_keys
from app.learning.features import LargeCategoryFeature
from app.learning.input_encoder import InputEncoder
from app.learning.preprocessing import Preprocessing
from app.learning.samples import Samples
from app.learning.scaling import Floats, blocks, subsample
from engine.train.examples import Decoded, Examples, Patched, Values

FOLDS = 10
MAX_EFFECTS = 16
_MIN_EFFECTS_KEPT = 4
_MAX_STORED_VALUES = 1 << 20  # Every checkpoint holds them.
_BACKFITTING_ROUNDS = 3
_MAX_COVARIATES = 256
_SAMPLED_ROWS = 20_000


def with_target_encoding(preprocessing: Preprocessing, training: Samples) -> Preprocessing:
    """Returns the preprocessing with the effects of its large categories fitted."""
    if not (features := _encoded_by_target(preprocessing)):
        return preprocessing
    model, about = _Model.of(preprocessing, features, training), _target_columns(preprocessing)
    fitted = {
        feature.column: _updated(feature, counts, effects, about)
        for feature, (counts, effects) in zip(features, model.fit(np.arange(len(training))), strict=True)
    }
    encoders = {}
    for name, encoder in preprocessing.inputs.items():
        own = [fitted[each.column] if each in features else each for each in encoder.features]
        size = sum(math.prod(each.shape) for each in own)
        encoders[name] = InputEncoder(
            tuple(own), encoder.shape if size == math.prod(encoder.shape) else (size,)
        )
    return replace(preprocessing, inputs=encoders)


def training_examples(
    preprocessing: Preprocessing, training: Samples, scratch: Path | None, without: Collection[str] = ()
) -> Examples:
    """Returns the examples to train on, in which no row's inputs depend on its own target."""
    examples = preprocessing.examples(training, scratch, without)
    return _overwritten(preprocessing, examples, _cross_fitted(preprocessing, training))


def member_examples(
    preprocessing: Preprocessing, shared: Examples, training: Samples, places: Rows
) -> Examples:
    """Returns the examples of an ensemble's member, whose `training` samples lie at `places` of `shared`.

    Their effects come from its own rows alone, so no target that it holds out reaches it.
    """
    statistics = []
    for own in _cross_fitted(preprocessing, training):
        statistics.append(np.zeros((len(shared.row_numbers()), own.shape[1]), np.float32))
        statistics[-1][places] = own
    return replace(_overwritten(preprocessing, shared, statistics, in_place=False), rows=places)


def class_statistics(preprocessing: Preprocessing, training: Samples) -> list[Floats]:
    """Returns each encoded feature's numbers for each class, as they follow from these samples alone."""
    if not (features := _with_effects(preprocessing)):
        return []
    fitted = _Model.of(preprocessing, features, training).fit(np.arange(len(training)))
    return [feature.statistics(*each) for feature, each in zip(features, fitted, strict=True)]


def with_statistics(
    preprocessing: Preprocessing,
    examples: Examples,
    samples: Samples,
    choices: Sequence[list[Floats]],
    chosen: Rows,
) -> Examples:
    """Returns the samples' examples, each encoded by the `class_statistics` that is chosen for it."""
    statistics = [
        np.stack(tables)[chosen, feature.positions(samples.dataset[feature.column], samples.rows)]
        for feature, *tables in zip(_with_effects(preprocessing), *choices, strict=True)
    ]
    return _overwritten(preprocessing, examples, statistics)


def target_encoded_inputs(preprocessing: Preprocessing) -> set[str]:
    """Returns the inputs in which a training row has other values than it would in prediction."""
    return {name for feature in _with_effects(preprocessing) for name, _ in _spans(preprocessing, feature)}


def _cross_fitted(preprocessing: Preprocessing, training: Samples) -> list[Floats]:
    """Returns each encoded feature's numbers for each sample, from the folds that the sample is not in."""
    if not (features := _with_effects(preprocessing)):
        return []
    model = _Model.of(preprocessing, features, training)
    folds, out_of_fold = _folds(preprocessing, features, training), dict[int, Floats]()
    for fold in range(FOLDS):
        inside, others = np.flatnonzero(folds == fold), model.fit(np.flatnonzero(folds != fold))
        for number, (feature, places, fitted) in enumerate(zip(features, model.places, others, strict=True)):
            table = feature.statistics(*fitted)
            if number not in out_of_fold:
                out_of_fold[number] = np.empty((len(training), table.shape[1]), np.float32)
            out_of_fold[number][inside] = table[places[inside]]
    return list(out_of_fold.values())


def _overwritten(
    preprocessing: Preprocessing, examples: Examples, statistics: Sequence[Floats], *, in_place: bool = True
) -> Examples:
    """Returns the examples with other numbers for each encoded feature."""
    inputs, patches = dict(examples.inputs), defaultdict(list)
    for feature, values in zip(_with_effects(preprocessing), statistics, strict=True):
        for name, span in _spans(preprocessing, feature):
            patches[name].append((span.start + np.arange(values.shape[1]), values))
    for name, own in patches.items():
        places, values = (np.concatenate(each, axis=-1) for each in zip(*own, strict=True))
        inputs[name] = _patched(inputs[name], places, values, in_place=in_place)
    return replace(examples, inputs=inputs)


def _patched(encoded: Values, places: Rows, values: Floats, *, in_place: bool = True) -> Values:
    """Returns the rows with other values at some places."""
    if isinstance(encoded, Decoded):
        return replace(
            encoded, read=lambda rows: np.asarray(_patched(encoded.read(rows), places, values[rows]))
        )
    if not in_place:
        return Patched(cast(Floats, encoded), places, values)
    np.asarray(encoded).reshape(len(values), -1)[:, places] = values
    return encoded


def _with_effects(preprocessing: Preprocessing) -> list[LargeCategoryFeature]:
    return [each for each in _encoded_by_target(preprocessing) if each.effects]


def _folds(preprocessing: Preprocessing, features: list[LargeCategoryFeature], training: Samples) -> Rows:
    """Returns each row's fold. Copies share one, unless the inputs are so few that a whole class would."""
    scalars = [cell.column for cell in preprocessing.cells() if cell.shape is None]
    keys, class_keys = (
        row_keys([training.dataset[name] for name in names])[training.rows]
        for names in (scalars, [each.column for each in features])
    )
    if len(distinct(keys)) >= 2 * len(distinct(class_keys)):
        return (keys % FOLDS).astype(np.int64)
    # RandomState, because its stream is frozen: a job that resumes gets the same folds.
    return np.random.RandomState(0).permutation(len(training)) % FOLDS


def _spans(preprocessing: Preprocessing, feature: LargeCategoryFeature) -> Iterator[tuple[str, slice]]:
    for name, encoder in preprocessing.inputs.items():
        yield from ((name, span) for each, span in encoder.spans() if each == feature)


def _target_columns(preprocessing: Preprocessing) -> tuple[str, ...]:
    return tuple(name for target in preprocessing.targets.values() for name in target.columns)


def _encoded_by_target(preprocessing: Preprocessing) -> list[LargeCategoryFeature]:
    if not all(target.is_per_row for target in preprocessing.targets.values()):
        return []
    large = (each for each in preprocessing.features() if isinstance(each, LargeCategoryFeature))
    return list({each.column: each for each in large if not each.code_size}.values())


def _updated(
    feature: LargeCategoryFeature, counts: Rows, effects: Floats, about: tuple[str, ...]
) -> LargeCategoryFeature:
    """Returns the feature with new effects. A class keeps a checkpoint's that came from more rows."""
    if feature.effects and feature.about == about:
        is_kept = np.array(feature.counts) > counts
        counts = np.where(is_kept, feature.counts, counts)
        effects = np.where(is_kept, feature.effects, effects)
    stored = tuple(tuple(each) for each in effects.round(3).tolist())
    return replace(feature, counts=tuple(counts.tolist()), effects=stored, about=about)


@dataclass(frozen=True)
class _Model:
    """Models the outcomes as a sum of one random effect for each large category."""

    features: list[LargeCategoryFeature]
    places: list[Rows]
    """Holds for each feature each row's class, or the number of classes for a missing value."""
    outcomes: Floats
    """Holds the values to explain, as outcomes × rows."""
    variances: list[tuple[Floats, Floats]]
    """Holds for each feature and outcome the variances between the classes and within them."""

    @classmethod
    def of(
        cls, preprocessing: Preprocessing, features: list[LargeCategoryFeature], training: Samples
    ) -> "_Model":
        places = [each.positions(training.dataset[each.column], training.rows) for each in features]
        affordable = _MAX_STORED_VALUES // sum(len(each.classes) for each in features)
        width = max(len(each.effects) for each in features) or min(
            _outcome_count(preprocessing, training), MAX_EFFECTS, max(affordable, _MIN_EFFECTS_KEPT)
        )
        outcomes = _unexplained(_outcomes(preprocessing, training, width), preprocessing, training).T.copy()
        return cls(features, places, outcomes, [_variances(outcomes, each) for each in places])

    def fit(self, rows: Rows) -> list[tuple[Rows, Floats]]:
        """Returns each feature's counts and its effects, outcomes × classes, in units of their spread.

        The fewer rows a class has, the more its effect shrinks to 0.
        """
        left, places = self.outcomes[:, rows], [each[rows] for each in self.places]
        sizes = [len(feature.classes) + 1 for feature in self.features]
        counts = [np.bincount(own, minlength=size) for own, size in zip(places, sizes, strict=True)]
        effects = [np.zeros((len(left), size)) for size in sizes]
        for _ in range(_BACKFITTING_ROUNDS if len(places) > 1 else 1):
            for own, count, effect, (between, within) in zip(
                places, counts, effects, self.variances, strict=True
            ):
                left += effect[:, own]
                sums = np.stack([np.bincount(own, each, len(count)) for each in left])
                effect[:] = sums * between / (count * between + within)
                left -= effect[:, own]
        return [
            (count[:-1], effect[:, :-1] / np.sqrt(between))
            for count, effect, (between, _) in zip(counts, effects, self.variances, strict=True)
        ]


def _variances(outcomes: Floats, places: Rows) -> tuple[Floats, Floats]:
    """Returns the variances between and within the classes, each as a column of numbers above 0."""
    counts, rows = np.bincount(places), len(places)
    classes = np.count_nonzero(counts)
    explained = np.array(
        [np.sum(np.bincount(places, each) ** 2 / np.maximum(counts, 1)) for each in outcomes]
    )
    total = np.square(outcomes).sum(axis=1, dtype=np.float64)
    within = (total - explained) / (rows - classes) if rows > classes else total / rows
    between = (explained - classes * within) / rows
    return np.maximum(between, 1e-6)[:, np.newaxis], np.maximum(within, 1e-6)[:, np.newaxis]


def _outcome_count(preprocessing: Preprocessing, training: Samples) -> int:
    return sum(target.outcomes(training[:1]).shape[1] for target in preprocessing.targets.values())


def _outcomes(preprocessing: Preprocessing, training: Samples, width: int) -> Floats:
    """Returns the targets, standardized. More than `width` numbers are mixed at random into so many."""
    targets = preprocessing.targets.values()
    size = _outcome_count(preprocessing, training)
    mixing = np.eye(width) if size == width else np.random.RandomState(0).normal(size=(size, width))
    outcomes = np.empty((len(training), width))
    for block in blocks(len(training), size):
        outcomes[block] = np.hstack([each.outcomes(training[block]) for each in targets]) @ mixing
    spread = outcomes.std(axis=0)
    return np.asarray((outcomes - outcomes.mean(axis=0)) / np.where(spread > 0, spread, 1))


def _unexplained(outcomes: Floats, preprocessing: Preprocessing, training: Samples) -> Floats:
    """Returns the outcomes less a linear fit on the plain columns, which would swamp a few rows' mean."""
    rows = subsample(np.arange(len(training)), _SAMPLED_ROWS)
    plain, size = [], 0
    for feature in sorted(preprocessing.features(), key=lambda each: math.prod(each.shape)):
        if feature.is_covariate and size + feature.shape[0] <= min(_MAX_COVARIATES, len(rows) / 20):
            plain.append(feature)
            size += feature.shape[0]
    if not plain:
        return outcomes
    encoder = InputEncoder(tuple(plain), (size,))
    sample = encoder.encode_rows(training.dataset, training.rows[rows]).astype(np.float64)
    centre = sample.mean(axis=0)
    sample -= centre
    weights = np.linalg.lstsq(sample.T @ sample + np.eye(size), sample.T @ outcomes[rows])[0]
    for block in blocks(len(training), size):
        outcomes[block] -= (encoder.encode_rows(training.dataset, training.rows[block]) - centre) @ weights
    return np.asarray(outcomes - outcomes.mean(axis=0))
