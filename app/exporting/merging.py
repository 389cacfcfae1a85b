"""Gives a checkpoint as a plain model, with its LoRA adapters merged into their weights."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from app.learning.recipe import Recipe
from app.store.chunks import Lease
from app.store.tables import Part
from engine.core.variable import Variable
from engine.document.lora import has_lora, without_lora
from engine.formats import StreamedTensor
from engine.kernels.dtypes import Array
from engine.layers.lora import Adapter, adapters_in


class MergedCheckpoint:
    """Holds a document without `lora`, and streams its weights. A plain checkpoint passes through."""

    def __init__(self, lease: Lease, graph: dict[str, Any], recipe: Recipe) -> None:
        self.graph, self._lease = graph, lease
        self._stored = {tensor.name: tensor for tensor in lease.tensors if tensor.part == Part.WEIGHTS}
        self._names: dict[Variable, str] = {}
        self._adapters: dict[str, Adapter] = {}
        if has_lora(graph):
            self.graph, ensemble = without_lora(graph), recipe.stored_ensemble(graph)
            self._names = {state: name for name, state in ensemble.named_states().items()}
            self._adapters = {
                self._names[each.weight]: each for member in ensemble.networks for each in adapters_in(member)
            }

    def streams(self) -> list[StreamedTensor]:
        merged = {self._names[state] for each in self._adapters.values() for state in (each.down, each.up)}
        return [self.stream(name) for name in self._stored if name not in merged]

    def stream(self, name: str) -> StreamedTensor:
        """Returns a new stream of one tensor, which is merged only once it is read."""
        plain = self._lease.stream(self._stored[name])
        return replace(plain, chunks=self._merged(name)) if name in self._adapters else plain

    def read(self, name: str) -> Array:
        return _values(self.stream(name))

    def _merged(self, name: str) -> Iterator[bytes]:
        adapter = self._adapters[name]
        values = (self._read(state) for state in (adapter.weight, adapter.down, adapter.up))
        yield from StreamedTensor.of(name, adapter.merged(*values)).chunks

    def _read(self, state: Variable) -> Array:
        return _values(self._lease.stream(self._stored[self._names[state]]))


def _values(tensor: StreamedTensor) -> Array:
    return np.frombuffer(b"".join(tensor.chunks), tensor.dtype).reshape(tensor.shape)
