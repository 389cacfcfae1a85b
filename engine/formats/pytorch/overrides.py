"""Overrides the export of layers that have a tidier form in PyTorch than their ops, such as a module."""

import dataclasses
import math
from collections.abc import Callable
from operator import gt
from typing import Any, NamedTuple

from engine import layers
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.formats.pytorch.literals import CASTS
from engine.formats.pytorch.modules import ALWAYS, POSITIONAL, Argument, Constructor, literal
from engine.formats.pytorch.op_rules import padded
from engine.layers.convolution import Conv
from engine.layers.pooling import AvgPool, MaxPool
from engine.layers.recurrent import Recurrent
from engine.layers.standard import StandardLayer, batch_axis
from engine.ops.windows import Windows


class Override(NamedTuple):
    """Says how to write a layer.

    In `code`, {0} is the first input, {module} the module and {mask} the mask.
    """

    module: Constructor | None = None
    code: str = "{module}({0})"
    mask: Tensor | None = None
    # Where `code` gives something else for the last output: a pattern to take that, and what to make of it.
    last: tuple[str, str] | None = None


Rule = Callable[..., Override | None]

OVERRIDES: dict[str, Rule] = {}
"""Overrides go by exact type, so that a new layer never takes that of the class that it derives from."""

_RELATIONS = {"greater": ">", "greater_equal": ">=", "equal": "=="}
_RELATIONS |= {"less": "<", "less_equal": "<=", "not_equal": "!="}


def overrides(types: str) -> Callable[[Rule], Rule]:
    """Registers `rule(layer, *tensors)`. It may return None, and leave a layer to its traced ops."""

    def register(rule: Rule) -> Rule:
        OVERRIDES.update(dict.fromkeys(types.split(), rule))
        return rule

    return register


def _nn(layer: Any, sizes: dict[str, Any] | None = None, *extra: Argument, **changes: Any) -> Constructor:
    """Returns the `torch.nn` class of the layer's name, with `sizes` first and then its own settings."""
    arguments = [Argument(key, value) for key, value in (sizes or {}).items()]
    for setting in dataclasses.fields(layer):
        if setting.name not in (*(sizes or ()), "is_causal"):
            value = changes.get(setting.name, getattr(layer, setting.name))
            default = POSITIONAL if setting.default is dataclasses.MISSING else setting.default
            arguments.append(Argument(setting.name, isinstance(value, Variable) or value, default))
    return Constructor(f"nn.{type(layer).__name__}", [*arguments, *extra])


def _module(name: str, **sizes: Any) -> Constructor:
    return Constructor(name, [Argument(key, value) for key, value in sizes.items()])


def _listed(values: Any) -> str:
    return ", ".join(map(str, values))


_BATCH_FIRST = Argument("batch_first", True, ALWAYS)


@overrides(
    """ReLU ReLU6 LeakyReLU PReLU ELU SELU CELU GELU SiLU Sigmoid Tanh Softsign Hardsigmoid Hardswish
    Softplus Threshold Identity Dropout Dropout2d AdaptiveAvgPool1d AdaptiveAvgPool2d ZeroPad1d ZeroPad2d
    ZeroPad3d Embedding LocalResponseNorm ConstantPad1d ConstantPad2d ConstantPad3d ReflectionPad1d
    ReflectionPad2d ReplicationPad1d ReplicationPad2d"""
)
def _as_it_is(layer: StandardLayer, x: Tensor) -> Override:
    return Override(_nn(layer))


@overrides("Linear")
def _linear(layer: layers.Linear, x: Tensor) -> Override:
    return Override(_nn(layer, {"in_features": x.shape[-1]}))


@overrides("Softmax LogSoftmax")
def _softmax(layer: layers.Softmax, x: Tensor) -> Override:
    return Override(Constructor(f"nn.{type(layer).__name__}", [Argument("dim", _dim(layer.axis), ALWAYS)]))


def _dim(axis: int) -> int:
    return axis if axis < 0 else axis + 1


# Windows


def _same(layer: Conv | MaxPool | AvgPool, x: Tensor) -> Windows:
    stride, dilation = layer.stride or layer.kernel_size, getattr(layer, "dilation", 1)
    return layer.windows(x.shape[2:], layer.kernel_size, stride, dilation, "same")


def _even(windows: Windows) -> int | tuple[int, ...]:
    amounts = tuple(window.before for window in windows)
    return amounts[0] if len(set(amounts)) == 1 else amounts


@overrides("Conv1d Conv2d Conv3d")
def _convolution(layer: Conv, x: Tensor) -> Override:
    sizes = {"in_channels": x.shape[1]}
    if layer.padding != "same":
        return Override(_nn(layer, sizes))
    # PyTorch's own "same" takes no stride, and warns of an even kernel.
    windows = _same(layer, x)
    if any(window.before != window.after for window in windows):
        return Override(_nn(layer, sizes, padding=0), f"{{module}}({padded('{0}', windows)})")
    return Override(_nn(layer, sizes, padding=_even(windows)))


