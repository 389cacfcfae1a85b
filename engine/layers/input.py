"""Where data enters a network."""

from dataclasses import dataclass
from typing import Annotated, Literal

from engine.core.tensor import Tensor
from engine.fields import About
from engine.layers.standard import StandardLayer


@dataclass(eq=False)
class Input(StandardLayer, family="Input"):
    """Where your data enters the network."""

    shape: Annotated[
        tuple[int, ...] | None,
        About(
            "One sample's shape, such as channels, height, width. Leave it out to take the data's.", minimum=1
        ),
    ] = None
    dtype: Annotated[Literal["float32", "int64"], About("Numbers are float32; token ids are int64.")] = (
        "float32"
    )

    min_inputs = 0
    max_inputs = 0

    def forward(self, x: Tensor) -> Tensor:
        return x
