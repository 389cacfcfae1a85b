"""Checks image and sound files, and writes them as they came into one file for each column."""

import hashlib
import uuid
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.data.audio import AudioInfo, Clip
from app.data.dataset import Column, ColumnType, Spelling
from app.data.fingerprints import content_key, digest_key
from app.data.images import (
    JPEG_START,
    check_pixels,
    file_of,
    image_at,
    image_properties,
    mask_image,
    mask_keys,
    mask_label,
    open_image,
)
from app.data.readers.entries import Entry
from app.data.readers.mask_legend import Legend, legend_of, void_note
from app.data.readers.masks import Levels, is_two_tone, mask_levels, two_tone
from app.data.readers.naming import counted
from app.data.tables import TableOptions
from app.data.uploads import ReportProgress
from app.errors import Refusal, listing
from app.limits import CLASSES

MAX_IMAGE_BYTES = 512 << 20

_MAX_FAULTS = 5
_MAX_SOUND_IN_MEMORY = 1 << 23

Cell = Entry | Refusal | None
"""A cell is a file, the reason why an expected file is missing, or None for a missing value."""


class Packed(NamedTuple):
    columns: list[Column]
    kept: list[int]
    """Lists which of the given rows the columns hold."""
    warnings: list[str]


class _Checked(NamedTuple):
    name: str = ""
    content: bytes = b""
    size: tuple[int, int] = (0, 0)
    grey: bool = True
    is_8_bit: bool = True
    levels: Levels = Levels()
    is_jpeg: bool = False
    sound: IO[bytes] | None = None
    """Holds a sound in place of `content`, as it may be too large for memory."""
    info: AudioInfo = AudioInfo()
    is_silent: bool = False


class Packer(NamedTuple):
    scratch: Path
    skip_broken: bool
    progress: ReportProgress
    options: TableOptions = TableOptions.model_construct()
    """The options `gaps` and `keep_labels` say which pixels of masks are void."""
    known_void: Mapping[str, Sequence[str]] = {}
    """Holds by column the void levels of masks that are being imported again."""

    def pack(self, types: Mapping[str, ColumnType], rows: Sequence[Sequence[Cell]]) -> Packed:
        """Packs rows of files into columns. Each row has a cell for each of the `types`."""
        kept: list[int] = []
        faults: list[str] = []
        # Masks that were published as JPEG have no originals to go back to. One among PNGs has.
        masks = [x for row in rows for x, kind in zip(row, types.values(), strict=True) if kind == "mask"]
        all_jpeg = all(each.suffix in (".jpg", ".jpeg") for each in masks if isinstance(each, Entry))
        with ExitStack() as opened:
            writers = [
                opened.enter_context(
                    {"mask": _MaskWriter, "audio": _AudioWriter}.get(kind, _Writer)(name, self)
                )
                for name, kind in types.items()
            ]
            for index, row in enumerate(rows):
                self.progress(index / len(rows))
                with ExitStack() as held:
                    try:
                        cells = _checked_row(row, list(types.values()), all_jpeg, partial(self._spool, held))
                    except Refusal as fault:
                        faults.append(str(fault))
                        if len(faults) > _MAX_FAULTS and not self.skip_broken:
                            break
                        continue
                    kept.append(index)
                    for writer, cell in zip(writers, cells, strict=True):
                        writer.add(cell)
            warnings = self._judge(faults, bool(kept), "sound" if "audio" in types.values() else "image")
            columns = [writer.column() for writer in writers]
        return Packed(columns, kept, warnings + [each for writer in writers for each in writer.warnings])

    def _spool(self, held: ExitStack) -> IO[bytes]:
        return held.enter_context(SpooledTemporaryFile(_MAX_SOUND_IN_MEMORY, dir=str(self.scratch)))

    def _judge(self, faults: list[str], any_kept: bool, noun: str) -> list[str]:
        shown = " ".join(faults[:_MAX_FAULTS]) + (" There are more." if faults[_MAX_FAULTS:] else "")
        if faults and not self.skip_broken:
            raise Refusal(f"{shown} To go on without what is broken, set `skip_broken`.")
        if not any_kept:
            raise Refusal(f"No {noun} could be read. {shown}")
        return [f"Left out {counted(len(faults), 'row')} with a broken {noun}. {shown}"] if faults else []


