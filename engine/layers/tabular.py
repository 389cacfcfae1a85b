"""Defines the layers for the columns of a table: embeddings of numbers and of categories, and a scale."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from engine import ops
from engine.core.dispatch import apply
from engine.core.tensor import Tensor
from engine.core.variable import Variable, filled, normal, uniform
from engine.fields import About
from engine.kernels.dtypes import INT64, Array, Shape
from engine.layers.embedding import look_up
from engine.layers.parameter import Parameter
from engine.layers.spatial import along_channels
from engine.layers.standard import StandardLayer, require_rank
from engine.ops.activation import clip
from engine.ops.einsum import Contract
from engine.ops.periodic import Cos
from engine.ops.slicing import narrow

_EVEN_REACH = 3.0  # in standard deviations
_COUNT_POWER = 0.25


@dataclass(eq=False)
class NumericEmbedding(StandardLayer):
    """Is the base of layers that expand each number into some terms, and mix those with its own `weight`."""

    embedding_dim: Annotated[int, About("The size of each number's vector.", minimum=1)] = 8

    def declare(self) -> None:
        self.linear = Parameter(initializer=normal(1 / math.sqrt(self.embedding_dim)))

    def build(self, shape: Shape) -> None:
        require_rank(shape, (1,), "a flat row of numbers")
        self.linear.initialize((shape[0], self.embedding_dim))

    def mixed(self, x: Tensor, terms: Tensor, weight: Tensor) -> Tensor:
        """Returns the vectors. Their `linear` part carries a trend on beyond the terms' reach."""
        return apply(Contract("nft", "ftd", "nfd"), terms, weight) + x.reshape((*x.shape, 1)) * self.linear


@dataclass(eq=False)
class PiecewiseLinearEmbedding(NumericEmbedding, family="Table"):
    """Learns a curve for each number, so that a network can follow thresholds as a tree does.

    (features,) gives (features, embedding_dim): the number times `linear`, plus each bin's vector in `weight`
    times a share that runs from -½ to ½ across the bin. Training first cuts the bins from the data, and saves
    them as `edges`.
    """

    bins: Annotated[int, About("The most straight pieces that a curve has.", minimum=1)] = 48

    def declare(self) -> None:
        super().declare()
        self.weight = Parameter(initializer=normal(0.1))
        self.edges = Variable(None, initializer=filled(self._even_edges()))
        self.register_persistent("edges")

    def build(self, shape: Shape) -> None:
        super().build(shape)
        self.weight.initialize((shape[0], self.bins, self.embedding_dim))
        self.edges.initialize((shape[0], self.bins + 1))

    def forward(self, x: Tensor) -> Tensor:
        starts = narrow(self.edges, 1, 0, self.bins)
        widths = narrow(self.edges, 1, 1, self.bins + 1) - starts
        is_used = widths > 0  # A column with few values leaves bins over.
        slopes = ops.where(is_used, 1 / ops.where(is_used, widths, 1), 0)
        shares = (x.reshape((*x.shape, 1)) - (starts + widths * 0.5)) * slopes
        return self.mixed(x, clip(shares, -0.5, 0.5), self.weight)

    @property
    def uncut(self) -> Array:
        """Returns which features still have the even bins that they start with."""
        return np.asarray((self.edges.numpy() == self._even_edges()).all(axis=1))

    def cut(self, sample: Array) -> None:
        """Cuts the bins of the `uncut` features from some rows of input."""
        edges = self.edges.numpy()
        for feature in np.flatnonzero(self.uncut):
            edges[feature] = _edges_of(sample[:, feature], self.bins)
        self.edges.set_value(edges)

    def _even_edges(self) -> Array:
        return np.linspace(-_EVEN_REACH, _EVEN_REACH, self.bins + 1, dtype=np.float32)


def _edges_of(values: Array, bins: int) -> Array:
    """Returns quantiles in which a repeated value counts for little, or a column of mostly 0 gets one bin."""
    edges, counts = np.unique(values, return_counts=True)
    if len(edges) > bins + 1:
        ranks = np.cumsum(counts**_COUNT_POWER)
        edges = np.unique(edges[np.searchsorted(ranks, np.linspace(ranks[0], ranks[-1], bins + 1))])
    return np.pad(edges, (0, bins + 1 - len(edges)), "edge")


@dataclass(eq=False)
class PeriodicEmbedding(NumericEmbedding, family="Table"):
    """Describes each number by waves whose frequencies it learns.

    (features,) gives (features, embedding_dim): the number times `linear`, plus its
    `cos(2π · frequency · x + phase)` times its own matrix in `weight`.
    """

    waves: Annotated[int, About("How many waves each number has.", minimum=1)] = 16
    sigma: Annotated[float, About("The spread of the frequencies at the start.", above=0)] = 0.1

    def declare(self) -> None:
        super().declare()
        self.frequency = Parameter(initializer=normal(self.sigma))
        self.phase = Parameter(initializer=uniform(math.pi))
        self.weight = Parameter(initializer=uniform(1 / math.sqrt(self.waves)))

    def build(self, shape: Shape) -> None:
        super().build(shape)
        self.frequency.initialize((shape[0], self.waves))
        self.phase.initialize((shape[0], self.waves))
        self.weight.initialize((shape[0], self.waves, self.embedding_dim))

    def forward(self, x: Tensor) -> Tensor:
        angles = x.reshape((*x.shape, 1)) * (self.frequency * (2 * math.pi)) + self.phase
        return self.mixed(x, apply(Cos(), angles), self.weight)


@dataclass(eq=False)
class CategoryEmbedding(StandardLayer, family="Table"):
    """Looks up a learnt vector for each column's category: int64 (columns,) gives (columns, embedding_dim).

    The Input before it takes its columns as categories, and never as text. Token 0 is a missing or unseen
    value. Its vector starts at zero, so it says nothing unless training has missing values.
    """

    num_embeddings: Annotated[
        int, About("How many categories there are. `$vocabulary` takes the data's.", minimum=1, example=100)
    ]
    embedding_dim: Annotated[int, About("The size of each category's vector.", minimum=1)] = 8

    input_dtype = INT64
    from_data = (("num_embeddings", "vocabulary"),)

    def declare(self) -> None:
        self.weight = Parameter(initializer=_small_vectors)

    def build(self, shape: Shape) -> None:
        self.weight.initialize((self.num_embeddings, self.embedding_dim))

    def forward(self, tokens: Tensor) -> Tensor:
        return look_up(self.weight, tokens)


def _small_vectors(shape: Shape, random: np.random.Generator) -> Array:
    weight = np.asarray(normal(0.3)(shape, random))
    weight[0] = 0
    return weight


@dataclass(eq=False)
class LearnedScale(StandardLayer, family="Table"):
    """Multiplies each column by a learnt weight, so that a network can mute those that say nothing.

    The columns are a sample's first axis. It works best from a small `init`, with a higher rate in a job's
    `param_groups`.
    """

    init: Annotated[float, About("What every weight starts at.")] = 1.0

    def declare(self) -> None:
        self.weight = Parameter(initializer=filled(self.init))

    def build(self, shape: Shape) -> None:
        require_rank(shape, (1, 2), "columns, or columns × features")
        self.weight.initialize(shape[:1])

    def forward(self, x: Tensor) -> Tensor:
        return x * along_channels(self.weight, x)
