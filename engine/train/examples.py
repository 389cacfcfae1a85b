"""Preprocessed data, as training and prediction take it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from engine.errors import EngineError, show_shape
from engine.kernels.dtypes import INT64, Array, DType, Shape
from engine.layers.network import Network
from engine.ops.indexing import check_row_numbers


@dataclass(frozen=True)
class Examples:
    """Arrays by Input name and by output name. They are not copied, and `rows` picks a part of them."""

    inputs: Mapping[str, Array]
    targets: Mapping[str, Array] = field(default_factory=dict)
    rows: Array | None = None

    def row_numbers(self) -> Array:
        lengths = {len(array) for array in (*self.inputs.values(), *self.targets.values())}
        if len(lengths) != 1:
            raise EngineError(
                f"All inputs and targets need equally many rows, but they have {sorted(lengths)}."
            )
        length = lengths.pop()
        rows = np.arange(length, dtype=INT64) if self.rows is None else np.asarray(self.rows, INT64)
        if len(rows) and not 0 <= rows.min() <= rows.max() < length:
            raise EngineError(f"`rows` reaches outside the {length} rows that there are.")
        return rows

    def check_inputs(self, network: Network) -> None:
        if set(self.inputs) != set(network.inputs):
            raise EngineError(f"The model takes the inputs {list(network.inputs)}, not {list(self.inputs)}.")
        for name, shape in network.input_shapes.items():
            check_rows(f"The input `{name}`", self.inputs[name], shape, np.dtype(network.inputs[name].dtype))
        for name, count in network.token_counts.items():
            check_row_numbers(f"The tokens of `{name}`", self.inputs[name], count)


def check_rows(subject: str, array: Array, shape: Shape, dtype: DType) -> None:
    if array.ndim == 0 or array.shape[1:] != shape:
        raise EngineError(
            f"{subject} needs rows of {show_shape(shape)}, but got {show_shape(array.shape[1:])}."
        )
    if array.dtype != dtype:
        raise EngineError(f"{subject} needs {dtype} values, but got {array.dtype}.")
