"""Records by content which rows some weights have learnt from, in every job that led to them."""

import json
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from app.data.dataset import Column, Dataset, Rows
from app.data.fingerprints import Keys, KeySet, combine_keys, numbered, possible_values, row_keys
from app.data.rounding import rounded_rows
from app.data.spelling import class_key
from app.learning.preprocessing import Preprocessing
from app.learning.samples import Flags, Samples
from app.learning.timeline import Timeline

IdentityKind = Literal["content", "count", "sequence"]
"""A row is told by its cells alone, with the count of equal rows before it, or with the last rows' cells."""

_ROWS_OF_CONTEXT = 8
_DOWNLOAD_BITS = range(3, 11)  # With fewer, too many new rows would pass for learnt ones.
_DECOYS_PER_ROW = 10


@dataclass(frozen=True)
class SeenRows:
    """Records the rows of one job. Checkpoints and downloads store its fields."""

    columns: tuple[str, ...]
    types: tuple[str, ...] = ()
    readings: tuple[int, ...] = ()
    """Holds for each column a checksum of the import options that change its cells."""
    identity: IdentityKind = "content"
    learnt: KeySet | None = None
    """Holds the training rows' keys, or None where no record was kept or a download had to leave it out."""
    held: KeySet | None = None
    dataset_id: int | None = None
    download_bits: int = 0
    """Gives the spare bits at which trying every possible row finds mostly false matches, or 0 if none do."""

    def __post_init__(self) -> None:
        if not self.columns or (self.learnt is None) != (self.held is None):
            raise ValueError("the rows are not described whole")

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        columns: Sequence[Column],
        identity: IdentityKind,
        keys: Keys,
        learnt: Rows,
        held: Rows,
        dataset_id: int | None,
    ) -> Self:
        """Returns the record of a job's rows, whose `keys` are the `row_keys` of the columns."""
        rows = np.concatenate([learnt, held])
        keys = numbered(keys[rows]) if identity == "count" else _identified(keys, identity)[rows]
        names, types = tuple(each.name for each in columns), tuple(each.type for each in columns)
        learnt_keys, held_keys = map(KeySet.of, np.split(keys, [len(learnt)]))
        possible = math.prod(map(possible_values, columns), start=1.0)
        room = math.log2(possible / (_DECOYS_PER_ROW * max(1, learnt_keys.count)))
        bits = int(min(room, _DOWNLOAD_BITS[-1])) if room >= _DOWNLOAD_BITS[0] else 0
        return cls(
            names, types, _readings(dataset, columns), identity, learnt_keys, held_keys, dataset_id, bits
        )

    def for_download(self) -> Self:
        """Returns the record too coarse to give a row away, and without this server's dataset."""
        learnt, held = (
            keys.coarse(self.download_bits) if keys and self.download_bits else None
            for keys in (self.learnt, self.held)
        )
        return replace(self, learnt=learnt, held=held, dataset_id=None)

    def find(self, dataset: Dataset, inputs: Sequence[Column]) -> "RowMatches | None":
        """Returns the job's rows in a dataset, or None if that cannot be told. `inputs` may be renamed."""
        named = _columns(dataset, self.columns)
        nothing = RowMatches(np.zeros(len(dataset), bool), np.zeros(len(dataset), bool))
        if self.learnt is None or self.held is None:
            return None if 2 * sum(map(bool, named)) > len(named) else nothing
        known = {each.name for each in named if each}
        others = (each for each in inputs if each.name not in known)
        columns = [column for each in named if (column := each or next(others, None))]
        if len(columns) == len(named):
            keys = _identified(row_keys(columns), self.identity)
            (learnt, learnt_count), (held, held_count) = self.learnt.find(keys), self.held.find(keys)
            is_whole = learnt_count == self.learnt.count
            if self.identity == "count" and not (is_whole and held_count == self.held.count):
                return nothing  # New rows have the same few contents, so only all the old ones tell.
            if learnt_count or held_count:
                is_sure = is_whole or self.readings == _readings(dataset, columns)
                return RowMatches(learnt, held, is_whole, is_sure)
        is_alike = all(named) and self.types == tuple(each.type for each in columns)
        return nothing if is_alike or not known or self.identity == "count" else None

    def carried_over(self, source: Dataset, dataset: Dataset) -> "SeenRows":
        """Returns the record by the columns that `dataset` reads as `source` does, if it needs that."""
        pairs = zip(source.columns, _columns(dataset, source.names), strict=True)
        shared = [old for old, new in pairs if new and _readings(source, [old]) == _readings(dataset, [new])]
        names = {each.name for each in shared}
        if names.issuperset(self.columns) or names.isdisjoint(self.columns) or self.identity == "count":
            return self
        here, there = self.find(dataset, []), self.find(source, [])
        if (here and here.is_whole) or there is None or self.dataset_id is None:
            return self
        learnt, held = np.flatnonzero(there.learnt), np.flatnonzero(there.held)
        return self.of(source, shared, self.identity, row_keys(shared), learnt, held, self.dataset_id)

    def as_rounded(self, source: Dataset, dataset: Dataset) -> "SeenRows | None":
        """Returns the rows of its `source` as they are in `dataset`, if one of the two has fewer digits."""
        olds, news = ([*filter(None, _columns(each, self.columns))] for each in (source, dataset))
        if not len(olds) == len(news) == len(self.columns) or self.identity != "content":
            return None
        if (pairs := rounded_rows(olds, news)) is None or (there := self.find(source, [])) is None:
            return None
        learnt, held = (pairs[1][flags[pairs[0]]] for flags in (there.learnt, there.held))
        return self.of(dataset, news, self.identity, row_keys(news), learnt, held, None)


