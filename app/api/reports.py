"""The report on a model document."""

from typing import Any, Literal

from app.api.common import Reply


class Fix(Reply):
    label: str
    patch: list[dict[str, Any]]


class Problem(Reply):
    severity: Literal["error", "warning"]
    layer: str | None
    code: str
    message: str
    fixes: list[Fix]


class Parameter(Reply):
    name: str
    shape: list[int]
    dtype: str
    trainable: bool


class LayerReport(Reply):
    path: str
    type: str
    output_shapes: list[list[int]] | None
    parameters: list[Parameter]


class Report(Reply):
    valid: bool
    parameter_count: int
    layers: list[LayerReport]
    problems: list[Problem]
