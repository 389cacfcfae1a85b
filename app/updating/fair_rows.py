"""Finds the samples of a dataset on which two checkpoints can be compared."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.data.dataset import Dataset, Flags, Rows
from app.errors import Refusal, listing
from app.learning.labelled_data import LabelledData
from app.learning.lineage import Lineage, RowHistory, answers_in, input_columns
from app.learning.out_of_fold import OutOfFold
from app.learning.preprocessing import Preprocessing
from app.learning.recipe import Recipe
from app.learning.repeated_text import with_repeats
from app.learning.samples import Samples
from app.learning.splits import group_numbers, stretches_of
from engine.train import Examples
from engine.train.ensemble_predictor import MEMBER

_ALL = -1
_MAX_SPARE_ROWS = 2000
_ADD_ROWS = "Add rows that are new to both as the `test` split, and compare on that."


@dataclass(frozen=True)
class Contender:
    """Holds one of two checkpoints, and the dataset as it reads that."""

    checkpoint_id: int
    recipe: Recipe
    lineage: Lineage
    dataset: Dataset

    @property
    def preprocessing(self) -> Preprocessing:
        return self.recipe.for_rows(None)


@dataclass(frozen=True)
class FairSamples:
    """Holds samples that a checkpoint can predict without having learnt from them."""

    preprocessing: Preprocessing
    samples: Samples
    members: Rows
    """Holds for each sample the one member of an ensemble that predicts it, or `_ALL`."""
    is_learnt: Flags
    """Flags the samples that the other members learnt from, which are predicted out of fold."""
    out_of_fold: OutOfFold | None

    def __getitem__(self, places: Rows) -> Self:
        return replace(
            self, samples=self.samples[places], members=self.members[places], is_learnt=self.is_learnt[places]
        )

    def examples(self, part: slice) -> Iterator[tuple[Rows, Examples]]:
        """Yields the places of a part's samples with their examples, apart for each way to predict them."""
        every, is_whole = np.arange(part.start, part.stop), self.members[part] == _ALL
        for flags in (is_whole, self.is_learnt[part], ~is_whole & ~self.is_learnt[part]):
            if not len(places := every[flags]):
                continue
            examples = self.preprocessing.examples(self.samples[places])
            if self.out_of_fold and self.is_learnt[places[0]]:
                examples = self.out_of_fold(examples, self.samples[places])
            elif self.members[places[0]] != _ALL:
                examples = replace(examples, inputs={**examples.inputs, MEMBER: self.members[places]})
            yield places, examples


def check_comparable(ours: Contender, theirs: Contender) -> None:
    """Refuses two checkpoints that predict different things."""
    described = [_predicts(each.preprocessing) for each in (ours, theirs)]
    if described[0].casefold() != described[1].casefold():
        raise Refusal(
            f"These checkpoints predict different things. Checkpoint {ours.checkpoint_id} does "
            f"{described[0]}, and checkpoint {theirs.checkpoint_id} does {described[1]}."
        )


def _predicts(preprocessing: Preprocessing) -> str:
    heads = [
        f"{target.task} of {listing(target.columns or preprocessing.columns(), 1000)}"
        for target in preprocessing.targets.values()
    ]
    if timeline := preprocessing.timeline:
        series = f" for each {listing(sorted(timeline.series))}" if timeline.series else ""
        return f"{' and '.join(heads)}, {timeline.horizon:,} ahead{series}"
    return " and ".join(heads)


