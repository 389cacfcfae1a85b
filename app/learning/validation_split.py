"""Chooses a job's validation samples among those that its weights never learn from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.data.dataset import Column, Rows
from app.data.fingerprints import Keys, cell_keys, distinct, identifying_columns, isin, row_keys
from app.errors import Refusal, listing
from app.learning.features.context import character_count
from app.learning.fold_assignment import balanced_folds, latest_periods
from app.learning.labelled_data import LabelledData
from app.learning.lineage import IdentityKind, Lineage, RowHistory, SeenRows, answer_rows, answers_in
from app.learning.near_duplicates import roots_of, with_near_duplicates
from app.learning.repeated_text import Shingles
from app.learning.samples import Flags, Samples
from app.learning.splits import Holdout, by_size, by_strata, by_time, groups_of, strata_of, stretches_of

MAX_RECURRING_VALUES = 32
MIN_ROWS_PER_COMMON_INPUT = 10
MIN_UNSEEN_ROWS = 10


@dataclass(frozen=True)
class ValidationSplit:
    holdout: Holdout
    training: Samples
    validation: Samples
    lineage: Lineage
    """Holds the lineage with this job's rows added."""
    warnings: list[str]


def split_validation(
    holdout: Holdout,
    labelled: LabelledData,
    inputs: Sequence[Column],
    lineage: Lineage,
    earlier: Holdout | None = None,
) -> ValidationSplit:
    """Splits off the validation samples. `lineage` and `earlier` are those of the starting weights."""
    samples, candidates = holdout.candidates(labelled)
    rows = RowIdentity.of(labelled, inputs, samples)
    history = RowHistory.of(lineage, labelled.dataset, inputs)
    wanted = holdout.count(samples) if candidates is samples else len(candidates)
    warnings = []
    splitter, numbers = _Splitter(holdout, labelled, samples, rows, history), np.zeros(len(samples), np.int64)
    if candidates is not samples:
        training, chosen = samples, candidates
    elif history.untold:
        training, chosen = samples, samples[:0]
    elif holdout.members > 1:
        numbers = splitter.fold_numbers(earlier)
        learners = holdout.learners(labelled, samples, numbers)
        training, chosen = samples[np.any(learners, axis=0)], samples[numbers > 0]
        if not all(each.any() for each in learners):
            raise Refusal(
                f"The first of {holdout.members} folds leaves no earlier {_noun(labelled)} to train on. "
                "Lower `data.validation` or `folds`."
            )
    else:
        kept, held = splitter.sides()
        training, chosen = samples[kept], samples[held]
        if not len(training):
            raise Refusal(
                f"Holding out {holdout.fraction:g} of {len(samples):,} {_noun(labelled)} leaves none to "
                "train on. Lower `data.validation`."
            )
        if rows.shingles and (left_out := len(samples) - len(training) - len(chosen)):
            warnings.append(
                f"Training leaves out {left_out:,} of {len(samples):,} rows, which repeat held-out text."
            )
    if numbers.any():
        validation = samples[(numbers > 0) & ~splitter.repeats(numbers)]
    else:
        validation = chosen[
            ~(answers_in(history.learnt, chosen, labelled.timeline) | rows.repeats(chosen, training))
        ]
    is_warm = bool(history.learnt.any())
    is_cut = is_warm or len(validation) < len(chosen)
    if is_cut and len(validation) < min(MIN_UNSEEN_ROWS, wanted / 2):
        training, validation, numbers = samples, validation[:0], np.zeros_like(numbers)
    if holdout.characters:
        training = _limited(holdout, labelled, training, holdout.characters)
    if holdout.members > 1:
        holdout = holdout.with_folds(samples, numbers)
        if "validation" in labelled.dataset.splits:
            warnings.append(
                "The folds divide the `train` split. No member sees the dataset's own `validation` split, "
                "so an evaluation on that scores the whole ensemble."
            )
    if wanted and history.untold:
        warnings.append(_untold_warning(history.untold, is_validated=len(validation) > 0))
    elif wanted and not len(validation):
        warnings.append(_unvalidated_warning(labelled, is_warm=is_warm))
    elif len(validation) < len(chosen) or (is_warm and len(validation) < 0.8 * wanted):
        warnings.append(
            f"Validation has {len(validation):,} {_noun(labelled)} in place of {max(wanted, len(chosen)):,}. "
            + (
                "The others are ones that the weights learn from, or did in an earlier job."
                if is_warm
                else "The others have the same inputs as a training row, so they are not scored."
            )
        )
    unlearnt = validation[~np.isin(validation.rows, training.rows)] if holdout.members > 1 else validation
    latest = rows.seen(labelled, training, unlearnt, holdout.dataset_id)
    lineage = history.followed_by(latest, answer_rows(training, labelled.timeline))
    return ValidationSplit(holdout.with_sides(training, validation), training, validation, lineage, warnings)


