"""Runs a network in evaluation mode."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from engine import ops
from engine.backends import open_backend
from engine.backends.base import Backend
from engine.core.gradients import gradients
from engine.core.graph import Graph
from engine.core.session import ArenaTooLarge, Compiled, Planned, Session
from engine.core.tensor import Tensor
from engine.core.variable import Variable
from engine.errors import EngineError, suggest
from engine.kernels.dtypes import Array
from engine.kernels.plan import Target
from engine.layers.layer import Layer
from engine.layers.network import Link, Network
from engine.limits import Limit, show_size
from engine.train.batch_order import Lengths
from engine.train.embedding_layer import embedding_layer
from engine.train.examples import BATCH_SIZE, Examples, Values
from engine.train.layer_network import as_network
from engine.train.length_buckets import Bucketer, Group, may_pay
from engine.train.memory_budget import MIN_ROWS, arena_limit

T = TypeVar("T")

MAX_CACHED_PLANS = 16  # more than there are length buckets
_VALUES_PER_SMALL_BATCH = 1 << 21  # of all layers together
_BATCHES_PER_COMPILE = 128  # Fewer would not repay the compiling of one more plan.


class NoGradient(EngineError):
    """An output does not depend on a layer in a way that can be differentiated."""


class Predictor:
    def __init__(
        self,
        network: Layer,
        device: str | Backend | Session = "cpu",
        threads: int | None = None,
        *,
        arena_bytes: float = math.inf,
        limit: Limit | None = None,
        length_buckets: bool = True,
        passes: int = 1,
        stand_ins: Mapping[Tensor, Variable] | None = None,
        max_rows: int | None = None,
    ) -> None:
        """Batches are made smaller to keep within `arena_bytes` and `max_rows`, unless that changes results.

        The same goes for `limit`, but a plan that cannot keep within that is refused before it is loaded.
        Texts go in length buckets where that repays the compiling within `passes` runs on the same rows.
        `run` reads the `stand_ins` in place of the network's own tensors.
        """
        network = as_network(network)
        self.network, self._limit, self._max_rows = network, limit, max_rows
        self.stand_ins = stand_ins or {}
        self._uses_buckets, self._passes = length_buckets, passes
        max_bytes = limit.maximum if limit else math.inf
        arena_bytes = arena_bytes if math.isinf(arena_bytes) or not mixes_rows(network) else math.inf
        self.session = device if isinstance(device, Session) else Session(open_backend(device, threads))
        self._plan = functools.lru_cache(MAX_CACHED_PLANS)(
            functools.partial(_compile, network, self.session, self.stand_ins, arena_bytes, max_bytes)
        )
        self._fitting: dict[tuple[int, tuple[str, ...], Lengths], int] = {}
        self._shapes = functools.lru_cache(MAX_CACHED_PLANS)(functools.partial(_shapes, network))
        self._gradient_plan = functools.lru_cache(MAX_CACHED_PLANS)(
            functools.partial(_compile_gradient, network, self.session, max_bytes)
        )

    @property
    def members(self) -> "list[Predictor]":
        """Returns the predictors whose outputs this one averages."""
        return [self]

    @functools.cached_property
    def embedding_layer(self) -> str:
        return embedding_layer(self.network)

    def run(
        self, examples: Examples, batch_size: int = BATCH_SIZE, layers: Sequence[str] = ()
    ) -> dict[str, Array]:
        """Returns a row for each example: of every output by name, and of each layer in `layers` by path."""
        outputs = as_network(self.network, examples).output_shapes
        return self._run(examples, batch_size, tuple(dict.fromkeys([*outputs, *layers])))

    def batch_size_for(self, rows: int, usual: int) -> int:
        """Returns a larger batch for many rows of a small network, whose calls cost more than their work."""
        if rows < 2 * usual * _BATCHES_PER_COMPILE or mixes_rows(self.network):
            return usual
        values = sum(map(math.prod, self.members[0]._shapes(()).values()))
        fitting = min(_VALUES_PER_SMALL_BATCH // values, rows // _BATCHES_PER_COMPILE)
        return max(usual, 1 << max(0, fitting.bit_length() - 1))

    def embed(self, examples: Examples, batch_size: int, layer: str) -> Array:
        """Returns what a layer gives, as one float32 vector for each example. Nothing after it runs."""
        values = self._run(examples, batch_size, (layer,))[layer]
        return values.reshape(len(values), -1).astype(np.float32, copy=False)

    def _run(self, examples: Examples, batch_size: int, layers: tuple[str, ...]) -> dict[str, Array]:
        examples.check_inputs(as_network(self.network, examples))
        rows = examples.row_numbers()
        if not len(rows) or batch_size < 1:
            raise EngineError("Prediction needs at least one row, and a batch size of at least 1.")
        results: dict[str, Array] = {}
        for lengths, places, size in self._groups(examples, len(rows), batch_size, layers):
            for some, values in self._batches(examples, rows[places], size, layers, lengths):
                for name, value in values.items():
                    if name not in results:
                        results[name] = np.empty((len(rows), *value.shape[1:]), value.dtype)
                    results[name][places[some]] = value
        return results

    def _groups(self, examples: Examples, count: int, batch_size: int, layers: Sequence[str]) -> list[Group]:
        """Returns a group for each length bucket, or else one of all rows."""
        is_wanted = self._uses_buckets and may_pay(self.network, count * self._passes)
        if (
            is_wanted
            and not mixes_rows(self.network)
            and (buckets := self._bucketer.buckets(examples, self._passes))
            and self._keep_their_shapes(layers, buckets.lengths[0])
        ):
            return self._bucketer.groups(buckets, batch_size, on_cpu=not self.session.backend.is_accelerator)
        return [Group((), np.arange(count), batch_size)]

    def _keep_their_shapes(self, layers: Sequence[str], lengths: Lengths) -> bool:
        """Returns whether the layers give as much for cut texts. One with a value for each token does not."""
        inner = [path for path in layers if path not in self.network.output_shapes]
        return all(self.shape_of(path) == self._shapes(lengths)[path] for path in inner)

    @functools.cached_property
    def _bucketer(self) -> Bucketer:
        return Bucketer(self.network)

    def _batches(
        self, examples: Examples, rows: Array, batch_size: int, layers: tuple[str, ...], lengths: Lengths
    ) -> Iterator[tuple[slice, dict[str, Array]]]:
        """Yields each batch's place among the rows, and its results."""
        # Filling a short batch up saves compiling a plan for its size, and changes no row of it.
        fills_up = not mixes_rows(self.network)
        if fills_up and self._max_rows:
            batch_size = min(batch_size, self._max_rows)
        size = min(batch_size, 1 << (len(rows) - 1).bit_length() if fills_up else len(rows))
        if (asked := (size, layers, lengths)) not in self._fitting:
            self._fitting[asked] = self._rows_that_fit(*asked, may_halve=fills_up)
        size, cuts = self._fitting[asked], {name: np.s_[:, :length] for name, length in lengths}
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            picked = np.resize(batch, size) if fills_up else batch
            compiled, feeds, names = self._plan(len(picked), layers, lengths)
            values = compiled.run(
                {
                    feed: _taken(examples.inputs[name], picked)[cuts.get(name, ...)]
                    for name, feed in feeds.items()
                }
            )
            yield (
                slice(start, start + size),
                {name: value[: len(batch)] for name, value in zip(names, values, strict=True)},
            )

    def gradient(
        self, inputs: Mapping[str, Array], output: str, weights: Array, layer: str
    ) -> tuple[Array, Array]:
        """Returns what a layer gives for a batch, and the gradient there of `weights` × an output."""
        Examples(inputs).check_inputs(self.network)
        try:
            compiled, feeds = self._gradient_plan(len(weights), output, layer)
        except ArenaTooLarge as error:
            raise self._refusal("The gradient", error) from None
        given = [*(inputs[name] for name in self.network.inputs), weights]
        activation, gradient = compiled.run(dict(zip(feeds, given, strict=True)))
        return activation, gradient

    def shape_of(self, layer: str) -> tuple[int, ...]:
        """Returns the shape of what a layer gives for one row. Nothing is compiled."""
        return _activation(self.network, layer, self._shapes(()))

    def _rows_that_fit(self, rows: int, layers: tuple[str, ...], lengths: Lengths, *, may_halve: bool) -> int:
        while True:
            try:
                self._plan(rows, layers, lengths)
                return rows
            except ArenaTooLarge as error:
                if rows == 1 or not may_halve:
                    what = "one sample" if rows == 1 else f"a batch of {rows:,} samples"
                    raise self._refusal(f"Predicting {what}", error) from None
            rows = max(MIN_ROWS, rows // 2) if rows > MIN_ROWS else 1

    def _refusal(self, work: str, error: ArenaTooLarge) -> EngineError:
        assert self._limit is not None  # Without one, the fewest rows always fit.
        subject = f"{work} needs {show_size(error.needed_bytes)} of memory,"
        return EngineError(self._limit.passed(subject, "Use a model with smaller activations."))


def _taken(values: Values, rows: Array) -> Array:
    """Returns some rows, with no copy if they lie in succession."""
    if isinstance(values, np.ndarray) and (len(rows) == 1 or (np.diff(rows) == 1).all()):
        return values[rows[0] : rows[-1] + 1]
    return values[rows]


def mixes_rows(network: Network) -> bool:
    """Returns whether a row's prediction depends on the others of its batch."""
    return network.eval().uses_batch_statistics


def trace(
    network: Network, rows: int, lengths: Lengths = ()
) -> tuple[list[Tensor], dict[str, Tensor], dict[str, Tensor]]:
    """Returns the placeholders, the outputs by name, and what each layer gives by path."""
    feeds = network.placeholders(rows, dict(lengths))
    activations = network.eval().activations(*feeds)
    outputs = dict(zip(network.output_shapes, activations.pop(""), strict=True))
    by_path = {
        str(Link(path, index)): tensor
        for path, tensors in activations.items()
        for index, tensor in enumerate(tensors)
    }
    return feeds, outputs, by_path


def plan_prediction(network: Network, target: Target, rows: int) -> Planned:
    with Graph().as_default():
        feeds, outputs, _ = trace(network, rows)
    return Planned(target, list(outputs.values()), feeds)


def _shapes(network: Network, lengths: Lengths) -> dict[str, tuple[int, ...]]:
    with Graph().as_default():
        _, _, activations = trace(network, MIN_ROWS, lengths)
    return {path: tensor.shape[1:] for path, tensor in activations.items()}


def _activation(network: Network, path: str, activations: dict[str, T]) -> T:
    if path.partition(".")[0].partition(":")[0] in network.loss_wiring:
        raise EngineError(f"`{path[:200]}` is part of the loss, which prediction does not compute.")
    if path not in activations:
        raise EngineError(f"The model has no layer `{path[:200]}`. {suggest(path, activations)}")
    return activations[path]


def _compile(
    network: Network,
    session: Session,
    stand_ins: Mapping[Tensor, Tensor],
    arena_bytes: float,
    max_bytes: float,
    rows: int,
    layers: tuple[str, ...],
    lengths: Lengths,
) -> tuple[Compiled, dict[str, Tensor], list[str]]:
    with Graph().as_default() as graph:
        feeds, outputs, activations = trace(network, rows, lengths)
    for node in graph.nodes.values():
        node.replace_inputs(stand_ins)
    wanted = {path: _activation(network, path, activations | outputs) for path in layers}
    return (
        session.compile(
            list(wanted.values()),
            feeds,
            prepares=True,
            max_arena_bytes=arena_limit(arena_bytes, rows),
            max_bytes=max_bytes,
        ),
        dict(zip(network.inputs, feeds, strict=True)),
        list(wanted),
    )


def _compile_gradient(
    network: Network, session: Session, max_bytes: float, rows: int, output: str, layer: str
) -> tuple[Compiled, list[Tensor]]:
    with Graph().as_default():
        feeds, outputs, activations = trace(network, rows)
        # The weights are fed, so that one plan serves every class.
        activation, weights = _activation(network, layer, activations), ops.placeholder(*outputs[output].spec)
        (gradient,) = gradients(ops.sum(outputs[output] * weights), [activation])
    if gradient is None:
        raise NoGradient(f"No gradient reaches `{layer}` from `{output}`.")
    return session.compile([activation, gradient], [*feeds, weights], max_bytes=max_bytes), [*feeds, weights]
