"""Finds attention, however its heads were cut out, and the transformer block around it."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from engine.formats.onnx_import.naming import owner_of
from engine.formats.onnx_import.patterns.moves import first_source, origin_of
from engine.formats.onnx_import.steps import Link, Step, fixed_values, layer
from engine.formats.onnx_import.views import unshaped
from engine.kernels.dtypes import FLOAT32, Array

MAX_VALUES = 2**22
MAX_MASK_BIAS = -1e9
ACTIVATIONS = {"ReLU": "relu", "GELU": "gelu"}


class Projection(NamedTuple):
    x: Link
    weight: Array
    bias: Array | None
    factor: float


class Scores(NamedTuple):
    product: Step
    factor: float
    is_causal: bool


def _projection(link: Link, heads: int, is_transposed: bool = False) -> Projection | None:
    """Returns the rows of the Linear that gives a value, if that is heads × length × features."""
    factor, places = 1.0, np.arange(math.prod(link.shape)).reshape(heads, *link.shape[-2:])
    while origin := origin_of(link, MAX_VALUES):
        step, places = origin.source.step, origin.places.reshape(-1)[places]
        if step.kind != "Scale":
            break
        factor, link = factor * step.config["factor"], step.inputs[0]
    if origin is None or step.kind != "Linear":
        return None
    positions, rows = np.divmod(places.swapaxes(1, 2) if is_transposed else places, step.shapes[0][-1])
    x, length = step.inputs[0], positions.shape[1]
    if len(x.shape) != 2 or x.shape[0] != length:
        return None
    if (positions != np.arange(length)[:, None]).any() or (rows != rows[:, :1]).any():
        return None
    rows, bias = rows[:, 0].reshape(-1), step.weights.get("bias")
    return Projection(x, step.weights["weight"][rows], None if bias is None else bias[rows], factor)


def scores_of(link: Link) -> Scores | None:
    """Returns the product that a softmax's input is a multiple of, with or without a causal mask."""
    sizes, factor, is_causal = link.shape[-2:], 1.0, False
    while (link := unshaped(link)).shape[-2:] == sizes:
        match link.step:
            case Step("MatMul"):
                return Scores(link.step, factor, is_causal)
            case Step("Scale", (link,)) as step if step.config["factor"] > 0:
                factor *= step.config["factor"]
            case Step("Add", (x, mask)) if x.shape == link.shape and factor == 1:
                if (values := fixed_values(mask)) is None or math.prod(link.shape) > MAX_VALUES:
                    break
                future = np.triu(np.ones(sizes, bool), 1)
                if values.any() and not np.where(future, values <= MAX_MASK_BIAS, values == 0).all():
                    break
                link, is_causal = x, is_causal or bool(values.any())
            case _:
                break
    return None


def attention(out: Step, readers: Counter[Link]) -> Link | None:
    """Finds an attention layer, starting from its last projection."""
    if out.kind != "Linear" or len(out.shapes[0]) != 2 or out.shapes[0] != out.inputs[0].shape:
        return None
    origin = origin_of(out.inputs[0], MAX_VALUES) if first_source(out.inputs[0]).kind == "MatMul" else None
    if origin is None or origin.source.step.kind != "MatMul":
        return None
    shares, values = origin.source.step.inputs
    softmax, (length, width), heads = unshaped(shares), out.shapes[0], math.prod(shares.shape[:-2])
    if softmax.step.kind != "Softmax" or softmax.step.config or softmax.shape[-2:] != shares.shape[-2:]:
        return None
    if math.prod(shares.shape) > MAX_VALUES or not (scores := scores_of(softmax.step.inputs[0])):
        return None
    operands, size = (*scores.product.inputs, values), width // heads
    wanted = [(length, size), (size, shares.shape[-1]), (shares.shape[-1], size)]
    if size * heads != width or any(
        x.shape[-2:] != sizes or math.prod(x.shape[:-2]) != heads or math.prod(x.shape) > MAX_VALUES
        for x, sizes in zip(operands, wanted, strict=True)
    ):
        return None
    side_by_side = (
        np.arange(length * width).reshape(heads, length, size).swapaxes(0, 1).reshape(length, width)
    )
    if origin.source.shape[:-2] != shares.shape[:-2] or not np.array_equal(origin.places, side_by_side):
        return None
    query, key, value = (_projection(x, heads, which == 1) for which, x in enumerate(operands))
    if not (query and key and value) or query.x.shape[1] != width:
        return None
    # The layer scales by 1/√size. Any other factor goes into the queries' weights.
    factor = scores.factor * query.factor * key.factor * math.sqrt(size)
    parts = [
        query._replace(factor=1 if math.isclose(factor, 1, rel_tol=1e-6) else factor),
        key._replace(factor=1),
        value,
    ]
    return _multihead(parts, out, heads, scores.is_causal)


