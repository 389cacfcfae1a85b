"""Gives samples another sample's value in one column, however many numbers the column became."""

import math

from app.inference.explaining.subject import Inputs
from app.learning.preprocessing import Preprocessing
from engine import Graph
from engine.train.predictor import Predictor, trace

Places = list[tuple[str, slice]]
"""Says where a column's values lie: in which Inputs, and where in their flat rows."""

# Moving a value about takes roughly as long as so many multiply-adds in a matrix product.
_WORK_PER_VALUE = 16
_WORK_PER_SAMPLE = 20_000


def places_of(preprocessing: Preprocessing) -> dict[str, Places]:
    """Returns the places of each column that the model reads."""
    places: dict[str, Places] = {}
    for name, encoder in preprocessing.inputs.items():
        for feature, span in encoder.spans():
            places.setdefault(feature.column, []).append((name, span))
    return places


def swapped(preprocessing: Preprocessing, inputs: Inputs, donors: Inputs, places: Places) -> Inputs:
    """Returns the inputs with the donors' values in one column. A forecast swaps its whole window."""
    changed = inputs | {name: inputs[name].copy() for name in dict(places)}
    for name, span in places:
        flat = (*changed[name].shape[: 1 + preprocessing.inputs[name].windowed], -1)
        changed[name].reshape(flat)[..., span] = donors[name].reshape(flat)[..., span]
    return changed


def work_per_sample(predictor: Predictor) -> int:
    """Returns a sample's multiply-adds. Limits count these, not seconds, so all machines agree."""
    with Graph().as_default() as graph:
        _, _, activations = trace(predictor.network, 1)
    values = sum(math.prod(tensor.shape) for tensor in set(activations.values()))
    products = sum(node.op.multiply_adds(node) for node in graph.nodes.values())
    return len(predictor.members) * (products + _WORK_PER_VALUE * values) + _WORK_PER_SAMPLE