def _limited(holdout: Holdout, labelled: LabelledData, training: Samples, characters: int) -> Samples:
    """Returns random stretches of the training text that have about so many characters together."""
    (column,), stretches = _targets(labelled), stretches_of(labelled.targets, training)
    assert stretches is not None
    sizes, share = np.bincount(stretches), characters / character_count(column, training.rows)
    chosen = by_size(sizes, math.ceil(min(1, share) * len(training)), holdout.random(), len(sizes))
    return training[np.isin(stretches, chosen)]


def split_for_comparison(
    usual: ValidationSplit,
    holdout: Holdout,
    labelled: LabelledData,
    inputs: Sequence[Column],
    lineage: Lineage,
    rival: Lineage,
) -> ValidationSplit:
    """Returns a split that holds out only what a `rival` never learnt from, or else the `usual` one."""
    split = split_validation(holdout, labelled, inputs, (*lineage, *rival))
    if len(split.validation) or not len(usual.validation):
        # The rival's rows chose the split, but these weights do not inherit them.
        own = tuple(seen for seen in split.lineage if not any(seen is other for other in rival))
        return replace(split, lineage=own, warnings=usual.warnings)
    warning = (
        f"Too few {_noun(labelled)} are sure to be new to the checkpoint that this job replaces, so it holds "
        "out others, and the two may have none to be compared on."
    )
    return replace(usual, warnings=[*usual.warnings, warning])


@dataclass(frozen=True)
class RowIdentity:
    """Defines what makes two rows the same one for a job."""

    columns: list[Column]
    identity: IdentityKind
    keys: Keys
    has_copies: bool
    """Tells whether rows with one key are copies, which must stay on one side."""

    @classmethod
    def of(cls, labelled: LabelledData, inputs: Sequence[Column], samples: Samples) -> "RowIdentity":
        targets = _targets(labelled)
        if timeline := labelled.timeline:
            columns = [*(labelled.dataset[cell.column] for cell in timeline.cells), *targets]
            return cls(columns, "content" if timeline.time else "sequence", row_keys(columns), False)
        keys = row_keys(inputs := identifying_columns(inputs))
        if not _are_bound_to_recur(inputs, targets, keys, samples.rows):
            return cls(list(inputs), "content", keys, True)
        keys = row_keys([*inputs, *targets])
        is_telling = 10 * len(distinct(keys[samples.rows])) > 9 * len(samples)
        return cls([*inputs, *targets], "content" if is_telling else "count", keys, False)

    @cached_property
    def shingles(self) -> Shingles | None:
        return Shingles.of(self.columns)

    def repeats(self, samples: Samples, others: Samples) -> Flags:
        """Returns for each sample whether it is a copy of one of the others."""
        if not self.has_copies:
            return np.zeros(len(samples), bool)
        is_copy = isin(self.keys[samples.rows], self.keys[others.rows])
        return is_copy | self.shingles.repeats(samples.rows, others.rows) if self.shingles else is_copy

    def seen(
        self, labelled: LabelledData, training: Samples, validation: Samples, dataset_id: int
    ) -> SeenRows:
        learnt, held = (answer_rows(each, labelled.timeline) for each in (training, validation))
        return SeenRows.of(labelled.dataset, self.columns, self.identity, self.keys, learnt, held, dataset_id)


def _targets(labelled: LabelledData) -> list[Column]:
    return [labelled.dataset[name] for target in labelled.targets for name in target.columns]


