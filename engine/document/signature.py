"""Reads what data must know of a model from its document, even where that is faulty."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Literal, Self

from engine.document.args import resolve
from engine.document.loss_branch import entries_of
from engine.document.setup import ports
from engine.document.syntax import Definition, read_document
from engine.document.wiring import layers_before
from engine.errors import ConfigError
from engine.layers.loss import LossTerm
from engine.layers.standard import LAYER_TYPES
from engine.layers.tabular import CategoryEmbedding, NumericEmbedding

InputKind = Literal["numbers", "categories", "floats", "tokens"]
"""The first two kinds of Input feed a table's embeddings. Any other goes by its dtype."""


@dataclass(frozen=True)
class ModelSignature:
    inputs: dict[str, tuple[int, ...] | None] = field(hash=False)
    """This has each Input, with any shape that it declares."""
    outputs: tuple[str, ...]
    integers: frozenset[str] = frozenset()
    """These are the Inputs of int64."""
    twins: tuple[tuple[str, str], ...] = ()
    """These pairs of Inputs go through the same weights, as a siamese network's do. The owner is first."""
    embedded: frozenset[str] = frozenset()
    """These Inputs feed an embedding of numbers or of categories directly."""
    terms: tuple[str, ...] = ()
    """These layers are terms of the loss."""

    def kind_of(self, name: str) -> InputKind:
        if name in self.integers:
            return "categories" if name in self.embedded else "tokens"
        return "numbers" if name in self.embedded else "floats"

    @classmethod
    def of(cls, graph: Any, args: Mapping[str, Any]) -> Self:
        found, document = ports(graph, args), read_document(graph)
        model = document.model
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
        embedded = frozenset(compress(found.inputs, _embedded(model, document.blocks)))
        terms = tuple(entry.name for entry in entries_of(model, LossTerm, document.blocks))
        return cls(found.inputs, tuple(found.outputs), frozenset(integers), tuple(twins), embedded, terms)


def _embedded(model: Definition, blocks: Mapping[str, Definition]) -> list[bool]:
    """Returns for each Input whether it feeds a table's embedding, which may be inside a block."""
    known = {
        name: [True]
        for name, kind in LAYER_TYPES.items()
        if issubclass(kind, NumericEmbedding | CategoryEmbedding)
    }

    def flags(definition: Definition) -> list[bool]:
        entries = definition.entries
        pairs = (zip(each.inputs, known.get(each.type, ()), strict=False) for each in entries.values())
        read = {link.layer for own in pairs for link, is_embedded in own if is_embedded}
        return [name in read for name, entry in entries.items() if entry.type == "Input"]

    while found := {
        name: own for name, block in blocks.items() if name not in known and any(own := flags(block))
    }:
        known |= found
    return flags(model)
