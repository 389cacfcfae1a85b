"""Reads text files that list the images of each split, such as Pascal VOC's `ImageSets`."""

import re
from collections import defaultdict
from collections.abc import Sequence

from app.data.readers.entries import Entry
from app.data.readers.folders import SplitLists, places_of
from app.data.readers.image_index import ImageIndex
from app.data.readers.naming import SPLIT_WORDS, split_of, split_order, words_of

MAX_LIST_BYTES = 256 << 20

_BOTH = "trainval"
_SEPARATOR = re.compile(r"[\s,;]+")


def is_named_as_list(file: Entry) -> bool:
    return file.suffix in (".txt", ".lst", ".csv") and file.size <= MAX_LIST_BYTES and _role(file) is not None


def read_lists(files: Sequence[Entry], images: Sequence[Entry], masked: Sequence[Entry]) -> SplitLists | None:
    """Returns the splits by the folder of lists that best fits the `masked` images, or else all of them.

    Without masks, a list that has more than a name on a line is a table, which may hold the labels.
    """
    by_folder: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
    for file in files:
        by_folder[file.folders].append(file)
    index, wanted = ImageIndex(images), set(masked or images)
    found = [_read_folder(each, index, images, has_masks=bool(masked)) for each in by_folder.values()]
    return max(
        (each for each in found if each.splits),
        key=lambda each: len(wanted & each.splits.keys()) / len(wanted | each.splits.keys()),
        default=None,
    )


def _role(file: Entry) -> str | None:
    words = words_of(file.stem)
    is_both = _BOTH in words or {"train", "validation"} <= {SPLIT_WORDS.get(word) for word in words}
    return _BOTH if is_both else split_of(file.stem)


def _read_folder(
    files: list[Entry], index: ImageIndex, images: Sequence[Entry], *, has_masks: bool
) -> SplitLists:
    by_role: dict[str, list[Entry]] = defaultdict(list)
    for file in files:
        by_role[str(_role(file))].append(file)
    listed = SplitLists({}, [])
    # An image that two lists name is held out, so the later split wins.
    for role in sorted(by_role, key=lambda role: -1 if role == _BOTH else split_order(role)):
        plain = [file for file in by_role[role] if file.stem.lower() in (_BOTH, *SPLIT_WORDS)]
        file, *rivals = plain or by_role[role]
        split = "train" if role == _BOTH else role
        if not rivals and (named := _named(file, split, index, has_masks=has_masks)):
            listed.splits.update(dict.fromkeys(named, split))
            listed.files.append(file)
    covered = set(listed.splits.values())
    if len(covered) < (1 if has_masks else 2):
        return SplitLists({}, [])
    # Lists say nothing of a split that has none: often they name only what is held out.
    for image, place in zip(images, places_of(images), strict=True):
        if (split := place.split or "train") not in covered:
            listed.splits.setdefault(image, split)
    return listed


def _named(file: Entry, split: str, index: ImageIndex, *, has_masks: bool) -> list[Entry]:
    """Returns the images that start a list's lines, or none if most lines start otherwise."""
    text = file.read().decode("utf-8-sig", "replace")
    if file.suffix == ".csv" and (not has_masks or re.search("[,;\t]", text)):
        return []
    lines = [line for each in text.splitlines() if (line := each.strip()) and not line.startswith("#")]
    named, hits = [], 0
    for line in dict.fromkeys(lines):
        first, *more = _SEPARATOR.split(line, 1)
        found = index.matches(first) if more else []
        if found and not has_masks:
            return []
        # Sets of videos list each one's folder. Without masks, a folder is a class.
        found = found or index.matches(line) or (index.in_folder(line) if has_masks else [])
        hits += bool(found)
        if found[1:]:  # A name that fits two splits goes by its list.
            found = [each for each in found if split_of("/".join(each.folders)) == split] or found
        named += found
    return named if 2 * hits >= len(set(lines)) else []
