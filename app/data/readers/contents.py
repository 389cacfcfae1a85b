"""Sorts what was uploaded into images or sounds, arrays and tables."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from app.data.audio import AUDIO_SUFFIXES
from app.data.readers.boxes.assembling import BoxFiles
from app.data.readers.boxes.search import BOX_FILES, BoxSearch
from app.data.readers.entries import ZIP_STARTS, Entry, Unpacker
from app.data.readers.folders import SplitLists
from app.data.readers.image_index import image_suffixes
from app.data.readers.naming import counted, split_of
from app.data.readers.options import ImportOptions
from app.data.readers.pairing import find_masks
from app.data.readers.prose import by_part
from app.data.readers.prose_detection import MAYBE_TABLE_SUFFIXES, PAPERWORK, prose_among
from app.data.readers.split_lists import is_named_as_list, read_lists
from app.data.readers.table_choice import TABLE_SUFFIXES, choose_tables, is_template, with_test_folder
from app.data.readers.tars import is_tar
from app.data.tables import is_table
from app.data.uploads import Upload
from app.errors import Refusal, listing

_IMAGE_START = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP", re.DOTALL)
_AUDIO_START = re.compile(rb"(RIFF|RF64)....WAVE|fLaC[\0\x80]|OggS\0|ID3[\x02-\x04]\0", re.DOTALL)
_ARRAY_START = re.compile(rb"\x93NUMPY|\0\0[\x08\x09\x0b-\x0e][\x01-\x08]")
_ARCHIVE_SUFFIXES = (".zip", ".npz", ".tar", ".tgz")
_SYSTEM_FILES = frozenset({"__macosx", "thumbs.db", "desktop.ini"})
_MAX_SEARCHED_TABLES, _TABLE_START_BYTES = 10, 1 << 14


@dataclass
class Contents:
    images: list[Entry] = field(default_factory=list)
    """Lists the image files, or else the sound files."""
    arrays: list[Entry] = field(default_factory=list)
    tables: dict[str | None, Upload] = field(default_factory=dict)
    """The tables are kept by `part_key`."""
    tables_are_optional: bool = False
    """Is true if the tables came in a zip with images, and so may be about something else."""
    warnings: list[str] = field(default_factory=list)
    listed: SplitLists | None = None
    """Holds the splits that lists of the images' names give."""
    known_void: dict[str, list[str]] = field(default_factory=dict)
    """Holds by column the void levels of masks that come from a stored dataset."""
    boxes: BoxFiles | None = None
    is_prose: bool = False
    """Is true if the files in `tables` are prose."""


def classify_uploads(
    uploads: Sequence[Upload],
    unpacker: Unpacker,
    search: BoxSearch = BOX_FILES,
    options: ImportOptions | None = None,
    wanted: Collection[str] = (),
) -> Contents:
    """Sorts the uploads. Without the `options` of an import, no file is taken for prose.

    `wanted` has the column types of the model or dataset that they are for.
    """
    sorter = _UploadClassifier(unpacker, wanted)
    sorter.take_all([Entry.of_upload(upload) for upload in uploads], depth=0)
    prose = sorter.prose(options) if options else None
    return prose or sorter.contents(listing(upload.name for upload in uploads), search)


