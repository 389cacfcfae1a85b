"""Pictures in `images/`, each with the mask of the same stem in `masks/`."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from app.data.dataset import Dataset
from app.data.readers.entries import Entry
from app.data.readers.folders import outside_splits
from app.data.readers.naming import SPLIT_WORDS, counted, split_of, split_order, split_sizes, words_of
from app.data.readers.packing import Cell, Packer
from app.errors import Refusal

MASK_WORDS = frozenset({"mask", "masks", "labels", "annotations", "segmentations", "trimaps"})

_IMAGE_WORDS = frozenset({"image", "images", "img", "imgs", "pictures", "photos"})
_MASK_ENDING = re.compile(r"[-_. ](mask|seg|label|gt)$")

Key = tuple[str | None, ...]


@lru_cache(maxsize=4096)
def _role(folders: tuple[str, ...]) -> str | None:
    """By the innermost folder that is called something like `masks` or `train_images`."""
    for folder in reversed(folders):
        words = [word for word in words_of(folder) if word not in SPLIT_WORDS]
        if len(words) == 1 and words[0] in MASK_WORDS | _IMAGE_WORDS:
            return "mask" if words[0] in MASK_WORDS else "image"
    return None


def is_mask(picture: Entry) -> bool:
    return _role(picture.folders) == "mask"


def has_masks(pictures: Sequence[Entry]) -> bool:
    """`mask/` beside `no_mask/` are classes, so the rest must be in `images/`, or the folder be `masks/`."""
    masks = [picture for picture in pictures if is_mask(picture)]
    if not 0 < len(masks) < len(pictures):
        return False
    folder_sets = [{picture.folders for picture in side} for side in (masks, _images(pictures))]
    if any(_role(folders) for folders in folder_sets[1]):
        return True
    plural = any("masks" in words_of(" ".join(folders)) for folders in folder_sets[0])
    return plural and not {*map(_stem, masks)}.isdisjoint(map(_stem, _images(pictures)))


def _images(pictures: Sequence[Entry]) -> list[Entry]:
    return [picture for picture in pictures if not is_mask(picture)]


def _stem(picture: Entry) -> str:
    stem = picture.stem.casefold()
    return _MASK_ENDING.sub("", stem)


def _split(picture: Entry) -> str | None:
    return split_of("/".join(picture.folders))


def read_pairs(pictures: Sequence[Entry], packer: Packer) -> Dataset:
    images, masks, warnings = _sides(pictures)
    key = _pairing_key(images, masks)
    unclaimed = {key(mask): mask for mask in masks}
    images.sort(key=lambda image: split_order(_split(image)))
    rows: list[list[Cell]] = [
        [image, unclaimed.pop(key(image), None) or _alone(image, "mask")] for image in images
    ]
    rows += [[_alone(mask, "picture"), mask] for mask in unclaimed.values()]
    columns, kept, faults = packer.pack({"image": "image", "mask": "mask"}, rows)
    splits = split_sizes(_split(images[index]) for index in kept)
    return Dataset(columns, splits if len(splits) > 1 else {}, [*warnings, *faults])


def _alone(file: Entry, lacking: str) -> Refusal:
    return Refusal(f"`{file.name}` has no {lacking} with the same name before the extension.")


def _sides(pictures: Sequence[Entry]) -> tuple[list[Entry], list[Entry], list[str]]:
    """The images that should have masks, the masks, and what was left out."""
    images, masks = _images(pictures), [picture for picture in pictures if is_mask(picture)]
    warnings = []
    if len({_split(image) for image in images} - {None}) > 1:
        warnings += outside_splits([image for image in images if not _split(image)])
        images = [image for image in images if _split(image)]
        masked = {_split(mask) for mask in masks}
        if None not in masked and (bare := [image for image in images if _split(image) not in masked]):
            warnings.append(
                f"Left out {counted(len(bare), f'{_split(bare[0])} picture')}: that split has no masks."
            )
            images = [image for image in images if _split(image) in masked]
    return images, masks, warnings


def _pairing_key(images: Sequence[Entry], masks: Sequence[Entry]) -> Callable[[Entry], Key]:
    """The stem, with as much of the folders as it takes to tell the files of each side apart."""

    def by_folders(picture: Entry) -> Key:
        return _stem(picture), _split(picture), *(name for name in picture.folders if not _role((name,)))

    keys: list[Callable[[Entry], Key]] = [
        lambda picture: (_stem(picture),),
        lambda picture: (_stem(picture), _split(picture)),
        by_folders,
    ]
    for key in keys:
        if not (twins := _twins(images, key) or _twins(masks, key)):
            return key
    raise Refusal(f"{twins} have the same name before the extension, so masks cannot be paired by it.")


def _twins(pictures: Sequence[Entry], key: Callable[[Entry], Key]) -> str | None:
    seen: dict[Key, Entry] = {}
    for picture in pictures:
        if (first := seen.setdefault(key(picture), picture)) is not picture:
            return f"`{first.name}` and `{picture.name}`"
    return None
