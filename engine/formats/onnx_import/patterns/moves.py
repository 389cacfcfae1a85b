"""Finds where values come from, through the layers that only move them, by moving their numbers."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from engine.formats.onnx_import.steps import Link, Step
from engine.formats.onnx_import.views import RESHAPES, VIEWS, permute, reshape
from engine.kernels.dtypes import Array

MOVES = (*VIEWS, "Slice", "Split", "IndexSelect", "Concat")
MAX_FOLLOWED = 40  # layers
SMALL = 2**14  # values; the states of a recurrence are what it is for
_ORIGIN_STRIDE = 2**32  # the numbers of two sources


class Origin(NamedTuple):
    source: Link
    places: Array  # for each value, its flat position in the source


def first_source(link: Link) -> Step:
    """Returns the first layer behind any moves, as a quick look before `origin_of` moves any numbers."""
    for _ in range(MAX_FOLLOWED):
        link = link.step.inputs[0] if link.step.kind in MOVES else link
    return link.step


def origin_of(link: Link, max_values: int) -> Origin | None:
    """Returns where each value comes from, or None unless all come from one layer's output."""
    sources: dict[Link, int] = {}
    visits = iter(range(MAX_FOLLOWED))

    def numbers(x: Link) -> Array | None:
        step, count = x.step, math.prod(x.shape)
        if count > max_values or next(visits, None) is None:
            return None
        if step.kind not in MOVES:
            return np.arange(count).reshape(x.shape) + sources.setdefault(x, len(sources)) * _ORIGIN_STRIDE
        given = []
        for before in step.inputs:
            if (found := numbers(before)) is None:
                return None
            given.append(found)
        return _moved(x, given)

    if (found := numbers(link)) is None or found.min() // _ORIGIN_STRIDE != found.max() // _ORIGIN_STRIDE:
        return None
    return Origin(list(sources)[found.min() // _ORIGIN_STRIDE], found % _ORIGIN_STRIDE)


def _moved(link: Link, given: list[Array]) -> Array:
    step, x = link.step, given[0]
    if step.kind in RESHAPES:
        return x.reshape(link.shape)
    if step.kind == "Permute":
        return x.transpose(step.config["axes"])
    axis = step.setting("axis")
    if step.kind == "Concat":
        return np.concatenate(given, axis)
    if step.kind == "Split":
        return np.asarray(np.split(x, np.cumsum(step.config["sizes"]), axis)[link.output])
    if step.kind == "Slice":
        return np.asarray(x.take(range(x.shape[axis])[step.setting("start") : step.setting("stop")], axis))
    return np.asarray(x.take(step.config["indices"], axis))


def fewer_moves(step: Step, readers: Counter[Link]) -> Link | None:
    """Removes cuts and joins that give back a whole tensor, and merges views that have come together."""
    if step.kind in ("Slice", "Concat") and (origin := origin_of(Link(step), SMALL)):
        if np.array_equal(origin.places.reshape(-1), np.arange(math.prod(origin.source.shape))):
            return reshape(origin.source, step.shapes[0])
    elif step.kind in VIEWS and step.inputs[0].step.kind in VIEWS:
        x = step.inputs[0]
        return permute(x, step.config["axes"]) if step.kind == "Permute" else reshape(x, step.shapes[0])
    return None
