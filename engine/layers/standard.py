"""The base of the catalogue: a layer whose settings are its dataclass fields."""

import inspect
from typing import Any, ClassVar

from engine.core.variable import Variable
from engine.errors import ShapeError
from engine.fields import check_fields, schema_of
from engine.kernels.dtypes import Shape
from engine.layers.layer import Layer
from engine.layers.parameter import Parameter

LAYER_TYPES: dict[str, type["StandardLayer"]] = {}


class StandardLayer(Layer):
    """A subclass that names its `family` joins the catalogue, under its docstring's first line.

    Its `build` runs at every call, so it checks each input, and it must change nothing the second time.
    """

    family: ClassVar[str]
    min_inputs: ClassVar[int] = 1
    max_inputs: ClassVar[int | None] = 1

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
        """As in PyTorch, the parameter takes the place of the `bias` setting."""
        if vars(self)["bias"]:
            setattr(self, "bias", Parameter())  # noqa: B010

    def optional(self, name: str) -> Variable | None:
        value = getattr(self, name, None)
        return value if isinstance(value, Variable) else None

    def values_per_statistic(self, rows: int) -> int | None:
        """For a layer that takes statistics across the rows of a batch: from how many values."""
        return None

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
            "config": schema_of(cls),
        }


def require_rank(shape: Shape, ranks: tuple[int, ...], expected: str) -> None:
    if len(shape) not in ranks:
        raise ShapeError(expected, [shape])
