"""Converts the ops that find positions, or read at them."""

import math
from dataclasses import replace

import numpy as np

from engine.formats.onnx_import.call import Call, axis_of, operator
from engine.formats.onnx_import.errors import MIXES_ROWS, SHAPED_BY_VALUES, require
from engine.formats.onnx_import.operators.terms import Term
from engine.formats.onnx_import.steps import layer
from engine.formats.onnx_import.values import Known, Rows, Value, leader
from engine.formats.onnx_import.views import MAX_INDICES, VIEWS, reshape
from engine.kernels.dtypes import FLOAT32, Array


def checked(index: Term, size: int) -> Term:
    """Returns positions of which the fixed ones are checked, and counted from the start."""
    require(index.is_whole)
    if isinstance(index.value, Rows):
        return index
    index.call.folding.spend(index.shape)
    require(((-size <= index.value.array) & (index.value.array < size)).all())
    return Term(index.call, Known(np.asarray(index.value.array.astype(np.int64) % size)))


def take_along(x: Term, index: Term, axis: int) -> Term:
    """Picks along an axis. Both tensors have equally many axes, and on the others a size of 1 is repeated."""
    axis, index = axis % x.rank, checked(index, x.shape[axis])
    require(x.rank == index.rank)
    if isinstance(index.value, Known):
        lines = np.moveaxis(index.value.array, axis, -1).reshape(-1, index.shape[axis])
        fits = all(each == axis or size <= x.shape[each] for each, size in enumerate(index.shape))
        if fits and (lines == lines[0]).all() and lines.shape[1] <= MAX_INDICES:
            return x.taken(axis, lines[0].tolist())
        if isinstance(x.value, Known):
            x.call.folding.spend(np.maximum(x.shape, index.shape).tolist())
            return x.like(np.take_along_axis(x.value.array, index.value.array, axis))
    rows = leader([x.value, index.value], [axis])
    link = layer("Gather", rows.beside(x.value), rows.beside(index.value), axis=rows.inner(axis))
    return Term(x.call, replace(rows.holding(link), is_boolean=x.value.is_boolean))


def look_up(table: Term, index: Term, learns: bool = True) -> Term:
    """Picks rows along the table's first axis."""
    count, width = math.prod(index.shape), math.prod(table.shape[1:])
    stored, tokens = table.value, index.value
    if isinstance(stored, Rows) or isinstance(tokens, Known):
        picked = take_along(table, index.reshaped(count, *[1] * (table.rank - 1)), 0)
        return picked.reshaped(*index.shape, *table.shape[1:])
    values = stored.array.reshape(len(stored.array), width)
    if learns and stored.dtype == FLOAT32:
        # An Embedding refuses an Input's negative token, but cannot check one that a layer gives it.
        origin = tokens.link.step
        while origin.kind in VIEWS:
            origin = origin.inputs[0].step
        if origin.kind not in ("Input", "ArgMax"):
            tokens = leader([index.from_start(len(values)).value])
        link = layer(
            "Embedding", tokens.link, weights={"weight": values}, source=stored.source,
            num_embeddings=len(values), embedding_dim=width,
        )  # fmt: skip
    else:
        positions = reshape(tokens.link, (math.prod(tokens.sample), 1))
        fixed = Rows(positions, positions.shape, 1, None).beside(Known(values))
        link = reshape(layer("Gather", fixed, positions), (*tokens.sample, width))
    vectors = replace(tokens, link=link, shape=(*tokens.shape, width), is_boolean=stored.is_boolean)
    return Term(table.call, vectors).reshaped(*index.shape, *table.shape[1:])


def flat_positions(index: Term, sizes: tuple[int, ...]) -> Term:
    """Returns flat positions from the coordinates along the last axis of `index`."""
    require(index.is_whole and index.shape[-1] == len(sizes))
    flat = checked(index.at(-1, 0), sizes[0]).from_start(sizes[0])
    for which, size in enumerate(sizes[1:], 1):
        flat = flat * size + checked(index.at(-1, which), size).from_start(size)
    return flat


def within_rows(positions: Array, batch: int, size: int) -> Array:
    """Turns flat positions in a whole batch, whose rows have `size`, into positions within each row."""
    require(positions.size % batch == 0, MIXES_ROWS)
    positions = positions.reshape(batch, -1) - np.arange(batch)[:, None] * size
    require(((positions >= 0) & (positions < size)).all(), MIXES_ROWS)
    return positions


@operator("Gather")
def _gather(call: Call) -> Value:
    x, index = Term.given(call), Term.given(call, 1)
    axis = axis_of(call["axis"], x.rank)
    if isinstance(index.value, Known):
        positions = checked(index, x.shape[axis]).value
        assert isinstance(positions, Known)
        y = x.taken(axis, positions.array.reshape(-1).tolist())
        return y.reshaped(*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]).value
    y = look_up(x.moved(axis, 0), index)
    for before in range(axis):
        y = y.moved(index.rank + before, before)
    return y.value


@operator("ai.onnx.ml.ArrayFeatureExtractor")
def _columns(call: Call) -> Value:
    x, index = Term.given(call), Term.given(call, 1)
    x = x.unsqueezed(0) if x.rank == 1 else x
    return x.op("Gather", index.reshaped(math.prod(index.shape)), axis=-1).value