@overrides("ConvTranspose1d ConvTranspose2d ConvTranspose3d")
def _transposed_convolution(layer: StandardLayer, x: Tensor) -> Override:
    return Override(_nn(layer, {"in_channels": x.shape[1]}))


@overrides("MaxPool1d MaxPool2d MaxPool3d AvgPool1d AvgPool2d AvgPool3d")
def _pool(layer: MaxPool | AvgPool, x: Tensor) -> Override:
    if isinstance(layer, layers.AvgPool3d) and any(map(gt, layer.per_axis(layer.kernel_size), x.shape[2:])):
        return _average_over_small_volume(layer, x)
    if layer.padding != "same":
        return Override(_nn(layer, padding=0 if layer.padding == "valid" else layer.padding))
    windows = _same(layer, x)
    if all(window.before == window.after <= window.size // 2 for window in windows):
        return Override(_nn(layer, padding=_even(windows), ceil_mode=False))
    fill = ", value=-torch.inf" if isinstance(layer, MaxPool) else ""
    code = f"{{module}}({padded('{0}', windows, fill)})"
    if isinstance(layer, AvgPool) and not layer.count_include_pad:
        code += f" / {{module}}({padded('torch.ones_like({0})', windows)})"
    return Override(_nn(layer, padding=0, ceil_mode=False), code)


def _average_over_small_volume(layer: AvgPool, x: Tensor) -> Override:
    """Pads by hand, since PyTorch refuses a volume smaller than the kernel, whatever the padding."""
    windows = layer.windows_over(x, ceil_mode=layer.ceil_mode)
    counted, uncounted = "torch.ones_like({0})", windows
    if layer.count_include_pad:
        plain = layer.windows_over(x)
        pairs = zip(windows, plain, strict=True)
        uncounted = tuple(w._replace(before=0, after=w.after - p.after) for w, p in pairs)
        counted = padded(counted, plain, ", value=1")
    code = f"{{module}}({padded('{0}', windows)}) / {{module}}({padded(counted, uncounted)})"
    return Override(_nn(layer, padding=0, ceil_mode=False), code)


@overrides("Upsample")
def _upsample(layer: layers.Upsample, x: Tensor) -> Override:
    if x.dtype.kind == "f":
        return Override(_nn(layer))
    # It takes no integers.
    return Override(_nn(layer), f"{{module}}({{0}}.double()).{CASTS[x.dtype.name]}()")


# Normalisation


@overrides("BatchNorm1d BatchNorm2d BatchNorm3d InstanceNorm2d")
def _per_channel(layer: StandardLayer, x: Tensor) -> Override:
    return Override(_nn(layer, {"num_features": x.shape[1]}))


@overrides("GroupNorm")
def _group_norm(layer: layers.GroupNorm, x: Tensor) -> Override:
    module = _nn(layer, {"num_groups": layer.num_groups, "num_channels": x.shape[1]})
    if math.prod(x.shape[1:]) > layer.num_groups:
        return Override(module)
    # The module refuses a batch of one row whose groups have one value each.
    settings = _listed(f"{{module}}.{key}" for key in ("num_groups", "weight", "bias", "eps"))
    return Override(module, f"torch.group_norm({{0}}, {settings})")


@overrides("LayerNorm RMSNorm")
def _over_last_axes(layer: layers.LayerNorm | layers.RMSNorm, x: Tensor) -> Override:
    return Override(_nn(layer, {"normalized_shape": layer.normalized_shape or x.shape[-1]}))


# Sequences


@overrides("PositionalEmbedding")
def _positions(layer: layers.PositionalEmbedding, x: Tensor) -> Override:
    length = weight.shape[0] if (weight := layer.optional("weight")) else layer.max_length or x.shape[1]
    return Override(_module(f"{layer.kind.title()}Positions", length=length, features=x.shape[2]))


@overrides("RNN LSTM GRU")
def _recurrent(layer: Recurrent, x: Tensor) -> Override:
    dropout = layer.dropout if layer.num_layers > 1 else 0  # PyTorch warns of one that has no effect.
    return Override(
        _nn(layer, {"input_size": x.shape[2]}, _BATCH_FIRST, dropout=dropout),
        "{module}({0})" if x.mask is None else "skip_padding({module}, {0}, {mask})",
        x.mask,
        (
            "(state, _)" if isinstance(layer, layers.LSTM) else "state",
            "torch.cat([state[-2], state[-1]], 1)" if layer.bidirectional else "state[-1]",
        ),
    )


def _hiding(is_causal: bool, heads: int, key: Tensor, key_code: str, by_pair: str, by_key: str) -> str:
    """Returns the argument that hides keys, under the one of its two names that suits it."""
    if key.mask is None:
        return f", {by_pair}=later_keys({{0}}, {key_code})" if is_causal else ""
    return (
        f", {by_pair}=hidden_keys({{0}}, {{mask}}, heads={heads})" if is_causal else f", {by_key}=~{{mask}}"
    )


@overrides("MultiheadAttention")
def _attention(layer: layers.MultiheadAttention, *inputs: Tensor) -> Override:
    query, key, value = (inputs * 3)[:3]
    codes, width = ("{0}", "{1}", "{2}") if inputs[1:] else ("{0}",) * 3, query.shape[2]
    widths = [
        Argument(name, None if x.shape[2] == width else x.shape[2], None)
        for name, x in (("kdim", key), ("vdim", value))
    ]
    hiding = _hiding(layer.is_causal, layer.num_heads, key, codes[1], "attn_mask", "key_padding_mask")
    code = f"{{module}}({_listed(codes)}{hiding}, need_weights=False)[0]"
    return Override(_nn(layer, {"embed_dim": width}, *widths, _BATCH_FIRST), code, key.mask)


@overrides("TransformerEncoderLayer")
def _encoder_layer(layer: layers.TransformerEncoderLayer, x: Tensor) -> Override:
    hiding = _hiding(layer.is_causal, layer.nhead, x, "{0}", "src_mask", "src_key_padding_mask")
    return Override(_nn(layer, {"d_model": x.shape[2]}, _BATCH_FIRST), f"{{module}}({{0}}{hiding})", x.mask)


# Arithmetic and shapes


@overrides("Maximum Minimum")
def _pairwise(layer: StandardLayer, *inputs: Tensor) -> Override:
    method = type(layer).__name__.lower()
    return Override(code="{0}" + "".join(f".{method}({{{number}}})" for number in range(1, len(inputs))))


@overrides("Compare")
def _compare(layer: layers.Compare, first: Tensor, second: Tensor) -> Override:
    return Override(code=f"({{0}} {_RELATIONS[layer.relation]} {{1}}).float()")


@overrides("Where")
def _where(layer: layers.Where, *inputs: Tensor) -> Override:
    return Override(code="torch.where({0} != 0, {1}, {2})")


def _number(value: float, like: Tensor) -> str:
    """Returns a number of the tensor's kind, since a float would make floats of integers."""
    return literal(value if like.dtype.kind == "f" else int(value))


@overrides("Shift")
def _shift(layer: layers.Shift, x: Tensor) -> Override:
    return Override(code=f"{{0}} {'-' if layer.offset < 0 else '+'} {_number(abs(layer.offset), x)}")


@overrides("Power")
def _power(layer: layers.Power, x: Tensor) -> Override:
    return Override(code=f"{{0}} ** {_number(layer.exponent, x)}")


@overrides("Clamp")
def _clamp(layer: layers.Clamp, x: Tensor) -> Override:
    bounds = {"min": layer.min, "max": layer.max}
    given = [f"{key}={_number(bound, x)}" for key, bound in bounds.items() if bound is not None]
    return Override(code=f"{{0}}.clamp({_listed(given)})" if given else "{0}")


@overrides("Reshape")
def _reshape(layer: layers.Reshape, x: Tensor) -> Override:
    return Override(code=f"{{0}}.reshape({_listed(['{0}.shape[0]', *layer.shape])})")


@overrides("Slice")
def _slice(layer: layers.Slice, x: Tensor) -> Override:
    span = f"{layer.start or ''}:{'' if layer.stop is None else layer.stop}"
    return Override(code=f"{{0}}[{':, ' * batch_axis(layer.axis, x.shape[1:])}{span}]")


@overrides("Mean")
def _mean(layer: layers.Mean, x: Tensor) -> Override | None:
    if x.mask is not None and batch_axis(layer.axis, x.shape[1:]) == 1:
        return Override(code="masked_mean({0}, {mask})", mask=x.mask)
    return None


@overrides("ArgSort")
def _arg_sort(layer: layers.ArgSort, x: Tensor) -> Override:
    order = ", descending=True" if layer.descending else ""
    return Override(code=f"{{0}}.argsort(dim={_dim(layer.axis)}{order}, stable=True)")


@overrides("Gather")
def _gather(layer: layers.Gather, x: Tensor, index: Tensor) -> Override:
    return Override(code=f"take_along({{0}}, {{1}}, {_dim(layer.axis)})")


@overrides("ScatterAdd")
def _scatter_add(layer: layers.ScatterAdd, *inputs: Tensor) -> Override:
    return Override(code=f"add_along({{0}}, {{1}}, {{2}}, {_dim(layer.axis)})")