def fair_samples(
    pair: tuple[Contender, Contender], dataset_id: int, split: str | None
) -> tuple[list[FairSamples], list[str]]:
    """Returns for each of the two the same samples, which neither learnt from, and warnings."""
    found, warnings = [], []
    for each in pair:
        unseen, notes = _unseen(each, dataset_id, split)
        found.append(unseen)
        warnings += notes
    _, *places = np.intersect1d(found[0].samples.rows, found[1].samples.rows, return_indices=True)
    noun = "window" if pair[0].preprocessing.timeline else "row"
    if not len(places[0]):
        where = f"the `{split}` split" if split else "this dataset"
        is_grouped = any(each.recipe.holdout and each.recipe.holdout.group for each in pair)
        what = "group" if is_grouped and not split else noun
        raise Refusal(f"One or both of the checkpoints learnt from every {what} of {where}. {_ADD_ROWS}")
    is_known = np.ones(len(places[0]), bool)
    for each, unseen, own in zip(pair, found, places, strict=True):
        for target in each.preprocessing.targets.values():
            if not (known := target.knows(unseen.samples[own])).all():
                warnings.append(
                    f"Checkpoint {each.checkpoint_id} does not know the class of {(~known).sum():,} {noun}s, "
                    "and so is wrong on them. They are left out."
                )
            is_known &= known
    if not is_known.any():
        raise Refusal(f"No {noun} that is new to both checkpoints has a class that both know. {_ADD_ROWS}")
    # In the first one's order, which for a forecast is that of its series.
    order = np.argsort(places[0][is_known])
    fair = [each[own[is_known][order]] for each, own in zip(found, places, strict=True)]
    is_limited = any(each.recipe.holdout and each.recipe.holdout.characters for each in pair)
    if is_limited and split is None and (step := len(order) // _MAX_SPARE_ROWS) > 1:
        # Most of a long text is new to both, and scoring it all would take longer than training did.
        stretches = stretches_of(pair[0].preprocessing.targets.values(), fair[0].samples)
        assert stretches is not None
        fair = [each[np.flatnonzero(stretches % step == 0)] for each in fair]
        warnings.append(f"They are compared on one part in {step:,} of the text that neither learnt from.")
    return _member_against_member(pair, fair, noun, warnings)


def _member_against_member(
    pair: tuple[Contender, Contender], fair: list[FairSamples], noun: str, warnings: list[str]
) -> tuple[list[FairSamples], list[str]]:
    """Has both ensembles answer with one member wherever either must, since a whole one would be better."""
    matched, notes = [], []
    for contender, own, other in zip(pair, fair, fair[::-1], strict=True):
        if (size := contender.recipe.members) > 1:
            is_matched = other.is_learnt & ~own.is_learnt
            own = replace(own, members=np.where(is_matched, other.members % size, own.members))
        matched.append(own)
    if count := int((fair[0].is_learnt | fair[1].is_learnt).sum()):
        notes.append(
            f"On {count:,} of these {noun}s, an ensemble answers with one member that never learnt from the "
            f"{noun}. A `test` split would score the whole ensemble."
        )
    return matched, [*warnings, *notes]


def _unseen(contender: Contender, dataset_id: int, split: str | None) -> tuple[FairSamples, list[str]]:
    preprocessing, dataset, holdout = contender.preprocessing, contender.dataset, contender.recipe.holdout
    labelled = LabelledData(dataset, preprocessing.targets.values(), preprocessing.timeline)
    samples, warnings = labelled.require(split), []
    inputs = input_columns(preprocessing, dataset)
    history = RowHistory.of(contender.lineage, dataset, inputs)
    if history.untold:
        doubt = f"It cannot be told which of these rows checkpoint {contender.checkpoint_id} learnt from."
        if split is None:
            raise Refusal(f"{doubt} Add rows that are new to it as the `test` split, and send that `split`.")
        warnings.append(doubt)
    learnt = with_repeats(inputs, history.learnt)
    if holdout and holdout.group and holdout.group in dataset.names and split is None:
        # A new row of a group that only one of the two has seen would favour that one.
        groups = group_numbers(dataset[holdout.group], dataset.rows())
        learnt = np.bincount(groups, learnt)[groups] > 0
    is_learnt = answers_in(learnt, samples, labelled.timeline)
    members, out_of_fold = np.full(len(samples), _ALL), None
    if holdout and holdout.dataset_id == dataset_id and holdout.members > 1:
        is_held = np.isin(samples.rows, holdout.split(labelled)[1].rows) & is_learnt
        members[is_held] = holdout.fold_of(samples[is_held]) - 1
        out_of_fold = OutOfFold(preprocessing, holdout, labelled)
    every = FairSamples(preprocessing, samples, members, is_learnt, out_of_fold)
    return every[np.flatnonzero(~is_learnt | (members != _ALL))], warnings
