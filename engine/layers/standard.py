"""Defines the base of the catalogue: a layer whose settings are its dataclass fields."""

import inspect
from collections.abc import Sequence
from typing import Any, ClassVar

from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.errors import ShapeError
from engine.fields import check_fields, schema_of
from engine.kernels.dtypes import Shape
from engine.layers.layer import Layer, MaskUse
from engine.layers.parameter import Parameter

LAYER_TYPES: dict[str, type["StandardLayer"]] = {}


class StandardLayer(Layer):
    """A subclass that names its `family` joins the catalogue, under its docstring's first line.

    Its `build` runs at every call, so it checks each input, and it must change nothing the second time.
    """

    family: ClassVar[str]
    min_inputs: ClassVar[int] = 1
    max_inputs: ClassVar[int | None] = 1
    input_names: ClassVar[tuple[str, ...]] = ()  # where it has several that differ
    output_names: ClassVar[tuple[str, ...]] = ()
    output_for_each: ClassVar[str | None] = None  # a list setting with one item for each output
    is_bounded: ClassVar[bool] = False  # whether its outputs have a limit, which suits no regression
    from_data: ClassVar[tuple[tuple[str, str], ...]] = ()  # settings, each with the data's arg that suits it

    def __init_subclass__(cls, family: str | None = None) -> None:
        if family is not None:
            cls.family = family
            LAYER_TYPES[cls.__name__] = cls

    def __post_init__(self) -> None:
        check_fields(self)
        self.declare()

    def declare(self) -> None:
        """Creates its parameters and persistents, whose shapes `build` supplies."""

    def declare_bias(self) -> None:
        """Creates the bias if its setting asks for one. As in PyTorch, it takes that setting's place."""
        if vars(self)["bias"]:
            setattr(self, "bias", Parameter())  # noqa: B010

    def optional(self, name: str) -> Variable | None:
        value = getattr(self, name, None)
        return value if isinstance(value, Variable) else None

    def values_per_statistic(self, rows: int) -> int | None:
        """Returns how many values each statistic is taken from, if the layer takes any across a batch."""
        return None

    def keeps_positions(self, shape: Shape) -> bool:
        """Returns whether a padded sequence of this shape keeps its positions, so that its mask holds."""
        return False

    def mask_use(self, *inputs: Tensor) -> MaskUse:
        shapes = [x.shape[1:] for x in inputs if x.mask is not None]
        return "carries" if all(map(self.keeps_positions, shapes)) else "drops"

    def _pass_masks(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        masked = next((tensor for tensor in inputs if tensor.mask is not None), None)
        if masked is not None and self.keeps_positions(masked.shape[1:]):
            for output in outputs:
                if output.shape[:2] == masked.shape[:2]:
                    output.mask = masked.mask

    def _prepare(self, shapes: list[Shape]) -> None:
        if hasattr(self, "build"):
            self.build(*shapes)

    @classmethod
    def describe(cls) -> dict[str, Any]:
        return {
            "type": cls.__name__,
            "family": cls.family,
            "summary": (inspect.getdoc(cls) or "").partition("\n")[0],
            "min_inputs": cls.min_inputs,
            "max_inputs": cls.max_inputs,
            "input_names": list(cls.input_names),
            "output_names": list(cls.output_names),
            "output_for_each": cls.output_for_each,
            "from_data": dict(cls.from_data),
            "config": schema_of(cls),
        }


class PerPosition(StandardLayer):
    """Treats each element on its own, or at least each position of a sequence."""

    def keeps_positions(self, shape: Shape) -> bool:
        return True


def batch_axis(axis: int, shape: Shape) -> int:
    """Returns the axis of a batch that a setting means, since settings count the axes of one sample."""
    if not -len(shape) <= axis < len(shape):
        raise ShapeError(
            f"an input that has an axis {axis}", [shape], "A sample's axes count from 0.", key="axis"
        )
    return axis % len(shape) + 1


def require_rank(shape: Shape, ranks: tuple[int, ...], expected: str) -> None:
    if len(shape) not in ranks:
        raise ShapeError(expected, [shape])
