"""Defines the layer, which owns parameters, persistent state and other layers."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Literal, Self

import numpy as np
import numpy.typing as npt

from engine import ops
from engine.core.dispatch import as_array, graph_of
from engine.core.graph import Graph
from engine.core.tensor import BATCH, Tensor
from engine.core.variable import Variable, filled
from engine.errors import EngineError, ShapeError
from engine.kernels.dtypes import FLOAT32, Array, DType, Shape
from engine.layers.call import Call, LayerCall
from engine.layers.parameter import Parameter
from engine.layers.state import LoadReport, StateError, StateSpec, draw_afresh, match_states

MaskUse = Literal["carries", "consumes", "applies", "drops"]


class _InitInScope(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        layer: Layer = object.__new__(cls)  # type: ignore[arg-type]
        vars(layer).update(_members={}, _open_scopes=0, _parent=None, _shapes=None, training=True)
        with layer.init_scope():
            type(layer).__init__(layer, *args, **kwargs)
        return layer


class Layer(metaclass=_InitInScope):
    """A layer assigns its parameters and layers in `__init__` or `build`, and defines `forward`."""

    # `build(*sample_shapes)` runs before the first `forward(*tensors)`.
    build: Callable[..., None]
    forward: Callable[..., Any]
    input_dtype: ClassVar[DType] = FLOAT32  # what setup feeds it, unless told otherwise
    frozen = False  # if set, training leaves every tensor in it as it is
    training: bool
    _members: dict[str, Variable | Layer]
    _open_scopes: int
    _parent: weakref.ref[Layer] | None
    _shapes: tuple[list[Shape], list[Shape]] | None  # of one sample, in and out

    # Ownership

    @contextmanager
    def init_scope(self) -> Iterator[None]:
        self._open_scopes += 1
        try:
            yield
            # A list may have been assigned empty, and filled afterwards.
            for name, value in list(vars(self).items()):
                if name[0] != "_" and isinstance(value, list) and _holds_members(value):
                    setattr(self, name, value)
        finally:
            self._open_scopes -= 1

    @property
    def within_init_scope(self) -> bool:
        return self._open_scopes > 0

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, dict) and _holds_members(list(value.values())):
            raise EngineError(f"What is in the dict `{name}` would never be trained or saved. Use a list.")
        if _holds_members(value):
            value = LayerList(value)
        if isinstance(value, Layer | Parameter):
            if not self.within_init_scope:
                raise EngineError(
                    f"`{name}` would never be trained or saved: assign it in `__init__` or `build`, "
                    "or inside `with layer.init_scope():`."
                )
            self._own(name, value)
        elif name in vars(self) and vars(self)[name] is self._members.get(name):
            self._members.pop(name, None)
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._members.pop(name, None)

    def register_persistent(self, name: str) -> None:
        """Makes an attribute state that is saved but not trained."""
        value = getattr(self, name)
        if not isinstance(value, Variable):
            array = value.numpy() if isinstance(value, Tensor) else as_array(value)
            value = Variable(array.shape, array.dtype, initializer=filled(array))
            object.__setattr__(self, name, value)
        value.trainable = False
        self._own(name, value)

    def borrow_states(self, owner: Layer) -> None:
        """Uses the parameters and persistents of a layer like it, at every depth, and saves none itself."""
        lenders = dict(owner.named_layers())
        for path, layer in self.named_layers():
            # Not only its own: it may have borrowed from a sibling that is about to borrow too.
            for key in [key for key, value in vars(layer).items() if isinstance(value, Variable)]:
                borrowed = getattr(lenders.get(path), key, None)
                if not isinstance(borrowed, Variable):
                    raise EngineError(f"The layer that it shares with has no `{join(path, key)}`.")
                layer._members.pop(key, None)
                object.__setattr__(layer, key, borrowed)

    def _own(self, name: str, member: Variable | Layer) -> None:
        self._members[name] = member
        if isinstance(member, Layer) and not member.name:
            member._parent = weakref.ref(self)

    # Names

    @property
    def name(self) -> str:
        """Returns the last segment of its path. The root's is empty."""
        parent = self._parent() if self._parent else None
        members = {} if parent is None else parent._members
        return next((key for key, member in members.items() if member is self), "")

    def named_layers(self, skip_self: bool = False) -> Iterator[tuple[str, Layer]]:
        """Yields the layers by path, depth first. One that two paths reach comes once, under the first."""
        seen: set[Layer] = set()
        pending: list[tuple[str, Layer]] = [("", self)]
        while pending:
            path, layer = pending.pop()
            if layer not in seen:
                seen.add(layer)
                if path or not skip_self:
                    yield path, layer
                members = reversed(layer._members.items())
                pending += [(join(path, key), member) for key, member in members if isinstance(member, Layer)]

    def own_states(self) -> dict[str, Variable]:
        """Returns its parameters and persistents by attribute, without those of its children."""
        return {key: member for key, member in self._members.items() if isinstance(member, Variable)}

    def states_by_path(self) -> dict[str, Variable]:
        """Returns all parameters and persistents, its own first. One that two paths reach is under both."""
        return {
            join(path, key): state
            for path, layer in self.named_layers()
            for key, state in layer.own_states().items()
        }

    def named_states(self) -> dict[str, Variable]:
        """Returns every parameter and persistent, live, under the name that it is saved by."""
        paths: dict[Variable, str] = {}
        for path, variable in self.states_by_path().items():
            paths.setdefault(variable, path)
        states: dict[str, Variable] = {}
        for variable, path in paths.items():
            name = variable.name or path
            if states.setdefault(name, variable) is not variable:
                raise EngineError(
                    f"`{paths[states[name]]}` and `{path}` are both named `{name}`. Rename one."
                )
        return states

    def named_params(self, include_uninit: bool = True) -> Iterator[tuple[str, Variable]]:
        for name, variable in self.named_states().items():
            if variable.trainable and (include_uninit or variable.is_initialized):
                yield name, variable

    def params(self, include_uninit: bool = True) -> Iterator[Variable]:
        return (param for _, param in self.named_params(include_uninit))

    # State

    def initialize(self, seed: int) -> None:
        """Draws fresh values. Each tensor's depend on the seed and its name alone."""
        draw_afresh(self.named_states(), seed)

    def clear_grads(self) -> None:
        for param in self.params():
            param.grad = None

    def state_specs(self) -> list[StateSpec]:
        return [StateSpec.of(name, variable) for name, variable in self.named_states().items()]

    def serialize(self, serializer: Callable[[str, Variable], npt.ArrayLike | Tensor | None]) -> None:
        """Shows `serializer` each parameter and persistent by name. What it returns, unless None, is loaded.

        Everything is checked before anything is written.
        """
        own = self.named_states()
        given = {name: serializer(name, variable) for name, variable in own.items()}
        arrays = {name: _as_stored(value) for name, value in given.items() if value is not None}
        if (report := match_states({name: own[name] for name in arrays}, _shapes(arrays))).misshapen:
            raise StateError(report)
        for name, array in arrays.items():
            if not np.can_cast(array.dtype, own[name].dtype, "same_kind"):
                raise EngineError(f"`{name}` holds {own[name].dtype}, and cannot take {array.dtype} values.")
        for name, array in arrays.items():
            own[name].initialize(array.shape)
            own[name].set_value(array)

    def get_states(self) -> dict[str, Array]:
        states: dict[str, Array] = {}
        self.serialize(
            lambda name, variable: states.update({name: variable.numpy()} if variable.is_initialized else {})
        )
        return states

    def check_states(self, shapes: Mapping[str, Sequence[int]]) -> LoadReport:
        return match_states(self.named_states(), shapes)

    def set_states(self, states: Mapping[str, npt.ArrayLike | Tensor], strict: bool = True) -> LoadReport:
        """Copies tensors into the layer's own. Even when not strict, at least one has to match."""
        arrays = {name: _as_stored(value) for name, value in states.items()}
        report = self.check_states(_shapes(arrays))
        if not report.exact and (strict or not report.loaded):
            raise StateError(report)
        self.serialize(lambda name, _: None if name in report.misshapen else arrays.get(name))
        return report

    def train(self, training: bool = True) -> Self:
        for _, layer in self.named_layers():
            layer.training = training
        return self

    def eval(self) -> Self:
        return self.train(False)

    # Setup and calls

    def setup(self, shapes: Shape | list[Shape], dtypes: Sequence[npt.DTypeLike] | None = None) -> Self:
        """Sets the layer up for one sample's shape, or a list of them. Nothing runs or is allocated."""
        shapes = shapes if isinstance(shapes, list) else [shapes]
        with Graph().as_default():
            pairs = zip(shapes, dtypes or [self.input_dtype] * len(shapes), strict=True)
            self(*(ops.placeholder((BATCH, *shape), dtype) for shape, dtype in pairs))
        return self

    def input_shape(self, which: int = 0) -> Shape:
        return self.sample_shapes()[0][which]

    def output_shape(self, which: int = 0) -> Shape:
        return self.sample_shapes()[1][which]

    def sample_shapes(self) -> tuple[list[Shape], list[Shape]]:
        """Returns the shapes of one sample of its inputs and of its outputs, as it was last set up."""
        if self._shapes is None:
            raise EngineError(f"This {type(self).__name__} has no shapes yet. Call `setup` first.")
        return self._shapes

    def __call__(self, *inputs: Tensor) -> Any:
        shapes = [tensor.shape[1:] for tensor in inputs]
        graph, call = graph_of(*inputs), Call.current() or Call(self)
        path = call.path_of(self)
        with call.open(), graph.as_default(), graph.layer_scope(path):
            try:
                self._prepare(shapes)
                result = call.forwards.get(self, self.forward)(*inputs)
            except ShapeError as error:
                if error.path is None:
                    error.blame(path, type(self).__name__, shapes)
                raise
        outputs = as_outputs(result)
        self._pass_masks(inputs, outputs)
        call.finished.append(LayerCall(path, self, inputs, outputs))
        if self._shapes is None or not call.keeps_shapes:
            self.note_shapes(inputs, outputs)
        return result

    def calls(self, *inputs: Tensor) -> list[LayerCall]:
        """Calls the layer, and returns every call within that, in the order they ended. Its own is last."""
        call = Call(self, keeps_shapes=True)
        with call.open():
            self(*inputs)
        return call.finished

    def activations(self, *inputs: Tensor) -> dict[str, list[Tensor]]:
        """Calls the layer, and returns every layer's outputs by path. Its own are under the empty path."""
        return {call.path: call.outputs for call in self.calls(*inputs)}

    def note_shapes(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._shapes = [tensor.shape[1:] for tensor in inputs], [tensor.shape[1:] for tensor in outputs]

    def mask_use(self, *inputs: Tensor) -> MaskUse:
        """Returns what the layer does with the padding masks of these inputs.

        - `carries`: it works on each position alone, and its outputs have the mask.
        - `consumes`: it reads the masks, and no masked position has a part in another's result.
        - `applies`: it sets padding to zero, and ends the mask on purpose.
        - `drops`: it takes padding for data. Setup warns of that, and batches keep their full length.
        """
        return "drops"

    def obeyed_masks(self, *inputs: Tensor) -> list[Tensor | None]:
        """Returns the masks that the layer reads, if it consumes or applies any."""
        return [x.mask for x in inputs[:1]]

    def _pass_masks(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Gives the outputs their masks. A layer made of layers leaves that to them."""

    def _prepare(self, shapes: list[Shape]) -> None:
        if self._shapes is None and hasattr(self, "build"):
            with self.init_scope():
                self.build(*shapes)


class LayerList(Layer):
    """A list of layers becomes this when it is assigned to a layer. Its members are numbered from 0."""

    _length = 0

    def __init__(self, members: Sequence[Layer | Parameter] = ()) -> None:
        for member in members:
            self.append(member)

    def append(self, member: Any) -> None:
        member = LayerList(member) if _holds_members(member) else member
        if not isinstance(member, Layer | Parameter):
            raise TypeError(f"A list of layers holds only layers and parameters, not {member!r}.")
        # It is an attribute too, so that a list can borrow a parameter as any layer does.
        vars(self)[str(self._length)] = member
        self._own(str(self._length), member)
        self._length += 1

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return (vars(self)[str(index)] for index in range(self._length))

    def __getitem__(self, index: int) -> Any:
        return list(self)[index]


def _as_stored(value: npt.ArrayLike | Tensor) -> Array:
    return value.numpy() if isinstance(value, Tensor) else np.asarray(value)


def _shapes(arrays: Mapping[str, Array]) -> dict[str, Shape]:
    return {name: array.shape for name, array in arrays.items()}


def _holds_members(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(
        isinstance(item, Layer | Parameter) or _holds_members(item) for item in value
    )


def as_outputs(result: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return [result] if isinstance(result, Tensor) else list(result)


def join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
