"""Calls a model's layers on symbolic tensors one at a time, so that a fault stops only its own readers."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from engine.core.op import Spec
from engine.core.tensor import BATCH, Tensor
from engine.core.variable import Variable
from engine.document.assembly import Body, Part
from engine.document.binding import Binding
from engine.document.costs import Cost, bytes_per_sample
from engine.document.report import Problem, Site
from engine.document.trace_cache import TensorSignature, cached_trace, trace_layer
from engine.errors import ConfigError, DTypeError, ShapeError, show_shape
from engine.kernels.dtypes import Shape, as_dtype
from engine.layers.input import Input
from engine.layers.loss import TargetInput
from engine.layers.network import Link
from engine.layers.standard import StandardLayer
from engine.limits import TENSOR

MAX_AXES = 7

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
        self.costs: dict[Part, Cost] = {}
        self.states: dict[Part, Mapping[str, Variable]] = {}
        self._said: set[tuple[Site, str]] = set()
        self._max_values = TENSOR.maximum

    def trace(self, body: Body, given: Sequence[Tensor] | None = None, path: str | None = None) -> Outputs:
        """Traces a body. `given` feeds a block's ports; the whole model has none, and makes its own."""
        fed = dict(zip(body.ports, given, strict=True)) if given is not None else {}
        for entry in body.order:
            part = body.parts[entry.name]
            if part.layer is not None and self._takes(part, len(entry.inputs)):
                inputs = (
                    self._target(body, part, part.layer)
                    if isinstance(part.layer, TargetInput)
                    else self._follow(body, entry.inputs, part)
                )
                if inputs is not None:
                    self._call(part, inputs, fed.get(entry.name))
        results = self._follow(body, body.definition.outputs, None, path) or None
        if results and all(body.parts[name] in self.outputs for name in body.ports):
            body.network.note_shapes([self.outputs[body.parts[name]][0] for name in body.ports], results)
        return results

    def _target(self, body: Body, part: Part, layer: TargetInput) -> Outputs:
        """Returns what feeds a TargetInput, which has the shape of its output."""
        links = body.definition.outputs
        if links and layer.output >= len(links):
            message = f"is set to output {layer.output}, but the model has {_count(len(links), 'output')}."
            self._complain(part, "unknown_output", f"{message} They are counted from 0.")
        outputs = self._follow(body, links[layer.output : layer.output + 1], part) or None
        return outputs and [Tensor(outputs[0].spec)]

    def _takes(self, part: Part, count: int) -> bool:
        """Returns whether a layer takes so many inputs, which is known even while it waits for them."""
        first = part.copies[0] if part.copies else part
        if isinstance(first.layer, StandardLayer):
            minimum, maximum = first.layer.min_inputs, first.layer.max_inputs
        else:
            assert first.body is not None
            minimum = maximum = len(first.body.ports)
            if any(inner.layer is None for inner in first.body.parts.values()) and count != minimum:
                return False  # a port may be among its faulty layers
        if count == 0 < minimum:
            self._complain(part, "unconnected", "has no input. Connect another layer to it.")
        elif count < minimum or (maximum is not None and count > maximum):
            wanted = (
                _count(minimum, "input")
                if minimum == maximum
                else f"{minimum} or more inputs"
                if maximum is None
                else f"{minimum} to {maximum} inputs"
            )
            advice = "Connect another layer to it." if count < minimum else "Remove a connection."
            self._complain(part, "input_count", f"takes {wanted}, but has {count}. {advice}")
        else:
            return True
        return False

    def _follow(
        self, body: Body, links: Sequence[Link], reader: Part | None, path: str | None = None
    ) -> Outputs:
        tensors = []
        for link in links:
            source = body.parts.get(link.layer)
            if source is None or source not in self.outputs:
                return None
            if link.output >= (count := len(self.outputs[source])):
                message = (
                    f"There is no `{link}`: `{source.path}` has {_count(count, 'output')}, numbered from 0."
                )
                site = (
                    Site(reader.entry.pointer, str(link), [str(Link(link.layer, count - 1))])
                    if reader
                    else None
                )
                self.problems.append(Problem(reader.path if reader else path, "unknown_input", message, site))
                return None
            tensors.append(self.outputs[source][link.output])
        return tensors

    def _call(self, part: Part, inputs: list[Tensor], port: Tensor | None = None) -> Outputs:
        self.inputs[part] = inputs
        try:
            outputs = self._forward(part, inputs, port)
        except ShapeError as error:
            error.subject = ""
            self._complain(part, "shape", str(error), error.key)
        except DTypeError:
            self._complain(
                part,
                "dtype",
                f"cannot take {' and '.join(str(t.dtype) for t in inputs)} values. "
                "Check its Input's `dtype`, or insert a Cast.",
            )
        except _Refusal as refusal:
            self._complain(part, refusal.code, str(refusal))
        else:
            if outputs is not None:
                self.outputs[part] = outputs
            return outputs
        return None

    def _complain(self, part: Part, code: str, message: str, word: str | None = None) -> None:
        site = Site(part.entry.pointer, word)
        # Every copy of a block would say the same.
        if (site, message) not in self._said:
            self._said.add((site, message))
            self.problems.append(Problem(part.path, code, f"`{part.path}` ({part.type}) {message}", site))

    def _forward(self, part: Part, inputs: list[Tensor], port: Tensor | None) -> Outputs:
        if part.copies:
            values: Outputs = inputs
            for copy in part.copies:
                values = (
                    self._call(copy, values)
                    if values is not None and self._takes(copy, len(values))
                    else None
                )
            return values
        if part.body is not None:
            return self.trace(part.body, inputs, part.path)
        assert isinstance(part.layer, StandardLayer)
        is_entrance = isinstance(part.layer, Input) and port is None
        if isinstance(part.layer, Input):
            inputs = [self._enter(part.path, part.layer, port)]
        signatures = tuple(map(TensorSignature.of, inputs))
        traced = (
            cached_trace(part.layer_config, signatures)
            if part.layer_config
            else trace_layer(part.layer, signatures)
        )
        part.layer, outputs = traced.layer, traced.results(inputs)
        shapes = [t.shape[1:] for t in outputs] + [state.shape for state in traced.states.values()]
        _check_sizes(shapes, self._max_values)
        self.states[part] = traced.states
        self.costs[part] = Cost(0, bytes_per_sample(outputs)) if is_entrance else traced.cost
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
        return Tensor(Spec((BATCH, *shape), as_dtype(layer.dtype))) if port is None else port

    def _stand_in(self, name: str) -> Shape:
        """Returns an Input's shape before there is data: the arg `image_shape` gives that of `image`."""
        try:
            shape = Input(self.args.get(f"{name}_shape")).shape
        except ConfigError as error:
            raise _Refusal(error.code, f"cannot use the arg `{name}_shape`: {error}") from None
        if shape is None:
            raise _Refusal("needs_data", "has no shape yet. Choose data for it, or set its `shape`.")
        return shape


def _check_sizes(shapes: Sequence[Shape], maximum: int) -> None:
    for shape in shapes:
        if len(shape) > MAX_AXES:
            raise _Refusal("limit", f"makes a tensor with more axes than the limit of {MAX_AXES}.")
        if math.prod(shape) > maximum:
            raise _Refusal("limit", TENSOR.passed(f"makes a tensor of {show_shape(shape)},"))


def _count(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'s' * (number != 1)}"