@operator("GatherElements")
def _gather_elements(call: Call) -> Value:
    x, index = Term.given(call), Term.given(call, 1)
    axis = axis_of(call["axis"], x.rank)
    for other, (size, used) in enumerate(zip(x.shape, index.shape, strict=True)):
        if other != axis and size != used:
            require(used < size)
            x = x.taken(other, range(used))
    return take_along(x, index, axis).value


@operator("GatherND")
def _gather_by_coordinates(call: Call) -> Value:
    x, index, shared = Term.given(call), Term.given(call, 1), call["batch_dims"] or 0
    end = shared + index.shape[-1]
    require(0 <= shared < index.rank and x.shape[:shared] == index.shape[:shared])
    flat, rest = flat_positions(index, x.shape[shared:end]), x.shape[end:]
    size, count = math.prod(x.shape[shared:end]), math.prod(flat.shape[shared:])
    lead, rows = x.shape[:shared], x.value
    if not shared and isinstance(rows, Rows) and rows.own_axis == 0 and isinstance(flat.value, Known):
        lead, size, count = (rows.batch,), size // rows.batch, count // rows.batch
        flat = flat.like(within_rows(flat.value.array, rows.batch, size))
    if not lead:
        return look_up(x.reshaped(size, *rest), flat).value
    y = take_along(x.reshaped(*lead, size, *rest), flat.reshaped(*lead, count, *[1] * len(rest)), len(lead))
    return y.reshaped(*index.shape[:-1], *rest).value


@operator("Compress")
def _compress(call: Call) -> Value:
    require(isinstance(call.value(1), Known), SHAPED_BY_VALUES)
    x, axis = Term.given(call), call["axis"]
    x = x.reshaped(math.prod(x.shape)) if axis is None else x
    axis, kept = axis_of(axis or 0, x.rank), np.flatnonzero(call.setting("", 1))
    require((kept < x.shape[axis]).all())
    return x.taken(axis, kept.tolist()).value


@operator("ReverseSequence")
def _reverse_sequences(call: Call) -> Value:
    x, time, batch = Term.given(call), call["time_axis"], call["batch_axis"]
    require({time, batch} == {0, 1})
    lengths = Term.given(call, 1).reshaped(*(size if a == batch else 1 for a, size in enumerate(x.shape)))
    steps = x.counting(x.shape[time], time, x.rank)
    return take_along(x, (lengths - 1 - steps).where(steps < lengths, steps), time).value


@operator("Trilu")
def _triangle(call: Call) -> Value:
    x, diagonal = Term.given(call), call.number("", 1) or 0
    call.folding.spend(x.shape[-2:])
    kept = (np.triu if call["upper"] else np.tril)(np.ones(x.shape[-2:], bool), diagonal)
    y = x.where(Term(call, Known(kept)), 0).value
    return Known(y.array) if isinstance(y, Known) else y  # it is a mask, whatever it was made from


def greatest_at(x: Term, axis: int) -> Term:
    """Returns the position of the greatest value along an axis, which stays with size 1."""
    axis %= x.rank
    if isinstance(x.value, Known):
        x.call.folding.spend(x.shape)
        return Term(x.call, Known(x.value.array.argmax(axis, keepdims=True)))
    rows = x.value.clear_of([axis])
    inner = rows.inner(axis)
    link = layer("ArgMax", rows.link, axis=inner)
    shape = (*link.shape[:inner], 1, *link.shape[inner:])
    return Term(x.call, replace(rows.holding(reshape(link, shape)), is_boolean=False))


@operator("ArgMax", "ArgMin")
def _arg_extreme(call: Call) -> Value:
    x = Term.given(call)
    axis = axis_of(call["axis"], x.rank)
    if call.op == "ArgMin":
        x = -1 - x if x.is_whole else -x
    if call["select_last_index"]:
        y = x.shape[axis] - 1 - greatest_at(x.reversed(axis), axis)
    else:
        y = greatest_at(x, axis)
    return (y if call["keepdims"] else y.op("Squeeze", axes=[axis])).value


@operator("Hardmax")
def _hard_maximum(call: Call) -> Value:
    x = Term.given(call)
    axis = axis_of(call["axis"], x.rank)
    # Before opset 13, it acts on that axis and all the later ones as one.
    y = x.reshaped(*x.shape[:axis], math.prod(x.shape[axis:])) if call.source.opset < 13 else x
    return (
        greatest_at(y, axis).equals(y.counting(y.shape[axis], axis, y.rank)).real().reshaped(*x.shape).value
    )


@operator("OneHot")
def _one_hot(call: Call) -> Value:
    index, depth, values = Term.given(call), int(call.number("", 1)), call.known(2).array
    axis = axis_of(call["axis"], index.rank + 1)
    index = index.from_start(depth) if call.source.opset >= 11 else index.whole()
    is_hot = index.unsqueezed(axis).equals(index.counting(depth, axis, index.rank + 1))
    if values.dtype == FLOAT32 and values.tolist() == [0, 1]:
        return is_hot.real().value
    off, on = (Term(call, Known(np.asarray(value))) for value in values)
    return on.where(is_hot, off).value


@operator("TopK")
def _top(call: Call) -> list[Value]:
    x, count = Term.given(call), call.number("k", 1)
    axis = axis_of(call["axis"], x.rank)
    require(0 <= count <= x.shape[axis])
    call.read.add("sorted")  # any order will do without it
    rows = leader([x.value], [axis])
    order = layer("ArgSort", rows.link, axis=rows.inner(axis), descending=call["largest"] != 0)
    index = Term(call, rows.holding(order)).taken(axis, range(count))
    return [take_along(x, index, axis).value, index.value]
