"""Moves a sample's values about in the fewest layers. Reshapes and permutes that undo each other vanish."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from engine.formats.onnx_import.errors import EMPTY, require
from engine.formats.onnx_import.steps import Link, layer
from engine.kernels.dtypes import Shape

RESHAPES = ("Reshape", "Flatten")
VIEWS = (*RESHAPES, "Permute")
MAX_INDICES = 10_000  # they are written out in the document
MAX_CHAIN_LENGTH = 6


class Run(NamedTuple):
    """A run is evenly spaced values of the viewed tensor. A view is a list of runs, outermost first."""

    size: int
    stride: int


def reshape(x: Link, shape: Sequence[int]) -> Link:
    require(math.prod(shape) == math.prod(x.shape))
    return x if tuple(shape) == x.shape else _arranged(*_view(x), tuple(shape))


def permute(x: Link, axes: Sequence[int]) -> Link:
    root, runs = _view(x)
    if (moved := _permuted(runs, x.shape, axes)) is None:
        root, moved = x, _permuted(_whole(x), x.shape, axes)
    assert moved is not None
    return _arranged(root, moved, tuple(x.shape[axis] for axis in axes))


def unshaped(x: Link) -> Link:
    """Returns the same values in the same order, before any reshape."""
    while x.step.kind in RESHAPES:
        x = x.step.inputs[0]
    return x


def pick(x: Link, axis: int, positions: Sequence[int]) -> Link:
    require(len(positions), EMPTY)
    size, span = x.shape[axis], range(positions[0], positions[-1] + 1)
    if len(span) != len(positions) or (not isinstance(positions, range) and list(span) != list(positions)):
        require(len(positions) <= MAX_INDICES, f"picks over {MAX_INDICES:,} positions one by one")
        return layer("IndexSelect", x, indices=positions, axis=axis)
    if len(span) == size:
        return x
    # What is near the end is counted from there, so that it holds for any length.
    start = span.start - size if span.stop == size and 2 * span.start > size else span.start
    return layer("Slice", x, axis=axis, start=start, stop=None if span.stop == size else span.stop)


def join(parts: Sequence[Link], axis: int) -> Link:
    return parts[0] if len(parts) == 1 else layer("Concat", *parts, axis=axis)


def _whole(x: Link) -> list[Run]:
    return _merged([Run(math.prod(x.shape), 1)])


def _view(x: Link, depth: int = MAX_CHAIN_LENGTH) -> tuple[Link, list[Run]]:
    if x.step.kind in VIEWS and depth:
        root, runs = _view(before := x.step.inputs[0], depth - 1)
        if x.step.kind in RESHAPES:
            return root, runs
        for origin, start in ((root, runs), (before, _whole(before))):
            if (moved := _permuted(start, before.shape, x.step.config["axes"])) is not None:
                return origin, moved
    return x, _whole(x)


def _merged(runs: Sequence[Run]) -> list[Run]:
    merged: list[Run] = []
    for run in (run for run in runs if run.size > 1):
        if merged and merged[-1].stride == run.size * run.stride:
            run = Run(merged.pop().size * run.size, run.stride)
        merged.append(run)
    return merged


def _by_axis(runs: Sequence[Run], shape: Shape) -> list[list[Run]] | None:
    """Returns the runs of each axis, or None where an axis ends part of the way through a run's step."""
    left, axes = list(runs), []
    for size in shape:
        taken = []
        while size > 1:
            run = left.pop(0)
            if run.size % size and size % run.size:
                return None
            if run.size > size:
                left.insert(0, Run(run.size // size, run.stride))
                run = Run(size, run.stride * left[0].size)
            taken.append(run)
            size //= run.size
        axes.append(taken)
    return axes


def _permuted(runs: Sequence[Run], shape: Shape, axes: Sequence[int]) -> list[Run] | None:
    parts = _by_axis(runs, shape)
    return None if parts is None else _merged([run for axis in axes for run in parts[axis]])


def _arranged(root: Link, runs: list[Run], shape: Shape) -> Link:
    if len(runs) < 2:
        return _reshaped(root, shape)
    own = [Run(size, math.prod(root.shape[axis + 1 :])) for axis, size in enumerate(root.shape)]
    if {run.stride for run in runs} <= {run.stride for run in own}:  # whole axes move
        order = [
            axis
            for run in runs
            for axis, (size, stride) in enumerate(own)
            if size > 1 and run.stride <= stride < run.stride * run.size
        ]
        for place, axis in zip(_ones(shape) + [len(own)] * len(own), _ones(root.shape), strict=False):
            order.insert(place, axis)
        return _reshaped(layer("Permute", root, axes=order), shape)
    parts = _by_axis(runs, shape)
    if parts is not None and all(len(part) == 1 for part in parts):
        runs = [part[0] for part in parts]
    stored = sorted(runs, key=lambda run: -run.stride)
    split = _reshaped(root, tuple(run.size for run in stored))
    return _reshaped(layer("Permute", split, axes=[stored.index(run) for run in runs]), shape)


def _ones(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size == 1]


def _reshaped(x: Link, shape: Shape) -> Link:
    if shape == x.shape:
        return x
    return layer("Flatten", x) if len(shape) == 1 else layer("Reshape", x, shape=shape)