def _multihead(parts: list[Projection], out: Step, heads: int, is_causal: bool) -> Link:
    width = out.shapes[0][1]
    matrices = [part.weight * FLOAT32.type(part.factor) for part in parts]
    if all(matrix.shape[1] == width for matrix in matrices):
        weights = {"in_proj_weight": np.concatenate(matrices)}
    else:
        weights = {f"{letter}_proj_weight": matrix for letter, matrix in zip("qkv", matrices, strict=True)}
    weights["out_proj.weight"] = out.weights["weight"]
    if has_bias := "bias" in out.weights or any(part.bias is not None for part in parts):
        zeros = np.zeros(width, FLOAT32)
        biases = [zeros if part.bias is None else part.bias * FLOAT32.type(part.factor) for part in parts]
        weights |= {"in_proj_bias": np.concatenate(biases), "out_proj.bias": out.weights.get("bias", zeros)}
    inputs = [part.x for part in parts]
    return layer(
        "MultiheadAttention", *(inputs if len(set(inputs)) > 1 else inputs[:1]), weights=weights,
        source=_owner_above(out), num_heads=heads, bias=has_bias, is_causal=is_causal,
    )  # fmt: skip


def _owner_above(step: Step) -> str:
    """Returns a name for the weights of the module that holds this one."""
    above = owner_of(step).rpartition(".")[0]
    return f"{above}.weight" if above else ""


def _shortcuts(link: Link) -> list[tuple[Link, Link]]:
    """Returns a sum's two terms, either way round."""
    match link.step:
        case Step("Add", (a, b)):
            return [(a, b), (b, a)]
    return []


def _before(link: Link, *kinds: str) -> Link:
    """Returns the input of a layer of these kinds and, for any other, a link that nothing matches."""
    if link.step.kind in kinds and len(link.step.inputs) == 1:
        return link.step.inputs[0]
    return Link(Step("", (), {}, [()], FLOAT32))


def encoder(step: Step, readers: Counter[Link]) -> Link | None:
    end, norm_first = Link(step), step.kind == "Add"
    total = end if norm_first else _before(end, "LayerNorm")
    for middle, linear2 in _shortcuts(total):
        activation = _before(linear2, "Linear")
        linear1 = _before(activation, *ACTIVATIONS)
        fed = _before(linear1, "Linear")
        if (_before(fed, "LayerNorm") if norm_first else fed) != middle or activation.step.config:
            continue
        first_sum = middle if norm_first else _before(middle, "LayerNorm")
        for x, attended in _shortcuts(first_sum):
            asked = _before(attended, "MultiheadAttention")
            inner = [
                activation,
                linear1,
                linear2,
                attended,
                *([fed, asked] if norm_first else [total, first_sum]),
            ]
            is_private = readers[middle] == 2 and all(readers[link] == 1 for link in inner)
            if (_before(asked, "LayerNorm") if norm_first else asked) == x and is_private:
                norm1, norm2 = (asked, fed) if norm_first else (middle, end)
                parts = {
                    "self_attn": attended,
                    "linear1": linear1,
                    "linear2": linear2,
                    "norm1": norm1,
                    "norm2": norm2,
                }
                return _block(
                    x, {name: link.step for name, link in parts.items()}, activation.step, norm_first
                )
    return None


def _block(x: Link, parts: dict[str, Step], activation: Step, norm_first: bool) -> Link | None:
    biases = {part.setting("bias") for part in parts.values()}
    norm, attended = parts["norm1"], parts["self_attn"]
    if len(biases) > 1 or norm.config != parts["norm2"].config or norm.config.keys() - {"eps", "bias"}:
        return None
    if parts["linear2"].shapes[0] != x.shape:
        return None
    return layer(
        "TransformerEncoderLayer", x, source=_owner_above(parts["linear1"]),
        weights={f"{name}.{key}": each for name, part in parts.items() for key, each in part.weights.items()},
        nhead=attended.config["num_heads"], dim_feedforward=parts["linear1"].config["out_features"],
        activation=ACTIVATIONS[activation.kind], layer_norm_eps=norm.setting("eps"), norm_first=norm_first,
        dropout=0, bias=biases.pop(), is_causal=attended.setting("is_causal"),
    )  # fmt: skip
