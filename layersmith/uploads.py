"""Turns the data that a program holds into files to upload."""

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from layersmith.values import as_pandas, is_frame, is_path, plain


class Upload(NamedTuple):
    files: list[Path]
    types: dict[str, str]
    """Has the import option that keeps the columns' types, where the files alone do not tell them."""


@contextmanager
def upload_of(data: Any) -> Iterator[Upload]:
    """Yields the files of a DataFrame, a dict of them by split, paths, folders, rows or arrays."""
    with TemporaryDirectory(prefix="layersmith-") as scratch:
        yield _written(as_pandas(data), Path(scratch))


def are_paths(data: Any) -> bool:
    return is_path(data) or (isinstance(data, list | tuple) and bool(data) and all(map(is_path, data)))


def are_rows(data: Any) -> bool:
    return isinstance(data, list | tuple) and all(isinstance(each, Mapping) for each in data)


def _written(data: Any, scratch: Path) -> Upload:
    if are_paths(data):
        paths = [data] if is_path(data) else data
        return Upload(
            [_as_file(Path(each).expanduser(), scratch / str(at)) for at, each in enumerate(paths)], {}
        )
    if is_frame(data):
        return _frames({"table": data}, scratch)
    if isinstance(data, Mapping):
        data = {name: as_pandas(each) for name, each in data.items()}
    if isinstance(data, Mapping) and data and all(map(is_frame, data.values())):
        if unknown := data.keys() - {"train", "validation", "test"}:
            raise ValueError(
                f"The splits are `train`, `validation` and `test`, but one is `{unknown.pop()}`."
            )
        return _frames(data, scratch)
    if are_rows(data):
        (path := scratch / "rows.json").write_text(json.dumps(plain(data)), "ascii")
        return Upload([path], {})
    from layersmith.arrays import columns_of, write_arrays

    path = scratch / "arrays.npz"
    return Upload([path], write_arrays(data if isinstance(data, Mapping) else columns_of(data, "x"), path))


def _frames(frames: Mapping[str, Any], scratch: Path) -> Upload:
    from layersmith.frames import column_types, write_frame

    upload = Upload([], {})
    for name, frame in frames.items():
        upload.files.extend(write_frame(frame, scratch / f"{name}.parquet"))
        upload.types.update(column_types(frame))
    return upload


def _as_file(path: Path, scratch: Path) -> Path:
    """Returns a file as it is, and a folder as a zip without its hidden files."""
    if path.is_file():
        return path
    if not path.is_dir():
        raise FileNotFoundError(f"There is no file or folder `{path}`.")
    scratch.mkdir()
    packed = scratch / f"{path.resolve().name}.zip"
    with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
        for parent, folders, names in os.walk(path, onerror=_fail, followlinks=True):
            folders[:] = _visible(folders)
            for name in _visible(names):
                archive.write(file := Path(parent, name), file.relative_to(path))
    return packed


def _visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))


def _fail(error: OSError) -> None:
    """Raises what `os.walk` would pass over, which could leave out a whole class."""
    raise error
