"""From a document to the text of a `model.py`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.document import Binding
from engine.document.args import ARG_NAME
from engine.errors import EngineError
from engine.formats.pytorch.forward import Forward, Piece, masks_of, needed
from engine.formats.pytorch.helpers import HELPERS
from engine.formats.pytorch.modules import Argument, Constructor, Container, Instance, are_equal, write_class
from engine.formats.pytorch.names import Names, class_name, module_names, reach
from engine.formats.pytorch.rules import RULES, Use
from engine.formats.steps import Step, Wiring, trace
from engine.layers import Embedding
from engine.layers.layer import Layer, join

_PLAIN_CALL = Use().code


@dataclass(frozen=True)
class PytorchSource:
    text: str
    """It defines `Model`, which takes no arguments."""
    sources: dict[str, str]
    """For each key of that module's `state_dict`, the name of the checkpoint's tensor."""
    inputs: dict[str, str]
    """The dtype of each Input, in the order that `forward` takes them."""
    shapes: dict[str, tuple[int, ...]]
    """Of one sample of each Input."""
    outputs: list[str]


def pytorch_source(
    graph: Any, args: Mapping[str, Any] | None = None, binding: Binding | None = None
) -> PytorchSource:
    network, wiring = trace(graph, args, binding)
    model, states = _Writer(wiring).instance("Model", wiring, [], [])
    kinds: dict[int, list[Instance]] = {}
    for instance in sorted(model.blocks(), key=lambda each: each.kind):
        kinds.setdefault(instance.kind, []).append(instance)
    names = Names()
    blocks = [(names.new(class_name(alike[0].name), "Block"), alike) for alike in kinds.values()]
    classes = [write_class(name, instances, names.copy()) for name, instances in blocks]
    code = "\n\n\n".join([*classes, write_class("Model", [model], names, _about(wiring))])
    helpers = [text.strip() for name, text in HELPERS.items() if re.search(rf"(?<![\w.]){name}\(", code)]
    code = "\n\n\n".join([*helpers, code])
    imports = [
        line
        for line, is_used in (
            ("import torch", re.search(r"(?<![\w.])torch\.", code)),
            ("import torch.nn.functional as F", "F.pad(" in code),
            ("from torch import nn", True),
        )
        if is_used
    ]
    saved = {state: name for name, state in network.named_states().items()}
    return PytorchSource(
        "\n".join(imports) + f"\n\n\n{code}\n",
        {key: saved[state] for key, state in states.items()},
        {port: wiring.steps[port].outputs[0].dtype.name for port in wiring.ports},
        {port: wiring.steps[port].outputs[0].shape[1:] for port in wiring.ports},
        [str(link) for link in wiring.outputs],
    )


def _about(wiring: Wiring) -> list[str]:
    def described(name: object, x: Tensor) -> str:
        return f"    {name}: {x.dtype.name} of ({', '.join(['batch', *map(str, x.shape[1:])])})"

    takes = [described(port, wiring.steps[port].outputs[0]) for port in wiring.ports]
    gives = [described(link, wiring.steps[link.layer].outputs[link.output]) for link in wiring.outputs]
    return ['"""', "Takes", *takes, "Gives", *gives, '"""', ""]


class _Writer:
    def __init__(self, wiring: Wiring) -> None:
        self._kinds: dict[Any, int] = {}  # A layout is numbered after those that it holds.
        steps = [inner for step in wiring.steps.values() for inner in step.walk()]
        self._uses = {step: _use(step) for step in steps if not step.wiring and not step.copies}
        self._obeyed = {use.mask for use in self._uses.values() if use.mask is not None}

    def instance(
        self, name: str, wiring: Wiring, inputs: list[Tensor], gives: list[Tensor]
    ) -> tuple[Instance, dict[str, Variable]]:
        pieces = {key: self._piece(step) for key, step in wiring.steps.items()}
        keys = module_names(pieces)
        members: dict[str, Constructor] = {}
        states: dict[str, Variable] = {}
        ties: list[str] = []
        for key, piece in pieces.items():
            owner = piece.step.entry.share
            lender = pieces[owner] if owner else piece
            if piece.module is None:
                continue
            if owner and lender.module and are_equal(piece.module, lender.module):
                keys[key] = keys[owner]  # It is the same module, called again.
                continue
            members[keys[key]] = piece.module
            states |= {f"{keys[key]}.{path}": state for path, state in piece.states.items()}
            if owner:
                lent = {state: f"{keys[owner]}.{path}" for path, state in lender.states.items()}
                pairs = ((f"{keys[key]}.{path}", lent[state]) for path, state in piece.states.items())
                ties += [f"{_tensor(own)} = {_tensor(other)}" for own, other in pairs]
        frozen = [keys[key] for key, piece in pieces.items() if piece.step.entry.frozen and piece.states]
        ties += [f"{reach('self', key)}.requires_grad_(False)" for key in dict.fromkeys(frozen)]
        takes = masks_of(inputs, {mask for key in needed(wiring)[0] for mask in pieces[key].takes})
        lines = Forward(wiring, pieces, {key: reach("self", keys[key]) for key in pieces}).lines(takes, gives)
        instance = Instance(name, [], members, ties, lines, takes)
        instance.kind = self._kinds.setdefault(instance.layout(), len(self._kinds))
        return instance, states

    def _piece(self, step: Step) -> Piece:
        aliases = {key: name for key, value in step.entry.config.items() if (name := _arg_in(value))}
        if step.copies:
            return _repeat(step, [*map(self._piece, step.copies)])
        gives = masks_of(step.outputs, self._obeyed - {x.mask for x in step.inputs})
        if step.wiring:
            instance, states = self.instance(step.type, step.wiring, step.inputs, gives)
            instance.aliases, takes = aliases, instance.masks
            given = [*range(len(step.inputs)), *(f"mask{number}" for number in range(len(takes)))]
            code = f"{{module}}({', '.join(f'{{{each}}}' for each in given)})"
            return Piece(step, instance, code, takes, gives, states=states)
        use = self._uses[step]
        piece = Piece(step, use.module, use.code.replace("{mask}", "{mask0}"), last=use.last)
        piece.takes, piece.states = [] if use.mask is None else [use.mask], _states(step.layer)
        if use.module:
            use.module.given = [each._replace(alias=aliases.get(each.key)) for each in use.module.given]
        if gives:
            assert isinstance(step.layer, Embedding) and step.layer.padding_idx is not None
            padding = step.layer.padding_idx % step.layer.num_embeddings
            piece.makes = gives[0], f"real_positions({{0}}, padding={padding})"
        return piece


def _use(step: Step) -> Use:
    if step.type not in RULES:
        raise EngineError(f"`{step.path}` ({step.type}) cannot be written for PyTorch.")
    return RULES[step.type](step.layer, *step.inputs)


def _repeat(step: Step, copies: list[Piece]) -> Piece:
    runs: list[tuple[Constructor, int]] = []
    for module in (copy.module for copy in copies if copy.module):
        if runs and are_equal(runs[-1][0], module):
            runs[-1] = runs[-1][0], runs[-1][1] + 1
        else:
            runs.append((module, 1))
    is_sequential = len(step.outputs) == 1 and all(
        copy.code == _PLAIN_CALL and not copy.gives and not copy.makes for copy in copies
    )
    count = Argument("count", 0, alias=_arg_in(step.entry.repeat))
    container = Container("nn.Sequential" if is_sequential else "nn.ModuleList", [count], runs)
    return Piece(
        step,
        container if runs else None,
        _PLAIN_CALL,
        [mask for copy in copies for mask in copy.takes],
        copies=[] if is_sequential else copies,
        states={f"{n}.{path}": state for n, copy in enumerate(copies) for path, state in copy.states.items()},
    )


def _arg_in(setting: Any) -> str | None:
    """The name of the arg, where a setting is just that."""
    return setting[1:] if isinstance(setting, str) and re.fullmatch(rf"\${ARG_NAME}", setting) else None


def _states(layer: Layer) -> dict[str, Variable]:
    """Those that it borrows too."""
    return {
        join(path, key): value
        for path, inner in layer.named_layers()
        for key, value in vars(inner).items()
        if isinstance(value, Variable)
    }


def _tensor(path: str) -> str:
    module, _, key = path.rpartition(".")
    return f"{reach('self', module)}.{key}"
