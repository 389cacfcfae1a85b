"""Compares a backend's results with the reference's."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from engine.backends.base import Backend
from engine.kernels.dtypes import Array


class Disagreement(Exception):
    """A backend gave a wrong result, or had to take a slower way."""


def difference(ours: Array, reference: Array) -> float:
    """Returns ‖ours − reference‖ / ‖reference‖, or 0 under 1e-6 an element. A NaN gives infinity."""
    distance = float(np.linalg.norm(ours.astype(np.float64) - reference))
    if distance <= 1e-6 * np.sqrt(ours.size):
        return 0.0
    return distance / max(float(np.linalg.norm(reference)), 1e-30) if np.isfinite(distance) else np.inf


def worst_difference(ours: Mapping[str, Array], reference: Mapping[str, Array], tolerance: float) -> float:
    worst, name = max((difference(ours[name], reference[name]), name) for name in reference)
    if worst > tolerance:
        raise Disagreement(f"{name} differs from the reference by {worst:.2e}, past {tolerance:.0e}")
    return worst


def require_identical(ours: Mapping[str, Array], expected: Mapping[str, Array]) -> None:
    if differing := [name for name in expected if ours[name].tobytes() != expected[name].tobytes()]:
        raise Disagreement(f"{len(differing)} tensors are not identical, among them {differing[0]}")


def require_no_fallback(backend: Backend) -> None:
    if backend.notes:
        raise Disagreement(" ".join(backend.notes))


def with_libraries_for_all(backend: Backend) -> Backend:
    """Sends every product to the libraries, which the small checks would otherwise never reach."""
    if libraries := backend.target.libraries:
        backend.target = replace(backend.target, libraries=replace(libraries, min_work=0))
    return backend
