"""Declares the reply that reports on a model document."""

from pydantic import Field

from app.api.common import Problem, Reply


class Parameter(Reply):
    name: str
    shape: list[int]
    dtype: str
    trainable: bool


class InitReport(Reply):
    """Lists the tensors of a file or of `init_from` by name. Missing and misshapen ones started afresh."""

    loaded: list[str]
    missing: list[str]
    unused: list[str]
    misshapen: list[str]


class LayerReport(Reply):
    path: str
    type: str
    output_shapes: list[list[int]] | None
    parameters: list[Parameter]
    multiply_adds: int | None = Field(description="For one sample. A block's are those of its layers.")
    activation_bytes: int | None = Field(description="For one sample.")
    training_bytes: int = Field(description="Its share of the report's.")


class Report(Reply):
    valid: bool
    parameter_count: int
    multiply_adds: int = Field(description="For one sample.")
    activation_bytes: int = Field(description="For one sample.")
    batch_size: int
    training_bytes: int = Field(description="An estimate for Adam at `batch_size`, without the dataset.")
    layers: list[LayerReport]
    problems: list[Problem]
