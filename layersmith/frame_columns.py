"""Turns a DataFrame's column into booleans, numbers, times or strings, which Parquet holds as they are."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

_STRING = pd.StringDtype("python")
_LABEL_SEPARATOR = ";"


def storable(name: str, column: pd.Series) -> Any:
    """Returns a column as a pandas array that DuckDB reads without guessing."""
    try:
        return _converted(column).array
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"The column `{name}` cannot be sent: {error}") from error


def is_zoned(column: pd.Series) -> bool:
    """Returns whether a column holds times with a zone, which arrive in ISO 8601."""
    if column.dtype.kind == "M":
        return getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "tz", None) is not None
    is_times = column.dtype == object and infer_dtype(column) == "datetime"
    return is_times and any(each.tzinfo for each in column.dropna())


def _converted(column: pd.Series) -> pd.Series:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        classes = _converted(pd.Series(dtype.categories)).array
        return pd.Series(classes.take(column.cat.codes.to_numpy(), allow_fill=True))
    if isinstance(dtype, pd.SparseDtype):
        return _converted(column.sparse.to_dense())
    if isinstance(dtype, pd.PeriodDtype):
        return _converted(column.dt.start_time)
    if isinstance(dtype, pd.StringDtype):
        return _strings(column)
    convert = _BY_KIND.get(dtype.kind)
    return convert(column) if convert else _objects(column.astype(object))


def _floats(column: pd.Series) -> pd.Series:
    return pd.Series(column.to_numpy(np.float64, na_value=np.nan))


def _seconds(column: pd.Series) -> pd.Series:
    return _floats(pd.to_timedelta(column).dt.total_seconds())


def _times(column: pd.Series) -> pd.Series:
    """Returns times by their own clocks. Parquet has no zones, so those with one are written out."""
    if not is_zoned(column):
        return column.astype("datetime64[us]")
    if column.dtype == object:
        return _strings(column.map(lambda time: time.isoformat(), na_action="ignore"))
    local = _times(column.dt.tz_localize(None))
    minutes = (local - _times(column.dt.tz_convert("UTC").dt.tz_localize(None))).dt.total_seconds() // 60
    offsets = {
        x: f"{'-' if x < 0 else '+'}{abs(x) // 60:02.0f}:{abs(x) % 60:02.0f}"
        for x in minutes.dropna().unique()
    }
    clocks = np.datetime_as_string(local.to_numpy()).astype(object)
    return (clocks + minutes.map(offsets).fillna("").astype(object)).astype(_STRING).mask(column.isna())


def _strings(column: pd.Series) -> pd.Series:
    strings = column if getattr(column.dtype, "storage", None) == "python" else column.astype(_STRING)
    # DuckDB would fail on half of a surrogate pair without naming the column.
    "".join(filter(str.__instancecheck__, np.asarray(strings.array).tolist())).encode()
    return strings


def _integers(column: pd.Series) -> pd.Series:
    try:
        return column.astype("Int64")
    except (OverflowError, TypeError):
        return _strings(column)  # No type has room for them, so they can only be codes.


def _objects(column: pd.Series) -> pd.Series:
    column = column.where(column.notna(), None)
    convert = _BY_CONTENT.get(infer_dtype(column))
    return convert(column) if convert else _strings(column.map(_as_string, na_action="ignore"))


def _as_string(cell: Any) -> str:
    """Returns a cell of a mixed column as a string. A list of labels is written as multilabel reads it."""
    if not isinstance(cell, list | tuple | set | frozenset | np.ndarray):
        if isinstance(cell, bytes | complex) or not pd.api.types.is_scalar(cell):
            raise TypeError(
                f"it holds a value of type {type(cell).__name__}. Convert it to numbers, strings or times, "
                "or drop it."
            )
        return str(cell)
    if not all(isinstance(label, str | int | np.integer) for label in cell):
        raise TypeError("it holds lists of other things than labels. Give each value a column of its own.")
    labels = sorted(map(str, cell)) if isinstance(cell, set | frozenset) else list(map(str, cell))
    if wrong := [label for label in labels if _LABEL_SEPARATOR in label]:
        raise ValueError(f"its label `{wrong[0]}` has `{_LABEL_SEPARATOR}`, which separates labels.")
    return _LABEL_SEPARATOR.join(labels)


_BY_KIND: dict[str, Callable[[pd.Series], pd.Series]] = {
    "b": lambda column: column.astype("boolean"),
    "i": _integers,
    "u": lambda column: column.astype("UInt64"),
    "f": _floats,
    "m": _seconds,
    "M": _times,
}
_BY_CONTENT: dict[str, Callable[[pd.Series], pd.Series]] = {
    **dict.fromkeys(("floating", "mixed-integer-float", "decimal", "empty"), _floats),
    **dict.fromkeys(("date", "datetime", "datetime64"), _times),
    **dict.fromkeys(("timedelta", "timedelta64"), _seconds),
    "boolean": _BY_KIND["b"],
    "integer": _integers,
    "period": lambda column: _converted(pd.Series(pd.PeriodIndex(column))),
    "string": _strings,
}
