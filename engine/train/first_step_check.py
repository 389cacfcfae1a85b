"""Checks a device's first step against the reference, before anything is trained on it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.backends.base import Backend
from engine.backends.numpy import NumpyBackend
from engine.core.session import Session
from engine.errors import EngineError
from engine.kernels.dtypes import Array, Precision
from engine.kernels.plan import Libraries
from engine.train.batch_order import BatchShape, Lengths
from engine.train.examples import Examples
from engine.train.step import StepGraph, Trace

MAX_ROWS, MIN_ROWS = 16, 4
MAX_INPUT_VALUES = 2**19  # The reference is slow.


class Agreement(NamedTuple):
    error: float  # of the outputs, as a share of the reference's norm
    cosine: float  # between all the gradients and the reference's

    def meets(self, limit: "Agreement") -> bool:
        return self.error <= limit.error and self.cosine >= limit.cosine

    def allowing_for(self, rounding: "Agreement") -> "Agreement":
        """Widens a limit to twice what the reference is off by when it rounds the same operands.

        Rounding alone takes a deep network past the usual limits, as it adds up and flips ReLUs.
        """
        return Agreement(max(self.error, 2 * rounding.error), min(self.cosine, 1 - 2 * (1 - rounding.cosine)))

    def __str__(self) -> str:
        return f"its outputs differ by {self.error:.1e}, and its gradients have a cosine of {self.cosine:.3f}"


LIMITS: dict[Precision, Agreement] = {
    "fp32": Agreement(1e-3, 0.99),
    "tf32": Agreement(1e-2, 0.99),
    "bf16": Agreement(5e-2, 0.95),
}


def first_rows(examples: Examples, batch_size: int) -> Examples:
    values = sum(math.prod(source.shape[1:]) for source in examples.inputs.values())
    rows = examples.row_numbers()[: min(batch_size, MAX_ROWS, max(MIN_ROWS, MAX_INPUT_VALUES // values))]
    return examples.take(rows)


def check_first_step(
    backend: Backend, graph: StepGraph, seed: int, batch_size: int, lengths: Lengths = ()
) -> None:
    """Checks a graph over `first_rows`. Past the limits the backend takes a slower way, or this refuses."""
    rows = graph.source.order.batch_size
    graph.source.start_epoch(0)
    check_trace(backend, graph.trace(seed, BatchShape(rows, lengths), stride=0), rows / batch_size)


def check_trace(backend: Backend, trace: Trace, share: float) -> None:
    """Checks the outputs and any gradients of a trace whose rows are `share` of a whole batch."""
    reference = _first_step(NumpyBackend(), trace)
    if not all(np.isfinite(values).all() for values in reference):
        return  # Training diverges at once, and says so.
    while True:
        with _as_for_a_whole_batch(backend, share):
            found = _compare(_first_step(backend, trace), reference)
            precision = backend.target.precision
            limit = LIMITS[precision]
            if precision != "fp32" and not found.meets(limit):
                limit = limit.allowing_for(
                    _compare(_first_step(NumpyBackend(backend.target), trace), reference)
                )
        if found.meets(limit):
            return
        _fall_back(backend, found)


def _fall_back(backend: Backend, found: Agreement) -> None:
    """Steps down from a lower precision to the libraries in fp32, and from those to generated kernels."""
    if (libraries := backend.target.libraries) is None:
        raise EngineError(
            f"The first step on the GPU does not agree with the reference, even in generated fp32 kernels: "
            f"{found}. Run `layersmith doctor`, or train with `device` set to `cpu`."
        )
    if libraries.precision == "fp32":
        slower, remedy = None, "Slower generated kernels run in fp32 instead of cuBLASLt and cuDNN."
    else:
        slower, remedy = replace(libraries, precision="fp32"), "The job trains in fp32 instead."
    backend.target = replace(backend.target, libraries=slower)
    backend.notes.append(
        f"The first step in {libraries.precision} does not agree with the reference: {found}. {remedy}"
    )


@contextmanager
def _as_for_a_whole_batch(backend: Backend, share: float) -> Iterator[None]:
    """Has the few rows go to the same libraries that a whole batch will."""

    def set_thresholds(usual: Libraries | None, share: float) -> None:
        if usual and (libraries := backend.target.libraries):
            work, scores = int(usual.min_work * share), int(usual.max_fused_scores * share)
            libraries = replace(libraries, min_work=work, max_fused_scores=scores)
            backend.target = replace(backend.target, libraries=libraries)

    set_thresholds(usual := backend.target.libraries, share)
    try:
        yield
    finally:
        set_thresholds(usual, 1)


def _first_step(backend: Backend, trace: Trace) -> tuple[Array, Array]:
    """Returns the outputs and the gradients, each as one vector. No state changes."""
    outputs, grads = trace.activations[""], [grad for _, grad, _ in trace.changes.values()]
    results = Session(backend).compile([*outputs, *grads], assigns=False).run()
    values = np.concatenate([result.ravel() for result in results], dtype=np.float64)
    count = sum(output.size for output in outputs)
    return values[:count], values[count:]


def _compare(ours: tuple[Array, Array], reference: tuple[Array, Array]) -> Agreement:
    """Returns how far two steps agree. A NaN meets no limit."""
    tiny, norm = 1e-12, np.linalg.norm
    with np.errstate(all="ignore"):
        error = norm(ours[0] - reference[0]) / (norm(reference[0]) + tiny)
        cosine = (ours[1] @ reference[1] + tiny**2) / ((norm(ours[1]) + tiny) * (norm(reference[1]) + tiny))
    return Agreement(float(error), float(cosine))
