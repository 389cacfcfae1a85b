"""Holds what is known for the length of one call to an outermost layer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from engine.core.tensor import Tensor
from engine.errors import EngineError

if TYPE_CHECKING:
    from engine.layers.layer import Layer

_current: ContextVar[Call | None] = ContextVar("layer_call", default=None)


class LayerCall(NamedTuple):
    path: str
    layer: Layer
    inputs: Sequence[Tensor]
    outputs: list[Tensor]


@dataclass
class Call:
    root: Layer
    keeps_shapes: bool = False  # if set, the layers go on reporting the shapes that they were set up with
    forwards: Mapping[Layer, Callable[..., Any]] = field(default_factory=dict)  # in place of their own
    paths: dict[Layer, str] = field(default_factory=dict)
    finished: list[LayerCall] = field(default_factory=list)

    @staticmethod
    def current() -> Call | None:
        return _current.get()

    @contextmanager
    def open(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def path_of(self, layer: Layer) -> str:
        """Returns a layer's path. The paths are walked again for one that a `build` has only just made."""
        if layer not in self.paths:
            self.paths = {member: path for path, member in self.root.named_layers()}
        if layer not in self.paths and layer.named_states():
            raise EngineError(
                f"{type(self.root).__name__} calls a {type(layer).__name__} that it does not own, which "
                "would never be trained or saved. Assign it to an attribute in `__init__` or `build`."
            )
        return self.paths.get(layer, type(layer).__name__)
