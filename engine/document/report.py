"""Defines what setup says about a document."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from engine.kernels.dtypes import Shape
from engine.layers.state import StateSpec

Patch = list[dict[str, Any]]  # JSON Patch on the document


@dataclass(frozen=True)
class Fix:
    label: str
    patch: Patch
    removes_layer: bool = False


@dataclass(frozen=True)
class Site:
    """A site holds what a repair needs to know of a problem."""

    pointer: str  # to the layer's entry or, for a problem outside any, to its model or block
    word: str | None = None  # the key, name or setting at fault
    known: Collection[str] = ()  # what that word could have been


@dataclass(frozen=True)
class Problem:
    layer: str | None
    code: str
    message: str
    site: Site | None = field(default=None, repr=False)
    severity: Literal["error", "warning"] = "error"
    fixes: list[Fix] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        fixes = [{"label": fix.label, "patch": fix.patch} for fix in self.fixes]
        return {key: getattr(self, key) for key in ("severity", "layer", "code", "message")} | {
            "fixes": fixes
        }


@dataclass
class LayerReport:
    """Reports on one layer. Its costs are for one sample, and a block's are those of the layers in it."""

    path: str
    type: str
    output_shapes: list[Shape] | None = None
    parameters: list[StateSpec] = field(default_factory=list)
    multiply_adds: int | None = None
    activation_bytes: int | None = None
    training_bytes: int = 0  # its share of the report's, so for a whole batch

    def to_json(self) -> dict[str, Any]:
        shapes = None if self.output_shapes is None else [list(shape) for shape in self.output_shapes]
        parameters = [{**vars(spec), "shape": list(spec.shape)} for spec in self.parameters]
        return {**vars(self), "output_shapes": shapes, "parameters": parameters}


@dataclass
class Report:
    layers: list[LayerReport] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    multiply_adds: int = 0
    activation_bytes: int = 0
    batch_size: int = 64
    training_bytes: int = 0  # an estimate for Adam at `batch_size`, without the dataset

    @property
    def valid(self) -> bool:
        return all(problem.severity != "error" for problem in self.problems)

    @property
    def parameter_count(self) -> int:
        return sum(spec.size for layer in self.layers for spec in layer.parameters if spec.trainable)

    def to_json(self) -> dict[str, Any]:
        totals = (
            "valid",
            "parameter_count",
            "multiply_adds",
            "activation_bytes",
            "batch_size",
            "training_bytes",
        )
        return {
            **{key: getattr(self, key) for key in totals},
            "layers": [layer.to_json() for layer in self.layers],
            "problems": [problem.to_json() for problem in self.problems],
        }
