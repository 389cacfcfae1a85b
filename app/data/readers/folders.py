"""Reads images or sounds whose folders say what they are: their split, and their class."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from app.data.dataset import Column, ColumnType, Dataset
from app.data.readers.entries import Entry, noun_for
from app.data.readers.naming import counted, split_of, split_order, split_sizes
from app.data.readers.packing import Packer
from app.errors import listing

Folders = tuple[str, ...]

_CLASS_AND_NUMBER = re.compile(r"([^\W\d_]\D*?)[-_. ][0-9]+")
_CAMERA_WORDS = re.compile(r"(?i)img|images?|dsc[a-z]?|photo|pic(ture)?|frame|scan|pxl|screenshot")


class Place(NamedTuple):
    split: str | None = None
    label: str | None = None
    nested: bool = False
    """Is true if the image lies in a folder within its class's."""


class SplitLists(NamedTuple):
    """Holds the splits that lists of names give in place of folders."""

    splits: dict[Entry, str]
    """Maps each image to its split."""
    files: list[Entry]

    def notes(self, images: Sequence[Entry]) -> list[str]:
        """Returns what to say of the lists, and of those of the images that they leave out."""
        notes = [f"The splits come from {listing(file.name for file in self.files)}."] if self.files else []
        if rest := [image.name for image in images if image not in self.splits]:
            notes.append(f"Left out {counted(len(rest), noun_for(images))} in no list: {listing(rest, 3)}.")
        return notes


def read_class_folders(
    images: Sequence[Entry], listed: SplitLists | None, packer: Packer, *, keep_order: bool
) -> Dataset:
    places = places_of(images)
    warnings = []
    if keep_order:
        places = [place._replace(split=None) for place in places]
    elif listed:
        places = [place._replace(split=listed.splits.get(x)) for place, x in zip(places, images, strict=True)]
    if not keep_order and not any(place.label for place in places) and (labels := _labels_in_names(images)):
        places = [place._replace(label=labels.get(x)) for place, x in zip(places, images, strict=True)]
        image, label = next(iter(labels.items()))
        warnings.append(f"`label` is the start of each file's name: `{image.name}` is a `{label}`.")
    rows = list(zip(places, images, strict=True))
    if any(place.split for place in places):
        strays = [image for place, image in rows if not place.split]
        warnings += listed.notes(images) if listed else outside_splits(strays)
        rows = sorted((row for row in rows if row[0].split), key=lambda row: split_order(row[0].split))
    kind: ColumnType = "audio" if images[0].is_audio else "image"
    columns, kept, faults = packer.pack({kind: kind}, [[image] for _, image in rows])
    rows = [rows[index] for index in kept]
    if any(place.label for place, _ in rows):
        columns.append(label_column([place for place, _ in rows]))
        warnings += _label_warnings(rows)
    return Dataset(columns, split_sizes(place.split for place, _ in rows), [*warnings, *faults])


def _labels_in_names(images: Sequence[Entry]) -> dict[Entry, str]:
    """Returns classes if every training image is named like `cat.12.jpg`, as in some contests."""
    splits = folder_splits(images)
    labels = {each: found[1] for each in images if (found := _CLASS_AND_NUMBER.fullmatch(each.stem))}
    counts = Counter(labels.get(image) for image in images if splits[image] == "train")
    if len(counts) < 2 or counts.total() < 2 * len(counts):
        return {}
    if any(not label or _CAMERA_WORDS.fullmatch(label) or split_of(label) for label in counts):
        return {}
    return {image: label for image, label in labels.items() if label in counts}


def outside_splits(strays: Sequence[Entry]) -> list[str]:
    if not strays:
        return []
    names = listing((image.name for image in strays), 3)
    return [
        f"Left out {counted(len(strays), noun_for(strays))} in no train, validation or test folder: {names}."
    ]


def label_column(places: Sequence[Place]) -> Column:
    return Column.of_labels("label", [place.label or "" for place in places])


def _label_warnings(rows: Sequence[tuple[Place, Entry]]) -> list[str]:
    doubts = []
    if loose := [image.name for place, image in rows if not place.label]:
        count = counted(len(loose), noun_for(image for _, image in rows))
        doubts.append(f"`label` is empty for {count} in no class folder: {listing(loose, 3)}.")
    if deep := next((row for row in rows if row[0].nested), None):
        doubts.append(
            f"Folders within a class's folder are not classes: `{deep[1].name}` is a `{deep[0].label}`."
        )
    return doubts


def places_of(images: Sequence[Entry]) -> list[Place]:
    paths = _unwrapped({image.folders: image.folders for image in images})
    children = _children(paths.values())
    paths = {key: _without_repeated_folders(path, children) for key, path in paths.items()}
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
    return [places.get(image.folders, Place()) for image in images]


def folder_splits(images: Sequence[Entry]) -> dict[Entry, str | None]:
    """Returns the split that each image's folders name, so that `test/train/` is for testing.

    The outermost folder counts that has another split beside it, or else the innermost that names one.
    """
    paths = {image.folders for image in images}
    choices = {key: set(map(split_of, names)) - {None} for key, names in _children(paths).items()}

    def split_in(path: Folders) -> str | None:
        named = [(split, path[:level]) for level, name in enumerate(path) if (split := split_of(name))]
        return next((split for split, above in named if len(choices[above]) > 1), split_of("/".join(path)))

    splits = {path: split_in(path) for path in paths}
    return {image: splits[image.folders] for image in images}


def _children(paths: Collection[Folders]) -> dict[Folders, set[str]]:
    children = defaultdict(set)
    for path in paths:
        for level, name in enumerate(path):
            children[path[:level]].add(name)
    return children


def _without_repeated_folders(path: Folders, children: dict[Folders, set[str]]) -> Folders:
    """Returns a path with `train/train/` made one folder. Beside `train/bus/`, the second is a class."""
    return tuple(
        name
        for level, name in enumerate(path)
        if not level or name != path[level - 1] or len(children[path[:level]]) > 1
    )


def _unwrapped(paths: dict[Folders, Folders]) -> dict[Folders, Folders]:
    """Returns the paths less the outer folders that all share, which tell no image from another."""
    while len({path[0] for path in paths.values() if path}) == 1:
        paths = {key: path[1:] for key, path in paths.items()}
    return paths


def _holds_splits(paths: set[Folders], level: int) -> bool:
    """Returns whether a level's folders are splits. `train` may be a class among `bus` and `car`."""
    reaching = [path for path in paths if path[level:]]
    named = [path for path in reaching if split_of(path[level])]
    splits = {split_of(path[level]) for path in named}
    if len(splits) < 2:
        return False
    return len(named) == len(reaching) or ("train" in splits and any(path[level + 1 :] for path in named))
