"""Keeps named arrays in a folder, written in chunks and read as maps, so that none is held in memory."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from app.common.disk import sync
from app.errors import Conflict
from app.learning.tasks.base import Array

_MANIFEST = "arrays.json"


class ArrayWriter:
    """Writes arrays into a folder. Their names become file names, so they are never a user's."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._forms: dict[str, tuple[str, tuple[int, ...]]] = {}

    def append(self, arrays: Mapping[str, Array]) -> None:
        """Appends to each named array along its first axis."""
        for name, array in arrays.items():
            dtype, _ = self._forms.setdefault(name, (array.dtype.str, array.shape[1:]))
            with (self._folder / name).open("ab") as file:
                file.write(np.ascontiguousarray(array, dtype).tobytes())

    def finish(self, *, durable: bool = True) -> dict[str, Array]:
        (self._folder / _MANIFEST).write_text(json.dumps(self._forms), encoding="ascii")
        if durable:
            sync(*self._folder.iterdir())
        return load_arrays(self._folder)


def load_arrays(folder: Path) -> dict[str, Array]:
    try:
        return {
            name: np.memmap(folder / name, dtype, "r").view(np.ndarray).reshape(-1, *shape)
            for name, (dtype, shape) in json.loads((folder / _MANIFEST).read_bytes()).items()
        }
    except (OSError, ValueError) as error:
        raise Conflict(f"The evaluation's files cannot be read ({error}). Evaluate again.") from error
