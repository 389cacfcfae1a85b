"""Reads COCO: JSON files that list images, categories and annotations, each with an id."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from app.data.readers.boxes.annotations import (
    Annotated,
    Annotations,
    Box,
    Candidates,
    Found,
    cleaned,
    coordinates,
    stated_size,
)
from app.data.readers.boxes.image_finder import ImageFinder
from app.data.readers.entries import Entry
from app.errors import Refusal

_MAX_BYTES = 2 << 30
_LISTS = ("images", "annotations", "categories")
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_")


def find_coco(upload: Candidates) -> Found | None:
    files = [each for each in upload.others if each.suffix == ".json"]
    # COCO itself has files for other tasks beside those of its objects, and some of them have boxes too.
    if any(each.stem.startswith("instances_") for each in files):
        files = [each for each in files if not each.stem.startswith(_OTHER_TASKS)]
    # A list of records is a table, whatever its keys.
    keys = {each: _keys_in(each) for each in files if not each.read(64).lstrip().startswith(b"[")}
    files = [each for each in keys if keys[each] >= {"images", "annotations"}]
    if files and (upload.is_asked or any("bbox" in keys[each] for each in files)):
        return Found(files, partial(_read, files, upload.images))
    return None


def _keys_in(file: Entry) -> set[str]:
    """Returns which of COCO's keys a file has, without parsing it."""
    found, wanted, text = set[str](), {"images", "annotations", "bbox"}, b""
    for chunk in file.chunks():
        text = text[-16:] + chunk.replace(b"\0", b"")  # UTF-16 has a zero byte beside each letter.
        found |= {key for key in wanted if f'"{key}"'.encode() in text}
        if found == wanted:
            break
    return found


def _read(files: Sequence[Entry], images: Sequence[Entry]) -> Annotations:
    finder, annotations = ImageFinder(images), Annotations(lists_every_image=True)
    for file, split in finder.file_splits(files).items():
        for name, annotated in _images_in(file):
            annotated.split = split
            annotations.add(finder.find(file, name, split), name, annotated)
    return annotations


def _images_in(file: Entry) -> list[tuple[str, Annotated]]:
    images, objects, categories = _lists_in(file)
    labels = {str(each.get("id")): cleaned(each.get("name") or each.get("id")) for each in categories}
    by_id: dict[str, tuple[str, Annotated]] = {}
    for each in images:
        key, name = str(each.get("id")), each.get("file_name") or each.get("coco_url")
        if not isinstance(name, str):
            raise Refusal(f"The image with the id {cleaned(key)[:40]} in `{file.name}` has no `file_name`.")
        name = cleaned(name)
        if by_id.get(key, (name,))[0] != name:
            raise Refusal(
                f"In `{file.name}`, `{by_id[key][0]}` and `{name}` have the same id, {cleaned(key)[:40]}."
            )
        by_id[key] = name, Annotated(size=stated_size(each.get("width"), each.get("height")))
    for each in objects:
        if (key := str(each.get("image_id"))) not in by_id:
            by_id[key] = f"image_id {cleaned(key)[:40]}", Annotated()
        annotated = by_id[key][1]
        try:
            annotated.boxes.append(_box(each, labels, file))
        except Refusal as fault:
            annotated.fault = fault
    return list(by_id.values())


def _lists_in(file: Entry) -> list[list[dict[str, Any]]]:
    if file.size > _MAX_BYTES:
        raise Refusal(f"`{file.name}` is over {_MAX_BYTES >> 30} GB, the limit for a file of boxes.")
    try:
        document = json.loads(file.read(), object_hook=_without_outline)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"`{file.name}` is not valid JSON in UTF-8: {error}.") from error
    lists = [document.get(key) if isinstance(document, dict) else None for key in _LISTS]
    for key, listed in zip(_LISTS, lists, strict=True):
        if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
            raise Refusal(
                f"`{file.name}` looks like COCO, but `{key}` is not a list of objects. "
                "If it holds no boxes, set `boxes` to `none`."
            )
    return [document[key] for key in _LISTS]


def _without_outline(record: dict[str, Any]) -> dict[str, Any]:
    """Drops an object's outline as soon as it is parsed, since outlines are most of a large file."""
    record.pop("segmentation", None)
    return record


def _box(record: dict[str, Any], labels: dict[str, str], file: Entry) -> Box:
    if (label := labels.get(str(record.get("category_id")))) is None:
        raise Refusal(
            f"Annotation {cleaned(record.get('id'))} of `{file.name}` has the `category_id` "
            f"{cleaned(record.get('category_id'))}, which is not among its `categories`."
        )
    try:
        x, y, width, height = coordinates(record.get("bbox") or ())
    except ValueError as error:
        raise Refusal(
            f"Annotation {cleaned(record.get('id'))} of `{file.name}` needs a `bbox` of four numbers: x, y, "
            "width and height."
        ) from error
    return x, y, x + width, y + height, label, record.get("iscrowd") in (1, "1")
