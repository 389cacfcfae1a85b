"""Decodes large sets of images and masks only as their rows are wanted, and carries them as bytes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Dataset, Rows
from app.learning.input_encoder import InputEncoder
from app.learning.samples import Samples
from app.learning.tasks import Target
from engine.train.examples import IGNORE_INDEX, Decoded

_VOID_BYTE = 255
_ROWS_BETWEEN_RELEASES = 256

Encode = Callable[[Samples], NDArray[Any]]


def large_columns(encoder: InputEncoder, dataset: Dataset) -> set[str]:
    """Returns the Input's columns that are too large to encode beforehand."""
    return {each.column for each in encoder.features if each.is_large(dataset[each.column])}


def decoded_input(encoder: InputEncoder, samples: Samples) -> Decoded:
    """Returns the values of `encoder.encode`. Only those that bytes cannot hold travel as float32."""
    dataset, (feature, *others) = samples.dataset, encoder.features
    shape, dtype = (len(samples), *encoder.shape), np.dtype(np.float32)
    if others or not (encoding := feature.byte_encoding(dataset[feature.column])):
        return Decoded(_reader(samples, lambda some: encoder.encode_rows(dataset, some.rows)), shape, dtype)
    read = _reader(samples, lambda some: encoding.read(some.rows))
    return Decoded(read, shape, dtype, encoding.lookup, encoding.run)


def decoded_masks(target: Target, samples: Samples) -> Decoded:
    """Returns the values of `target.encode`, carried as bytes where the classes are few enough."""
    (classes, *size), dtype = target.shape, np.dtype(np.int64)
    if classes > _VOID_BYTE:
        return Decoded(_reader(samples, target.encode), (len(samples), *size), dtype)

    def as_bytes(some: Samples) -> NDArray[np.uint8]:
        masks = target.encode(some)
        return np.where(masks == IGNORE_INDEX, _VOID_BYTE, masks).astype(np.uint8)

    lookup = np.array([[*range(_VOID_BYTE), IGNORE_INDEX]], dtype)
    return Decoded(_reader(samples, as_bytes), (len(samples), *size), dtype, lookup)


def _reader(samples: Samples, encode: Encode) -> Callable[[Rows], NDArray[Any]]:
    def read(rows: Rows) -> NDArray[Any]:
        if (rows % _ROWS_BETWEEN_RELEASES == 0).any():
            samples.dataset.release_pages()
        return encode(samples[rows])

    return read
