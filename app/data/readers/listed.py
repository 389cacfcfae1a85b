"""A table whose cells name picture files."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.data.dataset import Column, ColumnType, Dataset
from app.data.readers.contents import picture_suffixes
from app.data.readers.entries import Entry, parts_of
from app.data.readers.folders import label_column, places_of
from app.data.readers.naming import counted, split_of, split_order, split_sizes, words_of
from app.data.readers.packing import Cell, Packer
from app.data.readers.pairs import is_mask
from app.data.scanning import seeded_rows
from app.errors import Refusal, listing

_SAMPLED_ROWS = 5000


class _Index:
    """Finds a picture by its path or any end of that, with or without its extension, in any letter case."""

    def __init__(self, pictures: Sequence[Entry]) -> None:
        self._by_ending: dict[str, list[Entry]] = defaultdict(list)
        for picture in pictures:
            for last in {picture.parts[-1], picture.stem}:
                for ending in _endings((*picture.folders, last)):
                    self._by_ending[ending].append(picture)

    def matches(self, text: str) -> list[Entry]:
        found = (self._by_ending[each] for each in _endings(parts_of(text)) if each in self._by_ending)
        return next(found, []) if text else []

    def find(self, text: str, column: str, split: str | None) -> Cell:
        found = self.matches(text)
        for fits in (
            lambda picture: is_mask(picture) == _names_masks(column),
            lambda picture: split_of("/".join(picture.folders)) == split,
            lambda picture: picture.parts == parts_of(text),
            lambda picture: parts_of(text)[-1] in (picture.parts[-1], picture.stem),
        ):
            found = [*filter(fits, found)] or found if found[1:] else found
        if len(found) > 1:
            choices = listing((picture.name for picture in found), 3)
            return Refusal(f"`{text}` in `{column}` could be any of {choices}. Write more of its path.")
        if text and not found:
            return Refusal(f"`{column}` names `{text}`, which is not among the pictures.")
        return found[0] if found else None


def _endings(parts: Sequence[str]) -> Iterator[str]:
    """The longest first."""
    return ("/".join(parts[start:]).casefold() for start in range(len(parts)))


def _names_masks(column: str) -> bool:
    return not {"mask", "masks", "segmentation"}.isdisjoint(words_of(column))


class _Evidence(NamedTuple):
    column: Column
    pictures: int
    """How many different ones the sampled cells name."""
    has_suffixes: bool


def _evidence(table: Dataset, index: _Index, picture_count: int) -> Iterator[_Evidence]:
    rows = seeded_rows(range(len(table)), _SAMPLED_ROWS)
    for column in (each for each in table.columns if each.type in ("text", "category", "number")):
        texts = set(column.texts(rows)) - {""}
        named = [text for text in texts if index.matches(text)]
        has_suffixes = any(
            f".{text.rpartition('.')[2].lower()}" in picture_suffixes() for text in named if "." in text
        )
        if named and (has_suffixes or len(named) >= min(len(texts), picture_count) / 2):
            yield _Evidence(column, len(named), has_suffixes)


def _picture_columns(evidence: list[_Evidence]) -> list[str]:
    """A class `cat` or an age of 30 can match `cat.jpg` or `30.jpg` by chance, but they match few."""
    most = max((each.pictures for each in evidence), default=0)
    clear = [
        each.column.name
        for each in evidence
        if each.has_suffixes or (each.column.type != "number" and each.pictures > most / 2)
    ]
    return clear or [each.column.name for each in evidence if each.pictures == most][:1]


def read_listed(
    table: Dataset,
    pictures: Sequence[Entry],
    types: Mapping[str, ColumnType],
    packer: Packer,
    *,
    keep_order: bool,
) -> Dataset | None:
    """The table with pictures in place of their names. None if it names none."""
    index = _Index(pictures)
    found = _picture_columns(
        [each for each in _evidence(table, index, len(pictures)) if each.column.name not in types]
    )
    names = [name for name in table.names if name in found or types.get(name) in ("image", "mask")]
    if not names:
        return None
    splits: list[str | None] = [split for split, size in table.splits.items() for _ in range(size)]
    splits = splits or [None] * len(table)
    cells = {
        name: [
            index.find(text, name, split)
            for text, split in zip(table[name].texts(table.rows()), splits, strict=True)
        ]
        for name in names
    }
    kinds = {name: types.get(name) or _kind(name, cells[name]) for name in names}
    packed, kept, faults = packer.pack(kinds, list(zip(*cells.values(), strict=True)))
    by_name = {column.name: column for column in packed}
    dataset = replace(
        table,
        columns=[by_name.get(each.name) or each.take(np.array(kept)) for each in table.columns],
        splits=split_sizes(splits[row] for row in kept),
        warnings=[*table.warnings, *faults, *_unnamed(pictures, cells)],
    )
    first = [cell for row in kept if isinstance(cell := cells[names[0]][row], Entry)]
    return dataset if keep_order or len(first) < len(kept) else _with_folders(dataset, first)


def _kind(name: str, cells: Sequence[Cell]) -> ColumnType:
    in_mask_folder = all(is_mask(cell) for cell in cells if isinstance(cell, Entry))
    return "mask" if _names_masks(name) or in_mask_folder else "image"


def _unnamed(pictures: Sequence[Entry], cells: Mapping[str, Sequence[Cell]]) -> list[str]:
    named = {id(cell) for column in cells.values() for cell in column}
    if not (rest := [picture.name for picture in pictures if id(picture) not in named]):
        return []
    return [f"Left out {counted(len(rest), 'picture')} that the table does not name: {listing(rest, 3)}."]


def _with_folders(dataset: Dataset, pictures: Sequence[Entry]) -> Dataset:
    """Adds the classes and splits that the pictures' folders give, where the table does not."""
    places = places_of(pictures)
    label = label_column(places)
    if (
        label.labels
        and "label" not in dataset.names
        and not any(_tells(each, label) for each in dataset.columns)
    ):
        note = "`label` was added: it is the folder that each picture is in."
        dataset = replace(dataset, columns=[*dataset.columns, label], warnings=[*dataset.warnings, note])
    if dataset.splits or not all(place.split for place in places):
        return dataset
    order = np.argsort([split_order(place.split) for place in places], kind="stable")
    columns = [column.take(order) for column in dataset.columns]
    return replace(dataset, columns=columns, splits=split_sizes(place.split for place in places))


def _tells(column: Column, label: Column) -> bool:
    """Whether it sorts the rows into the same groups, by whatever names."""
    if column.type not in ("category", "number"):
        return False
    pairs = np.unique(np.stack([column.values, label.values]), axis=1)
    return bool(pairs.shape[1] == len(np.unique(column.values)) == len(np.unique(label.values)))