class _UploadClassifier:
    def __init__(self, unpacker: Unpacker, wanted: Collection[str]) -> None:
        self._unpacker, self._wanted = unpacker, wanted
        self._images: list[Entry] = []
        self._sounds: list[Entry] = []
        self._arrays: list[Entry] = []
        self._others: list[Entry] = []
        self._hidden: list[Entry] = []
        self._left_out: list[Entry] = []

    def take_all(self, entries: list[Entry], depth: int) -> None:
        several_zips = sum(entry.suffix in _ARCHIVE_SUFFIXES for entry in entries) > 1
        for entry in entries:
            if _is_hidden(entry) and (depth or entries[1:]):
                self._hidden.append(entry)
            elif entry.suffix in image_suffixes() and depth:
                self._images.append(entry)  # Unopened, so that a damaged one can be left out later.
            elif entry.suffix in AUDIO_SUFFIXES and depth:
                self._sounds.append(entry)
            else:
                self._take(entry, depth, several_zips)

    def _take(self, entry: Entry, depth: int, several_zips: bool) -> None:
        start = entry.read(512)
        if (start.startswith((b"\x1f\x8b", *ZIP_STARTS)) or is_tar(start)) and depth < 2:
            entry = Entry.of_upload(self._unpacker.on_disk(entry), entry.archive)
            start = entry.read(512)
        if _ARRAY_START.match(start):
            self._arrays.append(entry)
        elif depth < 2 and (
            is_tar(start) or (start.startswith(ZIP_STARTS) and not is_table(self._unpacker.on_disk(entry)))
        ):
            members = self._unpacker.members(entry)
            if any(member.suffix != ".npy" for member in members):  # An NPZ's order is that of its columns.
                members.sort(key=lambda member: _natural(member.name))
            if not members:
                raise Refusal(f"`{entry.name}` is empty: it holds no arrays, tables or images.")
            self.take_all(list(_placed(members, entry, several_zips)), depth + 1)
        elif _IMAGE_START.match(start) or entry.suffix in image_suffixes():
            self._images.append(entry)
        elif _AUDIO_START.match(start) or entry.suffix in AUDIO_SUFFIXES:
            self._sounds.append(entry)
        else:
            self._others.append(entry)

    def prose(self, options: ImportOptions) -> Contents | None:
        media = [*self._images, *self._sounds, *self._arrays]
        if media and not options.prose:
            return None
        if not (chosen := prose_among(self._others, options, self._unpacker)):
            return None
        used = set(map(id, chosen))
        unused = [each.name for each in (*self._others, *media) if id(each) not in used]
        files = by_part([self._unpacker.on_disk(each) for each in chosen])
        return Contents(tables=files, is_prose=True, warnings=[*self._notes(unused)])

    def contents(self, uploaded: str, search: BoxSearch) -> Contents:
        if not (self._images or self._sounds or self._arrays):
            search.refuse_without_images(self._others, self._unpacker)
        boxes, advice = search.find(self._images, self._others, self._unpacker)
        if boxes:
            notes = self._notes([each.name for each in (*self._arrays, *self._sounds)])
            return Contents(list(boxes.images), warnings=list(notes), boxes=boxes)
        self._choose_media()
        listed = self._lists()
        tables = self._likely_tables(listed)
        arrays = [each for each in self._arrays if not (self._images and each.archive)]
        if arrays and (rest := tables or self._images):
            raise Refusal(
                f"`{arrays[0].name}` and `{rest[0].name}` are not of one kind. "
                "Arrays make a dataset by themselves, without tables or images."
            )
        if not (tables or arrays or self._images):
            inside = listing((each.name for each in (*self._others, *self._hidden)), 5)
            raise Refusal(f"There are no tables, images or arrays in {uploaded}, nor sounds, only {inside}.")
        optional = bool(self._images) and all(table.archive for table in tables)
        by_split = choose_tables(tables, self._images, self._unpacker)
        used = {id(each) for each in (*by_split.values(), *arrays, *(listed.files if listed else ()))}
        unused = [
            each.name for each in (*self._others, *self._arrays, *self._left_out) if id(each) not in used
        ]
        files = {split: self._unpacker.on_disk(table) for split, table in by_split.items()}
        templates = [each for each in tables if is_template(each) and id(each) not in used]
        images = with_test_folder(self._images, templates) if by_split else self._images
        return Contents(images, arrays, files, optional, [*self._notes(unused), *advice], listed)

    def _choose_media(self) -> None:
        """Keeps the sounds or the images. The others are such as a cover or a jingle."""
        if self._sounds and (not self._images or self._prefers_sounds()):
            self._left_out, self._images = self._images, [replace(x, is_audio=True) for x in self._sounds]
        else:
            self._left_out = self._sounds

    def _prefers_sounds(self) -> bool:
        """Returns whether sounds are what is wanted, or else what a table names, or else the most."""
        if ("audio" in self._wanted) != ("image" in self._wanted):
            return "audio" in self._wanted
        tables = (each for each in self._others if each.suffix in TABLE_SUFFIXES)
        starts = b"\n".join(each.read(_TABLE_START_BYTES) for each in islice(tables, _MAX_SEARCHED_TABLES))
        named = set(re.findall(r"\.\w+", starts.decode("latin-1").lower()))
        names_sounds, names_images = (
            any(each.suffix in named for each in files) for files in (self._sounds, self._images)
        )
        return names_sounds if names_sounds != names_images else len(self._sounds) >= len(self._images)

    def _lists(self) -> SplitLists | None:
        if not self._images or not (files := list(filter(is_named_as_list, self._others))):
            return None
        if not (pairing := find_masks(self._images)):
            return read_lists([each for each in files if each.archive], self._images, ())
        paired = [image for image in self._images if image in pairing.images]
        return read_lists(files, paired, list(pairing.masks))

    def _likely_tables(self, listed: SplitLists | None) -> list[Entry]:
        """Returns the files that may be tables: those uploaded alone, or named like one in a zip."""
        others = [each for each in self._others if not (listed and each in listed.files)]
        if loose := [each for each in others if not each.archive]:
            return loose
        named = [each for each in others if each.suffix in TABLE_SUFFIXES]
        if not all(map(is_template, named)) or self._arrays or listed:
            return named
        rest = [each for each in others if not PAPERWORK.search(each.parts[-1])]
        maybe = [each for each in rest if each.suffix in MAYBE_TABLE_SUFFIXES]
        if named:
            return [*named, *(each for each in maybe if split_of(each.name))]
        return maybe or (rest if len(rest) == 1 and not self._images else [])

    def _notes(self, unused: list[str]) -> Iterator[str]:
        yield from self._unpacker.warnings
        if self._hidden:
            causes = sorted({next(filter(_hides, entry.parts)) for entry in self._hidden})
            yield f"Left out {counted(len(self._hidden), 'hidden or system file')}: {listing(causes, 5)}."
        if unused:
            yield f"Left out {counted(len(unused), 'other file')}: {listing(unused, 5)}."


def _hides(part: str) -> bool:
    return part.startswith((".", "~$")) or part.lower() in _SYSTEM_FILES


def _is_hidden(entry: Entry) -> bool:
    return any(map(_hides, entry.parts))


def _natural(name: str) -> list[str | tuple[int, str]]:
    """Returns a sort key by which 2.png comes before 10.png."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(part), part) if index % 2 else part for index, part in enumerate(parts)]


def _placed(members: list[Entry], archive: Entry, several_zips: bool) -> Iterator[Entry]:
    """Returns members with their folders. Beside other archives, `train.zip` stands for `train/`."""
    folders = {member.folders for member in members if not _is_hidden(member)}
    stands_for_folder = several_zips and (split_of(archive.stem) or len(folders) == 1)
    above = (*archive.folders, archive.stem) if stands_for_folder else archive.folders
    return (replace(member, parts=(*above, *member.parts)) for member in members)
