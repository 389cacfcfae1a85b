"""How each type of layer is written: a module, an expression, or both."""

import dataclasses
import math
from collections.abc import Callable
from operator import gt
from typing import Any, NamedTuple

from engine import layers
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.formats.pytorch.modules import ALWAYS, POSITIONAL, Argument, Constructor, literal
from engine.layers.convolution import Conv
from engine.layers.pooling import AvgPool, MaxPool
from engine.layers.recurrent import Recurrent
from engine.layers.standard import StandardLayer, batch_axis
from engine.ops.windows import Windows


class Use(NamedTuple):
    """In `code`, {0} is the first input, {module} the module, {mask} the mask and {batch} the row count."""

    module: Constructor | None = None
    code: str = "{module}({0})"
    mask: Tensor | None = None
    # Where `code` gives something else for the last output: a pattern to take that, and what to make of it.
    last: tuple[str, str] | None = None


Rule = Callable[..., Use]

RULES: dict[str, Rule] = {}
"""By exact type, so that a new layer never takes the rule of the class that it derives from."""

_OPERATORS = {"Add": " + ", "Subtract": " - ", "Multiply": " * ", "Divide": " / ", "MatMul": " @ "}
_RELATIONS = {"greater": ">", "greater_equal": ">=", "equal": "=="}
_RELATIONS |= {"less": "<", "less_equal": "<=", "not_equal": "!="}
_CASTS = {"float32": "float", "float64": "double", "int32": "int", "int64": "long"}


def _writes(types: str) -> Callable[[Rule], Rule]:
    """Registers `rule(layer, *tensors)`."""

    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(types.split(), rule))
        return rule

    return register


def _nn(layer: Any, sizes: dict[str, Any] | None = None, *extra: Argument, **changes: Any) -> Constructor:
    """The `torch.nn` class of its name: `sizes` first, then its own settings, which are PyTorch's."""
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


@_writes(
    """ReLU ReLU6 LeakyReLU PReLU ELU SELU GELU SiLU Mish Hardsigmoid Hardswish Softplus Sigmoid Tanh Identity
    Dropout Dropout2d AdaptiveAvgPool1d AdaptiveAvgPool2d ZeroPad1d ZeroPad2d ZeroPad3d Embedding
    CELU Threshold Softsign LocalResponseNorm ConstantPad1d ConstantPad2d ConstantPad3d ReflectionPad1d
    ReflectionPad2d ReplicationPad1d ReplicationPad2d"""
)
def _as_it_is(layer: StandardLayer, x: Tensor) -> Use:
    return Use(_nn(layer))


@_writes("Input")
def _input(layer: layers.Input, x: Tensor) -> Use:
    return Use(code="{0}")


@_writes("Parameter")
def _parameter(layer: layers.Parameter) -> Use:
    return Use(_module("Learned", shape=layer.shape), "{module}({batch})")


@_writes("Constant")
def _constant(layer: layers.Constant) -> Use:
    return Use(_module("Fixed", shape=layer.shape, fill=float(layer.fill)), "{module}({batch})")


@_writes("Linear")
def _linear(layer: layers.Linear, x: Tensor) -> Use:
    return Use(_nn(layer, {"in_features": x.shape[-1]}))


@_writes("Softmax LogSoftmax")
def _softmax(layer: layers.Softmax, x: Tensor) -> Use:
    return Use(Constructor(f"nn.{type(layer).__name__}", [Argument("dim", _dim(layer.axis), ALWAYS)]))


def _dim(axis: int) -> int:
    return axis if axis < 0 else axis + 1


# Windows


def _same(layer: Conv | MaxPool | AvgPool, x: Tensor) -> Windows:
    stride, dilation = layer.stride or layer.kernel_size, getattr(layer, "dilation", 1)
    return layer.windows(x.shape[2:], layer.kernel_size, stride, dilation, "same")


def _even(windows: Windows) -> int | tuple[int, ...]:
    amounts = tuple(window.before for window in windows)
    return amounts[0] if len(set(amounts)) == 1 else amounts


def _pad(what: str, windows: Windows, value: str = "") -> str:
    amounts = tuple(amount for window in reversed(windows) for amount in (window.before, window.after))
    return f"F.pad({what}, {amounts}{value})"