def _checked_row(
    row: Sequence[Cell], types: Sequence[ColumnType], all_jpeg: bool, spool: Callable[[], IO[bytes]]
) -> list[_Checked]:
    cells = [_checked(cell, kind, all_jpeg, spool) for cell, kind in zip(row, types, strict=True)]
    images = [cell for cell, kind in zip(cells, types, strict=True) if kind == "image" and cell.content]
    for mask in (cell for cell, kind in zip(cells, types, strict=True) if kind == "mask" and cell.content):
        if images and all(image.size != mask.size for image in images):
            sizes = ["{}×{}".format(*each.size) for each in (mask, images[0])]
            raise Refusal(
                f"The mask `{mask.name}` is {sizes[0]} pixels, "
                f"but its image `{images[0].name}` is {sizes[1]}."
            )
    return cells


def _checked(cell: Cell, kind: ColumnType, all_jpeg: bool, spool: Callable[[], IO[bytes]]) -> _Checked:
    if cell is None:
        return _Checked()
    if isinstance(cell, Refusal):
        raise cell
    if kind == "audio":
        sound = spool()
        for chunk in cell.chunks():  # `writelines` would hold them all before it moves any to the disk.
            sound.write(chunk)
        info, is_silent = Clip(sound, f"`{cell.name}`").checked()
        return _Checked(cell.name, sound=sound, info=info, is_silent=is_silent)
    if cell.size > MAX_IMAGE_BYTES:
        raise Refusal(f"`{cell.name}` is over {MAX_IMAGE_BYTES >> 20} MB, the limit for an image.")
    content = cell.read()
    check_pixels(content, f"`{cell.name}`")
    if kind != "mask":
        return _Checked(cell.name, content, *image_properties(content, f"`{cell.name}`"))
    image, is_jpeg = open_image(content, f"`{cell.name}`"), content.startswith(JPEG_START)
    if is_jpeg and all_jpeg and is_two_tone(image):
        content = file_of(image := two_tone(image))
    levels = mask_levels(image, f"`{cell.name}`", is_jpeg=is_jpeg)
    return _Checked(cell.name, content, image.size, levels=levels, is_jpeg=is_jpeg)


class _Writer(ExitStack):
    def __init__(self, name: str, packer: Packer) -> None:
        super().__init__()
        self.warnings: list[str] = []
        self._name, self._options = name, packer.options
        self._path = packer.scratch / uuid.uuid4().hex
        self._file = self.enter_context(self._path.open("wb"))
        self._spans, self._sizes = array("q"), array("q")
        self._sources: list[str] = []
        self._file_keys, self._grey, self._is_8_bit = array("Q"), True, True

    def add(self, cell: _Checked) -> None:
        self._spans.extend(self._write(cell.content))
        self._sources.append(cell.name)
        self._sizes.extend(cell.size if cell.content else ())
        self._file_keys.append(content_key(cell.content))
        self._grey &= cell.grey
        self._is_8_bit &= cell.is_8_bit

    def column(self) -> Column:
        if not self._sizes:
            raise Refusal(f"`{self._name}` names no image that could be read.")
        width, height = (round(side) for side in np.median(np.reshape(self._sizes, (-1, 2)), axis=0))
        return self._column(
            "image", usual_shape=(1 if self._grey else 3, height, width), is_8_bit=self._is_8_bit
        )

    def _column(self, kind: ColumnType, **described: Any) -> Column:
        spans, keys = np.reshape(self._spans, (-1, 2)).copy(), np.array(self._file_keys, np.uint64)
        return Column(
            self._name, kind, spans, blob=self._blob(), sources=tuple(self._sources), keys=keys, **described
        )

    def _write(self, content: bytes) -> tuple[int, int]:
        start = self._file.tell()
        return start, start + self._file.write(content)

    def _blob(self) -> NDArray[np.uint8]:
        self._file.flush()
        return np.memmap(self._path, np.uint8, "r")


