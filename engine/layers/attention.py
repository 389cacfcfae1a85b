"""Defines the attention layers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

from engine import ops
from engine.core.tensor import Tensor
from engine.core.variable import filled, glorot
from engine.errors import ShapeError
from engine.fields import About
from engine.kernels.dtypes import Shape
from engine.layers.activation import gelu
from engine.layers.dense import OUTPUTS_LAST, Linear
from engine.layers.dropout import drop
from engine.layers.embedding import SEQUENCE
from engine.layers.layer import MaskUse
from engine.layers.normalization import LayerNorm
from engine.layers.parameter import Parameter
from engine.layers.standard import PerPosition, StandardLayer, require_rank
from engine.ops.attention import attend

Heads = Annotated[int, About("How many attentions share the features.", minimum=1, example=4)]
Causal = Annotated[bool, About("Let a position see only itself and those before it.")]
SEPARATE_WEIGHTS = ("q_proj_weight", "k_proj_weight", "v_proj_weight")


def _check_heads(shape: Shape, heads: int, key: str) -> None:
    require_rank(shape, (2,), SEQUENCE)
    if shape[1] % heads:
        raise ShapeError(f"a feature count that its {heads} heads divide", [shape], key=key)


@dataclass(eq=False)
class MultiheadAttention(StandardLayer, family="Sequence"):
    """Lets each position of a sequence gather from all the others.

    It takes one input, or a query, a key and a value, and gives the query's shape. Masked keys are not seen.
    """

    num_heads: Heads
    dropout: Annotated[float, About("Dropout on the attention weights.", minimum=0, maximum=1)] = 0.0
    bias: Annotated[bool, About("Add learnt offsets to its projections.")] = True
    is_causal: Causal = False

    max_inputs = 3
    input_names = ("query", "key", "value")

    def declare(self) -> None:
        self.in_proj_weight = Parameter(initializer=glorot)
        self.out_proj = Linear(1, self.bias)
        if bias := self.out_proj.optional("bias"):
            self.in_proj_bias, bias.initializer = Parameter(initializer=filled(0)), filled(0)

    def build(self, *shapes: Shape) -> None:
        if (
            len(shapes) == 2
            or any(len(shape) != 2 for shape in shapes)
            or shapes[-1][0] != shapes[len(shapes) // 2][0]
        ):
            raise ShapeError(f"{SEQUENCE}, or a query, a key and a value, the last two of one length", shapes)
        _check_heads(shapes[0], self.num_heads, "num_heads")
        width = self.out_proj.out_features = shapes[0][1]
        if bias := self.optional("in_proj_bias"):
            bias.initialize((3 * width,))
        if all(shape[1] == width for shape in shapes) and self.optional("in_proj_weight"):
            self.in_proj_weight.initialize((3 * width, width), order=OUTPUTS_LAST)
            return
        if self.optional("in_proj_weight"):
            self._separate_weights(shapes)
        for name, shape in zip(SEPARATE_WEIGHTS, shapes * 3, strict=False):
            getattr(self, name).initialize((width, shape[1]), order=OUTPUTS_LAST)

    def _separate_weights(self, shapes: tuple[Shape, ...]) -> None:
        """Gives a key or a value of another width a weight of its own, as PyTorch does."""
        joint = self.own_states().get("in_proj_weight")
        if joint is None or joint.is_initialized or joint.name:
            raise ShapeError("a query, a key and a value of one width, for its `in_proj_weight`", shapes)
        del self.in_proj_weight
        with self.init_scope():
            for name in SEPARATE_WEIGHTS:
                setattr(self, name, Parameter(initializer=glorot))

    def mask_use(self, *inputs: Tensor) -> MaskUse:
        return "consumes"

    def obeyed_masks(self, *inputs: Tensor) -> list[Tensor | None]:
        return [x.mask for x in inputs[:2]]  # A value is hidden by its key's mask, not by its own.

    def forward(self, *inputs: Tensor) -> Tensor:
        query, key, value = self.heads(inputs)
        real_keys, dropout = inputs[len(inputs) // 2].mask, self.dropout if self.training else 0
        full_scores = self.input_shape(0)[0] * self.input_shape(-1)[0] if self._shapes else 0
        gathered = attend(query, key, value, real_keys, self.is_causal, dropout, full_scores)
        result: Tensor = self.out_proj(gathered.reshape(inputs[0].shape))
        result.mask = inputs[0].mask
        return result

    def heads(self, inputs: tuple[Tensor, ...]) -> list[Tensor]:
        """Returns the query, the key and the value, as rows × positions × heads × features."""
        return [x.reshape((*x.shape[:2], self.num_heads, -1)) for x in self._project(inputs)]

    def _project(self, inputs: tuple[Tensor, ...]) -> list[Tensor]:
        thirds, bias = [inputs[0].shape[2]] * 3, self.optional("in_proj_bias")
        joint = self.optional("in_proj_weight")
        if joint and len(inputs) == 1:
            return ops.split(ops.linear(inputs[0], joint, bias), thirds, -1)
        weights = ops.split(joint, thirds) if joint else [getattr(self, name) for name in SEPARATE_WEIGHTS]
        biases = ops.split(bias, thirds) if bias else [None] * 3
        return [ops.linear(*operands) for operands in zip(inputs * 3, weights, biases, strict=False)]


@dataclass(eq=False)
class TransformerEncoderLayer(PerPosition, family="Sequence"):
    """Runs one transformer block: self-attention, then a small network on each position, with shortcuts."""

    nhead: Heads
    dim_feedforward: Annotated[int, About("The width of the small network.", minimum=1)] = 2048
    dropout: Annotated[float, About("The dropout within it.", minimum=0, maximum=1)] = 0.1
    activation: Annotated[Literal["relu", "gelu"], About("The small network's activation.")] = "relu"
    layer_norm_eps: Annotated[float, About("Added to the variance in its norms.", minimum=0)] = 1e-5
    norm_first: Annotated[
        bool, About("Normalise before each part rather than after, which trains more easily.")
    ] = False
    bias: Annotated[bool, About("Add learnt offsets.")] = True
    is_causal: Causal = False

    def declare(self) -> None:
        self.self_attn = MultiheadAttention(self.nhead, self.dropout, self.bias, self.is_causal)
        self.linear1, self.linear2 = Linear(self.dim_feedforward, self.bias), Linear(1, self.bias)
        self.norm1, self.norm2 = (LayerNorm(eps=self.layer_norm_eps, bias=self.bias) for _ in range(2))

    def build(self, shape: Shape) -> None:
        _check_heads(shape, self.nhead, "nhead")
        self.linear2.out_features = shape[1]

    def mask_use(self, *inputs: Tensor) -> MaskUse:
        return "consumes"

    def forward(self, x: Tensor) -> Tensor:
        return self._with_shortcut(
            self._feed_forward, self.norm2, self._with_shortcut(self.self_attn, self.norm1, x)
        )

    def _with_shortcut(self, part: Callable[[Tensor], Tensor], norm: LayerNorm, x: Tensor) -> Tensor:
        y = x + drop(part(norm(x) if self.norm_first else x), self.dropout, self.training)
        return y if self.norm_first else norm(y)

    def _feed_forward(self, x: Tensor) -> Tensor:
        hidden = (gelu if self.activation == "gelu" else ops.relu)(self.linear1(x))
        result: Tensor = self.linear2(drop(hidden, self.dropout, self.training))
        return result
