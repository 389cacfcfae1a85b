"""Layers that turn tokens and positions into vectors."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from engine import ops
from engine.core.dispatch import apply
from engine.core.tensor import Tensor
from engine.core.variable import normal
from engine.errors import ConfigError
from engine.fields import About
from engine.kernels.dtypes import INT32, INT64, Array, Shape
from engine.layers.parameter import Parameter
from engine.layers.standard import PerPosition, StandardLayer, require_rank
from engine.ops.tables import Sinusoids

SEQUENCE = "a sequence of length × features"


@dataclass(eq=False)
class Embedding(StandardLayer, family="Sequence"):
    """Looks up a learnt vector for each token: int64 (length,) gives (length, embedding_dim).

    A token outside the table is refused or, if another layer computed it, gives NaNs.

    With `padding_idx`, the sequence carries a mask. Layers that work on each position pass it on, recurrence,
    attention and Mean obey it, and all others drop it. A row that is all padding keeps its first position.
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

    def _start(self, shape: Shape, random: np.random.Generator) -> Array:
        weight = random.standard_normal(shape, np.float32)
        if self.padding_idx is not None:
            weight[self.padding_idx] = 0
        return weight

    def forward(self, tokens: Tensor) -> Tensor:
        vectors = ops.gather(self.weight, tokens)
        # Tokens that the network computes cannot be checked beforehand, and a kernel would only clamp them.
        is_known = ops.where(tokens < 0, False, tokens < self.num_embeddings)
        vectors = ops.where(is_known.reshape((*tokens.shape, 1)), vectors, math.nan)
        if self.padding_idx is None:
            return vectors
        is_padding = ops.equal(tokens, self.padding_idx % self.num_embeddings)
        vectors = ops.where(is_padding.reshape((*tokens.shape, 1)), ops.stop_gradient(vectors), vectors)
        if tokens.ndim == 2:
            real = 1 - is_padding.astype(INT32)
            is_empty = ops.equal(ops.max(real, 1, keepdims=True), 0)
            vectors.mask = ops.where(is_empty, ops.arange(tokens.shape[1]) < 1, real > 0)
        return vectors


@dataclass(eq=False)
class PositionalEmbedding(PerPosition, family="Sequence"):
    """Adds a vector to each position of a sequence, so that attention can tell their order.

    A learnt one is saved as `weight`, of length × features.
    """

    kind: Annotated[Literal["learned", "sinusoidal"], About("Learn the vectors, or use fixed waves.")] = (
        "learned"
    )

    def declare(self) -> None:
        if self.kind == "learned":
            self.weight = Parameter(initializer=normal(0.02))

    def build(self, shape: Shape) -> None:
        require_rank(shape, (2,), SEQUENCE)
        if weight := self.optional("weight"):
            weight.initialize(shape)

    def forward(self, x: Tensor) -> Tensor:
        return x + (self.optional("weight") or apply(Sinusoids(*x.shape[1:])))