def _are_bound_to_recur(inputs: Sequence[Column], targets: Sequence[Column], keys: Keys, rows: Rows) -> bool:
    """Returns whether the inputs can take so few values that new rows will have the same ones."""
    count = len(distinct(keys[rows]))
    if 2 * count > len(rows) or any(each.type not in ("category", "number", "date") for each in inputs):
        return False
    levels = [len(distinct(cell_keys(each)[rows])) for each in inputs]
    if any(
        each.type != "category" and size > MAX_RECURRING_VALUES
        for each, size in zip(inputs, levels, strict=True)
    ):
        return False
    is_short_list = count <= MAX_RECURRING_VALUES and all(each.type == "category" for each in inputs)
    if math.prod(levels) > len(rows) and not is_short_list:
        return False
    if count * MIN_ROWS_PER_COMMON_INPUT <= len(rows):
        return True
    # Copies would have their targets in common too.
    return 4 * len(distinct(row_keys([*inputs, *targets])[rows])) > 5 * count


@dataclass(frozen=True)
class _Splitter:
    holdout: Holdout
    labelled: LabelledData
    samples: Samples
    rows: RowIdentity
    history: RowHistory

    def sides(self) -> tuple[Flags, Flags]:
        """Returns which samples train and which are held out."""
        count = self.holdout.count(self.samples)
        learnt = answers_in(self.history.learnt, self.samples, self.labelled.timeline)
        if periods := self.holdout.periods(self.labelled, self.samples):
            held = by_time(*periods, count)[1] & ~learnt
            return periods[1] < periods[0][held].min(initial=np.inf), held
        if count == len(self.samples):
            return np.zeros_like(learnt), np.ones_like(learnt)
        if self.rows.shingles:
            return self._sides_of_prose(self.rows.shingles, learnt)
        held = self._held(self._units(), learnt, count)
        return ~held, held

    def _sides_of_prose(self, shingles: Shingles, learnt: Flags) -> tuple[Flags, Flags]:
        """Holds out text where it first occurs, and keeps its later copies out of training."""
        is_first = ~shingles.repeats_earlier(self.samples.rows)
        firsts, held = replace(self, samples=self.samples[is_first]), np.zeros_like(learnt)
        held[is_first] = firsts._held(firsts._units(), learnt[is_first], self.holdout.count(firsts.samples))
        is_copy = self.rows.repeats(self.samples, self.samples[held]) & ~is_first
        return ~held & (learnt | ~is_copy), held

    def fold_numbers(self, earlier: Holdout | None) -> Rows:
        """Returns each sample's fold. One that was learnt from keeps its `earlier` fold, or is in none."""
        holdout, samples = self.holdout, self.samples
        learnt = answers_in(self.history.learnt, samples, self.labelled.timeline)
        is_continued = earlier is not None and holdout.continues(earlier)
        before = earlier.fold_of(samples) if earlier and is_continued else np.zeros(len(samples), np.int64)
        if periods := holdout.periods(self.labelled, samples):
            self._check_enough(len(np.unique(periods[0])) - 1, "times after the first")
            numbers = latest_periods(periods[0], holdout.count(samples), holdout.members)
            return np.where(learnt & (numbers != before), 0, numbers)
        units = self._units()
        sizes = np.bincount(units)
        self._check_enough(len(sizes), f"groups of `{holdout.group}`" if holdout.group else "different rows")
        is_free = np.bincount(units, learnt) == 0
        if holdout.group is None:  # One input that is most of the rows would decide the score.
            is_free &= sizes <= 2 * len(samples) / holdout.members
        numbers, classes = np.zeros_like(sizes), self._classes(units)
        numbers[units[learnt]] = before[learnt]
        numbers[units[learnt & (numbers[units] != before)]] = 0
        numbers[is_free] = balanced_folds(sizes[is_free], classes[is_free], holdout.members, holdout.random())
        return numbers[units]

    def repeats(self, numbers: Rows) -> Flags:
        """Flags the samples that are copies of one which the member that holds them out learns from."""
        flags = np.zeros(len(numbers), bool)
        for fold, learns in enumerate(self.holdout.learners(self.labelled, self.samples, numbers), 1):
            flags[numbers == fold] = self.rows.repeats(self.samples[numbers == fold], self.samples[learns])
        return flags

    def _check_enough(self, count: int, what: str) -> None:
        if count < self.holdout.members:
            raise Refusal(
                f"{self.holdout.members} folds need as many {what}, but the data has {count:,}. "
                "Lower `folds`, or leave it out."
            )

    def _classes(self, units: Rows) -> Rows:
        """Returns a class for each set of samples."""
        classes = np.empty(units.max() + 1, np.int64)
        classes[units] = strata_of(self.labelled.targets, self.samples)
        return classes

    def _units(self) -> Rows:
        """Returns for each sample the number of the set that goes to one side with it."""
        copies = np.arange(len(self.samples))
        if self.rows.has_copies:
            _, firsts, inverse = np.unique(self.rows.keys[self.samples.rows], True, True)
            copies = np.argsort(np.argsort(firsts))[inverse]
            copies = with_near_duplicates(
                copies, self.rows.columns, _targets(self.labelled), self.samples.rows
            )
        if self.holdout.group is None:
            stretches = self._stretches()
            return copies if stretches is None else _joined(stretches, copies)
        return _joined(groups_of(self.holdout.group, self.samples), copies)

    def _stretches(self) -> Rows | None:
        """Returns the targets' stretches, cut wherever an earlier job's use of the rows changed."""
        if (stretches := stretches_of(self.labelled.targets, self.samples)) is None:
            return None
        marks = np.stack(
            [stretches, self.history.learnt[self.samples.rows], self.history.held[self.samples.rows]]
        )
        return np.append(0, np.cumsum(np.diff(marks).any(axis=0)))

    def _held(self, units: Rows, learnt: Flags, count: int) -> Flags:
        """Flags the samples to hold out: first those of earlier jobs, and at most half of the new rows."""
        sizes, random = np.bincount(units), self.holdout.random()
        is_free = np.bincount(units, learnt) == 0
        was_held = np.bincount(units, self.history.held[self.samples.rows]) > 0
        classes = self._classes(units)
        if self.holdout.group is None and (is_small := is_free & (sizes <= 2 * count)).any():
            is_free = is_small  # One input that is most of the validation rows would decide the score.
        is_taken = np.zeros(len(sizes), bool)
        for flags, share in ((is_free & was_held, 1), (is_free & ~was_held, max(0.5, self.holdout.fraction))):
            free = np.flatnonzero(flags)
            total, maximum = sizes[free].sum(), min(len(free), len(sizes) - 1 - int(is_taken.sum()))
            wanted = min(count - sizes[is_taken].sum(), math.ceil(share * total))
            if maximum < 1 or wanted < 1 or (is_taken.any() and 2 * wanted < total / len(free)):
                continue
            if self.holdout.group is not None:
                chosen = by_size(sizes[free], wanted, random, maximum)
            else:
                taken = int(np.clip(round(wanted * len(free) / total), 1, maximum))
                chosen = by_strata([sizes[free], classes[free]], taken, random)
            is_taken[free[chosen]] = True
        return is_taken[units]


