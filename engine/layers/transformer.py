"""Defines the small layers that pretrained transformers have around their attention."""

from dataclasses import dataclass
from typing import Annotated

from engine import ops
from engine.core.tensor import Tensor
from engine.core.variable import filled, normal
from engine.fields import About
from engine.kernels.dtypes import Shape
from engine.layers.embedding import SEQUENCE
from engine.layers.layer import MaskUse
from engine.layers.parameter import Parameter
from engine.layers.standard import PerPosition, StandardLayer, require_rank
from engine.ops.slicing import narrow
from engine.ops.tables import resample


@dataclass(eq=False)
class PatchTokens(StandardLayer, family="Sequence"):
    """Turns a grid of patches into a vision transformer's sequence: a class token, then the patches by row.

    (features, height, width) gives (1 + height × width, features), with a learnt vector added to each
    position. For an input of another size than `grid`, those vectors are resized by bicubic interpolation.
    """

    grid: Annotated[int, About("The side of the grid that has learnt positions.", minimum=1, example=14)]

    def declare(self) -> None:
        self.class_token = Parameter(initializer=normal(0.02))
        self.positions = Parameter(initializer=normal(0.02))

    def build(self, shape: Shape) -> None:
        require_rank(shape, (3,), "a grid of features × height × width")
        self.class_token.initialize((1, 1, shape[0]))
        self.positions.initialize((1, 1 + self.grid**2, shape[0]))

    def forward(self, x: Tensor) -> Tensor:
        rows, features, height, width = x.shape
        first, table = ops.split(self.positions, [1, self.grid**2], 1)
        if (height, width) != (self.grid, self.grid):
            table = table.reshape((self.grid, self.grid, features))
            table = resample(resample(table, 0, height, "cubic"), 1, width, "cubic")
        patches = x.transpose((0, 2, 3, 1)).reshape((rows, height * width, features))
        token = ops.broadcast_to(self.class_token + first, (rows, 1, features))
        return ops.concat([token, patches + table.reshape((1, height * width, features))], 1)


@dataclass(eq=False)
class LayerScale(PerPosition, family="Sequence"):
    """Multiplies each feature, along the last axis, by a learnt weight that starts at 1."""

    def declare(self) -> None:
        self.weight = Parameter(initializer=filled(1.0))

    def build(self, shape: Shape) -> None:
        require_rank(shape, (1, 2), f"features, or {SEQUENCE}")
        self.weight.initialize(shape[-1:])

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight


@dataclass(eq=False)
class LastPosition(StandardLayer, family="Pooling"):
    """Keeps a sequence's last position that is not padding, which in a causal model has seen all others."""

    def build(self, shape: Shape) -> None:
        require_rank(shape, (2,), SEQUENCE)

    def mask_use(self, *inputs: Tensor) -> MaskUse:
        return "consumes"

    def forward(self, x: Tensor) -> Tensor:
        rows, length, features = x.shape
        if x.mask is None:
            return narrow(x, 1, length - 1, length).reshape((rows, features))
        places = ops.where(x.mask, ops.arange(length), -1)
        is_last = ops.equal(places, ops.max(places, 1, keepdims=True))
        return ops.sum(ops.where(is_last.reshape((rows, length, 1)), x, 0), 1)
