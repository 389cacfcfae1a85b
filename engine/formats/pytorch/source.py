"""Turns a document into the text of a `model.py`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.document import Binding
from engine.document.args import ARG_NAME
from engine.formats.layer_tree import LayerUse, Wiring, trace_layers
from engine.formats.op_trace import blaming, masks_of, new_masks
from engine.formats.pytorch.forward import Forward, LayerCode, module_call, needed
from engine.formats.pytorch.helpers import HELPERS
from engine.formats.pytorch.layer_writer import Kinds, write_layer
from engine.formats.pytorch.modules import (
    Constructor,
    Instance,
    are_equal,
    container_of,
    indented,
    write_class,
)
from engine.formats.pytorch.names import Names, class_name, module_names, reach
from engine.kernels.dtypes import is_float
from engine.layers.ensemble import member_prefixes


@dataclass(frozen=True)
class PytorchExport:
    text: str
    """The text defines `Model`, which takes no arguments."""
    checkpoint_names: dict[str, str]
    """This maps each key of the module's `state_dict` to the name of the checkpoint's tensor."""
    inputs: dict[str, str]
    """This has the dtype of each Input, in the order that `forward` takes them."""
    shapes: dict[str, tuple[int, ...]]
    """This has the shape of one sample of each Input."""
    outputs: list[str]


def pytorch_source(
    graph: Any, args: Mapping[str, Any] | None = None, binding: Binding | None = None, members: int = 1
) -> PytorchExport:
    network, wiring = trace_layers(graph, args, binding, members)
    model, states = _Writer(wiring).instance("Model", wiring, [], [])
    kinds: dict[int, list[Instance]] = {}
    for instance in sorted(model.blocks(), key=lambda each: each.kind):
        kinds.setdefault(instance.kind, []).append(instance)
    names = Names()
    own_name = names.new("Member") if members > 1 else "Model"
    blocks = [(names.new(class_name(alike[0].name), "Block"), alike) for alike in kinds.values()]
    classes = [write_class(name, instances, names.copy()) for name, instances in blocks]
    classes.append(write_class(own_name, [model], names, _about(wiring)))
    code = "\n\n\n".join([*classes, _ensemble_class(wiring, members)] if members > 1 else classes)
    for name, text in reversed(HELPERS.items()):  # A helper may use those before it.
        if re.search(rf"(?<![\w.]){name}\(", code):
            code = f"{text.strip()}\n\n\n{code}"
    imports = [
        line
        for line, is_used in (
            ("import torch", re.search(r"(?<![\w.])torch\.", code)),
            ("import torch.nn.functional as F", re.search(r"(?<![\w.])F\.", code)),
            ("from torch import nn", True),
        )
        if is_used
    ]
    saved = {state: name for name, state in network.named_states().items()}
    return PytorchExport(
        "\n".join(imports) + f"\n\n\n{code}\n",
        {
            prefix + key: prefix + saved[state]
            for prefix in member_prefixes(members)
            for key, state in states.items()
        },
        {port: wiring.uses[port].outputs[0].dtype.name for port in wiring.ports},
        {port: wiring.uses[port].outputs[0].shape[1:] for port in wiring.ports},
        [str(link) for link in wiring.outputs],
    )


def _ensemble_class(wiring: Wiring, members: int) -> str:
    """Returns the `Model` that averages its members' outputs. Whole numbers are the first member's."""
    outputs = [wiring.uses[link.layer].outputs[link.output] for link in wiring.outputs]
    forms = ["torch.stack({}).mean(0)" if is_float(output.dtype) else "{}[0]" for output in outputs]
    given = [f"outputs[{number}]" for number in range(len(outputs))] if outputs[1:] else ["outputs"]
    calls = "[member(*inputs) for member in self.members]"
    lines = [
        "def __init__(self):",
        "    super().__init__()",
        f"    self.members = nn.ModuleList(Member() for _ in range({members}))",
        "",
        "def forward(self, *inputs):",
        f"    outputs = list(zip(*{calls}))" if outputs[1:] else f"    outputs = {calls}",
        "    return " + ", ".join(form.format(each) for form, each in zip(forms, given, strict=True)),
    ]
    return "\n".join(["class Model(nn.Module):", *indented(['"""Averages its members."""', "", *lines])])


def _about(wiring: Wiring) -> list[str]:
    def described(name: object, x: Tensor) -> str:
        return f"    {name}: {x.dtype.name} of ({', '.join(['batch', *map(str, x.shape[1:])])})"

    takes = [described(port, wiring.uses[port].outputs[0]) for port in wiring.ports]
    gives = [described(link, wiring.uses[link.layer].outputs[link.output]) for link in wiring.outputs]
    return ['"""', "Takes", *takes, "Gives", *gives, '"""', ""]


class _Writer:
    def __init__(self, wiring: Wiring) -> None:
        self._kinds: Kinds = {}
        uses = [inner for use in wiring.uses.values() for inner in use.walk()]
        self._layers = {use: self._layer(use) for use in uses if not use.wiring and not use.copies}
        self._obeyed = {mask for code in self._layers.values() for mask in code.takes}

    def _layer(self, use: LayerUse) -> LayerCode:
        with blaming(use.path, use.layer, "for PyTorch"):
            return write_layer(use.layer, use.inputs, use.outputs, self._kinds)

    def instance(
        self, name: str, wiring: Wiring, inputs: list[Tensor], gives: list[Tensor]
    ) -> tuple[Instance, dict[str, Variable]]:
        codes = {key: self._code(use) for key, use in wiring.uses.items()}
        keys = module_names(codes)
        members: dict[str, Constructor] = {}
        states: dict[str, Variable] = {}
        ties: list[str] = []
        for key, code in codes.items():
            owner = wiring.uses[key].entry.share
            lender = codes[owner] if owner else code
            if code.module is None:
                continue
            is_all_shared = [*code.states.values()] == [*lender.states.values()]
            if owner and lender.module and is_all_shared and are_equal(code.module, lender.module):
                keys[key] = keys[owner]  # It is the same module, called again.
                continue
            members[keys[key]] = code.module
            states |= {f"{keys[key]}.{path}": state for path, state in code.states.items()}
            if owner:
                lent = {state: f"{keys[owner]}.{path}" for path, state in lender.states.items()}
                pairs = (
                    (f"{keys[key]}.{path}", lent[state])
                    for path, state in code.states.items()
                    if state in lent
                )
                ties += [f"{_tensor(own)} = {_tensor(other)}" for own, other in pairs]
        frozen = [keys[key] for key, code in codes.items() if wiring.uses[key].entry.frozen and code.states]
        ties += [f"{reach('self', key)}.requires_grad_(False)" for key in dict.fromkeys(frozen)]
        obeyed = {mask for key in needed(wiring)[0] for mask in codes[key].takes}
        takes = [mask for mask in masks_of(inputs) if mask in obeyed]
        lines = Forward(wiring, codes, {key: reach("self", keys[key]) for key in codes}).lines(takes, gives)
        instance = Instance(name, [], members, ties, lines, takes)
        instance.kind = self._kinds.setdefault(instance.layout(), len(self._kinds))
        return instance, states

    def _code(self, use: LayerUse) -> LayerCode:
        aliases = {key: name for key, value in use.entry.config.items() if (name := _arg_in(value))}
        if use.copies:
            return _repeat(use, [*map(self._code, use.copies)])
        if use.wiring:
            gives = [mask for mask in new_masks(use.inputs, use.outputs) if mask in self._obeyed]
            instance, states = self.instance(use.type, use.wiring, use.inputs, gives)
            instance.aliases, takes = aliases, instance.masks
            return LayerCode(instance, module_call(len(use.inputs), len(takes)), takes, gives, states=states)
        code = self._layers[use]
        if code.module:
            code.module.given = [each._replace(alias=aliases.get(each.key)) for each in code.module.given]
        if code.makes and code.makes[0] not in self._obeyed:
            code.makes = None
        return code


def _repeat(use: LayerUse, copies: list[LayerCode]) -> LayerCode:
    is_sequential = len(use.outputs) == 1 and all(
        copy.code == module_call(1) and not copy.gives and not copy.makes for copy in copies
    )
    name, modules = "nn.Sequential" if is_sequential else "nn.ModuleList", [copy.module for copy in copies]
    # A copy that is a plain expression still keeps its number.
    numbered = [module or Constructor("nn.Identity", []) for module in modules]
    return LayerCode(
        container_of(name, numbered, _arg_in(use.entry.repeat)) if any(modules) else None,
        module_call(1),
        [mask for copy in copies for mask in copy.takes],
        copies=[] if is_sequential else copies,
        states={f"{n}.{path}": state for n, copy in enumerate(copies) for path, state in copy.states.items()},
    )


def _arg_in(setting: Any) -> str | None:
    """Returns the name of the arg, where a setting is just that."""
    return setting[1:] if isinstance(setting, str) and re.fullmatch(rf"\${ARG_NAME}", setting) else None


def _tensor(path: str) -> str:
    module, _, key = path.rpartition(".")
    return reach("self", module) + (f"[{key}]" if key.isdecimal() else f".{key}")
