"""Names the columns of NumPy arrays, and writes them as a file that the server imports."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from layersmith.values import plain

Columns = dict[str, NDArray[Any]]

_CHANNELS = (1, 3, 4)


def columns_of(values: Any, stem: str) -> Columns:
    """Returns a matrix as the columns `x0`, `x1` and so on, and any other array as the one column `x`."""
    array = as_array(values)
    if array.ndim != 2:
        return {stem: array}
    return {f"{stem}{index}": column for index, column in enumerate(array.T)}


def as_array(values: Any) -> NDArray[Any]:
    array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
    if not array.ndim:
        raise TypeError(
            f"Data must be a DataFrame, a path, a list of rows or arrays, not a {type(values).__name__}."
        )
    return array


def as_labels(values: Any) -> NDArray[Any]:
    """Returns a target's values with booleans as words, which the server would read as 0 and 1."""
    array = as_array(values)
    return np.where(array, "true", "false") if array.dtype == bool and array.ndim == 1 else array


def as_images(data: Any) -> Any:
    """Returns arrays of bytes, with any channels last, as a list of images. Other data stays as it is."""
    from PIL import Image

    if isinstance(data, np.ndarray) and data.dtype == np.uint8:
        data = [data] if data.ndim == 2 or (data.ndim == 3 and data.shape[2] in _CHANNELS) else list(data)
    if isinstance(data, list | tuple) and all(
        isinstance(each, np.ndarray) and _are_images(each[None]) for each in data
    ):
        return [Image.fromarray(each[..., 0] if each.shape[2:] == (1,) else each) for each in data]
    return data


def write_arrays(columns: Mapping[str, Any], path: Path) -> dict[str, str]:
    """Writes an NPZ file, and returns the `types` to import it with: bytes shaped like images are images."""
    arrays = {str(name): _without_objects(as_array(values)) for name, values in columns.items()}
    # `np.savez` takes the names as keywords, so a column could not be called `file`.
    with ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return {name: "image" for name, array in arrays.items() if _are_images(array)}


def _are_images(array: NDArray[Any]) -> bool:
    return array.dtype == np.uint8 and (array.ndim == 3 or (array.ndim == 4 and array.shape[3] in _CHANNELS))


def _without_objects(array: NDArray[Any]) -> NDArray[Any]:
    """Returns an array of objects as numbers, or else as texts, since the server takes no pickle."""
    if array.dtype.kind not in "OT":
        return array
    cells: Sequence[Any] = plain(array.tolist())
    if any(isinstance(cell, str) for cell in cells):
        return np.array(["" if cell is None else str(cell) for cell in cells])
    return np.array(cells, float if None in cells else None)
