"""Builds the same network in PyTorch, apart from the export, as the tests' oracle."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.distributions import Normal, kl_divergence

from engine.core.variable import Variable
from engine.fields import config_of
from engine.kernels.dtypes import Shape
from engine.layers.layer import Layer
from engine.layers.network import Chain, Network

Config = dict[str, Any]
Builder = Callable[..., nn.Module]  # of a layer's settings and its input shapes


class Function(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(*inputs)


class Curves(nn.Module):
    """Interpolates between the running sums of the bins' vectors, which is not how the layer computes it."""

    def __init__(self, config: Config, shape: Shape) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(shape[0], config["bins"], config["embedding_dim"]))
        self.linear = nn.Parameter(torch.empty(shape[0], config["embedding_dim"]))
        self.register_buffer("edges", torch.empty(shape[0], config["bins"] + 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        curves = []
        for values, edges, weight in zip(x.T, self.edges, self.weight, strict=True):
            edges = edges.unique()
            weight = weight[: len(edges) - 1]
            heights = torch.cat([weight.new_zeros(1, weight.shape[1]), weight.cumsum(0)]) - weight.sum(0) / 2
            values = values.clamp(edges[0], edges[-1]).contiguous()
            below = (torch.bucketize(values, edges) - 1).clamp(min=0)
            above = (below + 1).clamp(max=len(weight))
            share = (values - edges[below]) / (edges[above] - edges[below]).clamp(min=1e-30)
            curves.append(torch.lerp(heights[below], heights[above], share[:, None]))
        return torch.stack(curves, 1) + x[..., None] * self.linear


class Waves(nn.Module):
    def __init__(self, config: Config, shape: Shape) -> None:
        super().__init__()
        self.frequency, self.phase = (nn.Parameter(torch.empty(shape[0], config["waves"])) for _ in range(2))
        self.weight = nn.Parameter(torch.empty(shape[0], config["waves"], config["embedding_dim"]))
        self.linear = nn.Parameter(torch.empty(shape[0], config["embedding_dim"]))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        waves = torch.cos(2 * torch.pi * self.frequency * x[..., None] + self.phase)
        return (waves[..., None] * self.weight).sum(2) + x[..., None] * self.linear


class Scaled(nn.Module):
    def __init__(self, config: Config, shape: Shape) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(shape[0]))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x.movedim(1, -1) * self.weight).movedim(-1, 1)


def outputs_of(result: Any) -> list[torch.Tensor]:
    return [result] if isinstance(result, torch.Tensor) else list(result)


class Chained(nn.Sequential):
    def forward(self, *inputs: torch.Tensor) -> Any:
        return functools.reduce(lambda values, copy: outputs_of(copy(*values)), self, list(inputs))


class Wired(nn.Module):
    def __init__(self, network: Network, children: dict[str, nn.Module]) -> None:
        super().__init__()
        self.ports, self.wiring, self.outputs = list(network.inputs), network.wiring, network.outputs
        self.parts = children  # `get_submodule` is slow beside a small layer.
        for name, child in children.items():
            self.add_module(name, child)

    def forward(self, *inputs: torch.Tensor) -> Any:
        values = {name: [tensor] for name, tensor in zip(self.ports, inputs, strict=True)}
        for name, links in self.wiring.items():
            if name not in self.ports:
                result = self.parts[name](*(values[link.layer][link.output] for link in links))
                values[name] = outputs_of(result)
                if inputs and not links:
                    values[name] = [value.expand(len(inputs[0]), *value.shape[1:]) for value in values[name]]
        results = [values[link.layer][link.output] for link in self.outputs]
        return results[0] if len(results) == 1 else results


def _by_channels(kind: type[nn.Module]) -> Builder:
    return lambda config, shape: kind(shape[0], **config)


def _function(function: Callable[..., Any]) -> Builder:
    """Of the settings, then the tensors."""
    return lambda config, *shapes: Function(functools.partial(function, config))


def _axis(config: Config) -> int:
    axis: int = config["axis"]
    return axis + (axis >= 0)


