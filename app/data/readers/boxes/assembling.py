"""Makes a dataset of images and their boxes: which images are rows, and in which split."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from app.data.dataset import Dataset
from app.data.readers.boxes.annotations import Annotated, Annotations, Found
from app.data.readers.boxes.image_finder import telling_folders
from app.data.readers.boxes.placing import placed_boxes
from app.data.readers.entries import Entry
from app.data.readers.folders import SplitLists, folder_splits, label_column, outside_splits, places_of
from app.data.readers.naming import counted, split_of, split_order, split_sizes
from app.data.readers.options import ImportOptions
from app.data.readers.packing import Packer
from app.data.readers.split_lists import is_named_as_list, read_lists
from app.errors import Refusal, listing

Splits = Mapping[Entry, str | None]

# Tools write copies of the images here, with the boxes drawn on them, and masks and charts.
_DERIVED_FOLDER = re.compile(
    r"(?i)visuali[sz]|segmentation|preview|annotated|^(vi[sz]|masks|runs|outputs?|results?|predictions?)$"
)


class BoxFiles(NamedTuple):
    found: Found
    images: Sequence[Entry]
    others: Sequence[Entry]
    """Lists the files that are neither images nor boxes, among which lists of the splits may be."""


def read_boxes(files: BoxFiles, options: ImportOptions, packer: Packer) -> Dataset:
    annotations = files.found.read()
    if not annotations.images:
        raise Refusal(
            f"No image is named by the boxes in {listing((each.name for each in files.found.files), 3)}, "
            f"which are for {listing(annotations.missing, 3) or 'none'}. Upload the images with them, or set "
            "`boxes` to `none`."
        )
    files = files._replace(images=_without_derived(files.images, annotations))
    listed = annotations.listed or _split_lists(files)
    images, splits, notes = _in_splits(files.images, annotations, listed)
    places = dict(zip(files.images, places_of(files.images), strict=True))
    labels = {place.label for place in places.values() if place.label}
    are_names = all(telling_folders((label,)) and not split_of(label) for label in labels)
    has_classes = len(labels) > 1 and are_names and not annotations.listed
    rows = _rows(images, splits, annotations, notes, keeps_all=has_classes)
    images = sorted(rows, key=lambda image: split_order(splits[image]))
    cells = [
        [(each and each.fault) or image] for image, each in zip(images, map(rows.get, images), strict=True)
    ]
    (column,), kept, faults = packer.pack({"image": "image"}, cells)
    images = [images[index] for index in kept]
    boxes, changes = placed_boxes(column, [rows[image] for image in images], options.box_frame)
    classes = [label_column([places[image] for image in images])] if has_classes else []
    if missing := annotations.missing:
        notes.append(f"Left out the boxes of {counted(len(missing), 'missing image')}: {listing(missing)}.")
    used = {*annotations.used, *(listed.files if listed else ())}
    if unused := [each.name for each in files.others if each not in used]:
        notes.append(f"Left out {counted(len(unused), 'other file')}: {listing(unused, 5)}.")
    sizes = split_sizes(splits[image] for image in images)
    return Dataset([column, *classes, boxes], sizes, [*annotations.notes, *notes, *faults, *changes])


def _without_derived(images: Sequence[Entry], annotations: Annotations) -> list[Entry]:
    """Returns the images less those that a tool drew, which would pass for images with no objects."""
    usual = {name for image in annotations.images for name in image.folders}
    barred = set(filter(_DERIVED_FOLDER.search, {name for each in images for name in each.folders} - usual))
    if names := [each.name for each in images if barred.intersection(each.folders)]:
        annotations.notes.append(
            f"Left out {counted(len(names), 'image')} in folders of a tool's output: {listing(names, 3)}."
        )
    return [each for each in images if barred.isdisjoint(each.folders)]


def _split_lists(files: BoxFiles) -> SplitLists | None:
    lists = list(filter(is_named_as_list, files.others))
    # Pascal VOC has lists for other tasks too, and a folder for each year.
    main = [each for each in lists if each.folders[-2:] == ("ImageSets", "Main")]
    roots = dict.fromkeys(each.folders[:-2] for each in main)
    if len(roots) < 2:
        return read_lists(main or lists, files.images, ()) if lists else None
    joined = SplitLists({}, [])
    for root in roots:
        images = [each for each in files.images if each.folders[: len(root)] == root]
        own = read_lists([each for each in main if each.folders[:-2] == root], images, ())
        joined.splits.update(
            own.splits if own else dict.fromkeys(images, split_of("/".join(root)) or "train")
        )
        joined.files.extend(own.files if own else ())
    return joined


def _in_splits(
    images: Sequence[Entry], annotations: Annotations, listed: SplitLists | None
) -> tuple[list[Entry], Splits, list[str]]:
    """Returns the images that have a place in the dataset, the split of each, and notes on the others."""
    if listed:
        return [each for each in images if each in listed.splits], listed.splits, listed.notes(images)
    stated = {image: each.split for image, each in annotations.images.items()}
    # A word that all files of boxes share, as the name of the whole upload may be, tells less than a folder.
    tells = len(set(stated.values())) > 1
    splits = {
        image: (stated.get(image) or own) if tells else (own or stated.get(image))
        for image, own in folder_splits(images).items()
    }
    if "train" not in splits.values() and any(splits[image] is None for image in stated):
        splits = {image: split or "train" for image, split in splits.items()}
    if len(set(splits.values()) - {None}) < 2:
        return list(images), dict.fromkeys(images), []
    if not annotations.lists_every_image:
        # An image with no objects may be named nowhere, and so lie among the images of all splits.
        homes = {image.folders for image in stated}
        splits |= {x: "train" for x in images if not splits[x] and x not in stated and x.folders in homes}
    return [x for x in images if splits[x]], splits, outside_splits([x for x in images if not splits[x]])


def _rows(
    images: Sequence[Entry], splits: Splits, annotations: Annotations, notes: list[str], *, keeps_all: bool
) -> dict[Entry, Annotated | None]:
    """Returns each row's boxes, or None where nobody labelled it. Adds to `notes` what it assumed."""
    labelled = {splits[image] for image in images if image in annotations.images}
    rows: dict[Entry, Annotated | None] = {}
    empty, unlabelled, left_out = [], [], []
    for image in images:
        if image in annotations.images:
            rows[image] = annotations.images[image]
        elif splits[image] in labelled and not annotations.lists_every_image:
            rows[image] = Annotated()
            empty.append(image.name)
        elif keeps_all or (splits[image] == "test" and "test" not in labelled):
            rows[image] = None
            unlabelled.append(image.name)
        else:
            left_out.append(image.name)
    for names, sentence in (
        (empty, "No boxes are given for {}, taken to show no objects: {}."),
        (unlabelled, "Nothing labels {}, which can be predicted but not scored: {}."),
        (left_out, "Left out {} that nothing labels: {}."),
    ):
        if names:
            notes.append(sentence.format(counted(len(names), "image"), listing(names, 3)))
    return rows
