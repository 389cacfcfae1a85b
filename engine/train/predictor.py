"""Runs a network in evaluation mode."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from engine import ops
from engine.backends import open_backend
from engine.backends.base import Backend
from engine.core.gradients import gradients
from engine.core.graph import Graph
from engine.core.session import ArenaTooLarge, Compiled, Planned, Session
from engine.core.tensor import Tensor
from engine.errors import EngineError, suggest
from engine.kernels.dtypes import Array
from engine.kernels.plan import Target
from engine.layers.network import Link, Network
from engine.layers.standard import StandardLayer
from engine.limits import Limit, show_size
from engine.train.budget import MIN_ROWS, arena_limit
from engine.train.examples import BATCH_SIZE, Examples

T = TypeVar("T")

PLANS_KEPT = 8


class NoGradient(EngineError):
    """An output does not depend on a layer in a way that can be differentiated."""


class Predictor:
    def __init__(
        self,
        network: Network,
        device: str | Backend | Session = "cpu",
        threads: int | None = None,
        *,
        arena_bytes: float = math.inf,
        limit: Limit | None = None,
    ) -> None:
        """Batches are made smaller to keep within `arena_bytes`, unless that would change the results.

        The same goes for `limit`, but a plan that cannot keep within that is refused before it is loaded.
        """
        self.network, self._limit = network, limit
        max_bytes = limit.most if limit else math.inf
        arena_bytes = arena_bytes if math.isinf(arena_bytes) or not mixes_rows(network) else math.inf
        self._session = device if isinstance(device, Session) else Session(open_backend(device, threads))
        self._plan = functools.lru_cache(PLANS_KEPT)(
            functools.partial(_compile, network, self._session, arena_bytes, max_bytes)
        )
        self._fitting: dict[tuple[int, tuple[str, ...]], int] = {}
        self._gradient_plan = functools.lru_cache(PLANS_KEPT)(
            functools.partial(_compile_gradient, network, self._session, max_bytes)
        )

    def run(
        self, examples: Examples, batch_size: int = BATCH_SIZE, layers: Sequence[str] = ()
    ) -> dict[str, Array]:
        """A row for each example: of every output by name, and of each layer in `layers` by path."""
        examples.check_inputs(self.network)
        rows = examples.row_numbers()
        if not len(rows) or batch_size < 1:
            raise EngineError("Prediction needs at least one row, and a batch size of at least 1.")
        # Filling a short batch up saves compiling a plan for its size, and changes no row of it.
        fills_up = not mixes_rows(self.network)
        asked = (min(batch_size, 1 << (len(rows) - 1).bit_length() if fills_up else len(rows)), tuple(layers))
        if asked not in self._fitting:
            self._fitting[asked] = self._rows_that_fit(*asked, may_halve=fills_up)
        batch_size = self._fitting[asked]
        results: dict[str, Array] = {}
        for start in range(0, len(rows), batch_size):
            batch = rows[start : start + batch_size]
            picked = np.resize(batch, batch_size) if fills_up else batch
            compiled, feeds, names = self._plan(len(picked), tuple(layers))
            values = compiled.run({feed: examples.inputs[name][picked] for name, feed in feeds.items()})
            for name, value in zip(names, values, strict=True):
                if name not in results:
                    results[name] = np.empty((len(rows), *value.shape[1:]), value.dtype)
                results[name][start : start + len(batch)] = value[: len(batch)]
        return results

    def gradient(
        self, inputs: Mapping[str, Array], output: str, weights: Array, layer: str
    ) -> tuple[Array, Array]:
        """For one batch: what a layer gives, and the gradient there of the sum of `weights` × an output."""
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
        return _activation(layer, self._shapes)

    @functools.cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        with Graph().as_default():
            _, _, activations = trace(self.network, MIN_ROWS)
        return {path: tensor.shape[1:] for path, tensor in activations.items()}

    def _rows_that_fit(self, rows: int, layers: tuple[str, ...], *, may_halve: bool) -> int:
        while True:
            try:
                self._plan(rows, layers)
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


def mixes_rows(network: Network) -> bool:
    """Returns whether a row's prediction depends on the others of its batch."""
    layers = (layer for _, layer in network.eval().named_layers() if isinstance(layer, StandardLayer))
    return any(layer.values_per_statistic(1) is not None for layer in layers)


def trace(network: Network, rows: int) -> tuple[list[Tensor], dict[str, Tensor], dict[str, Tensor]]:
    """In the default graph: the placeholders, the outputs by name, and what each layer gives by path."""
    feeds = network.placeholders(rows)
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


def _activation(path: str, activations: dict[str, T]) -> T:
    if path not in activations:
        raise EngineError(f"The model has no layer `{path[:200]}`. {suggest(path, activations)}")
    return activations[path]


def _compile(
    network: Network,
    session: Session,
    arena_bytes: float,
    max_bytes: float,
    rows: int,
    layers: tuple[str, ...],
) -> tuple[Compiled, dict[str, Tensor], list[str]]:
    with Graph().as_default():
        feeds, wanted, activations = trace(network, rows)
    wanted |= {path: _activation(path, activations) for path in layers}
    return (
        session.compile(
            list(wanted.values()), feeds, max_arena_bytes=arena_limit(arena_bytes, rows), max_bytes=max_bytes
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
        activation, weights = _activation(layer, activations), ops.placeholder(*outputs[output].spec)
        (gradient,) = gradients(ops.sum(outputs[output] * weights), [activation])
    if gradient is None:
        raise NoGradient(f"No gradient reaches `{layer}` from `{output}`.")
    return session.compile([activation, gradient], [*feeds, weights], max_bytes=max_bytes), [*feeds, weights]
