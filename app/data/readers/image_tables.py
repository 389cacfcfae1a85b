"""Reads a table whose cells name image or sound files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from app.data.dataset import FILE_TYPES, MISSING, Column, ColumnType, Dataset
from app.data.readers.entries import Entry, noun_for, parts_of
from app.data.readers.folders import Place, SplitLists, folder_splits, label_column, places_of
from app.data.readers.image_index import ImageIndex, has_media_suffix
from app.data.readers.mask_detection import role_of
from app.data.readers.naming import counted, split_order, split_sizes, words_of
from app.data.readers.packing import Cell, Packer
from app.data.readers.pairing import Pairing
from app.data.readers.pairs import pairing_notes, read_pairs
from app.data.scanning import seeded_rows
from app.errors import Refusal, listing

MASK_COLUMN = "mask"

_SAMPLED_ROWS = 5000
_ENCODED_MASK_WORDS = frozenset({"rle", "encoded"})
_START_WORDS = frozenset({"start", "begin", "onset", "offset"})


class Images(ImageIndex):
    """Indexes an upload's images, with what their folders and their masks say of them."""

    def __init__(self, files: Sequence[Entry], pairing: Pairing | None) -> None:
        super().__init__(files)
        self.files, self.pairing, self.splits = files, pairing, folder_splits(files)
        self.masks = pairing.all_masks() if pairing else set()

    def is_mask(self, file: Entry) -> bool:
        is_paired = self.pairing is not None and self.pairing.is_named and file in self.masks
        return is_paired or role_of(file.folders) == "mask"

    def find(self, text: str, column: str, split: str | None) -> Cell:
        found = self.matches(text)
        for fits in (
            lambda image: (self.is_mask(image) or image in self.masks) == _names_masks(column),
            lambda image: self.splits[image] == split,
            lambda image: image.parts == parts_of(text),
            lambda image: parts_of(text)[-1] in (image.parts[-1], image.stem),
        ):
            found = [*filter(fits, found)] or found if found[1:] else found
        if len(found) > 1:
            choices = listing((image.name for image in found), 3)
            return Refusal(f"`{text}` in `{column}` could be any of {choices}. Write more of its path.")
        if text and not found:
            return Refusal(f"`{column}` names `{text}`, which is not among the {noun_for(self.files)}s.")
        return found[0] if found else None


def _names_masks(column: str) -> bool:
    return not {"mask", "masks", "segmentation"}.isdisjoint(words_of(column))


class _Evidence(NamedTuple):
    column: Column
    images: int
    """The sampled cells name so many different images."""
    has_suffixes: bool


def _evidence(table: Dataset, index: ImageIndex, image_count: int) -> Iterator[_Evidence]:
    rows = seeded_rows(range(len(table)), _SAMPLED_ROWS)
    for column in (each for each in table.columns if each.type in ("text", "category", "number")):
        texts = set(column.texts(rows)) - {""}
        named = [text for text in texts if index.matches(text)]
        has_suffixes = any(map(has_media_suffix, named))
        if named and (has_suffixes or len(named) >= min(len(texts), image_count) / 2):
            yield _Evidence(column, len(named), has_suffixes)


def _image_columns(evidence: list[_Evidence]) -> list[str]:
    """Returns the columns that name images. An age of 30 can match `30.jpg`, but chance matches few."""
    maximum = max((each.images for each in evidence), default=0)
    clear = [
        each.column.name
        for each in evidence
        if each.has_suffixes or (each.column.type != "number" and each.images > maximum / 2)
    ]
    return clear or [each.column.name for each in evidence if each.images == maximum][:1]


