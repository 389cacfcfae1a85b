"""Validates what a client sends: types are exact, and no key is ever ignored."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_core import from_json

from app.errors import Refusal
from app.limits import JSON_DEPTH
from engine.errors import suggest

MAX_ID = 2**63 - 1
Id = Annotated[int, Field(ge=0, le=MAX_ID)]
Threshold = Annotated[
    float | None,
    Field(
        ge=0,
        le=1,
        description="The least probability at which the positive class, a label or a box is given.",
    ),
]

_CHUNK_BYTES = 1 << 18
_STEPS = bytes.maketrans(b'[{]}"', b"\x01\x01\xff\xff\x00")  # 1, -1, and 0 for a quote
_UNMARKED = bytes(set(range(256)) - set(b'[{]}"'))


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = cls.model_fields
        for key in given if isinstance(given, Mapping) else ():
            if key not in known:
                raise ValueError(f"`{key}` is not a known key. {suggest(key, known)}")
        return given


def parse_json(text: bytes) -> Any:
    """Parses JSON. NaN, infinity (1e999 is one) and half a surrogate pair raise ValueError."""
    if _nests_past(text, JSON_DEPTH.maximum):
        raise Refusal(JSON_DEPTH.passed("This JSON nests"))
    value = from_json(text, allow_inf_nan=False)
    try:
        json.dumps(value, allow_nan=False)
    except ValueError:
        raise ValueError("a number is too large") from None
    return value


def _nests_past(text: bytes, maximum: int) -> bool:
    """Returns whether JSON nests too deeply, judging by its brackets before any value is built."""
    if text.count(b"[") + text.count(b"{") <= maximum:
        return False
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    depth, quotes = 0, 0
    for start in range(0, len(unescaped), _CHUNK_BYTES):
        steps = np.frombuffer(unescaped[start : start + _CHUNK_BYTES].translate(_STEPS, _UNMARKED), np.int8)
        counts = quotes + np.cumsum(steps == 0)
        depths = depth + np.cumsum(np.where(counts & 1, 0, steps))
        if len(steps):
            if depths.max() > maximum:
                return True
            depth, quotes = depths[-1], counts[-1]
    return False
