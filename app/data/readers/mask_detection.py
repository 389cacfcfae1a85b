"""Judges which images could be masks, by their pixels and by their names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from app.data.images import JPEG_START, check_pixels, mask_keys, open_image, reading_image
from app.data.readers.entries import Entry
from app.data.readers.masks import MAX_RINGING, thin_classes
from app.data.readers.naming import SPLIT_WORDS, words_of
from app.data.readers.packing import MAX_IMAGE_BYTES
from app.errors import Refusal

Role = Literal["image", "mask"]
Look = Literal["photo", "soft", "blank", "classes"]
"""Files have many levels everywhere, flat areas with shaded edges, one level each, or a few levels."""

_MASK_FOLDERS = frozenset({"mask", "masks", "labels", "annotations", "segmentations", "trimaps"})
_IMAGE_WORDS = frozenset({"image", "images", "img", "imgs", "pictures", "photos"})
_MASK_WORD = re.compile(
    r"(mask|label|annot|segment|trimap|manual|(ground)?truth).*|segs?|gts?|gt(fine|coarse)"
)
_CLASS_WORD = re.compile(
    r"(sketch|drawing|doodle|icon|logo|clipart|cartoon|diagram|chart|document|signature|qr|(qr|bar)code)(e?s)?"
    r"|yes|no|non|not|without|real|fake|positive|negative"
)
_LEADING_WORD = re.compile(r"^(image|img|mask|label|seg|gt)(?![a-z])[-_. ]*")
_LEADING_SPLIT = re.compile("|".join(sorted(SPLIT_WORDS, key=len, reverse=True)))
_SEPARATOR = re.compile(r"([-_. ]+)")
_LETTER = re.compile(r"[^\W\d]")

# More folders than this side by side are classes, cases or places, and not kinds of file.
_MAX_KINDS = 12
_SAMPLED_FILES = 4
_FEW_LEVELS = 8
_MAX_LEVELS = 256
_MIN_FLAT_SHARE = 0.6


class FilePattern(NamedTuple):
    """Holds what the files of one sort share in every split, such as `gtFine/*/` and `labelIds`."""

    folders: tuple[str, ...]
    affixes: tuple[str, ...]


class FileGroup:
    """Groups the files of one kind and format."""

    def __init__(self, kind: FilePattern) -> None:
        self.kind = kind
        self.files: list[Entry] = []

    @cached_property
    def hint(self) -> Role | None:
        """Returns the role that the innermost telling name of these files suggests."""
        for name in (" ".join(self.kind.affixes), *reversed(self.kind.folders)):
            words = words_of(name)
            is_image, is_mask = not _IMAGE_WORDS.isdisjoint(words), any(map(_MASK_WORD.fullmatch, words))
            if is_image or is_mask:
                return None if is_image and is_mask else "image" if is_image else "mask"
        return None

    @property
    def is_named_as_class(self) -> bool:
        """Returns whether only a folder sets them apart, named for a number, an answer or a drawing."""
        if self.kind.affixes or len(self.kind.folders) != 1:
            return False
        (folder,) = self.kind.folders
        return folder.isdigit() or any(map(_CLASS_WORD.fullmatch, folder.split()))

    @cached_property
    def look(self) -> Look:
        """Returns how a sample of the files looks. It has the largest, since many masks may be empty."""
        largest = sorted(self.files, key=lambda file: -file.size)[:_SAMPLED_FILES]
        levels: set[int] = set()
        looks: set[Look] = set()
        for file in dict.fromkeys([*largest, *sampled(self.files)]):
            if image := decoded(file):
                look, own = _look_of(image, is_jpeg=file.read(3) == JPEG_START)
                if look == "photo":
                    return look
                looks.add(look)
                levels.update(own)
        if "soft" in looks or len(levels) > _MAX_LEVELS:
            return "soft"
        return "classes" if "classes" in looks else "blank"


def sampled(files: Sequence[Entry]) -> Sequence[Entry]:
    return files[:: max(1, len(files) // _SAMPLED_FILES)][:_SAMPLED_FILES]


def decoded(file: Entry) -> Image.Image | None:
    """Returns a decoded image, or None for a broken file, which is reported when it is packed."""
    if file.size > MAX_IMAGE_BYTES:
        return None
    try:
        check_pixels(content := file.read(), file.name)
        image = open_image(content, file.name)
        with reading_image(file.name):
            return image if len(image.getbands()) == 1 else image.convert("RGB")
    except Refusal:
        return None


def _look_of(image: Image.Image, *, is_jpeg: bool) -> tuple[Look, Iterable[int]]:
    with np.errstate(invalid="ignore"):
        keys = np.asarray(image) if image.mode == "F" else mask_keys(image)
    levels, counts = np.unique(keys, return_counts=True)
    if len(levels) <= min(_FEW_LEVELS, max(2, keys.size // 4)) and not (is_jpeg and len(levels) > 2):
        return ("classes" if len(levels) > 1 else "blank"), levels.tolist()
    is_flat = 1 - np.count_nonzero(np.diff(keys)) / keys.size >= _MIN_FLAT_SHARE
    # JPEG's ringing leaves little flat, but a background stays near black.
    if not is_flat and not (is_jpeg and np.median(np.asarray(image.convert("L"))) <= MAX_RINGING):
        return "photo", ()
    is_soft = is_jpeg or 2 * thin_classes(keys, levels, counts) > len(levels)
    return ("soft", ()) if is_soft else ("classes", levels.tolist())


@lru_cache(maxsize=4096)
def role_of(folders: tuple[str, ...]) -> Role | None:
    """Returns what the innermost folder says that is plainly called `masks`, `train_images` or the like."""
    for folder in reversed(folders):
        words = [word for word in words_of(folder) if word not in SPLIT_WORDS]
        if len(words) == 1 and words[0] in _MASK_FOLDERS | _IMAGE_WORDS:
            return "mask" if words[0] in _MASK_FOLDERS else "image"
    return None


def leading_split(folder: str) -> str | None:
    """Returns the split that a folder's name such as `trainannot` starts with."""
    found = _LEADING_SPLIT.match(folder.lower())
    return SPLIT_WORDS[found[0]] if found else None


