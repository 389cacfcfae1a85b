"""The element types that every backend supports."""

from typing import Any

import numpy as np
import numpy.typing as npt

DType = np.dtype[Any]
Array = npt.NDArray[Any]
Shape = tuple[int, ...]

FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")
INT32, INT64, UINT8, BOOL = np.dtype("int32"), np.dtype("int64"), np.dtype("uint8"), np.dtype("bool")
SUPPORTED: dict[str, DType] = {dtype.name: dtype for dtype in (FLOAT32, FLOAT64, INT32, INT64, UINT8, BOOL)}


def as_dtype(dtype: npt.DTypeLike) -> DType:
    if isinstance(dtype, np.dtype) and dtype in SUPPORTED.values():
        return dtype  # asking a dtype for its name is slow
    name = dtype if isinstance(dtype, str) or dtype is None else np.dtype(dtype).name
    if name not in SUPPORTED:
        raise TypeError(f"There is no dtype {name!r}. Choose from {', '.join(SUPPORTED)}.")
    return SUPPORTED[name]


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f"
