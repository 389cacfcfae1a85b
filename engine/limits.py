"""Defines the stated limits. Each is declared once, and is a setting by that alone.

A limit's value lives in its environment variable, so that every child process has it too.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from engine.errors import EngineError

_LIFTED = ContextVar("lifted", default=False)
_SIZE_UNITS = {"TB": 1 << 40, "GB": 1 << 30, "MB": 1 << 20, "KB": 1 << 10}


@dataclass(frozen=True)
class Limit:
    name: str
    default: int
    unit: str
    """The unit is what the limit counts. `bytes` are written as sizes, such as 2GB."""
    about: str
    ceiling: int = 1 << 60
    """The ceiling is what the code can bear, however the limit is set."""

    @property
    def option(self) -> str:
        return f"--max-{self.name}"

    @property
    def variable(self) -> str:
        return f"LAYERSMITH_MAX_{self.name.upper().replace('-', '_')}"

    @property
    def maximum(self) -> int:
        if _LIFTED.get():
            return self.ceiling
        return self.parse(text) if (text := os.environ.get(self.variable)) else self.default

    def set(self, text: str) -> None:
        """Sets the limit for this process, and those that it starts from now on."""
        os.environ[self.variable] = str(self.parse(text))

    def parse(self, text: str) -> int:
        units = _SIZE_UNITS if self.unit == "bytes" else {}
        found = re.fullmatch(r"([0-9]{1,20}) ?([A-Z]*)", re.sub("[,_]", "", text.strip().upper()))
        value = int(found[1]) * {"": 1, **units}.get(found[2], 0) if found else 0
        if value < 1:
            wanted = "a size such as 500MB or 2GB" if units else "a whole number from 1 up"
            raise EngineError(f"{self.option} ({self.variable}) must be {wanted}, not {text!r}.")
        if value > self.ceiling:
            raise EngineError(f"{self.option} ({self.variable}) can be at most {self.show(self.ceiling)}.")
        return value

    def show(self, value: int) -> str:
        return show_size(value) if self.unit == "bytes" else f"{value:,} {self.unit}"

    def passed(self, subject: str, advice: str = "") -> str:
        """Returns the refusal. `subject` is a sentence up to the words "past the limit"."""
        raising = f"{self.option} or {self.variable} raises it."
        rest = [advice, raising if self.maximum < self.ceiling else f"{self.option} goes no higher."]
        return " ".join([f"{subject} past the limit of {self.show(self.maximum)}.", *filter(None, rest)])


def show_size(size: int) -> str:
    for name, unit in _SIZE_UNITS.items():
        if size >= unit:
            return f"{size / unit:,.1f}".removesuffix(".0") + f" {name}"
    return f"{size} bytes"


@contextmanager
def limits_lifted() -> Iterator[None]:
    """Lifts the limits for stored work, which was let in once and before they may have been lowered."""
    token = _LIFTED.set(True)
    try:
        yield
    finally:
        _LIFTED.reset(token)


LAYERS = Limit("layers", 10_000, "layers", "Layers in a model, with blocks and repeats expanded.")
# Blocks and expressions are followed by recursion.
NESTING = Limit("nesting", 16, "levels", "Blocks within blocks.", ceiling=48)
EXPRESSION = Limit("expression", 200, "characters", "The length of an expression.", ceiling=500)
TENSOR = Limit("tensor", 2**31 - 1, "values", "A parameter, or one sample's value.", ceiling=2**31 - 1)
