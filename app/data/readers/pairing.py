"""Finds each image's mask: a file with its stem and its size, and few levels."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from app.data.readers.entries import Entry
from app.data.readers.folders import folder_splits
from app.data.readers.mask_detection import (
    FileGroup,
    FilePattern,
    StemParser,
    decoded,
    leading_split,
    role_of,
    sampled,
)
from app.data.readers.masks import overlaid
from app.data.readers.naming import split_of, words_of
from app.errors import Refusal

NO_MASKS = "none"

_MIN_PAIRED_SHARE = 0.8
# Where an image has several masks, these words tell the one with its classes from the others.
_NOT_CLASSES = re.compile(r"object|instance|panoptic|colou?r|2 ?nd|fov")
_CLASSES = (re.compile(r"train ?ids"), re.compile(r"class|label|manual|truth|semantic|\bgt\b"))
_NUMBERED = re.compile(r"(.+)[-_ ][0-9]+")

Key = tuple[str | None, ...]


@dataclass
class Pairing:
    masks: dict[Entry, Entry] = field(default_factory=dict)
    """Maps each image to its mask."""
    images: set[Entry] = field(default_factory=set)
    """Holds all the images of the kinds that have masks."""
    faults: dict[Entry, Refusal] = field(default_factory=dict)
    """Maps each mask that has no image to the reason."""
    spare: list[list[Entry]] = field(default_factory=list)
    """Holds further sets of masks for the same images."""
    joined: list[Entry] = field(default_factory=list)
    """Lists files that each held a part of a mask."""
    is_named: bool = True
    """Is true if the masks' names say that they are masks."""

    def all_masks(self) -> set[Entry]:
        return {
            *self.masks.values(),
            *self.faults,
            *self.joined,
            *(mask for files in self.spare for mask in files),
        }


class _Candidate(NamedTuple):
    rank: tuple[int, bool]
    image: Entry
    series: FileGroup


def find_masks(images: Sequence[Entry], asked: str | None = None) -> Pairing | None:
    """Returns the images' masks, or None. `asked` is a part of the masks' paths, or NO_MASKS."""
    if asked == NO_MASKS or len(images) < 2 or images[0].is_audio:
        return None
    names = StemParser(images)
    series = names.series(images)
    if asked:
        return _as_asked(series, names, images, asked)
    if not series[1:] or not (any(each.hint == "mask" for each in series) or _share_stems(series, names)):
        return None
    # Nobody calls a class `images`, so what lies beside it was meant as masks, however spoilt they are.
    has_images = any(each.kind.folders[-1:] == ("images",) for each in series)
    named = [
        each
        for each in series
        if each.hint == "mask" and (each.look != "photo" or (has_images and role_of(each.kind.folders)))
    ]
    unnamed = [
        each for each in series if each.hint is None and not each.is_named_as_class and each.look == "classes"
    ]
    splits = folder_splits(images)
    # Drawings have few levels too, so they are tried as masks and as images.
    attempts = [
        _Matcher(names, masks, rest, splits).pairing(is_asked=False)
        for masks in ([named + unnamed, named] if unnamed else [named])
        if masks and (rest := [each for each in series if each not in masks])
    ]
    found = (each for each in attempts if (each.masks or each.faults) and not _is_for_testing(each, splits))
    return max(found, key=lambda each: len(each.masks), default=None)


def _is_for_testing(pairing: Pairing, splits: Mapping[Entry, str | None]) -> bool:
    """Returns whether only test images have masks, as in sets of defects, so that none could be learnt."""
    masks = pairing.all_masks()
    has_training = any(split == "train" and file not in masks for file, split in splits.items())
    return has_training and {splits[image] for image in pairing.masks} == {"test"}


def _as_asked(series: list[FileGroup], names: StemParser, images: Sequence[Entry], asked: str) -> Pairing:
    masks = [each for each in series if asked.casefold() in each.files[0].name.casefold()]
    if not masks or len(masks) == len(series):
        raise Refusal(
            f"`masks` is `{asked}`, which {'every' if masks else 'no'} kind of image has in its path. "
            f"Give the masks' folder or the ending of their names, or `{NO_MASKS}`."
        )
    rest = [each for each in series if each not in masks]
    return _Matcher(names, masks, rest, folder_splits(images)).pairing(is_asked=True)


def _share_stems(series: list[FileGroup], names: StemParser) -> bool:
    """Returns whether two series share a stem. It goes by names, so that no image is decoded twice."""
    owners: dict[str, FileGroup] = {}
    stems = ((names.stems(file)[-1], each) for each in series for file in each.files)
    return any(owners.setdefault(stem, each) is not each for stem, each in stems)