class _AudioWriter(_Writer):
    def __init__(self, name: str, packer: Packer) -> None:
        super().__init__(name, packer)
        self._info = array("q")
        self._silent: list[str] = []

    def add(self, cell: _Checked) -> None:
        start, digest = self._file.tell(), hashlib.sha256()
        if cell.sound:
            cell.sound.seek(0)
            while chunk := cell.sound.read(_MAX_SOUND_IN_MEMORY // 8):
                self._file.write(chunk)
                digest.update(chunk)
        self._spans.extend((start, self._file.tell()))
        self._sources.append(cell.name)
        self._file_keys.append(digest_key(digest.digest()))
        self._info.extend(cell.info)
        self._silent += [cell.name] if cell.is_silent else []

    def column(self) -> Column:
        if not any(self._info):
            raise Refusal(f"`{self._name}` names no sound that could be read.")
        if self._silent:
            count = counted(len(self._silent), "file")
            self.warnings.append(f"`{self._name}` has {count} of only silence: {listing(self._silent, 3)}.")
        return self._column("audio", audio_info=np.reshape(self._info, (-1, len(AudioInfo._fields))).copy())


class _MaskWriter(_Writer):
    def __init__(self, name: str, packer: Packer) -> None:
        super().__init__(name, packer)
        self._rows: dict[Levels, list[int]] = defaultdict(list)
        self._known_void = packer.known_void.get(name, ())
        self._keys: set[int] = set()
        self._jpegs: list[str] = []

    def add(self, cell: _Checked) -> None:
        if cell.content:
            self._rows[cell.levels].append(len(self._sources))
        super().add(cell)
        self._keys.update(cell.levels.keys)
        self._jpegs += [cell.name] if cell.is_jpeg else []
        self._check_classes(len(self._keys), f"With `{cell.name}`, the masks are")

    def column(self) -> Column:
        column, marks = super().column(), self._options.missing_marks(self._name)
        legend = legend_of(self._rows, marks, self._known_void, keep_labels=bool(self._options.keep_labels))
        self._check_classes(len(legend.classes), "The masks are")
        if not legend.classes:
            raise Refusal(f"`gaps` leaves no class in the masks of `{self._name}`.")
        for levels, mapping in legend.mappings.items():
            if tuple(mapping.values()) != levels.keys:
                for row in self._rows[levels]:
                    keys = np.searchsorted(levels.keys, mask_keys(image_at(column, row)))
                    classes = np.array(list(mapping.values()), np.int32)[keys]
                    column.values[row] = self._write(file_of(mask_image(classes)))
        self.warnings += self._notes(legend)
        return replace(
            column,
            type="mask",
            labels=tuple(map(mask_label, legend.classes)),
            colours=tuple(map(mask_label, legend.colours)),
            spelling=Spelling(gaps=tuple(map(mask_label, legend.void))),
            blob=self._blob(),
            usual_shape=column.usual_shape[1:],
            is_8_bit=False,
            keys=None,  # Some masks were written again.
        )

    def _check_classes(self, count: int, what: str) -> None:
        if count > CLASSES.maximum:
            advice = "Each level or colour is a class, so all masks must use the same few."
            raise Refusal(CLASSES.passed(what, advice))

    def _notes(self, legend: Legend) -> Iterator[str]:
        if self._jpegs:
            yield f"JPEG may have moved edges in the masks {listing(self._jpegs, 3)}. PNG keeps them exact."
        if legend.is_void_assumed:
            yield void_note(self._name, legend.void)
        if len(legend.classes) == 1:
            yield f"Every pixel of every mask in `{self._name}` is `{mask_label(legend.classes[0])}`."
