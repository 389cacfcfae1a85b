"""Turns Python's, NumPy's and pandas' values into JSON, and tells what kind of data is in hand.

None of those libraries is imported here: a program that holds one of their values has done so already.
"""

import base64
import io
import math
import os
import sys
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any


def is_a(value: object, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def is_frame(value: object) -> bool:
    return is_a(value, "pandas", "DataFrame")


def as_pandas(value: Any) -> Any:
    """Returns another library's table or column, such as one of Polars, as pandas has it."""
    return value.to_pandas() if hasattr(type(value), "to_pandas") else value


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def is_on_disk(text: str) -> bool:
    """Returns whether a string is the path of something, and not a text."""
    try:
        return bool(text) and Path(text).expanduser().exists()
    except (OSError, RuntimeError):  # It is too long for a path, or begins with a tilde and no user's name.
        return False


def column_name(label: Any) -> str:
    """Returns the name under which a column arrives. The levels of a label are joined by spaces."""
    text = " ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    return " ".join(unicodedata.normalize("NFC", text).split())


def taken(arguments: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """Removes from a call's arguments those that have these keys, and returns them."""
    return {key: arguments.pop(key) for key in keys if key in arguments}


def plain(value: Any) -> Any:
    """Returns a value as JSON takes it. Every kind of missing value is None, and a file is base64."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal):
        if math.isinf(value):
            raise ValueError("An infinite number cannot be sent. Use None for a missing value.")
        return None if math.isnan(value) else float(value)
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(each) for each in value]
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if is_a(value, "numpy", "datetime64"):
        return plain(value.astype("datetime64[us]").item())
    if is_a(value, "numpy", "ndarray") and value.dtype.kind == "M":  # `tolist` gives nanoseconds as integers.
        return [plain(each) for each in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return {"base64": base64.b64encode(file_content(value)).decode()}


def file_content(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, os.PathLike):
        return Path(value).read_bytes()
    if is_a(value, "PIL.Image", "Image"):
        from PIL.ImageOps import exif_transpose

        upright, file = exif_transpose(value), io.BytesIO()
        upright.save(file, "TIFF" if upright.mode in ("CMYK", "F", "I") else "PNG", compress_level=1)
        return file.getvalue()
    raise TypeError(f"A value of type {type(value).__name__} cannot be sent to the server.")
