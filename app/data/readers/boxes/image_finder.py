"""Finds the image that a file of boxes speaks of."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from app.data.readers.entries import Entry, parts_of
from app.data.readers.folders import Folders, folder_splits
from app.data.readers.image_index import ImageIndex
from app.data.readers.naming import split_of
from app.errors import Refusal, listing

_KINDS_OF_FILE = frozenset(
    {"image", "images", "img", "imgs", "jpegimages", "label", "labels", "annotation", "annotations", "xmls"}
)


def telling_folders(folders: Folders) -> Folders:
    """Returns the folders less those that only say what kind of file they hold, such as `labels`."""
    return tuple(name for name in map(str.casefold, folders) if name not in _KINDS_OF_FILE)


class ImageFinder(ImageIndex):
    """Tells images of one name apart by where they lie, since each split often numbers its own from 1."""

    def __init__(self, images: Sequence[Entry]) -> None:
        super().__init__(images)
        self._splits = folder_splits(images)
        self._split_names = set(self._splits.values()) - {None}
        self._by_place: dict[Folders, list[Entry]] = defaultdict(list)
        for image in images:
            for name in {image.stem, image.parts[-1]}:
                self._by_place[*telling_folders(image.folders), name.casefold()].append(image)

    def folder_splits(self, files: Sequence[Entry]) -> dict[Entry, str | None]:
        """Returns the split that each file's folders name. Those that wrap the images too name none."""
        paths = {each.folders for each in (*files, *self._splits)}
        shared = sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False)))
        inner = [replace(file, parts=file.parts[shared:]) for file in files]
        splits = folder_splits(inner)
        return {file: splits[each] for file, each in zip(files, inner, strict=True)}

    def file_splits(self, files: Sequence[Entry]) -> dict[Entry, str | None]:
        """Returns the split of each file that has the boxes of many images, by its name or its folders."""
        return {file: split_of(file.stem) or split for file, split in self.folder_splits(files).items()}

    def beside(self, file: Entry, name: str) -> list[Entry]:
        """Returns the images with this path from the file's folder, or from its twin such as `images`."""
        *folders, last = parts_of(name)
        return self._by_place.get((*telling_folders((*file.folders, *folders)), last.casefold()), [])

    def find(self, file: Entry, name: str, split: str | None) -> Entry | None:
        """Returns the image that a file of some split names, or None. A name that fits several is refused."""
        found = self.beside(file, name) or self.matches(name)
        if split and len(self._split_names) > 1 and (split in self._split_names or found[1:]):
            # A namesake in another split's folder is another image, unless the path itself says that split.
            allowed = (None, split, split_of("/".join(parts_of(name)[:-1])))
            found = [image for image in found if self._splits[image] in allowed]
        if found[1:]:
            last, around = parts_of(name)[-1], {*file.folders, file.stem}
            fits = [
                (self._splits[x] == split, len(around.intersection(x.folders)), last in (x.parts[-1], x.stem))
                for x in found
            ]
            best = max(fits)
            found = [image for image, fit in zip(found, fits, strict=True) if fit == best]
        if found[1:]:
            choices = listing((image.name for image in found), 3)
            raise Refusal(f"The boxes of `{name}` in `{file.name}` could be those of any of {choices}.")
        return found[0] if found else None

    def namesakes(self, files: Sequence[Entry]) -> dict[Entry, Entry | None]:
        """Returns the image that each file is named after. One that has a file beside it takes no other."""
        splits = self.folder_splits(files)
        taken = {image for file in files for image in self.beside(file, file.stem)}
        found = {}
        for file in files:
            image = self.find(file, file.stem, splits[file])
            found[file] = image if image not in taken or self.beside(file, file.stem) else None
        return found
