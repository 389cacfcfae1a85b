"""Matches stored tensors to a layer's own, before anything is written."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from engine.core.variable import Variable
from engine.errors import EngineError, show_shape
from engine.kernels.dtypes import DType, Shape


def draw_afresh(states: Mapping[str, Variable], seed: int) -> None:
    for name, variable in states.items():
        variable.reset(np.random.default_rng([seed % 2**64, zlib.crc32(name.encode())]))


@cache
def _name_of(dtype: DType) -> str:
    """Returns a dtype's name from a cache, since NumPy is slow to work it out."""
    return dtype.name


@dataclass(frozen=True)
class StateSpec:
    name: str
    shape: Shape
    dtype: str
    trainable: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @classmethod
    def of(cls, name: str, variable: Variable) -> "StateSpec":
        return cls(name, variable.shape, _name_of(variable.dtype), variable.trainable)


@dataclass(frozen=True)
class LoadReport:
    loaded: list[str]
    missing: list[str]
    unused: list[str]
    misshapen: list[str]
    _differences: list[str] = field(repr=False)

    @property
    def exact(self) -> bool:
        return not (self.missing or self.unused or self.misshapen)

    def describe(self) -> str:
        groups = {
            "Missing": [f"`{name}`" for name in self.missing],
            "Not in the model": [f"`{name}`" for name in self.unused],
            "Of another shape": self._differences,
        }
        parts = [f"{title}: {_some(names)}." for title, names in groups.items() if names]
        return " ".join(parts) or f"All {len(self.loaded)} tensors fit."


class StateError(EngineError):
    def __init__(self, report: LoadReport) -> None:
        super().__init__(f"The tensors do not fit the model. {report.describe()}")
        self.report = report


def match_states(own: Mapping[str, Variable], given: Mapping[str, Sequence[int]]) -> LoadReport:
    shared = [name for name in own if name in given]
    misshapen = [
        name for name in shared if own[name].is_initialized and own[name].shape != tuple(given[name])
    ]
    return LoadReport(
        loaded=[name for name in shared if name not in misshapen],
        missing=[name for name in own if name not in given],
        unused=[name for name in given if name not in own],
        misshapen=misshapen,
        _differences=[
            f"`{name}` is {show_shape(given[name])} where the model has {show_shape(own[name].shape)}"
            for name in misshapen
        ],
    )


def _some(items: Sequence[str], maximum: int = 8) -> str:
    return ", ".join(items[:maximum]) + (f" and {len(items) - maximum} more" if len(items) > maximum else "")