def _trailing(kind: type[nn.Module]) -> Builder:
    return lambda config, shape: kind(
        **config | {"normalized_shape": config["normalized_shape"] or shape[-1]}
    )


def _recurrent(kind: Any) -> Builder:
    class Recurrent(kind):  # type: ignore[misc]
        def forward(self, x: torch.Tensor) -> Any:
            sequence, final = super().forward(x)
            final = final[0] if isinstance(final, tuple) else final
            return sequence, torch.cat(list(final[-1 - self.bidirectional :]), -1)

    return lambda config, shape: Recurrent(shape[-1], batch_first=True, **config)


def _future(is_causal: bool, queries: torch.Tensor, keys: torch.Tensor) -> torch.Tensor | None:
    return queries.new_ones(queries.shape[1], keys.shape[1], dtype=torch.bool).triu(1) if is_causal else None


class Attention(nn.MultiheadAttention):
    def __init__(
        self, config: Config, query: Shape, key: Shape | None = None, value: Shape | None = None
    ) -> None:
        self.is_causal = config.pop("is_causal")
        super().__init__(
            query[1], kdim=(key or query)[1], vdim=(value or query)[1], batch_first=True, **config
        )

    def forward(self, *inputs: torch.Tensor) -> Any:  # type: ignore[override]
        query, key, value = (inputs * 3)[:3]
        return super().forward(
            query, key, value, need_weights=False, attn_mask=_future(self.is_causal, query, key)
        )[0]


class Encoder(nn.TransformerEncoderLayer):
    def __init__(self, config: Config, shape: Shape) -> None:
        self.is_causal = config.pop("is_causal")
        super().__init__(shape[1], batch_first=True, **config)

    def forward(self, x: torch.Tensor) -> Any:  # type: ignore[override]
        return super().forward(x, _future(self.is_causal, x, x))


class Learnt(nn.Module):
    """Adds its weight to its input, if it has one."""

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(*shape))

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return inputs[0] + self.weight[: inputs[0].shape[1]] if inputs else self.weight[None]


class Fixed(nn.Module):
    value: torch.Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("value", torch.empty(*shape))

    def forward(self) -> torch.Tensor:
        return self.value[None]


