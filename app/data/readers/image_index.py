"""Finds images and sounds by the names that tables and lists give them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from PIL import Image

from app.data.audio import AUDIO_SUFFIXES
from app.data.readers.entries import Entry, parts_of


@cache
def image_suffixes() -> frozenset[str]:
    """Returns the suffixes that Pillow can decode, and HEIC's, so that those files are reported."""
    readable = {suffix for suffix, form in Image.registered_extensions().items() if form in Image.OPEN}
    return frozenset(
        readable - {".h5", ".hdf", ".grib", ".bufr", ".mpg", ".mpeg", ".ps"} | {".heic", ".heif"}
    )


def has_image_suffix(text: str) -> bool:
    return "." in text and f".{text.rpartition('.')[2].lower()}" in image_suffixes()


def has_media_suffix(text: str) -> bool:
    return has_image_suffix(text) or text.lower().endswith(tuple(AUDIO_SUFFIXES))


class ImageIndex:
    """Finds an image by its path or any end of that, with or without its extension, in any letter case."""

    def __init__(self, images: Sequence[Entry]) -> None:
        self._by_ending: dict[str, list[Entry]] = defaultdict(list)
        self._by_folder: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
        for image in images:
            self._by_folder[image.folders[-1:]].append(image)
            for last in {image.parts[-1], image.stem}:
                for ending in _endings((*image.folders, last)):
                    self._by_ending[ending].append(image)

    def matches(self, text: str) -> list[Entry]:
        found = (self._by_ending[each] for each in _endings(parts_of(text)) if each in self._by_ending)
        return next(found, []) if text else []

    def in_folder(self, name: str) -> list[Entry]:
        return list(self._by_folder.get((name,), ()))


def _endings(parts: Sequence[str]) -> Iterator[str]:
    """Yields each ending of a path, the longest first."""
    return ("/".join(parts[start:]).casefold() for start in range(len(parts)))