class _Matcher:
    def __init__(
        self,
        names: StemParser,
        masks: list[FileGroup],
        images: list[FileGroup],
        splits: Mapping[Entry, str | None],
    ) -> None:
        self._names, self._masks, self._images, self._splits = names, masks, images, splits
        sides = [
            {name for each in side for x in each.files for name in x.folders} for side in (masks, images)
        ]
        self._shared = {name for name in sides[0] & sides[1] if not split_of(name)}
        self._index: dict[Key, list[_Candidate]] = defaultdict(list)
        for series in images:
            for image in series.files:
                for cut, key in self._keys(image, splits[image]):
                    best = self._index[key]
                    best.append(_Candidate((cut, series.hint != "image"), image, series))
                    best[:] = sorted(best, key=lambda each: each.rank)[:2]

    def pairing(self, *, is_asked: bool) -> Pairing:
        found, by_kind = Pairing(), defaultdict[FilePattern, list[FileGroup]](list)
        for series in self._masks:
            by_kind[series.kind].append(series)
        kinds: set[FilePattern] = set()
        for kind in sorted(by_kind, key=_preference):
            files = [file for series in by_kind[kind] for file in series.files]
            matches = {mask: best for mask in files if (best := self._candidates(mask))}
            is_plain = is_asked or self._are_plainly_named(files, is_matched=bool(matches))
            if not is_plain and not _are_masks(by_kind[kind], matches):
                continue
            if 2 * sum(best[0].image in found.masks for best in matches.values()) > len(matches):
                found.spare.append(files)
                continue
            found.is_named &= is_plain or (by_kind[kind][0].hint == "mask" and not _are_drawn(matches))
            kinds.update(best[0].series.kind for best in matches.values())
            for mask in files:
                _add(found, mask, matches.get(mask, []))
        paired = [each for each in self._images if each.kind in kinds or not kinds]
        found.images = {image for series in paired for image in series.files}
        _join_parts(found)
        return found

    def _keys(self, file: Entry, split: str | None) -> Iterator[tuple[int, Key]]:
        """Yields a file's keys, the surest first, each with how many words were taken off the stem."""
        scopes = [(split, *(name for name in file.folders if name in self._shared)), (split,), ()]
        for tier, scope in enumerate(scopes):
            for cut, stem in enumerate(self._names.stems(file)):
                yield cut, (str(tier), stem, *scope)

    def _candidates(self, mask: Entry) -> list[_Candidate]:
        """Returns the image that fits best, and another if it fits as well."""
        split = next(filter(None, map(leading_split, mask.folders[-1:])), None)
        split = self._splits[mask] or split
        for _, key in self._keys(mask, split):
            if best := self._index.get(key):
                is_elsewhere = split and self._splits[best[0].image] not in (None, split)
                return [] if is_elsewhere else [each for each in best if each.rank == best[0].rank]
        return []

    def _are_plainly_named(self, masks: list[Entry], *, is_matched: bool) -> bool:
        """Returns whether folders are named like `images/` and `masks/`. A lone `mask/` may be a class."""
        if role_of(masks[0].folders) != "mask":
            return False
        is_plural = "masks" in words_of(" ".join(masks[0].folders))
        has_images = any(role_of(series.files[0].folders) == "image" for series in self._images)
        return has_images or (is_plural and is_matched)


def _are_masks(series: list[FileGroup], matches: Mapping[Entry, list[_Candidate]]) -> bool:
    if len(matches) < _MIN_PAIRED_SHARE * sum(len(each.files) for each in series):
        return False
    if all(each.look == "blank" for each in series) and not series[0].kind.affixes:
        return False
    # Class folders often number their files alike, and one of them may hold drawings.
    if series[0].hint != "mask" and (
        len(matches) < 2 or _are_drawn(matches) or any(best[1:] for best in matches.values())
    ):
        return False
    pairs = [(decoded(mask), decoded(matches[mask][0].image)) for mask in sampled(list(matches))]
    matching = sum(bool(mask and image and mask.size == image.size) for mask, image in pairs)
    return 2 * matching > len(pairs)


def _are_drawn(matches: Mapping[Entry, list[_Candidate]]) -> bool:
    """Returns whether the images have few levels too."""
    partners = {best[0].series for best in matches.values()}
    return any(each.hint != "image" and each.look in ("soft", "classes") for each in partners)


def _add(found: Pairing, mask: Entry, best: list[_Candidate]) -> None:
    if not best:
        found.faults[mask] = Refusal(f"`{mask.name}` has no image with the same name before the extension.")
    elif best[1:] and best[0].series.kind == best[1].series.kind:
        found.faults[mask] = _twins(best[0].image, best[1].image)
    elif (first := found.masks.setdefault(best[0].image, mask)) is not mask:
        found.faults[mask] = _twins(first, mask)


def _join_parts(found: Pairing) -> None:
    """Adds `a_mask_1.png` to `a_mask.png`: some sets have a file for each further object."""
    owners = {
        (x.folders, x.stem, x.suffix): image for image, x in found.masks.items() if x.stem != image.stem
    }
    parts: dict[Entry, list[Entry]] = defaultdict(list)
    for file in sorted(found.images - found.masks.keys(), key=lambda each: each.name):
        numbered = _NUMBERED.fullmatch(file.stem)
        if numbered and (image := owners.get((file.folders, numbered[1], file.suffix))):
            parts[image].append(file)
    for image, more in parts.items():
        files = [first := found.masks[image], *more]
        found.masks[image] = Entry.of_content(
            first.name, sum(x.size for x in files), partial(overlaid, files)
        )
        found.joined += files
    found.images.difference_update(found.joined)


def _twins(first: Entry, second: Entry) -> Refusal:
    return Refusal(
        f"`{first.name}` and `{second.name}` have the same name before the extension, "
        "so masks cannot be paired by it."
    )


def _preference(kind: FilePattern) -> tuple[bool, ...]:
    text = " ".join((*kind.folders[-1:], *kind.affixes))
    return bool(_NOT_CLASSES.search(text)), *(not words.search(text) for words in _CLASSES)
