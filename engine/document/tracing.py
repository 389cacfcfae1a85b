"""Calls a model's layers on symbolic tensors one at a time, so that a fault stops only its own readers."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from engine import ops
from engine.core.tensor import BATCH, Tensor
from engine.document.assembly import Body, Part
from engine.document.binding import Binding
from engine.document.report import Problem
from engine.errors import ConfigError, ShapeError, show_shape
from engine.kernels.dtypes import Shape
from engine.layers.input import Input
from engine.layers.layer import as_outputs
from engine.layers.network import Link
from engine.layers.standard import StandardLayer

MOST_ELEMENTS = 2**31 - 1  # in one parameter, or in one sample's value
MOST_AXES = 7

Outputs = list[Tensor] | None  # None where they are unknown


class _Refusal(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Tracer:
    def __init__(self, binding: Binding, args: Mapping[str, Any]) -> None:
        self.binding, self.args = binding, args
        self.problems: list[Problem] = []
        self.inputs: dict[Part, list[Tensor]] = {}
        self.outputs: dict[Part, list[Tensor]] = {}

    def trace(self, body: Body, given: Sequence[Tensor] | None = None, path: str | None = None) -> Outputs:
        """`given` feeds a block's ports. The whole model has none, and makes its own."""
        ports = [name for name, part in body.parts.items() if part.type == "Input"]
        fed = dict(zip(ports, given, strict=True)) if given is not None else {}
        for entry in body.order:
            part = body.parts[entry.name]
            inputs = self._follow(body, entry.inputs, part.path) if part.layer is not None else None
            if inputs is not None:
                self._call(part, inputs, fed.get(entry.name))
        results = self._follow(body, body.definition.outputs, path) or None
        if results and all(body.parts[name] in self.outputs for name in ports):
            body.network.note_shapes([self.outputs[body.parts[name]][0] for name in ports], results)
        return results

    def _follow(self, body: Body, links: Sequence[Link], reader: str | None) -> Outputs:
        tensors = []
        for link in links:
            source = body.parts.get(link.layer)
            if source is None or source not in self.outputs:
                return None
            if link.output >= (count := len(self.outputs[source])):
                message = (
                    f"There is no `{link}`: `{source.path}` has {_count(count, 'output')}, numbered from 0."
                )
                self.problems.append(Problem(reader, "unknown_input", message))
                return None
            tensors.append(self.outputs[source][link.output])
        return tensors

    def _call(self, part: Part, inputs: list[Tensor], port: Tensor | None = None) -> Outputs:
        self.inputs[part] = inputs
        subject = f"`{part.path}` ({part.type})"
        try:
            outputs = self._forward(part, inputs, port)
        except ShapeError as error:
            error.subject = subject
            self.problems.append(Problem(part.path, "shape", str(error)))
        except TypeError as error:
            self.problems.append(Problem(part.path, "dtype", f"{subject} cannot take its input. {error}"))
        except _Refusal as refusal:
            self.problems.append(Problem(part.path, refusal.code, f"{subject} {refusal}"))
        else:
            if outputs is not None:
                self.outputs[part] = outputs
            return outputs
        return None

    def _forward(self, part: Part, inputs: list[Tensor], port: Tensor | None) -> Outputs:
        if part.copies:
            values: Outputs = inputs
            for copy in part.copies:
                values = self._call(copy, values) if values is not None else None
            return values
        if part.body is not None:
            ports = sum(inner.type == "Input" for inner in part.body.parts.values())
            if not ports and (part.body.definition.problems or any(p.layer is None for p in part.walk())):
                return None
            _check_input_count(len(inputs), ports, ports)
            return self.trace(part.body, inputs, part.path)
        layer = part.layer
        assert isinstance(layer, StandardLayer)
        _check_input_count(len(inputs), layer.min_inputs, layer.max_inputs)
        if isinstance(layer, Input):
            inputs = [self._enter(part.path, layer, port)]
        outputs = as_outputs(layer(*inputs))
        _check_sizes([t.shape[1:] for t in outputs] + [state.shape for state in layer.own_states().values()])
        return outputs

    def _enter(self, name: str, layer: Input, port: Tensor | None) -> Tensor:
        came = self.binding.inputs.get(name) if port is None else port.shape[1:]
        shape = layer.shape if came is None else tuple(came)
        if shape is None:
            shape = self._stand_in(name)
        if layer.shape not in (None, shape):
            assert layer.shape is not None
            source = "the data gives" if port is None else "its block is given"
            message = f"is set to {show_shape(layer.shape)}, but {source} {show_shape(shape)}."
            raise _Refusal("input_mismatch", f"{message} Clear its `shape` to take that.")
        return ops.placeholder((BATCH, *shape), layer.dtype) if port is None else port

    def _stand_in(self, name: str) -> Shape:
        """The arg `image_shape` lets the Input `image` be drawn before there is data, yet adapt to any."""
        try:
            shape = Input(self.args.get(f"{name}_shape")).shape
        except ConfigError as error:
            raise _Refusal(error.code, f"cannot use the arg `{name}_shape`: {error}") from None
        if shape is None:
            raise _Refusal("needs_data", "has no shape yet. Choose data for it, or set its `shape`.")
        return shape


def _check_input_count(count: int, least: int, most: int | None) -> None:
    if count == 0 < least:
        raise _Refusal("unconnected", "has no input. Connect another layer to it.")
    if count < least or (most is not None and count > most):
        wanted = (
            _count(least, "input")
            if least == most
            else f"{least} or more inputs"
            if most is None
            else f"{least} to {most} inputs"
        )
        advice = "Connect another layer to it." if count < least else "Remove a connection."
        raise _Refusal("input_count", f"takes {wanted}, but has {count}. {advice}")


def _check_sizes(shapes: Sequence[Shape]) -> None:
    for shape in shapes:
        if len(shape) > MOST_AXES:
            raise _Refusal("limit", f"makes a tensor with more axes than the limit of {MOST_AXES}.")
        if math.prod(shape) > MOST_ELEMENTS:
            raise _Refusal(
                "limit", f"makes a tensor of {show_shape(shape)}, past the limit of {MOST_ELEMENTS:,} values."
            )


def _count(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'s' * (number != 1)}"