def _joined(groups: Rows, copies: Rows) -> Rows:
    """Returns the groups, with those that share an input made one, unless that joins most of the rows."""
    partner = np.empty_like(groups)
    partner[copies] = groups
    roots = roots_of(np.stack([groups, partner[copies]]), groups.max() + 1)
    joined = np.unique(roots, return_inverse=True)[1][groups]
    return joined if np.bincount(joined).max() <= max(len(groups) // 2, np.bincount(groups).max()) else groups


def _noun(labelled: LabelledData) -> str:
    return "windows" if labelled.timeline else "rows"


def _unvalidated_warning(labelled: LabelledData, *, is_warm: bool) -> str:
    cause = (
        f"The checkpoint has learnt from all or nearly all of the {_noun(labelled)} that could be held out"
        if is_warm
        else "All or nearly all of the rows that could be held out have the same inputs as a training row"
    )
    return f"{cause}, so this job has no validation score. Add new rows to get one."


def _untold_warning(seen: SeenRows, *, is_validated: bool) -> str:
    cause = (
        "The checkpoint has no record of the rows that it learnt from"
        if seen.learnt is None
        else f"The checkpoint knows its training rows by {listing(seen.columns)}, and this dataset lacks "
        "some of those, or reads them differently"
    )
    if is_validated:
        return f"{cause}. The validation score holds only if it never learnt from the `validation` split."
    return (
        f"{cause}, so no row is sure to be new to it, and this job has no validation score. "
        "To get one, upload rows that it never saw as the dataset's `validation` split."
    )