class Detached(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.detach() if self.training else x


def _divergence(config: Config, mean: torch.Tensor, log_variance: torch.Tensor) -> torch.Tensor:
    code, prior = Normal(mean, (log_variance / 2).exp()), Normal(0.0, 1.0)
    divergence: torch.Tensor = kl_divergence(code, prior).flatten(1).sum(1, keepdim=True) / config["divisor"]
    return divergence


def _contrast(config: Config, vectors: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Equation 2 of Khosla et al. (2020), row by row. The mean is that of the rows with a partner."""
    rows, losses = range(len(vectors)), {}
    for row in rows:
        others = [other for other in rows if other != row]
        logits = torch.cosine_similarity(vectors[row], vectors[others]) / config["temperature"]
        if partners := [n for n, other in enumerate(others) if torch.equal(labels[other], labels[row])]:
            losses[row] = (logits.logsumexp(0) - logits[partners]).mean()
    own = [losses[row] * len(rows) / len(losses) if row in losses else vectors.new_zeros(()) for row in rows]
    return torch.stack(own)[:, None]


def _relation(name: str) -> Any:
    """`torch.equal` compares whole tensors."""
    return torch.eq if name == "equal" else getattr(torch, name)


def _add_waves(x: torch.Tensor) -> torch.Tensor:
    length, width = x.shape[1:]
    angles = torch.outer(torch.arange(length), 10_000 ** (-torch.arange(0, width, 2) / width))
    return x + torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :width].to(x.device)


def _even_padding(config: Config, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> tuple[int, ...]:
    """PyTorch has no `same` with a stride, but numbers will do where both sides get as much."""
    reach = np.multiply(config["dilation"], np.subtract(config["kernel_size"], 1)) + 1
    total = (np.subtract(outputs[0][1:], 1) * config["stride"] + reach - inputs[0][1:]).clip(0)
    assert not np.any(total % 2), "PyTorch cannot pad one side more than the other"
    return tuple((total // 2).tolist())


BY_CHANNELS = (
    "Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d "
    "BatchNorm1d BatchNorm2d BatchNorm3d InstanceNorm2d"
)
# A layer that is not here is `torch.nn`'s of the same name, made from the same settings.
BUILDERS: dict[str, Builder] = {
    **{name: _by_channels(getattr(nn, name)) for name in BY_CHANNELS.split()},
    **{name: _recurrent(getattr(nn, name)) for name in ("RNN", "LSTM", "GRU")},
    **dict.fromkeys(("Input", "TargetInput", "EmbeddingOutput"), lambda config, shape: nn.Identity()),
    "GaussianNoise": _function(lambda config, mean, *_: mean),  # The twin has no noise.
    "Normalize": _function(lambda config, x: nn.functional.normalize(x, dim=-1)),
    "StopGradient": lambda config, shape: Detached(),
    "KLDivergence": _function(_divergence),
    "ContrastiveLoss": _function(_contrast),
    "LossTerm": _function(lambda config, x: x.flatten(1).mean(1, keepdim=True)),
    "Parameter": lambda config: Learnt(config["shape"]),
    "Constant": lambda config: Fixed(config["shape"]),
    "Linear": lambda config, shape: nn.Linear(shape[-1], **config),
    "GroupNorm": lambda config, shape: nn.GroupNorm(num_channels=shape[0], **config),
    "LayerNorm": _trailing(nn.LayerNorm),
    "RMSNorm": _trailing(nn.RMSNorm),
    "Softmax": lambda config, shape: nn.Softmax(_axis(config)),
    "LogSoftmax": lambda config, shape: nn.LogSoftmax(_axis(config)),
    "MultiheadAttention": Attention,
    "TransformerEncoderLayer": Encoder,
    "PositionalEmbedding": lambda config, shape: (
        Learnt((config["max_length"] or shape[0], shape[1]))
        if config["kind"] == "learned"
        else Function(_add_waves)
    ),
    "PiecewiseLinearEmbedding": Curves,
    "PeriodicEmbedding": Waves,
    "CategoryEmbedding": lambda config, shape: nn.Embedding(**config),
    "LearnedScale": Scaled,
    "ApplyMask": lambda config, shape: nn.Identity(),  # The twin has no masks.
    "GlobalAvgPool": _function(lambda config, x: x.mean(tuple(range(2, x.ndim)))),
    "Mean": _function(lambda config, x: x.mean(_axis(config))),
    "Add": _function(lambda config, *inputs: functools.reduce(torch.add, inputs)),
    "Subtract": _function(lambda config, a, b: a - b),
    "Multiply": _function(lambda config, *inputs: functools.reduce(torch.mul, inputs)),
    "Divide": _function(lambda config, a, b: a / b),
    "Maximum": _function(lambda config, *inputs: functools.reduce(torch.maximum, inputs)),
    "Minimum": _function(lambda config, *inputs: functools.reduce(torch.minimum, inputs)),
    "Compare": _function(lambda config, a, b: _relation(config["relation"])(a, b).float()),
    "Where": _function(lambda config, condition, a, b: torch.where(condition != 0, a, b)),
    "Sum": _function(lambda config, x: x.sum(_axis(config))),
    "Max": _function(lambda config, x: x.amax(_axis(config))),
    "IndexSelect": _function(
        lambda config, x: x.index_select(_axis(config), torch.tensor(config["indices"], device=x.device))
    ),
    "MatMul": _function(lambda config, a, b: a @ b),
    "Concat": _function(lambda config, *inputs: torch.cat(inputs, _axis(config))),
    "Split": _function(lambda config, x: x.split(config["sizes"], _axis(config))),
    "Slice": _function(
        lambda config, x: x.movedim(_axis(config), 0)[config["start"] : config["stop"]].movedim(
            0, _axis(config)
        )
    ),
    "Reshape": _function(lambda config, x: x.reshape(len(x), *config["shape"])),
    "Permute": _function(lambda config, x: x.permute(0, *(axis + (axis >= 0) for axis in config["axes"]))),
    "Abs": _function(lambda config, x: x.abs()),
    "Exp": _function(lambda config, x: x.exp()),
    "Log": _function(lambda config, x: x.log()),
    "Sqrt": _function(lambda config, x: x.sqrt()),
    "Erf": _function(lambda config, x: x.erf()),
    "Sin": _function(lambda config, x: x.sin()),
    "Cos": _function(lambda config, x: x.cos()),
    "Atan": _function(lambda config, x: x.atan()),
    "Floor": _function(lambda config, x: x.floor()),
    "Round": _function(lambda config, x: x.round()),
    "Fmod": _function(lambda config, a, b: a.fmod(b)),
    "Pow": _function(lambda config, a, b: a**b),
    "ArgMax": _function(lambda config, x: x.argmax(_axis(config))),
    "ArgSort": _function(
        lambda config, x: x.argsort(dim=_axis(config), descending=config["descending"], stable=True)
    ),
    "Gather": _function(
        lambda config, x, index: x.take_along_dim(index % x.shape[_axis(config)], _axis(config))
    ),
    "ScatterAdd": _function(
        lambda config, x, index, source: x.scatter_add(
            _axis(config), index.expand_as(source) % x.shape[_axis(config)], source
        )
    ),
    "Shift": _function(lambda config, x: x + config["offset"]),
    "Power": _function(lambda config, x: x ** config["exponent"]),
    "Clamp": _function(lambda config, x: x if set(config.values()) == {None} else x.clamp(**config)),
    "Scale": _function(lambda config, x: x * config["factor"]),
    "Cast": _function(lambda config, x: x.to(getattr(torch, config["dtype"]))),
}


def twin_of(layer: Layer, tensors: dict[Variable, torch.Tensor] | None = None) -> nn.Module:
    """With a copy of the weights. `tensors` receives PyTorch's tensor for each of ours."""
    tensors = {} if tensors is None else tensors
    if isinstance(layer, Network):
        return Wired(layer, {name: twin_of(child, tensors) for name, child in layer.children.items()})
    if isinstance(layer, Chain):
        return Chained(*(twin_of(copy, tensors) for copy in layer))
    config = {key: True if isinstance(value, Variable) else value for key, value in config_of(layer).items()}
    kind = str(config.pop("type"))
    if kind == "Upsample":
        config = {key: tuple(value) if isinstance(value, list) else value for key, value in config.items()}
    if config.get("padding") == "same" and np.any(np.not_equal(config["stride"], 1)):
        config["padding"] = _even_padding(config, *layer.sample_shapes())
    module: nn.Module = (
        BUILDERS[kind](config, *layer.sample_shapes()[0]) if kind in BUILDERS else getattr(nn, kind)(**config)
    )
    return with_states_of(layer, module, tensors)


def has_twin(layer: Layer) -> bool:
    kind = type(layer).__name__
    return isinstance(layer, Network | Chain) or kind in BUILDERS or hasattr(nn, kind)


def with_states_of(layer: Layer, module: nn.Module, tensors: dict[Variable, torch.Tensor]) -> nn.Module:
    """Gives the module a copy of the layer's tensors, and enters each pair in `tensors`."""
    for name, theirs in module.state_dict(keep_vars=True).items():
        *owners, key = name.split(".")
        ours: Any = layer
        for step in (*owners, key):
            ours = ours[int(step)] if step.isdecimal() else getattr(ours, step)
        assert tuple(theirs.shape) == ours.shape, f"{name} is {ours.shape}, not {tuple(theirs.shape)}"
        theirs.data = torch.from_numpy(ours.numpy())
        setattr(module.get_submodule(".".join(owners)), key, tensors.setdefault(ours, theirs))
    return module
