"""Converts padding and resampling."""

import math
from typing import Any

import numpy as np

from engine.formats.onnx_import.call import Call, axes_of, operator
from engine.formats.onnx_import.errors import EMPTY, MALFORMED, Unsupported, require
from engine.formats.onnx_import.operators.shape import joined, taken
from engine.formats.onnx_import.operators.terms import Term
from engine.formats.onnx_import.operators.windows import bordered, brief, mixed
from engine.formats.onnx_import.steps import constant, layer
from engine.formats.onnx_import.values import Known, Rows, Value
from engine.kernels.dtypes import FLOAT32, Array

BORDERS = {"constant": "Constant", "reflect": "Reflection", "edge": "Replication"}
ROUNDINGS: dict[str, Any] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
}


@operator("Pad")
def _pad(call: Call) -> Value:
    x, mode, amounts, fill = call.value(), call["mode"], call.setting("pads", 1), call.number("value", 2) or 0
    axes = axes_of(call.setting("", 3) or range(len(x.shape)), len(x.shape))
    require(mode in (*BORDERS, "wrap"))
    pads = [(0, 0)] * len(x.shape)
    for axis, before, after in zip(axes, amounts[: len(axes)], amounts[len(axes) :], strict=True):
        if min(before, after) < 0:
            x = taken(call, x, axis, range(max(0, -before), x.shape[axis] + min(0, after)))
        pads[axis] = max(0, before), max(0, after)
    if isinstance(x, Rows) and x.own_axis == 0 and not any(map(any, pads[:2])) and math.isfinite(fill):
        mirrors = all(max(pair) < size for pair, size in zip(pads[2:], x.shape[2:], strict=True))
        if mode == "constant" and 3 <= x.rank <= 5:
            return x.holding(
                bordered("Constant", x.link, pads[2:], value=fill)
                if fill
                else bordered("Zero", x.link, pads[2:])
            )
        if 3 <= x.rank <= 4 and (mode == "edge" or (mode == "reflect" and mirrors)):
            return x.holding(bordered(BORDERS[mode], x.link, pads[2:]))
    for axis, pair in enumerate(pads):
        if any(pair) and mode == "constant":
            dtype = (x.array if isinstance(x, Known) else x.link.step).dtype
            shapes = [(*x.shape[:axis], size, *x.shape[axis + 1 :]) for size in pair]
            for shape in shapes:
                call.folding.spend(shape)
            first, last = (Known(np.broadcast_to(np.array(fill, dtype), shape)) for shape in shapes)
            x = joined(call, [first, x, last], axis)
        elif any(pair):
            call.folding.spend([x.shape[axis] + sum(pair)])
            x = taken(call, x, axis, np.pad(np.arange(x.shape[axis]), pair, mode).tolist())
    return x


@operator("CenterCropPad")
def _crop_or_pad(call: Call) -> Value:
    x = Term.given(call)
    pads = np.zeros((2, x.rank), np.int64)
    for axis, size in zip(axes_of(call["axes"] or range(x.rank), x.rank), call.setting("", 1), strict=True):
        before = int((size - x.shape[axis]) / 2)
        pads[:, axis] = before, size - x.shape[axis] - before
    return x.op("Pad", mode="constant", pads=pads.ravel().tolist()).value


@operator("Resize", "Upsample")
def _resize(call: Call) -> Rows:
    x, is_old = call.rows(), call.op == "Upsample" or call.source.opset < 11
    axes = axes_of(call["axes"] or range(x.rank), x.rank)
    factors, sizes = _amounts(call, [x.shape[axis] for axis in axes], is_old)
    bounds = (None if is_old else call.setting("", 1)) or [0] * len(axes) + [1] * len(axes)
    tables, outside = {}, {}
    for axis, factor, size, *span in zip(
        axes, factors, sizes, bounds[: len(axes)], bounds[len(axes) :], strict=True
    ):
        old, how = x.shape[axis], call["coordinate_transformation_mode"] or "asymmetric"
        require(size > 0, EMPTY)
        if factor == 1 and size == old and span == [0, 1]:
            continue
        call.folding.spend((size, 5 * old + 4))
        places = _places(how, old, size, factor, *span)
        tables[axis] = _table(call, places, old, factor, is_old)
        if how == "tf_crop_and_resize":
            outside[axis] = (places < 0) | (places > old - 1)
            tables[axis][outside[axis]] = 0
    for key in ("mode", "nearest_mode", "cubic_coeff_a", "exclude_outside", "antialias"):
        call.read.add(key)  # each matters to some modes alone
    x, fill = x.clear_of(tables), call["extrapolation_value"]
    if (
        x.own_axis == 0
        and 3 <= x.rank <= 5
        and tables
        and 1 not in tables
        and (config := _upsample(x, tables))
    ):
        return x.holding(layer("Upsample", x.link, **config))
    link = x.link
    for axis, table in tables.items():
        link = mixed(link, x.inner(axis), table)
    if fill and any(each.any() for each in outside.values()):
        call.folding.spend(link.shape)
        filled = np.zeros(link.shape, FLOAT32)
        for axis, is_outside in outside.items():
            np.moveaxis(filled, x.inner(axis), 0)[is_outside] = fill
        link = layer("Add", link, constant(filled))
    return x.holding(link)


