"""Defines the layers that turn tokens and positions into vectors."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from engine import ops
from engine.core.dispatch import apply
from engine.core.tensor import Tensor
from engine.core.variable import normal
from engine.errors import ConfigError, ShapeError
from engine.fields import About
from engine.kernels.dtypes import INT32, INT64, Array, Shape
from engine.layers.layer import MaskUse
from engine.layers.parameter import Parameter
from engine.layers.standard import PerPosition, StandardLayer, require_rank
from engine.ops.slicing import narrow
from engine.ops.tables import Sinusoids

SEQUENCE = "a sequence of length × features"


def look_up(table: Tensor, tokens: Tensor) -> Tensor:
    vectors = ops.gather(table, tokens)
    # Tokens that the network computes cannot be checked beforehand, and a kernel would only clamp them.
    is_known = ops.where(tokens < 0, False, tokens < table.shape[0])
    return ops.where(is_known.reshape((*tokens.shape, 1)), vectors, math.nan)


@dataclass(eq=False)
class Embedding(StandardLayer, family="Sequence"):
    """Looks up a learnt vector for each token: int64 (length,) gives (length, embedding_dim).

    A token outside the table is refused or, if another layer computed it, gives NaNs.

    With `padding_idx`, the sequence carries a mask. Layers that work on each position pass it on, and
    recurrence, attention and Mean obey it. Setup warns of any other layer, unless an ApplyMask comes first.
    A row that is all padding keeps its first position.
    """

    num_embeddings: Annotated[
        int, About("How many tokens there are. `$vocabulary` takes the data's.", minimum=1, example=1000)
    ]
    embedding_dim: Annotated[int, About("The size of each token's vector.", minimum=1, example=64)]
    padding_idx: Annotated[
        int | None, About("The token that fills short rows. It is masked, and never trained.")
    ] = None

    input_dtype = INT64
    from_data = (("num_embeddings", "vocabulary"),)

    def declare(self) -> None:
        if (
            self.padding_idx is not None
            and not -self.num_embeddings <= self.padding_idx < self.num_embeddings
        ):
            raise ConfigError(
                f"`padding_idx` must be one of the {self.num_embeddings} tokens.", key="padding_idx"
            )
        self.weight = Parameter()

    def build(self, shape: Shape) -> None:
        self.weight.initialize((self.num_embeddings, self.embedding_dim), self._start)

    @property
    def padding_token(self) -> int | None:
        return None if self.padding_idx is None else self.padding_idx % self.num_embeddings

    def _start(self, shape: Shape, random: np.random.Generator) -> Array:
        weight = random.standard_normal(shape, np.float32)
        if self.padding_idx is not None:
            weight[self.padding_idx] = 0
        return weight

    def forward(self, tokens: Tensor) -> Tensor:
        vectors = look_up(self.weight, tokens)
        if self.padding_token is None:
            return vectors
        is_padding = ops.equal(tokens, self.padding_token)
        vectors = ops.where(is_padding.reshape((*tokens.shape, 1)), ops.stop_gradient(vectors), vectors)
        if tokens.ndim == 2:
            real = 1 - is_padding.astype(INT32)
            is_empty = ops.equal(ops.max(real, 1, keepdims=True), 0)
            vectors.mask = ops.where(is_empty, ops.arange(tokens.shape[1]) < 1, real > 0)
        return vectors


@dataclass(eq=False)
class PositionalEmbedding(PerPosition, family="Sequence"):
    """Adds a vector to each position of a sequence, so that attention can tell their order.

    A learnt one is saved as `weight`, of max_length × features. A shorter sequence takes its first rows.
    """

    kind: Annotated[Literal["learned", "sinusoidal"], About("Learn the vectors, or use fixed waves.")] = (
        "learned"
    )
    max_length: Annotated[
        int | None, About("The most positions that it takes. By default, its input's length.", minimum=1)
    ] = None

    def declare(self) -> None:
        if self.kind == "learned":
            self.weight = Parameter(initializer=normal(0.02))

    def build(self, shape: Shape) -> None:
        require_rank(shape, (2,), SEQUENCE)
        weight = self.optional("weight")
        rows = self.max_length or (weight.shape[0] if weight and weight.is_initialized else shape[0])
        if shape[0] > rows:
            advice = f"Set its `max_length` to {shape[0]} or more."
            raise ShapeError(f"a sequence of at most {rows} positions", [shape], advice, key="max_length")
        if weight:
            weight.initialize((rows, shape[1]))

    def table(self, length: int, features: int) -> Tensor:
        table = self.optional("weight") or apply(Sinusoids(length, features))
        return narrow(table, 0, 0, length) if length < table.shape[0] else table

    def forward(self, x: Tensor) -> Tensor:
        return x + self.table(*x.shape[1:])


@dataclass(eq=False)
class ApplyMask(StandardLayer, family="Sequence"):
    """Sets a sequence's padding to zero and ends its mask, for layers that cannot obey one.

    The layers after it count those zeros, so their results may depend on the padded length.
    """

    def mask_use(self, *inputs: Tensor) -> MaskUse:
        return "applies"

    def forward(self, x: Tensor) -> Tensor:
        if x.mask is None:
            return x
        return ops.where(x.mask.reshape(x.shape[:2] + (1,) * (x.ndim - 2)), x, 0)
