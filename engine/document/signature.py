"""Reads what data must know of a model from its document, even where that is faulty."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from engine.document.args import resolve
from engine.document.setup import ports
from engine.document.syntax import read_document
from engine.document.wiring import layers_before
from engine.errors import ConfigError


@dataclass(frozen=True)
class ModelSignature:
    inputs: dict[str, tuple[int, ...] | None] = field(hash=False)
    """This has each Input, with any shape that it declares."""
    outputs: tuple[str, ...]
    integers: frozenset[str] = frozenset()
    """These are the Inputs of int64."""
    twins: tuple[tuple[str, str], ...] = ()
    """These pairs of Inputs go through the same weights, as a siamese network's do. The owner is first."""

    @classmethod
    def of(cls, graph: Any, args: Mapping[str, Any]) -> Self:
        found, model = ports(graph, args), read_document(graph).model
        integers, twins = set(), []
        for name in found.inputs:
            with suppress(ConfigError):  # setup says why
                if resolve(model.entries[name].config.get("dtype"), {**model.args, **args}) == "int64":
                    integers.add(name)
        for entry in model.entries.values():
            if entry.share is not None:
                owner, own = (
                    layers_before(model, name) & found.inputs.keys() for name in (entry.share, entry.name)
                )
                if len(owner) == len(own) == 1 and owner != own:
                    twins.append((owner.pop(), own.pop()))
        return cls(found.inputs, tuple(found.outputs), frozenset(integers), tuple(twins))
