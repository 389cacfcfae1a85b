"""Writes one layer: by its override if it has one, and otherwise from its traced ops.

A traced layer is an expression where that will do, and a class of its own where not.
"""

import re
from collections.abc import Sequence
from typing import Any

from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.formats.op_trace import SublayerCall, Unexportable, masks_of, new_masks, override_for, trace_ops
from engine.formats.pytorch.forward import LayerCode, module_call
from engine.formats.pytorch.literals import state_constructor
from engine.formats.pytorch.modules import (
    Constructor,
    Instance,
    TensorConstructor,
    are_equal,
    container_of,
    indented,
)
from engine.formats.pytorch.names import Names, module_names
from engine.formats.pytorch.overrides import OVERRIDES
from engine.formats.pytorch.statements import Statements
from engine.layers import Embedding
from engine.layers.layer import Layer, LayerList, join

_STAND_IN = re.compile(r"\b_(\d+)_\b")

Kinds = dict[Any, int]
"""Numbers each layout of a class. One is numbered after those that it holds."""


def write_layer(layer: Layer, inputs: Sequence[Tensor], outputs: Sequence[Tensor], kinds: Kinds) -> LayerCode:
    rule = override_for(OVERRIDES, layer, inputs)
    if not rule or not (found := rule(layer, *inputs)):
        return _TracedLayer(layer, kinds).code(inputs, outputs)
    code = LayerCode(found.module, found.code.replace("{mask}", "{mask0}"), last=found.last)
    code.takes, code.states = [found.mask] if found.mask else [], _states(layer)
    if masks := new_masks(inputs, outputs):
        assert isinstance(layer, Embedding)
        code.makes = masks[0], f"real_positions({{0}}, padding={layer.padding_token})"
    return code


def _states(layer: Layer) -> dict[str, Variable]:
    """Returns the layer's tensors by path, with those that it borrows."""
    return {
        join(path, key): value
        for path, inner in layer.named_layers()
        for key, value in _members(inner).items()
        if isinstance(value, Variable)
    }


def _members(layer: Layer) -> dict[str, Variable | Layer]:
    return {key: value for key, value in vars(layer).items() if isinstance(value, Variable | Layer)}


class _TracedLayer:
    def __init__(self, layer: Layer, kinds: Kinds) -> None:
        self._layer, self._kinds = layer, kinds
        self._keys = module_names(_members(layer))
        self._paths: dict[Variable | Layer, str] = {}
        for key, member in _members(layer).items():
            self._find_paths(member, f"self.{self._keys[key]}")
        self._called: dict[Layer, LayerCode] = {}
        self._tables: dict[str, str] = {}  # the name for each one's code
        self._table_names = Names(self._keys.values())

    def code(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> LayerCode:
        masks, declared = masks_of(inputs), getattr(self._layer, "input_names", ())
        numbered = ["x"] if len(inputs) == 1 else [f"x{which + 1}" for which in range(len(inputs))]
        names = Names()
        parameters = [*map(names.new, declared if len(declared) == len(inputs) else numbered)]
        parameters += [names.new("mask") for _ in masks]
        names.reserve("len")
        # What the parameters become depends on the outcome, so the statements have stand-ins for them.
        stand_ins = [f"_{which}_" for which in range(len(parameters))]
        body, training = (
            Statements(trace_ops(self._layer, inputs, mode), stand_ins, names.copy(), self).lines()
            for mode in (False, True)
        )
        if training != body:
            body = ["if self.training:", *indented(training), *body]
        read = {int(which) for line in body for which in _STAND_IN.findall(line)}
        takes = {which: mask for which, mask in enumerate(masks, len(inputs)) if which in read}
        members, states = self._members()
        code = LayerCode(None, module_call(len(inputs), len(takes)), [*takes.values()], states=states)
        code.gives = new_masks(inputs, outputs)
        if len(body) == 1 and not members:
            fields = {which: f"mask{number}" for number, which in enumerate(takes)}
            expression = body[0].removeprefix("return ")
            code.code = _STAND_IN.sub(lambda at: f"{{{fields.get(int(at[1]), at[1])}}}", expression)
        else:
            signature = ", ".join(["self", *parameters[: len(inputs)], *(parameters[at] for at in takes)])
            body = [_STAND_IN.sub(lambda at: parameters[int(at[1])], line) for line in body]
            code.module = self._instance(
                self._layer, members, [f"def forward({signature}):", *indented(body)]
            )
        return code

    def state(self, variable: Variable) -> str:
        if variable not in self._paths:
            raise Unexportable("reads a variable that it does not own. Assign that to an attribute.")
        return self._paths[variable]

    def table(self, name: str, code: str) -> str:
        if code not in self._tables:
            self._tables[code] = self._table_names.new(name)
        return f"self.{self._tables[code]}"

    def sublayer(self, call: SublayerCall) -> tuple[str, LayerCode]:
        code = write_layer(call.layer, call.inputs, call.outputs, self._kinds)
        first = self._called.setdefault(call.layer, code).module
        if first is not code.module and not (first and code.module and are_equal(first, code.module)):
            raise Unexportable(
                f"calls `{call.layer.name}` on inputs that need different code. Give each its own sublayer."
            )
        if first is not None:
            code.module = first
        return self._paths[call.layer], code

    def _find_paths(self, member: Variable | Layer, path: str) -> None:
        if member not in self._paths:
            self._paths[member] = path
            inside = _members(member) if isinstance(member, Layer) else {}
            for key, name in module_names(inside).items():
                self._find_paths(inside[key], f"{path}[{key}]" if key.isdecimal() else f"{path}.{name}")

    def _members(self) -> tuple[dict[str, Constructor], dict[str, Variable]]:
        members, states = self._inside(self._layer)
        tables = {key: TensorConstructor(code, [], "table") for code, key in self._tables.items()}
        return members | tables, states

    def _inside(self, layer: Layer) -> tuple[dict[str, Constructor], dict[str, Variable]]:
        """Returns a constructor for each member that needs one, and all their tensors by path."""
        members: dict[str, Constructor] = {}
        states: dict[str, Variable] = {}
        given = _members(layer)
        for key, name in module_names(given).items():
            module, own = self._member(given[key])
            if module or isinstance(layer, LayerList):  # A list keeps its numbering.
                members[name] = module or Constructor("nn.Identity", [])
                states |= {f"{name}.{path}".rstrip("."): state for path, state in own.items()}
        return members, states

    def _member(self, member: Variable | Layer) -> tuple[Constructor | None, dict[str, Variable]]:
        if isinstance(member, Variable):
            return state_constructor(member), {"": member}
        if member in self._called:
            return self._called[member].module, self._called[member].states
        members, states = self._inside(member)
        if isinstance(member, LayerList):
            name = (
                "nn.ParameterList" if any(isinstance(each, Variable) for each in member) else "nn.ModuleList"
            )
            return container_of(name, [*members.values()]), states
        # It is never called, but its owner may read its tensors.
        return self._instance(member, members, []) if members else None, states

    def _instance(self, layer: Layer, members: dict[str, Constructor], forward: list[str]) -> Instance:
        instance = Instance(type(layer).__name__, [], members, [], forward, [])
        instance.kind = self._kinds.setdefault(instance.layout(), len(self._kinds))
        return instance
