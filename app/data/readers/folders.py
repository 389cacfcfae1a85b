"""Pictures whose folders say what they are: their split, and their class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.data.dataset import GAP, Column, Dataset
from app.data.readers.entries import Entry
from app.data.readers.naming import counted, split_of, split_order, split_sizes
from app.data.readers.packing import Packer
from app.data.spelling import sorted_labels
from app.errors import listing

Folders = tuple[str, ...]


class Place(NamedTuple):
    split: str | None = None
    label: str | None = None
    nested: bool = False
    """It lies in a folder within its class's."""


def read_class_folders(pictures: Sequence[Entry], packer: Packer, *, keep_order: bool) -> Dataset:
    places = places_of(pictures)
    if keep_order:
        places = [place._replace(split=None) for place in places]
    rows = list(zip(places, pictures, strict=True))
    warnings = []
    if any(place.split for place in places):
        warnings += outside_splits([picture for place, picture in rows if not place.split])
        rows = sorted((row for row in rows if row[0].split), key=lambda row: split_order(row[0].split))
    columns, kept, faults = packer.pack({"image": "image"}, [[picture] for _, picture in rows])
    rows = [rows[index] for index in kept]
    if any(place.label for place, _ in rows):
        columns.append(label_column([place for place, _ in rows]))
        warnings += _doubts(rows)
    return Dataset(columns, split_sizes(place.split for place, _ in rows), [*warnings, *faults])


def outside_splits(strays: Sequence[Entry]) -> list[str]:
    if not strays:
        return []
    names = listing((picture.name for picture in strays), 3)
    return [f"Left out {counted(len(strays), 'picture')} in no train, validation or test folder: {names}."]


def label_column(places: Sequence[Place]) -> Column:
    labels = sorted_labels({place.label for place in places if place.label})
    codes: dict[str | None, int] = {label: code for code, label in enumerate(labels)}
    return Column(
        "label", "category", np.array([codes.get(each.label, GAP) for each in places], np.int32), labels
    )


def _doubts(rows: Sequence[tuple[Place, Entry]]) -> list[str]:
    doubts = []
    if loose := [picture.name for place, picture in rows if not place.label]:
        doubts.append(
            f"`label` is empty for {counted(len(loose), 'picture')} in no class folder: {listing(loose, 3)}."
        )
    if deep := next((row for row in rows if row[0].nested), None):
        doubts.append(
            f"Folders within a class's folder are not classes: `{deep[1].name}` is a `{deep[0].label}`."
        )
    return doubts


def places_of(pictures: Sequence[Entry]) -> list[Place]:
    paths = _unwrapped({picture.folders: picture.folders for picture in pictures})
    paths = {key: _without_echoes(path) for key, path in paths.items()}
    level = next((level for level in (0, 1) if _holds_splits(set(paths.values()), level)), None)
    splits: dict[Folders, str | None] = dict.fromkeys(paths)
    if level is not None:
        splits = {key: split_of(path[level]) if path[level:] else None for key, path in paths.items()}
        paths = _unwrapped(
            {key: path[:level] + path[level + 1 :] for key, path in paths.items() if splits[key]}
        )
    places = {
        key: Place(splits[key], path[0] if path else None, len(path) > 1) for key, path in paths.items()
    }
    return [places.get(picture.folders, Place()) for picture in pictures]


def _without_echoes(path: Folders) -> Folders:
    """Unzipping and zipping again often leaves `train/train/`."""
    return tuple(name for index, name in enumerate(path) if not index or name != path[index - 1])


def _unwrapped(paths: dict[Folders, Folders]) -> dict[Folders, Folders]:
    """Less the outer folders that all share, which tell no picture from another."""
    while len({path[0] for path in paths.values() if path}) == 1:
        paths = {key: path[1:] for key, path in paths.items()}
    return paths


def _holds_splits(paths: set[Folders], level: int) -> bool:
    """`train` may be a class among `bus` and `car`, and `valid` one beside `invalid`."""
    reaching = [path for path in paths if path[level:]]
    named = [path for path in reaching if split_of(path[level])]
    splits = {split_of(path[level]) for path in named}
    if len(splits) < 2:
        return False
    return len(named) == len(reaching) or ("train" in splits and any(path[level + 1 :] for path in named))
