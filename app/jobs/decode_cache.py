"""Keeps decoded rows in a job's scratch folder, so that later epochs need not decode them again."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.common.disk import mapped_array
from app.data.dataset import Rows
from engine.train.examples import Decoded, Examples
from engine.train.streaming import row_bytes

MAX_CACHE_BYTES = 1500 * 10**6  # for a whole job: its training, its validation and all its replicas


def with_decode_cache(examples: Examples, scratch: Path, share: float) -> Examples:
    """Returns the same examples, which keep as many decoded rows as fit this share of the job's cache."""
    if not examples.is_decoded:
        return examples
    count = min(len(examples.row_numbers()), int(MAX_CACHE_BYTES * share) // row_bytes(examples))
    decoded = {each.read: each for each in examples.columns if isinstance(each, Decoded)}
    caches = {read: _DecodeCache(each, count, scratch) for read, each in decoded.items() if count}

    def cached(values: Any) -> Any:
        return replace(values, read=caches[values.read]) if caches and isinstance(values, Decoded) else values

    inputs = {name: cached(values) for name, values in examples.inputs.items()}
    targets = {name: cached(values) for name, values in examples.targets.items()}
    return replace(examples, inputs=inputs, targets=targets)


class _DecodeCache:
    """Keeps the first `count` rows. Every epoch reads each row once, so no other choice would do better."""

    def __init__(self, values: Decoded, count: int, scratch: Path) -> None:
        self._read, self._is_kept = values.read, np.zeros(len(values), bool)
        self._kept = mapped_array((count, math.prod(values.shape[1:])), values.stored_dtype, scratch)

    def __call__(self, rows: Rows) -> NDArray[Any]:
        stored, is_kept = np.empty((len(rows), self._kept.shape[1]), self._kept.dtype), self._is_kept[rows]
        stored[is_kept] = self._kept[rows[is_kept]]
        if not is_kept.all():
            stored[~is_kept] = self._read(rows[~is_kept]).reshape(-1, stored.shape[1])
            # Two threads may write one row at once, but they write the same bytes.
            fits = ~is_kept & (rows < len(self._kept))
            self._kept[rows[fits]] = stored[fits]
            self._is_kept[rows[fits]] = True
        return stored