def read_listed(
    table: Dataset,
    images: Images,
    types: Mapping[str, ColumnType],
    packer: Packer,
    *,
    named_split: str | None,
    keep_order: bool,
) -> Dataset | None:
    """Returns the table with images in place of their names, or None if it names none.

    `named_split` is the one in the name of a lone table.
    """
    evidence = _evidence(table, images, len(images.files))
    found = _image_columns([each for each in evidence if each.column.name not in types])
    names = [name for name in table.names if name in found or types.get(name) in FILE_TYPES]
    if not names:
        return None
    splits: list[str | None] = [split for split, size in table.splits.items() for _ in range(size)]
    splits = splits or [None] * len(table)
    ids = {name: _as_written(table[name]) for name in names}
    cells = {name: _cells(name, ids[name], splits, named_split, images) for name in names}
    kinds = {name: types.get(name) or _kind(name, cells[name], images) for name in names}
    named = {cell for column in cells.values() for cell in column if isinstance(cell, Entry)}
    pairing = images.pairing if named.isdisjoint(images.masks) and not keep_order else None
    notes, first = [], cells[names[0]]
    if pairing and not types and table[names[0]].type == "number" and 2 * len(named) < len(pairing.masks):
        return None  # A table of the masks' classes numbers them as the images are numbered.
    if pairing and len(names) == 1 and all(map(_encodes_masks, set(table.names) - set(names))):
        return _as_pairs(table, dict(zip(first, splits, strict=True)), images, pairing, packer)
    unlabelled = [] if keep_order or "test" in table.splits else _unlabelled(images, named, kinds)
    if unlabelled:
        ids[names[0]] += [_written_like(ids[names[0]][0], image) for image in unlabelled]
        first += unlabelled
        splits = [split or _held_in(cell, images) for split, cell in zip(splits, first, strict=False)]
        splits += ["test"] * len(unlabelled)
        notes.append(
            f"The table does not name the {counted(len(unlabelled), f'test {noun_for(unlabelled)}')}, "
            "which can be predicted but not scored."
        )
    if kinds[names[0]] == "audio":
        notes += _uncut(table, names[0], first)
    if pairing and MASK_COLUMN not in table.names and not named.isdisjoint(pairing.masks):
        cells[MASK_COLUMN] = [pairing.masks.get(cell) if isinstance(cell, Entry) else None for cell in first]
        kinds[MASK_COLUMN] = "mask"
        notes += pairing_notes(pairing)
    packed, kept, faults = packer.pack(kinds, list(zip_longest(*cells.values())))
    by_name = {each.name: _with_ids(each, ids.get(each.name, []), kept) for each in packed}
    columns = [
        by_name.pop(each.name) if each.name in by_name else _rows_of(each, kept) for each in table.columns
    ]
    as_numbers = tuple(f"`{name}` was read without the unit" for name in names)
    dataset = replace(
        table,
        columns=[*columns, *by_name.values()],
        splits=split_sizes(splits[row] for row in kept),
        origins=table.origins and table.origins.take(kept),
        warnings=[
            *(x for x in table.warnings if not x.startswith(as_numbers)),
            *notes,
            *faults,
            *_unnamed(images.files, cells),
        ],
    )
    if unlabelled:
        dataset = _in_order(dataset, [splits[row] for row in kept])
        kept.sort(key=lambda row: split_order(splits[row]))
    files = [cell for row in kept if isinstance(cell := first[row], Entry)]
    return dataset if keep_order or len(files) < len(kept) else _with_folders(dataset, files, unlabelled)


def _uncut(table: Dataset, name: str, sounds: Sequence[Cell]) -> list[str]:
    """Returns a warning if the rows seem to mark parts of recordings, since each gets its whole file."""
    starts = [each for each in table.names if not _START_WORDS.isdisjoint(words_of(each))]
    files = [each for each in sounds if isinstance(each, Entry)]
    if not starts or len(set(files)) == len(files):
        return []
    return [
        f"Several rows name one sound in `{name}`, and each gets the whole file: `{starts[0]}` cuts nothing. "
        "If the rows mark parts of a recording, save each part as a file of its own."
    ]


def _as_written(column: Column) -> list[str]:
    """Returns a column's cells as written, although a table takes `12.png` for a number with a unit."""
    ending = f".{(column.spelling.unit or '').lstrip('.')}"
    ending = ending if has_media_suffix(ending) else ""
    return [text and text + ending for text in column.texts(range(len(column.values)))]


def _cells(
    name: str, texts: list[str], splits: list[str | None], named_split: str | None, images: Images
) -> list[Cell]:
    """Returns the file that each text names. If two splits fit, the table's own wins, or else train."""
    cells = [images.find(text, name, split or named_split) for text, split in zip(texts, splits, strict=True)]
    if named_split or any(splits) or len(set(texts)) < len(texts):
        return cells
    pairs = zip(texts, cells, strict=True)
    return [images.find(text, name, "train") if isinstance(cell, Refusal) else cell for text, cell in pairs]


