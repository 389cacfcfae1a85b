"""Uploaded files to a dataset: what kind each is, and which split it belongs to."""

import gzip
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from app.data.arrays import IDX_START, array_column, idx_column, read_idx, stack
from app.data.dataset import SPLITS, Column, Dataset
from app.data.spelling import clean
from app.data.tables import TableOptions, read_tables
from app.data.uploads import Upload
from app.errors import Refusal, listing
from engine.errors import EngineError
from engine.formats import NpzFile

MOST_UNPACKED_BYTES = 8 << 30

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
}
_WORD = "|".join(_SPLIT_WORDS)
_SPLIT_IN_FILE_NAME = re.compile(rf"(?<![a-z])({_WORD})(?![a-z])")
_SPLIT_IN_ARRAY_NAME = re.compile(rf"(?<=.)[_-]({_WORD})$|^({_WORD})[_-](?=.)", re.IGNORECASE)

_UNREAD_FORMATS = {
    b"\x93NUMPY": "a single NumPy array; save your arrays together with numpy.savez",
    b"PAR1": "a Parquet file; save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel file; save it as CSV",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"%PDF": "a PDF",
    b"\x80\x04": "a Python pickle, which is never loaded",
    b"\x80\x05": "a Python pickle, which is never loaded",
    **dict.fromkeys((b'{"', b"{\n", b"{\r", b"[{", b"[\n", b"[\r"), "JSON; save it as CSV"),
    **dict.fromkeys((b"<!", b"<?xml", b"<html"), "a web page or XML; save the table as CSV"),
}


class _Array(NamedTuple):
    source: str
    split: str | None
    column: str
    values: NDArray[Any]


def read_files(uploads: Sequence[Upload]) -> Dataset:
    files = [_unpacked(upload) for upload in uploads]
    readers = {_reader_for(file) for file in files}
    if len(readers) > 1:
        raise Refusal(
            f"{listing(file.name for file in files)} are not of one kind. "
            "A dataset is made of CSV files, NPZ files or IDX files."
        )
    return readers.pop()(files)


def _start(file: Upload) -> bytes:
    with file.path.open("rb") as stream:
        return stream.read(16)


def _unpacked(file: Upload) -> Upload:
    if not _start(file).startswith(b"\x1f\x8b"):
        return file
    path = file.path.with_suffix(".unpacked")
    try:
        with gzip.open(file.path) as packed, path.open("wb") as unpacked:
            while piece := packed.read(1 << 20):
                unpacked.write(piece)
                if unpacked.tell() > MOST_UNPACKED_BYTES:
                    raise Refusal(f"`{file.name}` unpacks to over {MOST_UNPACKED_BYTES >> 30} GB, the limit.")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Refusal(f"`{file.name}` is a damaged or unfinished gzip file ({error}).") from error
    return Upload(file.name, path)


def _reader_for(file: Upload) -> Callable[[Sequence[Upload]], Dataset]:
    start = _start(file)
    if IDX_START.match(start):
        return _read_idx_files
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _read_npz_files
    for signature, what in _UNREAD_FORMATS.items():
        if start.startswith(signature):
            raise Refusal(f"`{file.name}` is {what}. Datasets are read from CSV, NPZ and IDX files.")
    return _read_csv_files


def _split_of(file: Upload) -> str | None:
    words = _SPLIT_IN_FILE_NAME.findall(file.name.lower())
    return _SPLIT_WORDS[words[-1]] if words else None


def _read_csv_files(files: Sequence[Upload]) -> Dataset:
    if len(files) == 1:
        return read_tables({None: files[0]}, TableOptions(), files[0].path.parent)
    by_split = {_split_of(file): file for file in files}
    if None in by_split or len(by_split) < len(files):
        raise Refusal(
            f"Each table makes one split, but {listing(file.name for file in files)} do not say which. "
            "Put `train`, `validation` or `test` in each file's name."
        )
    return read_tables(by_split, TableOptions(), files[0].path.parent)


def _read_idx_files(files: Sequence[Upload]) -> Dataset:
    arrays = []
    for file in files:
        values = read_idx(*file)
        arrays.append(_Array(file.name, _split_of(file), "label" if values.ndim == 1 else "image", values))
    if missing := {"image", "label"} - {array.column for array in arrays}:
        raise Refusal(f"The IDX file of {missing.pop()}s is missing. Upload images and labels together.")
    if len(arrays) == 2:  # A lone pair is simply the data, whatever it is called.
        arrays = [array._replace(split=None) for array in arrays]
    return _assemble(sorted(arrays, key=lambda array: array.column), idx_column)


def _read_npz_files(files: Sequence[Upload]) -> Dataset:
    arrays = [array for file in files for array in _npz_arrays(file, _split_of(file) if files[1:] else None)]
    return _assemble(arrays, array_column)


def _npz_arrays(file: Upload, file_split: str | None) -> Iterator[_Array]:
    try:
        archive = NpzFile(file.path)
        if not archive.shapes:
            raise Refusal(f"`{file.name}` holds no arrays.")
        for name in archive.shapes:
            match = _SPLIT_IN_ARRAY_NAME.search(name)
            split = _SPLIT_WORDS[(match[1] or match[2]).lower()] if match else file_split
            yield _Array(name, split, clean(_SPLIT_IN_ARRAY_NAME.sub("", name, 1)), archive.read(name))
    except EngineError as error:
        raise Refusal(f"`{file.name}` cannot be read. {error}") from error


def _assemble(arrays: Sequence[_Array], to_column: Callable[[str, NDArray[Any]], Column]) -> Dataset:
    by_split = _group(arrays)
    names = dict.fromkeys(array.column for array in arrays)
    for split, group in by_split.items():
        _check_split(split, group, names)
    columns = [
        to_column(name, stack(name, {split: group[name].values for split, group in by_split.items()}))
        for name in names
    ]
    sizes = {split: len(next(iter(group.values())).values) for split, group in by_split.items() if split}
    return Dataset(columns, sizes)


def _group(arrays: Sequence[_Array]) -> dict[str, dict[str, _Array]]:
    """Arrays by split ("" where there are none), then by column."""
    if 0 < len(loose := [array.source for array in arrays if array.split is None]) < len(arrays):
        raise Refusal(
            f"{listing(loose)} belongs to no split, but the rest do. Put `train`, `validation` or `test` in "
            "its name, or leave it out."
        )
    groups: dict[str, dict[str, _Array]] = defaultdict(dict)
    for array in arrays:
        if (other := groups[array.split or ""].setdefault(array.column, array)) is not array:
            raise Refusal(
                f"`{other.source}` and `{array.source}` both give `{array.column}`. "
                "Tell them apart with `train`, `validation` or `test` in their names."
            )
    return {split: groups[split] for split in ("", *SPLITS) if split in groups}


def _check_split(split: str, group: dict[str, _Array], names: Iterable[str]) -> None:
    if missing := [name for name in names if name not in group]:
        raise Refusal(f"The {split} split has no {listing(missing)}. Every split needs the same columns.")
    first = next(iter(group.values()))
    for array in group.values():
        if array.values.ndim == 0 or len(array.values) == 0:
            raise Refusal(f"`{array.source}` has no rows. Leave it out.")
        if len(array.values) != len(first.values):
            raise Refusal(
                f"`{first.source}` has {len(first.values):,} rows, but `{array.source}` has "
                f"{len(array.values):,}. They must match row for row."
            )
