"""Answers questions about a traced model, asked across the borders of its blocks."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from engine import layers
from engine.core.tensor import Tensor
from engine.document.assembly import Body, Part
from engine.document.tracing import Tracer
from engine.kernels.dtypes import Shape
from engine.layers.call import LayerCall
from engine.layers.masks import dropped_masks
from engine.layers.recurrent import Recurrent
from engine.layers.spatial import Spatial
from engine.layers.standard import PerPosition, StandardLayer

Arrangement = Literal["channels", "sequence"]  # channels first, or length × features
SEQUENTIAL = (
    Recurrent | layers.MultiheadAttention | layers.TransformerEncoderLayer | layers.PositionalEmbedding
)
MAX_IMAGE_CHANNELS = 4


class Flow:
    def __init__(self, body: Body, tracer: Tracer) -> None:
        self.inputs = {
            part: tensors for part, tensors in tracer.inputs.items() if isinstance(part.layer, StandardLayer)
        }
        self.outputs = tracer.outputs
        self.makers: dict[Tensor, Part] = {}
        self.readers: defaultdict[Tensor, list[Part]] = defaultdict(list)
        for part, given in self.inputs.items():
            made = self.outputs.get(part, [])
            for tensor in made:
                self.makers.setdefault(tensor, part)
            for tensor in (tensor for tensor in given if tensor not in made):
                self.readers[tensor].append(part)
        # The model's own outputs that are known, by name, each with the top-level layer that gives it.
        self.ends = {
            str(link): (end, self.outputs[end][link.output])
            for link in body.definition.outputs
            if (end := body.parts.get(link.layer)) and link.output < len(self.outputs.get(end, ()))
        }

    @cached_property
    def dropped_masks(self) -> dict[str, list[int]]:
        """Returns, by path, the layers that take padding for data, each with the inputs that have it."""
        calls = [
            LayerCall(part.path, part.layer, given, self.outputs[part])
            for part, given in self.inputs.items()
            if part.layer is not None and given and part in self.outputs
        ]
        return {call.path: lost for call, lost in dropped_masks(calls)}

    def shape_in(self, part: Part) -> Shape:
        return self.inputs[part][0].shape[1:]

    def upstream(self, tensor: Tensor) -> Iterator[Part]:
        """Yields the layer that made a tensor, and on up for as long as each leaves the axes as they are."""
        while True:
            yield (part := self.makers[tensor])
            if not isinstance(part.layer, PerPosition | layers.Softmax):
                return
            tensor = self.inputs[part][0]

    def ancestors(self, tensor: Tensor) -> set[Part]:
        found, pending = set(), [self.makers[tensor]]
        while pending:
            if (part := pending.pop()) not in found:
                found.add(part)
                pending += [self.makers[given] for given in self.inputs[part]]
        return found

    def arrangement(self, tensor: Tensor) -> Arrangement | None:
        for part in self.upstream(tensor):
            if isinstance(part.layer, Spatial | layers.Upsample):
                return "channels"
            if isinstance(part.layer, SEQUENTIAL | layers.Embedding):
                return "sequence"
            if isinstance(part.layer, layers.Linear):
                break
        return None

    def missing_permutation(self, part: Part) -> tuple[int, ...] | None:
        """Returns the axes that would turn a layer's input the way that it expects, if it plainly is not."""
        if not self.inputs.get(part):
            return None
        tensor, shape = self.inputs[part][0], self.shape_in(part)
        wants_channels = isinstance(part.layer, Spatial | layers.GlobalAvgPool)
        if len(shape) == 2 and (wants_channels or isinstance(part.layer, SEQUENTIAL)):
            return (
                (1, 0) if self.arrangement(tensor) == ("sequence" if wants_channels else "channels") else None
            )
        is_raw = isinstance(self.makers[tensor].layer, layers.Input)
        if is_raw and wants_channels and len(shape) == 3 and shape[2] <= MAX_IMAGE_CHANNELS < min(shape[:2]):
            return (2, 0, 1)
        return None
