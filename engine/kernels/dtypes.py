"""Defines the element types that every backend supports."""

from typing import Any, Literal

import numpy as np
import numpy.typing as npt

DType = np.dtype[Any]
Array = npt.NDArray[Any]
Shape = tuple[int, ...]

FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")
INT32, INT64, UINT8, BOOL = np.dtype("int32"), np.dtype("int64"), np.dtype("uint8"), np.dtype("bool")
SUPPORTED: dict[str, DType] = {dtype.name: dtype for dtype in (FLOAT32, FLOAT64, INT32, INT64, UINT8, BOOL)}
BFLOAT16 = np.dtype("uint16")  # the upper half of a float32; only a plan has it, for a library's operands

Precision = Literal["fp32", "tf32", "bf16"]  # of the factors of large products; sums are always float32


def as_dtype(dtype: npt.DTypeLike) -> DType:
    if isinstance(dtype, np.dtype) and dtype in SUPPORTED.values():
        return dtype  # asking a dtype for its name is slow
    name = dtype if isinstance(dtype, str) or dtype is None else np.dtype(dtype).name
    if name not in SUPPORTED:
        raise TypeError(f"There is no dtype {name!r}. Choose from {', '.join(SUPPORTED)}.")
    return SUPPORTED[name]


def narrowed(values: Array) -> Array:
    """Rounds values to the nearest bfloat16, and of two to the even one."""
    bits = values.view(np.uint32)
    return np.where(np.isnan(values), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(BFLOAT16)


def as_tf32(values: Array) -> Array:
    """Rounds values to the ten bits of fraction that tensor cores keep."""
    return np.asarray((values.view(np.uint32) + 0x1000) & 0xFFFFE000).view(FLOAT32)


def widened(values: Array) -> Array:
    """Returns bfloat16 values as float32, and any others as they are."""
    return np.asarray(values.astype(np.uint32) << 16).view(FLOAT32) if values.dtype == BFLOAT16 else values


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f"
