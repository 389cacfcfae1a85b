"""First-order estimates of column attributions, which cost one gradient however many columns there are."""

from contextlib import suppress

import numpy as np

from app.inference.explaining.subject import Inputs, Subject
from app.inference.explaining.swapping import Places
from app.learning.scaling import Floats
from app.learning.tasks import Classification, Reconstruction
from engine.train.predictor import NoGradient

_STEP = 1e-3  # of an output, which has a deviation of about 1


def estimated_falls(subject: Subject, donors: Inputs, places: dict[str, Places]) -> dict[str, float]:
    """Returns how far the score would fall with the donors' values, for the columns that feed floats."""
    outputs = subject.outputs(subject.inputs).astype(np.float64)
    slope, falls = _slope(subject, outputs).astype(np.float32), {}
    for name, feed in subject.preprocessing.inputs.items():
        if feed.vocabulary:
            continue
        own = subject.inputs[name]
        fall = np.zeros(own.shape)
        with suppress(NoGradient):  # This head does not read the Input.
            _, gradient = subject.model.predictor.gradient(subject.inputs, subject.output, slope, name)
            fall = gradient * (own - donors[name].mean(axis=0, dtype=np.float64))
        if isinstance(subject.target, Reconstruction) and name == subject.target.input:
            fall += _fall_in_error(subject, outputs, donors[name]).reshape(own.shape)
        falls[name] = fall.reshape(feed.shape[0] if feed.windowed else 1, -1).sum(axis=0)
    return {
        column: float(sum(falls[name][span].sum() for name, span in spans))
        for column, spans in places.items()
        if all(name in falls for name, _ in spans)
    }


def _slope(subject: Subject, outputs: Floats) -> Floats:
    """Returns the gradient of the score by the outputs."""
    target = subject.target
    if isinstance(target, Reconstruction):
        return (_errors(subject, target, outputs) * _per_square(subject, outputs) * 2).reshape(outputs.shape)
    direction = subject.direction.astype(np.float64)
    if isinstance(target, Classification) and not target.one_logit:
        others = np.where(direction == 0, outputs, -np.inf)
        return np.asarray(direction - np.exp(others - np.logaddexp.reduce(others, axis=1)))
    low, high = subject.scores(outputs + np.array([[-_STEP], [_STEP]]) * direction, subject.inputs)
    return np.asarray(direction * (high - low) / (2 * _STEP))


def _fall_in_error(subject: Subject, outputs: Floats, donors: Floats) -> Floats:
    """A reconstruction is compared with its input, so a swap changes the error even if the outputs stay."""
    assert isinstance(subject.target, Reconstruction)
    own, given = subject.inputs[subject.target.input].reshape(1, -1), donors.reshape(len(donors), -1)
    before = _errors(subject, subject.target, outputs) ** 2
    after = np.where(given == own, before, (outputs.reshape(1, -1) - given) ** 2)
    return np.asarray((before - after.mean(axis=0)) * _per_square(subject, outputs))


def _errors(subject: Subject, target: Reconstruction, outputs: Floats) -> Floats:
    own = subject.inputs[target.input].reshape(1, -1)
    return np.asarray(outputs.reshape(1, -1) - target.unbounded(own, subject.sample))


def _per_square(subject: Subject, outputs: Floats) -> float:
    """Returns how much a root mean square grows with one of its squares."""
    return 1 / (2 * outputs.size * subject.score) if subject.score else 0.0