@_writes("Conv1d Conv2d Conv3d")
def _convolution(layer: Conv, x: Tensor) -> Use:
    sizes = {"in_channels": x.shape[1]}
    if layer.padding != "same":
        return Use(_nn(layer, sizes))
    # PyTorch's own "same" takes no stride, and warns of an even kernel.
    windows = _same(layer, x)
    if any(window.before != window.after for window in windows):
        return Use(_nn(layer, sizes, padding=0), f"{{module}}({_pad('{0}', windows)})")
    return Use(_nn(layer, sizes, padding=_even(windows)))


@_writes("ConvTranspose1d ConvTranspose2d ConvTranspose3d")
def _transposed_convolution(layer: StandardLayer, x: Tensor) -> Use:
    return Use(_nn(layer, {"in_channels": x.shape[1]}))


@_writes("MaxPool1d MaxPool2d MaxPool3d AvgPool1d AvgPool2d AvgPool3d")
def _pool(layer: MaxPool | AvgPool, x: Tensor) -> Use:
    if isinstance(layer, layers.AvgPool3d) and any(map(gt, layer.per_axis(layer.kernel_size), x.shape[2:])):
        return _average_over_small_volume(layer, x)
    if layer.padding != "same":
        return Use(_nn(layer, padding=0 if layer.padding == "valid" else layer.padding))
    windows = _same(layer, x)
    if all(window.before == window.after <= window.size // 2 for window in windows):
        return Use(_nn(layer, padding=_even(windows), ceil_mode=False))
    code = f"{{module}}({_pad('{0}', windows, ', value=-torch.inf' * isinstance(layer, MaxPool))})"
    if isinstance(layer, AvgPool) and not layer.count_include_pad:
        code += f" / {{module}}({_pad('torch.ones_like({0})', windows)})"
    return Use(_nn(layer, padding=0, ceil_mode=False), code)


def _average_over_small_volume(layer: AvgPool, x: Tensor) -> Use:
    """PyTorch refuses a volume that is smaller than the kernel, whatever the padding."""
    windows = layer.windows_over(x, ceil_mode=layer.ceil_mode)
    counted, uncounted = "torch.ones_like({0})", windows
    if layer.count_include_pad:
        plain = layer.windows_over(x)
        pairs = zip(windows, plain, strict=True)
        uncounted = tuple(w._replace(before=0, after=w.after - p.after) for w, p in pairs)
        counted = _pad(counted, plain, ", value=1")
    code = f"{{module}}({_pad('{0}', windows)}) / {{module}}({_pad(counted, uncounted)})"
    return Use(_nn(layer, padding=0, ceil_mode=False), code)


@_writes("Upsample")
def _upsample(layer: layers.Upsample, x: Tensor) -> Use:
    if x.dtype.kind == "f":
        return Use(_nn(layer))
    return Use(_nn(layer), f"{{module}}({{0}}.double()).{_CASTS[x.dtype.name]}()")  # It takes no integers.


@_writes("GlobalAvgPool")
def _global_pool(layer: layers.GlobalAvgPool, x: Tensor) -> Use:
    return Use(code=f"{{0}}.mean({tuple(range(2, x.ndim)) if x.ndim > 3 else 2})")


# Normalisation


@_writes("BatchNorm1d BatchNorm2d BatchNorm3d InstanceNorm2d")
def _per_channel(layer: StandardLayer, x: Tensor) -> Use:
    return Use(_nn(layer, {"num_features": x.shape[1]}))


@_writes("GroupNorm")
def _group_norm(layer: layers.GroupNorm, x: Tensor) -> Use:
    module = _nn(layer, {"num_groups": layer.num_groups, "num_channels": x.shape[1]})
    if math.prod(x.shape[1:]) > layer.num_groups:
        return Use(module)
    # The module refuses a batch of one row whose groups have one value each.
    settings = _listed(f"{{module}}.{key}" for key in ("num_groups", "weight", "bias", "eps"))
    return Use(module, f"torch.group_norm({{0}}, {settings})")


@_writes("LayerNorm RMSNorm")
def _over_last_axes(layer: layers.LayerNorm | layers.RMSNorm, x: Tensor) -> Use:
    return Use(_nn(layer, {"normalized_shape": layer.normalized_shape or x.shape[-1]}))


# Sequences


@_writes("PositionalEmbedding")
def _positions(layer: layers.PositionalEmbedding, x: Tensor) -> Use:
    length = weight.shape[0] if (weight := layer.optional("weight")) else layer.max_length or x.shape[1]
    return Use(_module(f"{layer.kind.title()}Positions", length=length, features=x.shape[2]))


@_writes("ApplyMask")
def _apply_mask(layer: layers.ApplyMask, x: Tensor) -> Use:
    if x.mask is None:
        return Use(code="{0}")
    return Use(code=f"{{0}}.masked_fill(~{{mask}}[...{', None' * (x.ndim - 2)}], 0)", mask=x.mask)


@_writes("RNN LSTM GRU")
def _recurrent(layer: Recurrent, x: Tensor) -> Use:
    dropout = layer.dropout if layer.num_layers > 1 else 0  # PyTorch warns of one that has no effect.
    return Use(
        _nn(layer, {"input_size": x.shape[2]}, _BATCH_FIRST, dropout=dropout),
        "{module}({0})" if x.mask is None else "skip_padding({module}, {0}, {mask})",
        x.mask,
        (
            "(state, _)" if isinstance(layer, layers.LSTM) else "state",
            "torch.cat([state[-2], state[-1]], 1)" if layer.bidirectional else "state[-1]",
        ),
    )


def _hiding(is_causal: bool, heads: int, key: Tensor, key_code: str, by_pair: str, by_key: str) -> str:
    """The argument that hides keys, under the one of its two names that suits it."""
    if key.mask is None:
        return f", {by_pair}=later_keys({{0}}, {key_code})" * is_causal
    return (
        f", {by_pair}=hidden_keys({{0}}, {{mask}}, heads={heads})" if is_causal else f", {by_key}=~{{mask}}"
    )


@_writes("MultiheadAttention")
def _attention(layer: layers.MultiheadAttention, *inputs: Tensor) -> Use:
    query, key, value = (inputs * 3)[:3]
    codes, width = ("{0}", "{1}", "{2}") if inputs[1:] else ("{0}",) * 3, query.shape[2]
    widths = [
        Argument(name, None if x.shape[2] == width else x.shape[2], None)
        for name, x in (("kdim", key), ("vdim", value))
    ]
    hiding = _hiding(layer.is_causal, layer.num_heads, key, codes[1], "attn_mask", "key_padding_mask")
    code = f"{{module}}({_listed(codes)}{hiding}, need_weights=False)[0]"
    return Use(_nn(layer, {"embed_dim": width}, *widths, _BATCH_FIRST), code, key.mask)


@_writes("TransformerEncoderLayer")
def _encoder_layer(layer: layers.TransformerEncoderLayer, x: Tensor) -> Use:
    hiding = _hiding(layer.is_causal, layer.nhead, x, "{0}", "src_mask", "src_key_padding_mask")
    return Use(_nn(layer, {"d_model": x.shape[2]}, _BATCH_FIRST), f"{{module}}({{0}}{hiding})", x.mask)


# Arithmetic and shapes


def _all_inputs(count: int, between: str) -> str:
    return between.join(f"{{{number}}}" for number in range(count))


@_writes(" ".join(_OPERATORS))
def _merge(layer: StandardLayer, *inputs: Tensor) -> Use:
    return Use(code=_all_inputs(len(inputs), _OPERATORS[type(layer).__name__]))


@_writes("Concat")
def _concat(layer: layers.Concat, *inputs: Tensor) -> Use:
    return Use(code=f"torch.cat([{_all_inputs(len(inputs), ', ')}], {_dim(layer.axis)})")


@_writes("Maximum Minimum Fmod Pow")
def _pairwise(layer: StandardLayer, *inputs: Tensor) -> Use:
    method = type(layer).__name__.lower()
    return Use(code="{0}" + "".join(f".{method}({{{number}}})" for number in range(1, len(inputs))))


@_writes("Compare")
def _compare(layer: layers.Compare, first: Tensor, second: Tensor) -> Use:
    return Use(code=f"({{0}} {_RELATIONS[layer.relation]} {{1}}).float()")


@_writes("Where")
def _where(layer: layers.Where, *inputs: Tensor) -> Use:
    return Use(code="torch.where({0} != 0, {1}, {2})")


@_writes("Abs Exp Log Sqrt Erf Sin Cos Atan Floor Round")
def _function(layer: StandardLayer, x: Tensor) -> Use:
    return Use(code=f"{{0}}.{type(layer).__name__.lower()}()")


def _number(value: float, like: Tensor) -> str:
    """With a float, PyTorch would make floats of integers."""
    return literal(value if like.dtype.kind == "f" else int(value))


@_writes("Scale")
def _scale(layer: layers.Scale, x: Tensor) -> Use:
    return Use(code=f"{{0}} * {_number(layer.factor, x)}")


@_writes("Shift")
def _shift(layer: layers.Shift, x: Tensor) -> Use:
    return Use(code=f"{{0}} {'-' if layer.offset < 0 else '+'} {_number(abs(layer.offset), x)}")


@_writes("Power")
def _power(layer: layers.Power, x: Tensor) -> Use:
    return Use(code=f"{{0}} ** {_number(layer.exponent, x)}")


@_writes("Clamp")
def _clamp(layer: layers.Clamp, x: Tensor) -> Use:
    bounds = {"min": layer.min, "max": layer.max}
    given = [f"{key}={_number(bound, x)}" for key, bound in bounds.items() if bound is not None]
    return Use(code=f"{{0}}.clamp({_listed(given)})" if given else "{0}")


@_writes("Cast")
def _cast(layer: layers.Cast, x: Tensor) -> Use:
    return Use(code=f"{{0}}.{_CASTS[layer.dtype]}()")


@_writes("Flatten")
def _flatten(layer: layers.Flatten, x: Tensor) -> Use:
    return Use(code="{0}.flatten(1)" if x.ndim > 1 else "{0}.unsqueeze(1)")


@_writes("Reshape")
def _reshape(layer: layers.Reshape, x: Tensor) -> Use:
    return Use(code=f"{{0}}.reshape({_listed(['{0}.shape[0]', *layer.shape])})")


@_writes("Permute")
def _permute(layer: layers.Permute, x: Tensor) -> Use:
    return Use(code=f"{{0}}.permute({_listed([0, *(batch_axis(axis, x.shape[1:]) for axis in layer.axes)])})")


@_writes("Split")
def _split(layer: layers.Split, x: Tensor) -> Use:
    return Use(code=f"{{0}}.split({[*layer.sizes]}, {_dim(layer.axis)})" if layer.sizes[1:] else "{0}")


@_writes("Slice")
def _slice(layer: layers.Slice, x: Tensor) -> Use:
    span = f"{layer.start or ''}:{'' if layer.stop is None else layer.stop}"
    return Use(code=f"{{0}}[{':, ' * batch_axis(layer.axis, x.shape[1:])}{span}]")


@_writes("Mean")
def _mean(layer: layers.Mean, x: Tensor) -> Use:
    if x.mask is not None and batch_axis(layer.axis, x.shape[1:]) == 1:
        return Use(code="masked_mean({0}, {mask})", mask=x.mask)
    return Use(code=f"{{0}}.mean({_dim(layer.axis)})")


@_writes("Sum")
def _sum(layer: layers.Sum, x: Tensor) -> Use:
    return Use(code=f"{{0}}.sum({_dim(layer.axis)}{', dtype=torch.int32' * (x.dtype == 'int32')})")


@_writes("Max")
def _max(layer: layers.Max, x: Tensor) -> Use:
    return Use(code=f"{{0}}.amax({_dim(layer.axis)})")


@_writes("IndexSelect")
def _index_select(layer: layers.IndexSelect, x: Tensor) -> Use:
    return Use(code=f"{{0}}[{':, ' * batch_axis(layer.axis, x.shape[1:])}{[*layer.indices]}]")


@_writes("ArgMax")
def _arg_max(layer: layers.ArgMax, x: Tensor) -> Use:
    return Use(code=f"{{0}}.argmax({_dim(layer.axis)})")


@_writes("ArgSort")
def _arg_sort(layer: layers.ArgSort, x: Tensor) -> Use:
    return Use(
        code=f"{{0}}.argsort(dim={_dim(layer.axis)}{', descending=True' * layer.descending}, stable=True)"
    )


@_writes("Gather")
def _gather(layer: layers.Gather, x: Tensor, index: Tensor) -> Use:
    return Use(code=f"take_along({{0}}, {{1}}, {_dim(layer.axis)})")


@_writes("ScatterAdd")
def _scatter_add(layer: layers.ScatterAdd, *inputs: Tensor) -> Use:
    return Use(code=f"add_along({{0}}, {{1}}, {{2}}, {_dim(layer.axis)})")
