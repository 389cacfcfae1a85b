"""Decides what the levels of a column's masks mean, when its files were saved in different modes."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from app.data.images import VOID_LEVEL, has_class_numbers, mask_key, mask_label
from app.data.readers.masks import Levels
from app.errors import listing

_LEVEL_OR_COLOUR = re.compile(r"-?[0-9]{1,5}|#[0-9a-fA-F]{6}")
_VOC_VOID = mask_key("#e0e0c0")
_VOC_LEVELS = {"00", "40", "80", "c0"}

Mapping = dict[int, int]


@dataclass(frozen=True)
class Legend:
    mappings: dict[Levels, Mapping]
    """Maps the levels of each sort of file to their classes."""
    classes: list[int]
    void: list[int]
    colours: list[int]
    """Says how each class is drawn, if it is named by a palette's index or a bit."""
    is_void_assumed: bool


def legend_of(
    files: Collection[Levels], marks: Sequence[str], known_void: Sequence[str], *, keep_labels: bool
) -> Legend:
    """Returns the masks' classes: palette indices while the files agree on them, or else colours.

    `known_void` is what an earlier import found in these files, which may no longer show it.
    """
    indexed = [file for file in files if file.palette]
    palette = _shared_palette(indexed)
    by_index = {file: {key: key for key in file.keys} for file in files}
    by_colour = {file: dict(zip(file.keys, file.colours, strict=True)) for file in files}
    asked = keys_of(marks)
    assumed = {VOID_LEVEL} if not keep_labels and has_void([x.keys for x in indexed]) else set()
    assumed |= keys_of(known_void)
    # A void index has no colour of its own to go by: it is often left black, like the background.
    for file in indexed:
        for key in (asked | assumed).intersection(file.keys):
            is_own = file.colours.count(by_colour[file][key]) == 1 and by_colour[file][key] != 0
            by_colour[file][key] = by_colour[file][key] if is_own else key
    is_plain = len(indexed) == len(files)
    if palette is not None and (is_plain or len(_classes(by_index)) <= len(_classes(by_colour))):
        mappings = by_index
    else:
        mappings, palette = by_colour, {}
    found = sorted(_classes(mappings))

    def classes_of(keys: set[int]) -> set[int]:
        pairs = ((x, pair) for x in files for pair in zip(x.keys, x.colours, strict=True))
        return {mappings[file][key] for file, (key, colour) in pairs if key in keys or colour in keys}

    if not keep_labels:
        held = [list(mapping.values()) for mapping in mappings.values()]
        assumed |= {VOID_LEVEL} if has_void(held) else set()
        assumed |= {_VOC_VOID} if _has_voc_border(files) else set()
    void = classes_of(asked) | {
        mappings[file][key]
        for file in files
        for key, colour in zip(file.keys, file.colours, strict=True)
        if key in assumed or (colour == _VOC_VOID and colour in assumed)
    }
    classes = [key for key in found if key not in void]
    colours = [palette.get(key, key) for key in classes] if palette else []
    return Legend(
        mappings, classes, sorted(void), colours, bool(void - classes_of(asked) - keys_of(known_void))
    )


def _classes(mappings: dict[Levels, Mapping]) -> set[int]:
    return {key for mapping in mappings.values() for key in mapping.values()}


def _shared_palette(files: Collection[Levels]) -> Mapping | None:
    """Returns the colour of each index in use, or None if the files number their colours differently."""
    palette: Mapping = {}
    for file in files:
        for key, colour in zip(file.keys, file.colours, strict=True):
            if palette.setdefault(key, colour) != colour:
                return None
    indices = defaultdict(list)
    for key, colour in palette.items():
        indices[colour].append(key)
    # Several indices may have one colour, but then one palette shows that.
    palettes = {file.palette for file in files}
    for colour, keys in indices.items():
        if keys[1:] and not any(set(Levels((*keys,), each).colours) == {colour} for each in palettes):
            return None
    return palette


def has_void(files: Sequence[Sequence[int]]) -> bool:
    """Returns whether masks have 255 beside class numbers, which is Pascal VOC's mark for void."""
    others = {key for keys in files for key in keys} - {VOID_LEVEL}
    return has_class_numbers(others) and any(
        VOID_LEVEL in keys and set(keys) - {0, VOID_LEVEL} for keys in files
    )


def _has_voc_border(files: Collection[Levels]) -> bool:
    """Returns whether the masks have VOC's own colours, with its cream for void."""
    colours = {colour for file in files for colour in file.colours}
    labels = [mask_label(each) for each in colours - {_VOC_VOID}]
    digits = [label[1:] if label.startswith("#") else f"{int(label):02x}" * 3 for label in labels]
    return _VOC_VOID in colours and all({x[:2], x[2:4], x[4:]} <= _VOC_LEVELS for x in digits)


def keys_of(marks: Sequence[str]) -> set[int]:
    """Returns the keys of the marks that are levels or colours. The others may be meant for a table."""
    return {mask_key(mark) for mark in map(str.strip, marks) if _LEVEL_OR_COLOUR.fullmatch(mark)}


def void_note(name: str, void: Iterable[int]) -> str:
    return (
        f"In `{name}`, {listing(map(mask_label, void))} marks void pixels, as in Pascal VOC, so they are "
        "neither learnt nor scored. If it is a class, set `keep_labels`."
    )
