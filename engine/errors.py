"""Defines the refusals that the engine makes, each with a sentence meant for the user."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from numpy.typing import NDArray


class EngineError(ValueError):
    """Something that the caller asked for cannot be done."""


class ConfigError(EngineError):
    """A setting is unknown, missing or out of range."""

    def __init__(
        self, message: str, *, code: str = "bad_value", key: str | None = None, known: Collection[str] = ()
    ) -> None:
        super().__init__(message)
        self.known = known  # what `key` could have been, where it is a misspelling
        self.code = code
        self.key = key


class DeviceMemoryError(EngineError):
    """A GPU has no room for an allocation."""


class DTypeError(TypeError):
    """An op was given a dtype that it cannot take. Nothing is ever retyped implicitly."""


class ShapeError(EngineError):
    """A layer or an op was given a shape that it cannot take."""

    def __init__(
        self, expected: str, got: Sequence[Sequence[int]], advice: str = "", *, key: str | None = None
    ) -> None:
        super().__init__(expected, got, advice)
        self.expected = expected
        self.got = [tuple(shape) for shape in got]
        self.advice = advice
        self.key = key  # the setting that does not suit the input, if one is to blame
        self.path: str | None = None
        self.subject = "This operation"

    def blame(self, path: str, kind: str, input_shapes: Sequence[Sequence[int]]) -> None:
        """Names the layer at fault. If the complaint is about its inputs, they lose the batch axis."""
        self.path = path
        self.subject = f"`{path}` ({kind})" if path else kind
        samples = [tuple(shape) for shape in input_shapes]
        if self.got != samples and all(shape[1:] in samples for shape in self.got):
            self.got = [shape[1:] for shape in self.got]

    def __str__(self) -> str:
        came = " and ".join(show_shape(shape) for shape in self.got)
        return f"{self.subject} needs {self.expected}, but got {came}. {self.advice}".strip()


class StoredShapeError(ShapeError):
    """A tensor that was shared, loaded or set up before is asked to take another shape."""

    def blame(self, path: str, kind: str, input_shapes: Sequence[Sequence[int]]) -> None:
        super().blame(path, kind, ())

    def __str__(self) -> str:
        return (
            f"{self.subject} holds a shared or loaded tensor of {self.expected}, but its settings and input "
            f"call for {show_shape(self.got[0])}. Give it those that the tensor was made for."
        ).strip()


def show_shape(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape)) or "a scalar"


def show_value(value: object, limit: int = 60) -> str:
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def nearest(word: str, known: Iterable[str]) -> str | None:
    by_lower = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word[:100].lower(), by_lower, n=1)
    return by_lower[matches[0]] if matches else None


def suggest(word: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the nearest known word, or else lists them."""
    names = list(known)
    if match := nearest(word, names):
        return f"Did you mean `{match}`?"
    if not names:
        return "There are none to choose from."
    shown = ", ".join(f"`{name}`" for name in names[:12])
    return f"Choose from {shown}{' and others' if len(names) > 12 else ''}."


def check_row_numbers(subject: str, rows: NDArray[Any], count: int) -> None:
    if rows.size and not 0 <= rows.min() <= rows.max() < count:
        raise EngineError(
            f"{subject} must run from 0 to {count - 1}, but they run from {rows.min()} to {rows.max()}."
        )