def _amounts(call: Call, olds: list[int], is_old: bool) -> tuple[list[float], list[int]]:
    """Returns the factor and the new size of each axis."""
    factors, policy = call.setting("scales", 1 if is_old else 2), call["keep_aspect_ratio_policy"]
    if factors:
        return factors, [int(FLOAT32.type(factor) * old) for factor, old in zip(factors, olds, strict=True)]
    sizes = call.setting("", 3)
    factors = [size / old for size, old in zip(sizes, olds, strict=True)]
    if policy in (None, "stretch"):
        return factors, sizes
    require(policy in ("not_larger", "not_smaller"))
    factor = min(factors) if policy == "not_larger" else max(factors)
    return [factor] * len(olds), [int(factor * old + 0.5) for old in olds]


def _places(how: str, old: int, new: int, factor: float, start: float = 0, end: float = 1) -> Array:
    """Returns where each new position lies among the old ones."""
    steps, exact = np.arange(new, dtype=float), factor * old
    match how:
        case "asymmetric":
            # In float32, as runtimes do it: rounding decides which neighbour is nearest.
            return np.asarray(steps.astype(FLOAT32) / FLOAT32.type(factor), float)
        case "half_pixel" | "pytorch_half_pixel":
            return (steps + 0.5) / factor - 0.5 if new > 1 or how == "half_pixel" else steps
        case "half_pixel_symmetric":
            return old / 2 * (1 - new / exact) + (steps + 0.5) / factor - 0.5
        case "tf_half_pixel_for_nn":
            return (steps + 0.5) / factor
        case "align_corners":
            require(
                math.isclose(exact, new, rel_tol=1e-6),
                "aligns corners at a fractional size, where runtimes disagree",
            )
            return steps * (old - 1) / max(1, new - 1)
        case "tf_crop_and_resize":
            return (start + (end - start) * (steps / (new - 1) if new > 1 else steps + 0.5)) * (old - 1)
    raise Unsupported(MALFORMED)


def _table(call: Call, places: Array, old: int, factor: float, is_old: bool) -> Array:
    """Returns the weight of each old position in each new one."""
    mode = call["mode"]
    if mode == "nearest":
        rounding = ("floor" if factor >= 1 else "ceil") if is_old else call["nearest_mode"]
        require(rounding in ROUNDINGS)
        return _nearest(ROUNDINGS[rounding](places), old)
    require(mode in ("linear", "bilinear", "cubic"))
    stretch = min(1, factor) if call["antialias"] else 1
    reach = math.ceil(2 / stretch)
    require(reach <= 2 * old + 2)
    distances = np.abs(places[:, None] - np.arange(-reach, old + reach)) * stretch
    if mode == "cubic":
        a = call["cubic_coeff_a"]
        near, far = np.polyval([a + 2, -a - 3, 0, 1], distances), a * np.polyval([1, -5, 8, -4], distances)
        weights = np.where(distances <= 1, near, np.where(distances < 2, far, 0))
    else:
        weights = np.maximum(0, 1 - distances)
    table = weights[:, reach:-reach]
    if not call["exclude_outside"]:  # the edges go on for ever
        table[:, 0] += weights[:, :reach].sum(1)
        table[:, -1] += weights[:, -reach:].sum(1)
    return np.asarray(table / table.sum(1, keepdims=True))


def _nearest(places: Array, old: int) -> Array:
    return np.asarray(np.clip(places, 0, old - 1)[:, None] == np.arange(old), float)


def _upsample(x: Rows, tables: dict[int, Array]) -> dict[str, Any] | None:
    """Returns the settings of an Upsample that has the same tables, if one does."""
    olds = x.shape[2:]
    news = [len(tables[axis]) if axis in tables else old for axis, old in enumerate(olds, 2)]
    is_whole = all(new % old == 0 for new, old in zip(news, olds, strict=True))
    amount = (
        {"scale_factor": brief([n // o for n, o in zip(news, olds, strict=True)])}
        if is_whole
        else {"size": brief(news)}
    )
    pairs = [(table, table.shape[1], len(table)) for table in tables.values()]
    if is_whole and all(
        (table == _nearest(np.arange(new) * old // new, old)).all() for table, old, new in pairs
    ):
        return amount
    for how in ("half_pixel", "align_corners") if x.rank < 5 else ():
        places = (np.clip(_places(how, old, new, new / old), 0, old - 1)[:, None] for _, old, new in pairs)
        blends = (
            np.maximum(0, 1 - np.abs(at - np.arange(old)))
            for at, (_, old, _) in zip(places, pairs, strict=True)
        )
        if all(
            np.allclose(blend, table, atol=1e-6) for blend, (table, _, _) in zip(blends, pairs, strict=True)
        ):
            mode = "linear" if x.rank == 3 else "bilinear"
            return amount | {"mode": mode, "align_corners": how == "align_corners" or None}
    return None