Lineage = tuple[SeenRows, ...]


@dataclass(frozen=True)
class RowMatches:
    """Tells for each row of a dataset whether a job learnt from it, and whether one held it out."""

    learnt: Flags
    held: Flags
    is_whole: bool = False
    """Tells whether every row that the job learnt from is in the dataset."""
    is_sure: bool = True
    """Is False if more of the job's rows may be there, with cells that now read differently."""


@dataclass(frozen=True)
class RowHistory:
    """Holds what a lineage says of each row of a dataset."""

    learnt: Flags
    held: Flags
    found: list[tuple[SeenRows, RowMatches | None]]

    @classmethod
    def of(cls, lineage: Lineage, dataset: Dataset, inputs: Sequence[Column]) -> Self:
        learnt, held = np.zeros((2, len(dataset)), bool)
        found = [(seen, seen.find(dataset, inputs)) for seen in lineage]
        for rows in (rows for _, rows in found if rows):
            learnt |= rows.learnt
            held |= rows.held
        return cls(learnt, held & ~learnt, found)

    @property
    def untold(self) -> SeenRows | None:
        """Returns a job whose rows may be here, but cannot be recognised."""
        return next((seen for seen, rows in self.found if not (rows and rows.is_sure)), None)

    def followed_by(self, latest: SeenRows, learnt: Rows) -> Lineage:
        """Returns the lineage with one more job, less those that it makes needless."""
        others = np.ones(len(self.learnt), bool)
        others[learnt] = False
        kept = (
            seen
            for seen, rows in self.found
            if (seen.columns, seen.identity) != (latest.columns, latest.identity)
            or not (rows and rows.is_whole)
            or (rows.learnt & others).any()
        )
        return (*kept, latest)


def input_columns(preprocessing: Preprocessing, dataset: Dataset) -> list[Column]:
    """Returns the columns of the dataset that feed the model, each once."""
    names, known = dict.fromkeys(each.column for each in preprocessing.features()), set(dataset.names)
    return [dataset[name] for name in names if name in known]


def answers_in(flags: Flags, samples: Samples, timeline: Timeline | None) -> Flags:
    """Returns for each sample whether a row that it predicts is flagged."""
    if timeline is None or samples.steps is None:
        return flags[samples.rows]
    return ~samples.steps.covering(~flags, timeline.future)[samples.picks]


def answer_rows(samples: Samples, timeline: Timeline | None) -> Rows:
    """Returns the rows that the samples predict."""
    if timeline is None or samples.steps is None:
        return samples.rows
    ends = replace(samples, picks=samples.picks + timeline.horizon)
    return ends.history_rows(timeline.horizon)


def _identified(keys: Keys, identity: IdentityKind) -> Keys:
    if identity == "count":
        return numbered(keys)
    chained = keys
    for back in range(1, _ROWS_OF_CONTEXT if identity == "sequence" else 0):
        chained = combine_keys(chained, np.concatenate([np.zeros(back, np.uint64), keys])[: len(keys)])
    return chained


def _columns(dataset: Dataset, names: Sequence[str]) -> list[Column | None]:
    """Returns the column of each name, in any letter case."""
    found = {each.name.casefold(): each for each in dataset.columns} | {
        each.name: each for each in dataset.columns
    }
    return [found.get(name) or found.get(name.casefold()) for name in names]


def _readings(dataset: Dataset, columns: Sequence[Column]) -> tuple[int, ...]:
    def reading(column: Column) -> int:
        gaps = {*column.spelling.gaps, *dataset.gap_rules.gaps}
        renames = [pair for pair in column.spelling.renames if class_key(pair[0]) != class_key(pair[1])]
        described = [column.type, sorted(gaps) if gaps and column.missing_count else [], sorted(renames)]
        return zlib.crc32(json.dumps(described).encode())

    return tuple(map(reading, columns))
