"""Converts the normalisation ops."""

import math

import numpy as np

from engine.formats.onnx_import.call import Call, axes_of, axis_of, operator
from engine.formats.onnx_import.errors import MIXES_ROWS, require
from engine.formats.onnx_import.operators.arithmetic import combine
from engine.formats.onnx_import.operators.reduction import norm, reduced
from engine.formats.onnx_import.steps import compact, layer, power, shift
from engine.formats.onnx_import.values import Known, Rows
from engine.formats.onnx_import.views import pick, reshape
from engine.kernels.dtypes import FLOAT32, INT64


@operator("BatchNormalization")
def _batch_norm(call: Call) -> Rows:
    x = call.rows().alone_at(0)
    require(not call["training_mode"] and not any(call.node.outputs[1:]), MIXES_ROWS)
    names = ("weight", "bias", "running_mean", "running_var")
    weights = {name: call.weight(which) for which, name in enumerate(names, 1)}
    link = layer(
        f"BatchNorm{min(max(x.rank - 2, 1), 3)}d", x.link, source=call.known(1).source,
        weights=weights | {"num_batches_tracked": np.zeros((), INT64)},
        eps=call["epsilon"], momentum=round(1 - call["momentum"], 6),  # ONNX's is the share of the old value
    )  # fmt: skip
    return x.holding(link)


@operator("InstanceNormalization", "GroupNormalization")
def _group_norm(call: Call) -> Rows:
    x = call.rows().alone_at(0)
    weight, bias, groups = call.weight(1), call.weight(2), call["num_groups"] or x.shape[1]
    if call.op == "GroupNormalization" and call.source.opset < 21:  # one value for each group
        call.folding.spend(x.shape[1:2])
        require(weight.shape == bias.shape == (groups,))
        weight, bias = (np.repeat(values, x.shape[1] // groups) for values in (weight, bias))
    affine = bool((compact(weight) != 1).any() or compact(bias).any())
    is_instance = call.op == "InstanceNormalization" and x.rank == 4
    link = layer(
        "InstanceNorm2d" if is_instance else "GroupNorm", x.link, source=call.known(1).source,
        weights={"weight": weight, "bias": bias} if affine else {},
        **({} if is_instance else {"num_groups": groups}), eps=call["epsilon"], affine=affine,
    )  # fmt: skip
    return x.holding(link)


@operator("LayerNormalization", "RMSNormalization")
def _layer_norm(call: Call) -> list[Rows]:
    x = call.rows()
    axes = range(axis_of(call["axis"], x.rank), x.rank)
    x, sizes = x.clear_of(axes), x.shape[axes.start :]
    kind = "LayerNorm" if call.op == "LayerNormalization" else "RMSNorm"
    config = {"normalized_shape": sizes if len(sizes) > 1 else None, "eps": call["epsilon"]}
    given = {name: call.value(which) for which, name in ((1, "weight"), (2, "bias")) if call.has(which)}
    if all(isinstance(value, Known) and value.shape == sizes for value in given.values()):
        weights = {name: call.weight(which) for which, name in enumerate(given, 1)}
        config |= {"bias": "bias" in weights} if kind == "LayerNorm" else {}
        y = x.holding(layer(kind, x.link, weights=weights, source=call.known(1).source, **config))
    else:
        y = x.holding(layer(kind, x.link, elementwise_affine=False, **config))
        for name, value in given.items():
            y = combine("Multiply" if name == "weight" else "Add", y, value)
    if not (call.wants(1) or call.wants(2)):
        return [y]
    mean, variance = _moments(x, [x.inner(axis) for axis in axes])
    return [y, mean, x.holding(power(shift(variance.link, call["epsilon"]), -0.5))]


def _moments(x: Rows, axes: list[int]) -> tuple[Rows, Rows]:
    mean = reduced("Mean", x.link, axes)
    return x.holding(mean), x.holding(reduced("Mean", power(layer("Subtract", x.link, mean), 2), axes))


@operator("MeanVarianceNormalization")
def _standardize(call: Call) -> Rows:
    x = call.rows()
    axes = axes_of(call["axes"] or range(x.rank), x.rank)
    x = x.clear_of(axes)
    mean, variance = _moments(x, [x.inner(axis) for axis in axes])
    spread = shift(power(variance.link, 0.5), 1e-9 if call["epsilon"] is None else call["epsilon"])
    return x.holding(layer("Divide", layer("Subtract", x.link, mean.link), spread))


@operator("LpNormalization")
def _unit_length(call: Call) -> Rows:
    x = call.rows()
    x = x.clear_of([axis := axis_of(call["axis"], x.rank)])
    length = norm(x.link, [x.inner(axis)], call["p"])
    return x.holding(layer("Divide", x.link, layer("Clamp", length, min=np.finfo(FLOAT32).tiny)))  # 0 stays 0


@operator("LRN")
def _local_response(call: Call) -> Rows:
    x = call.rows().alone_at(0)
    # Of an even number of neighbours, ONNX has the odd one after a channel, and PyTorch before it.
    order = range(x.shape[1])[:: 1 if call["size"] % 2 else -1]
    flat = x.link if x.rank > 2 else reshape(x.link, (math.prod(x.sample), 1))
    settings = {"size": call["size"], "alpha": call["alpha"], "beta": call["beta"], "k": call["bias"]}
    return x.holding(
        reshape(pick(layer("LocalResponseNorm", pick(flat, 0, order), **settings), 0, order), x.sample)
    )