class StemParser:
    """Parts each stem into what tells one example from another, and the words that many files share."""

    def __init__(self, images: Sequence[Entry]) -> None:
        counts = Counter(
            word for each in images for word in _SEPARATOR.split(each.stem.casefold())[2::2][-2:]
        )
        self._endings = {
            word
            for word, count in counts.items()
            if _MASK_WORD.fullmatch(word) or (count >= max(2, len(images) / 20) and _LETTER.search(word))
        }

    def stems(self, image: Entry) -> list[str]:
        """Returns an image's stem, and then what is left as each shared word is taken off."""
        return self._parted(image)[0]

    def series(self, images: Sequence[Entry]) -> list[FileGroup]:
        kinds = _folder_kinds({image.folders for image in images})
        found: dict[tuple[FilePattern, str], FileGroup] = {}
        for image in images:
            kind = FilePattern(kinds[image.folders], self._parted(image)[1])
            if (kind, image.suffix) not in found:
                found[kind, image.suffix] = FileGroup(kind)
            found[kind, image.suffix].files.append(image)
        return list(found.values())

    def _parted(self, image: Entry) -> tuple[list[str], tuple[str, ...]]:
        stems, affixes = [image.stem.casefold()], []
        parts = _SEPARATOR.split(stems[0])
        while len(parts) > 1 and len(stems) < 3 and parts[-1] in self._endings:
            affixes.append(parts[-1])
            del parts[-2:]
            stems.append("".join(parts))
        if leading := _LEADING_WORD.match(stems[-1]):
            stems.append(stems[-1][leading.end() :])
            # `image_1.png` may be the name of a mask too.
            affixes += [leading[1]] if leading[1] not in _IMAGE_WORDS else []
        return stems, tuple(word for word in affixes if word not in SPLIT_WORDS)


def _folder_kinds(paths: set[tuple[str, ...]]) -> dict[tuple[str, ...], tuple[str, ...]]:
    """Returns each path without split words, and without the folders that tell no kind from another."""
    kinds = dict.fromkeys(paths, tuple[str, ...]())
    for level in range(max(map(len, paths))):
        siblings: dict[tuple[str, ...], set[str]] = defaultdict(set)
        reaching = [path for path in paths if path[level:]]
        for path in reaching:
            siblings[kinds[path]].add(path[level])
        is_wrapper = len(reaching) == len(paths) and len({path[level] for path in paths}) == 1
        for path in () if is_wrapper else reaching:
            name = "" if len(siblings[kinds[path]]) > _MAX_KINDS else _without_splits(path[level])
            kinds[path] += (name,) if name else ()
    return kinds


def _without_splits(folder: str) -> str:
    parts = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_A-Za-z]+", folder)
    words = [part.lower() for part in parts if part.lower() not in SPLIT_WORDS]
    return " ".join(_LEADING_SPLIT.sub("", word, 1) if leading_split(word) else word for word in words)
