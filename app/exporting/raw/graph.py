"""Collects the nodes that go around a network, and the inputs and outputs of the whole file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import ValueInfoProto, helper

from app.data.dataset import Spelling
from app.errors import Refusal
from app.learning.recipe import Recipe
from engine.formats.onnx_export.builder import Builder, Operand

ML_DOMAIN = "ai.onnx.ml"
ROWS = "rows"
INSTEAD = "Download it as `pytorch` or `onnx`, and use `predict.py`."
STRING = np.dtype(object)
_SMALL = 4

Sizes = Sequence[int | str]
"""A string names an axis whose size is free."""


@dataclass(frozen=True)
class Port:
    """Describes an input or an output of the file."""

    name: str
    value: str
    """Names the port among the nodes. Users' names are put in last, so that they can be anything."""
    dtype: np.dtype[Any]
    shape: Sizes
    about: Mapping[str, Any]

    def value_info(self) -> ValueInfoProto:
        return helper.make_tensor_value_info(
            self.name, helper.np_dtype_to_tensor_dtype(self.dtype), self.shape
        )

    def to_json(self) -> dict[str, Any]:
        dtype = "string" if self.dtype == STRING else self.dtype.name
        return {"name": self.name, "type": dtype, "shape": [*self.shape], **self.about}


class RawGraph(Builder):
    """Builds at opset 20. A bare number as an operand is a float64, in which the server encodes too."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__({})
        self.recipe = recipe
        self.dtype = np.dtype(np.float64)
        self.inputs: dict[str, Port] = {}
        self.outputs: list[Port] = []
        self.head: str | None = None
        """Names the head whose outputs are being written, if the model has named heads."""
        self.files: dict[str, bytes] = {}
        """Holds by name the files of the steps that have no standard operator."""
        self.window_weights: str | None = None
        """Holds each row's share in the answer, if the network's rows are the windows of one clip."""
        self._small_constants: dict[tuple[str, tuple[int, ...], bytes], str] = {}

    def name_of(self, operand: Operand) -> str:
        """Returns an operand's name. Equal small constants share one, as many make a file slow to load."""
        if isinstance(operand, int | float | list):
            operand = np.array(operand, np.int64 if isinstance(operand, list) else self.dtype)
        if not isinstance(operand, np.ndarray) or operand.dtype == STRING or operand.size > _SMALL:
            return super().name_of(operand)
        if (key := (operand.dtype.str, operand.shape, operand.tobytes())) not in self._small_constants:
            self._small_constants[key] = super().name_of(operand)
        return self._small_constants[key]

    def input(self, name: str, dtype: DTypeLike, shape: Sizes = (ROWS,), **about: Any) -> str:
        """Returns an input of the file, which is declared on first use. `about` goes into the signature."""
        if name not in self.inputs:
            self.inputs[name] = Port(name, self.fresh_name("input"), np.dtype(dtype), shape, about)
        if self.inputs[name].dtype != dtype:
            raise Refusal(f"The model reads `{name}` in two ways, which one input cannot serve. {INSTEAD}")
        return self.inputs[name].value

    def output(self, field: str, value: str, dtype: DTypeLike, shape: Sizes = (ROWS,), **about: Any) -> None:
        """Gives a value out as a field of the prediction, such as `label`. It must have this dtype."""
        name = field if self.head is None else f"{self.head}.{field}"
        about = {"field": field, "head": self.head, **about}
        self.outputs.append(Port(name, self.op("Identity", value), np.dtype(dtype), shape, about))

    def spelling(self, column: str) -> Spelling:
        return self.recipe.spellings.get(column, Spelling())

    def missing_marks(self, column: str) -> list[str]:
        """Returns the cells that the training import was told to take as missing."""
        return [*self.recipe.gap_rules.gaps, *self.spelling(column).gaps]

    def lookup(self, strings: str, table: Mapping[str, int], default: int) -> str:
        """Returns each string's number, from a hash table. The table must not be empty."""
        keys, values = [*table], [*table.values()]
        return self.op(
            "LabelEncoder",
            strings,
            domain=ML_DOMAIN,
            keys_strings=keys,
            values_int64s=values,
            default_int64=default,
        )

    def failing_if(self, flags: str, message: str, value: Operand) -> str:
        """Returns the value, unless a flag is set. Then the run fails at a node that the message names."""
        count = self.op("ReduceSum", self.cast(flags, np.int64), keepdims=0)
        shape = self.only(self.op("Unsqueeze", self.op("Shape", value), [0]), count, message)
        return self.op("Reshape", value, shape, allowzero=1)

    def only(self, items: Operand, faults: str, message: str) -> str:
        """Returns the one item if the count of faults is 0, and otherwise fails with the message."""
        # ONNX has no assertion, but an index out of range is an error.
        item = self.op("Gather", items, faults)
        self.nodes[-1].name = f"{self.nodes[-1].name}: {message}"
        return item

    def as_column(self, x: Operand) -> str:
        """Returns values of shape (rows,) as (rows, 1)."""
        return self.op("Unsqueeze", x, [1])

    def stacked(self, columns: Sequence[str]) -> str:
        """Returns values of shape (rows,) as one of (columns, rows)."""
        return self.op("Concat", *(self.op("Unsqueeze", each, [0]) for each in columns), axis=0)

    def side_by_side(self, parts: Sequence[str], dtype: DTypeLike = np.float32) -> str:
        """Returns parts of shape (rows, width) and of any dtype, joined."""
        cast = [self.cast(part, dtype) for part in parts]
        return self.op("Concat", *cast, axis=1) if cast[1:] else cast[0]


def strings(texts: str | Sequence[str]) -> np.ndarray[Any, Any]:
    """Returns a constant operand of one string or several."""
    return np.array(texts, STRING)


def integer(number: int) -> np.ndarray[Any, Any]:
    """Returns a constant operand of one int64, with no axes."""
    return np.array(number, np.int64)


def literal(text: str) -> str:
    """Returns a pattern for exactly this text, in the syntax of RE2."""
    return "".join(each if each.isalnum() else rf"\x{{{ord(each):x}}}" for each in text)
