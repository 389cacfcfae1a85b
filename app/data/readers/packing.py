"""Checking picture files, and writing them as they came into one file for each column."""

import uuid
from array import array
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from app.data.dataset import Column, ColumnType
from app.data.pictures import JPEG_START, mask_label, measure
from app.data.pixel_limit import check_pixels
from app.data.readers.entries import Entry
from app.data.readers.masks import mask_classes
from app.data.readers.naming import counted
from app.data.uploads import ReportProgress
from app.errors import Refusal, listing
from app.limits import CLASSES

MOST_PICTURE_BYTES = 512 << 20

_MOST_FAULTS = 5

Cell = Entry | Refusal | None
"""A file, why there is none where there should be, or a gap."""


class Packed(NamedTuple):
    columns: list[Column]
    kept: list[int]
    """Which of the given rows they hold."""
    warnings: list[str]


class _Checked(NamedTuple):
    name: str = ""
    content: bytes = b""
    size: tuple[int, int] = (0, 0)
    grey: bool = True
    classes: Iterable[int] = ()


class Packer(NamedTuple):
    scratch: Path
    skip_broken: bool
    progress: ReportProgress

    def pack(self, types: Mapping[str, ColumnType], rows: Sequence[Sequence[Cell]]) -> Packed:
        """Each row has a cell for each of the `types`, which are image or mask."""
        kept: list[int] = []
        faults: list[str] = []
        with ExitStack() as opened:
            writers = [opened.enter_context(_Writer(*each, self.scratch)) for each in types.items()]
            for index, row in enumerate(rows):
                self.progress(index / len(rows))
                try:
                    cells = _checked_row(row, list(types.values()))
                except Refusal as fault:
                    faults.append(str(fault))
                    if len(faults) > _MOST_FAULTS and not self.skip_broken:
                        break
                    continue
                kept.append(index)
                for writer, cell in zip(writers, cells, strict=True):
                    writer.add(cell)
        warnings = self._judge(faults, bool(kept))
        warnings += [warning for writer in writers for warning in writer.warnings()]
        return Packed([writer.column() for writer in writers], kept, warnings)

    def _judge(self, faults: list[str], any_kept: bool) -> list[str]:
        shown = " ".join(faults[:_MOST_FAULTS]) + (" There are more." if faults[_MOST_FAULTS:] else "")
        if faults and not self.skip_broken:
            raise Refusal(f"{shown} To go on without what is broken, set `skip_broken`.")
        if not any_kept:
            raise Refusal(f"No picture could be read. {shown}")
        return [f"Left out {counted(len(faults), 'row')} with a broken picture. {shown}"] if faults else []


def _checked_row(row: Sequence[Cell], types: Sequence[ColumnType]) -> list[_Checked]:
    cells = [_checked(cell, kind) for cell, kind in zip(row, types, strict=True)]
    images = [cell for cell, kind in zip(cells, types, strict=True) if kind == "image" and cell.content]
    for mask in (cell for cell, kind in zip(cells, types, strict=True) if kind == "mask" and cell.content):
        if images and all(image.size != mask.size for image in images):
            sizes = ["{}×{}".format(*each.size) for each in (mask, images[0])]
            raise Refusal(
                f"The mask `{mask.name}` is {sizes[0]} pixels, "
                f"but its picture `{images[0].name}` is {sizes[1]}."
            )
    return cells


def _checked(cell: Cell, kind: ColumnType) -> _Checked:
    if cell is None:
        return _Checked()
    if isinstance(cell, Refusal):
        raise cell
    if cell.size > MOST_PICTURE_BYTES:
        raise Refusal(f"`{cell.name}` is over {MOST_PICTURE_BYTES >> 20} MB, the limit for a picture.")
    content = cell.read()
    check_pixels(content, f"`{cell.name}`")
    if kind == "mask":
        size, classes = mask_classes(content, f"`{cell.name}`")
        return _Checked(cell.name, content, size, classes=classes)
    return _Checked(cell.name, content, *measure(content, f"`{cell.name}`"))


class _Writer(ExitStack):
    def __init__(self, name: str, kind: ColumnType, scratch: Path) -> None:
        super().__init__()
        self._name, self._type = name, kind
        self._path = scratch / uuid.uuid4().hex
        self._file = self.enter_context(self._path.open("wb"))
        self._stops, self._sizes = array("q", [0]), array("q")
        self._sources: list[str] = []
        self._jpegs: list[str] = []
        self._classes: set[int] = set()
        self._grey = True

    def add(self, cell: _Checked) -> None:
        self._stops.append(self._stops[-1] + self._file.write(cell.content))
        self._sources.append(cell.name)
        self._sizes.extend(cell.size if cell.content else ())
        self._grey &= cell.grey
        self._classes.update(cell.classes)
        if self._type == "mask" and cell.content.startswith(JPEG_START):
            self._jpegs.append(cell.name)
        if len(self._classes) > CLASSES.most:
            raise Refusal(
                CLASSES.passed(
                    f"With `{cell.name}`, the masks are",
                    "Each level or colour is a class, so all masks must use the same few.",
                )
            )

    def warnings(self) -> Iterable[str]:
        if self._jpegs:
            yield f"JPEG may have moved edges in the masks {listing(self._jpegs, 3)}. PNG keeps them exact."
        if len(self._classes) == 1:
            yield f"Every pixel of every mask in `{self._name}` is `{mask_label(min(self._classes))}`."

    def column(self) -> Column:
        if not self._sizes:
            raise Refusal(f"`{self._name}` names no picture that could be read.")
        stops = np.array(self._stops)
        width, height = (round(side) for side in np.median(np.reshape(self._sizes, (-1, 2)), axis=0))
        return Column(
            self._name,
            self._type,
            np.stack([stops[:-1], stops[1:]], axis=1),
            labels=tuple(map(mask_label, sorted(self._classes))),
            blob=np.memmap(self._path, np.uint8, "r"),
            usual_shape=(height, width) if self._type == "mask" else (1 if self._grey else 3, height, width),
            sources=tuple(self._sources),
        )
