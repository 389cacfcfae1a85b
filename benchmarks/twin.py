"""The same network in PyTorch: the peer in benchmarks, and the oracle in tests."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from engine.core.variable import Variable
from engine.fields import config_of
from engine.kernels.dtypes import Shape
from engine.layers.layer import Layer
from engine.layers.network import Chain, Network

Config = dict[str, Any]


class Function(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(*inputs)


class Wired(nn.Module):
    def __init__(self, network: Network, children: dict[str, nn.Module]) -> None:
        super().__init__()
        self.ports, self.wiring, self.outputs = list(network.inputs), network.wiring, network.outputs
        for name, child in children.items():
            self.add_module(name, child)

    def forward(self, *inputs: torch.Tensor) -> Any:
        values = {name: [tensor] for name, tensor in zip(self.ports, inputs, strict=True)}
        for name, links in self.wiring.items():
            if links or name not in values:
                result = self.get_submodule(name)(*(values[link.layer][link.output] for link in links))
                values[name] = [result] if isinstance(result, torch.Tensor) else list(result)
        results = [values[link.layer][link.output] for link in self.outputs]
        return results[0] if len(results) == 1 else results


def _by_channels(kind: type[nn.Module]) -> Callable[[Config, Shape], nn.Module]:
    return lambda config, shape: kind(shape[0], **config)


BUILDERS: dict[str, Callable[[Config, Shape], nn.Module]] = {
    "Input": lambda config, shape: nn.Identity(),
    "Linear": lambda config, shape: nn.Linear(shape[-1], **config),
    "Conv2d": _by_channels(nn.Conv2d),
    "BatchNorm1d": _by_channels(nn.BatchNorm1d),
    "BatchNorm2d": _by_channels(nn.BatchNorm2d),
    "GlobalAvgPool": lambda config, shape: Function(lambda x: x.mean(tuple(range(2, x.ndim)))),
    "Add": lambda config, shape: Function(lambda first, *others: sum(others, first)),
}


def twin_of(layer: Layer, tensors: dict[Variable, torch.Tensor] | None = None) -> nn.Module:
    """With a copy of the weights. `tensors` receives PyTorch's tensor for each of ours."""
    tensors = {} if tensors is None else tensors
    if isinstance(layer, Network):
        return Wired(layer, {name: twin_of(child, tensors) for name, child in layer.children.items()})
    if isinstance(layer, Chain):
        return nn.Sequential(*(twin_of(copy, tensors) for copy in layer))
    config = {key: True if isinstance(value, Variable) else value for key, value in config_of(layer).items()}
    kind = str(config.pop("type"))
    module: nn.Module = (
        BUILDERS[kind](config, layer.input_shape()) if kind in BUILDERS else getattr(nn, kind)(**config)
    )
    for name, theirs in module.state_dict(keep_vars=True).items():
        *owners, key = name.split(".")
        ours: Any = layer
        for step in (*owners, key):
            ours = getattr(ours, step)
        assert tuple(theirs.shape) == ours.shape, f"{kind}.{name} is {ours.shape}, not {tuple(theirs.shape)}"
        theirs.data = torch.from_numpy(ours.numpy())
        setattr(module.get_submodule(".".join(owners)), key, tensors.setdefault(ours, theirs))
    return module
