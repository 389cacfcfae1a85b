"""Packs the images and sounds that a DataFrame's cells hold into a zip, and names them for its table."""

import mimetypes
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

from layersmith.values import file_content, is_a, is_on_disk

_SOUND_STARTS = {b"RIFF": ".wav", b"fLaC": ".flac", b"OggS": ".ogg", b"ID3": ".mp3", b"FORM": ".aiff"}


def holds_files(column: pd.Series) -> bool:
    """Returns whether a column's first value is a `Path`, a PIL image or a file's bytes."""
    if column.dtype != object:
        return False
    first = first_value(column)
    return isinstance(first, bytes | os.PathLike) or is_a(first, "PIL.Image", "Image")


def names_media(column: pd.Series) -> bool:
    """Returns whether a column's first value is a string that is the path of an image or a sound."""
    first = first_value(column) if column.dtype.kind == "O" else None
    kind = mimetypes.guess_type(first)[0] if isinstance(first, str) and is_on_disk(first) else None
    return (kind or "").startswith(("image/", "audio/"))


def first_value(column: pd.Series) -> Any:
    return next((cell for cell in column if not _is_missing(cell)), None)


def pack_files(columns: Mapping[str, pd.Series], path: Path) -> dict[str, pd.Series]:
    """Writes the cells' files into a zip, and returns the columns with their names there."""
    named = {}
    with ZipFile(path, "w") as archive:
        for place, (name, column) in enumerate(columns.items()):
            names: list[str | None] = [None] * len(column)
            for row, cell in enumerate(column):
                if not _is_missing(cell):
                    content, suffix = _file(name, cell)
                    # Equal stems would be taken for an image and its mask.
                    names[row] = file = f"{path.stem}-{place * len(column) + row + 1}{suffix}"
                    archive.writestr(file, content)
            named[name] = pd.Series(names, dtype=object)
    return named


def _file(column: str, cell: Any) -> tuple[bytes, str]:
    """Returns a cell's content, and a suffix that tells an image from a sound."""
    cell = Path(cell).expanduser() if isinstance(cell, str | os.PathLike) else cell
    try:
        content = file_content(cell)
    except TypeError as error:
        raise ValueError(f"The column `{column}` holds files, but also a {type(cell).__name__}.") from error
    if isinstance(cell, Path) and cell.suffix:
        return content, cell.suffix
    sounds = (suffix for start, suffix in _SOUND_STARTS.items() if content.startswith(start))
    return content, ".webp" if content[8:12] == b"WEBP" else next(sounds, ".png")


def _is_missing(cell: Any) -> bool:
    return pd.isna(cell) is True
