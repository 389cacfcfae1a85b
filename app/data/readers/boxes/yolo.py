"""Reads YOLO: a text file for each image, with a class's number and a box in shares of the image a line."""

import re
from collections.abc import Sequence
from functools import cache, partial
from itertools import islice

from app.data.readers.boxes.annotations import (
    MAX_SHARE,
    Annotated,
    Annotations,
    Box,
    Candidates,
    Found,
    coordinates,
)
from app.data.readers.boxes.image_finder import ImageFinder
from app.data.readers.boxes.yolo_settings import Settings, is_settings, listed_splits, read_settings, text_of
from app.data.readers.entries import Entry
from app.data.readers.folders import Folders
from app.errors import Refusal

_MAX_BYTES = 16 << 20
_SAMPLED_FILES = 50
_LINE = re.compile(r"[0-9]+(\.0*)?([ \t]+[-+]?[0-9.,]+([eE][-+]?[0-9]+)?){4}")


def find_yolo(upload: Candidates) -> Found | None:
    stems = {image.stem.casefold() for image in upload.images}
    settings = [x for x in upload.others if x.stem.casefold() not in stems and is_settings(x)]
    texts = [each for each in upload.others if each.suffix == ".txt" and each not in settings]
    paired = [each for each in texts if each.stem.casefold() in stems]
    lines = list(islice(filter(None, map(_first_line, paired)), _SAMPLED_FILES))
    boxes = [found[0] for line in lines if (found := _LINE.match(line))]
    if not settings:  # Numbers alone could be anything, unless they are shares.
        boxes = list(filter(_has_shares, boxes))
    if not paired or not (upload.is_asked or 2 * len(boxes) > len(lines)):
        return None
    strays = [x for x in texts if x.stem.casefold() not in stems and _LINE.match(_first_line(x))]
    return Found([*paired, *strays], partial(_read, [*paired, *strays], settings, upload))


def label_files(others: Sequence[Entry]) -> list[Entry]:
    """Returns the files that are plainly YOLO's labels, for an upload with no images to pair them with."""
    is_told = any(map(is_settings, others))
    texts = [x for x in others if x.suffix == ".txt" and (is_told or "labels" in x.folders)]
    lines = {each: _LINE.match(_first_line(each)) for each in texts[:_SAMPLED_FILES]}
    found = [each for each, line in lines.items() if line and _has_shares(line[0])]
    return found if 2 * len(found) > len(lines) else []


def _has_shares(line: str) -> bool:
    return all(re.match(r"-?[01]?([.,]|$)|.*e-", number) for number in line.split()[1:])


def _first_line(file: Entry) -> str:
    return file.read(512).replace(b"\0", b"").decode("ascii", "ignore").strip().partition("\n")[0]


def _read(files: Sequence[Entry], settings_files: list[Entry], upload: Candidates) -> Annotations:
    yamls = [each for each in settings_files if each.suffix in (".yaml", ".yml")]
    read = cache(read_settings)

    @cache
    def nearest(folders: Folders) -> Settings | None:
        """Returns the settings that lie closest, since each folder's `classes.txt` may have its own order."""

        def fit(file: Entry) -> tuple[int, bool]:
            shared = sum(file.folders[:n] == folders[:n] for n in range(len(file.folders) + 1))
            return shared, file.stem in ("data", "dataset")

        return read(max(yamls or settings_files, key=fit)) if settings_files else None

    finder, annotations = ImageFinder(upload.images), Annotations(used=settings_files)
    splits = finder.folder_splits(files)
    for file, image in finder.namesakes(files).items():
        annotated, settings = Annotated(is_relative=True, split=splits[file]), nearest(file.folders)
        try:
            lines = enumerate(text_of(file, _MAX_BYTES).splitlines(), 1)
            annotated.boxes = [_box(line, number, file, settings) for number, line in lines if line.strip()]
        except Refusal as fault:
            annotated.fault = fault
        annotations.add(image, file.name, annotated)
    used = {each.file: each for file in files if (each := nearest(file.folders))}
    if len(used) == 1:
        annotations.listed = listed_splits(next(iter(used.values())), upload.images, upload.others)
    if not used:
        annotations.notes.append("No `data.yaml` or `classes.txt` names the classes, so they are numbers.")
    return annotations


def _box(line: str, number: int, file: Entry, settings: Settings | None) -> Box:
    """Returns a line's box, or the box around its polygon. A confidence or keypoints may follow a box."""
    where = f"Line {number} of `{file.name}`"
    try:
        kind, *values = coordinates(line.replace(",", ".").split())
    except ValueError:
        kind, values = -1.0, []
    if len(values) == 5 or (settings and settings.has_keypoints):
        values = values[:4]
    if kind < 0 or not kind.is_integer() or len(values) < 4 or len(values) % 2:
        raise Refusal(
            f"{where} is `{line.strip()[:60]}`, but must be a class's number and then the centre's x and y, "
            "the width and the height, or the points of a polygon."
        )
    if max(values) > MAX_SHARE:
        raise Refusal(f"{where} has {max(values):g}, but YOLO's coordinates are shares from 0 to 1.")
    if settings and int(kind) not in settings.names:
        raise Refusal(f"{where} has the class {kind:g}, which `{settings.file.name}` does not name.")
    label = settings.names[int(kind)] if settings else str(int(kind))
    if len(values) > 4:
        return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]), label, False
    x, y, width, height = values
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2, label, False