def _kind(name: str, cells: Sequence[Cell], images: Images) -> ColumnType:
    if images.files[0].is_audio:
        return "audio"
    are_masks = all(images.is_mask(cell) for cell in cells if isinstance(cell, Entry))
    return "mask" if _names_masks(name) or are_masks else "image"


def _encodes_masks(column: str) -> bool:
    return not _ENCODED_MASK_WORDS.isdisjoint(words_of(column))


def _as_pairs(
    table: Dataset, splits: Mapping[Cell, str | None], images: Images, pairing: Pairing, packer: Packer
) -> Dataset:
    """Reads the images and their masks, for a table that says no more of them than their splits."""
    by_image = {cell: split for cell, split in splits.items() if split and isinstance(cell, Entry)}
    listed = SplitLists(by_image, []) if len(table.splits) > 1 else None
    dataset = read_pairs(images.files, pairing, listed, packer)
    note = "The table only names images whose masks are files, so it gives no columns."
    return replace(dataset, warnings=[note, *dataset.warnings])


def _unlabelled(images: Images, named: set[Entry], kinds: Mapping[str, ColumnType]) -> list[Entry]:
    """Returns the images of a test folder that the table knows nothing of, as in a contest."""
    first, *others = kinds.values()
    if first == "mask" or first in others:
        return []
    tests = [each for each in images.files if images.splits[each] == "test" and each not in images.masks]
    return tests if named.isdisjoint(tests) else []


def _held_in(cell: Cell, images: Images) -> str:
    return (images.splits[cell] if isinstance(cell, Entry) else None) or "train"


def _written_like(example: str, image: Entry) -> str:
    """Returns the image's name with as much of its path and extension as the example has."""
    last = image.parts[-1] if has_media_suffix(example) else image.stem
    return "/".join((*image.folders, last)[-len(parts_of(example)) :])


def _with_ids(column: Column, ids: list[str], kept: list[int]) -> Column:
    return replace(column, ids=tuple(ids[row] if row < len(ids) else "" for row in kept)) if ids else column


def _rows_of(column: Column, rows: list[int]) -> Column:
    """Returns these rows, with a missing value for each that lies past the column's end."""
    is_past = np.array(rows) >= len(column.values)
    taken = column.take(np.where(is_past, 0, rows))
    if is_past.any():
        taken.values[is_past] = {"category": MISSING, "text": 0}.get(column.type, np.nan)
    return taken


def _in_order(dataset: Dataset, splits: Sequence[str | None]) -> Dataset:
    order = np.argsort(list(map(split_order, splits)), kind="stable")
    return replace(
        dataset,
        columns=[each.take(order) for each in dataset.columns],
        splits=split_sizes(splits),
        origins=dataset.origins and dataset.origins.take(order),
    )


def _unnamed(images: Sequence[Entry], cells: Mapping[str, Sequence[Cell]]) -> list[str]:
    named = {id(cell) for column in cells.values() for cell in column}
    if not (rest := [image.name for image in images if id(image) not in named]):
        return []
    return [
        f"Left out {counted(len(rest), noun_for(images))} that the table does not name: {listing(rest, 3)}."
    ]


def _with_folders(dataset: Dataset, images: Sequence[Entry], unlabelled: Sequence[Entry]) -> Dataset:
    """Adds the classes and splits that the images' folders give, where the table does not."""
    places = places_of(images[: len(images) - len(set(unlabelled).intersection(images))])
    places += [Place("test")] * (len(images) - len(places))
    label = label_column(places)
    if (
        label.labels
        and "label" not in dataset.names
        and not any(_tells(each, label) for each in dataset.columns)
    ):
        note = f"`label` was added: it is the folder that each {noun_for(images)} is in."
        dataset = replace(dataset, columns=[*dataset.columns, label], warnings=[*dataset.warnings, note])
    if dataset.splits or not all(place.split for place in places):
        return dataset
    return _in_order(dataset, [place.split for place in places])


def _tells(column: Column, label: Column) -> bool:
    """Returns whether a column sorts the rows into the same groups as `label`, by whatever names."""
    if column.type not in ("category", "number"):
        return False
    own, labels = (each.values[column.present() & label.present()] for each in (column, label))
    return bool(
        0
        < np.unique(np.stack([own, labels]), axis=1).shape[1]
        == len(np.unique(own))
        == len(np.unique(labels))
    )
