"""What setup says about a document."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from engine.kernels.dtypes import Shape
from engine.layers.state import StateSpec


@dataclass(frozen=True)
class Fix:
    label: str
    patch: list[dict[str, Any]]  # JSON Patch on the document


@dataclass(frozen=True)
class Problem:
    layer: str | None
    code: str
    message: str
    fixes: list[Fix] = field(default_factory=list)
    severity: Literal["error", "warning"] = "error"


@dataclass
class LayerReport:
    path: str
    type: str
    output_shapes: list[Shape] | None = None
    parameters: list[StateSpec] = field(default_factory=list)


@dataclass
class Report:
    layers: list[LayerReport] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def valid(self) -> bool:
        return all(problem.severity != "error" for problem in self.problems)

    @property
    def parameter_count(self) -> int:
        return sum(spec.size for layer in self.layers for spec in layer.parameters if spec.trainable)

    def to_json(self) -> dict[str, Any]:
        return {
            "valid": self.valid,
            "parameter_count": self.parameter_count,
            "layers": [_layer_json(layer) for layer in self.layers],
            "problems": [asdict(problem) for problem in self.problems],
        }


def _layer_json(layer: LayerReport) -> dict[str, Any]:
    shapes = None if layer.output_shapes is None else [list(shape) for shape in layer.output_shapes]
    parameters = [{**vars(spec), "shape": list(spec.shape)} for spec in layer.parameters]
    return {**vars(layer), "output_shapes": shapes, "parameters": parameters}
