"""Defines what a name in the file stands for: a constant, or a tensor that layers compute for each row."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.formats.onnx_import.errors import DIFFERS_BY_ROW, MIXES_ROWS, Unsupported, require
from engine.formats.onnx_import.steps import Link, check_size, compact, constant, layer
from engine.formats.onnx_import.views import permute, reshape
from engine.kernels.dtypes import FLOAT32, Array, DType, Shape

MAX_WHOLE_NUMBER = 2**62  # beyond it, float32 may round past the end of int64
MIN_MASK_MAGNITUDE = 1e4  # no learnt value is this large


@dataclass(frozen=True)
class Known:
    array: Array
    source: str = ""  # the stored tensor that it was made from

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def dtype(self) -> DType:
        return self.array.dtype

    @property
    def file_dtype(self) -> DType:
        return self.dtype

    @property
    def is_boolean(self) -> bool:
        return self.dtype.kind == "b"

    @property
    def number(self) -> float | None:
        """Returns the constant's one value, if it is finite and there are no others."""
        values = compact(self.array)
        return float(values.item()) if values.size == 1 and np.isfinite(values).all() else None


@dataclass(frozen=True)
class Rows:
    """Holds a computed tensor in the file's `shape`. Its `axis` is outer × batch × the rest.

    `link` gives one sample, which is `shape` without the batch. A batch of 1 has no place of its own, so it
    can be said to lie on any axis, or on none.
    """

    link: Link
    shape: Shape
    batch: int
    axis: int | None = 0
    outer: int = 1
    is_boolean: bool = False  # in the file; layers give zeros and ones
    widened_from: DType | None = None  # the file's narrower type for what layers give as int64

    @property
    def dtype(self) -> DType:
        return self.link.step.dtype

    @property
    def file_dtype(self) -> DType:
        return self.dtype if self.widened_from is None else self.widened_from

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def own_axis(self) -> int | None:
        """Returns the axis that holds the batch and nothing else, which a sample lacks."""
        return self.axis if self.axis is not None and self.shape[self.axis] == self.batch else None

    @property
    def sample(self) -> Shape:
        sizes = (size // self.batch if axis == self.axis else size for axis, size in enumerate(self.shape))
        return tuple(size for axis, size in enumerate(sizes) if axis != self.own_axis)

    def inner(self, axis: int) -> int:
        """Returns the sample's axis for one of the file's."""
        return axis - (self.own_axis is not None and axis > self.own_axis)

    def holding(self, link: Link) -> "Rows":
        """Returns another sample with as many axes, and the batch in the same place."""
        sizes = list(link.shape)
        if self.own_axis is not None:
            sizes.insert(self.own_axis, 1)
        require(len(sizes) == self.rank)
        shape = tuple(size * self.batch if axis == self.axis else size for axis, size in enumerate(sizes))
        return replace(self, link=link, shape=shape)._settled()

    def at(self, axis: int | None) -> "Rows":
        if axis == self.axis:
            return self
        require(self.batch == 1, MIXES_ROWS)
        return replace(self, axis=axis, outer=1)._settled()

    def alone_at(self, axis: int) -> "Rows":
        require(self.shape[axis] == self.batch, MIXES_ROWS)
        return self.at(axis)

    def clear_of(self, axes: Collection[int]) -> "Rows":
        """Returns the same rows with the batch on none of the axes that an op works along."""
        if self.axis not in axes:
            return self
        return self.at(next((a for a, size in enumerate(self.shape) if size == 1 and a not in axes), None))

    def reshaped(self, shape: Sequence[int]) -> "Rows":
        require(math.prod(shape) == math.prod(self.shape))
        before = math.prod(self.shape[: self.axis or 0]) * self.outer
        places = [
            (axis, before // math.prod(shape[:axis]))
            for axis in range(len(shape))
            if before % math.prod(shape[:axis]) == 0 == math.prod(shape[: axis + 1]) % (before * self.batch)
        ]
        require(places or self.batch == 1, MIXES_ROWS)
        axis, outer = min(places, key=lambda place: shape[place[0]], default=(None, 1))
        return replace(self, shape=tuple(shape), axis=axis, outer=outer)._settled()

    def with_rank(self, rank: int) -> "Rows":
        """Returns the same rows with the leading axes that broadcasting would give them."""
        extra = rank - self.rank
        axis = None if self.axis is None else self.axis + extra
        return replace(self, shape=(1,) * extra + self.shape, axis=axis)._settled()

    def transposed(self, order: Sequence[int]) -> "Rows":
        link = permute(self.link, [self.inner(axis) for axis in order if axis != self.own_axis])
        axis = None if self.axis is None else list(order).index(self.axis)
        return replace(self, link=link, shape=tuple(self.shape[each] for each in order), axis=axis)

    def one_row_of(self, values: Array) -> Array:
        """Returns a sample's part of a constant that broadcasts against these rows. All must be the same."""
        values = values.reshape((1,) * (self.rank - values.ndim) + values.shape)
        if self.axis is not None and values.shape[self.axis] > 1 and self.batch > 1:
            require(values.shape[self.axis] == self.shape[self.axis])
            before, after = values.shape[: self.axis], values.shape[self.axis + 1 :]
            rows = np.moveaxis(
                values.reshape((*before, self.outer, self.batch, -1, *after)), self.axis + 1, 0
            )
            require((compact(rows) == compact(rows)[0]).all(), DIFFERS_BY_ROW)
            values = rows[0].reshape((*before, -1, *after))
        return values if self.own_axis is None else values.squeeze(self.own_axis)

    def beside(self, other: "Value", may_learn: bool = True) -> Link:
        """Returns a sample of a value that meets these rows in an op, with the same axes as their own."""
        if isinstance(other, Rows):
            other = other.with_rank(self.rank).at(self.axis)
            if self.batch > 1 and self.axis is not None:
                place, its_place = ((each.outer, each.shape[self.axis]) for each in (self, other))
                require(place == its_place, MIXES_ROWS)
            sizes = other.sample
            if other.own_axis is not None and self.own_axis is None:
                sizes = (*sizes[: other.own_axis], 1, *sizes[other.own_axis :])
            return reshape(other.link, sizes)
        require(other.dtype == FLOAT32 or other.dtype.kind in "biu", f"has a constant of {other.dtype}")
        values = self.one_row_of(other.array)
        check_size(values.shape)
        if other.dtype.kind in "iu":
            whole = compact(values)
            is_exact = (
                whole.max() <= MAX_WHOLE_NUMBER and (whole.astype(FLOAT32).astype(whole.dtype) == whole).all()
            )
            require(is_exact, "has a whole number that a Constant's float32 cannot hold")
            return layer("Cast", constant(values), dtype="int64")
        # The file does not say what was learnt. What meets the raw input is taken for its preprocessing.
        may_learn &= bool(other.source) and not other.is_boolean and self.link.step.has_learnt
        if may_learn and np.abs(compact(values)).max() < MIN_MASK_MAGNITUDE:
            return layer("Parameter", weights={"weight": values}, source=other.source, shape=values.shape)
        return constant(values, other.source)

    def _settled(self) -> "Rows":
        return replace(self, link=reshape(self.link, self.sample))


Value = Known | Rows


def leader(values: Sequence[Value], along: Collection[int] = ()) -> Rows:
    """Returns, of the values that an op broadcasts together, the one whose layout the others take."""
    rank = max(len(value.shape) for value in values)
    computed = [value.with_rank(rank) for value in values if isinstance(value, Rows)]
    if not computed:
        raise Unsupported("works on constants alone, and is not among the ops that are folded")
    first = max(computed, key=lambda rows: math.prod(rows.shape)).clear_of(along)
    own = first.own_axis
    is_stretched = own is not None and any(
        ((1,) * rank + value.shape)[own - rank] > first.batch for value in values
    )
    return first.at(None) if is_stretched and first.batch == 1 else first
