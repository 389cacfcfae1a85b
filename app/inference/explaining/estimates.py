"""Estimates column attributions to first order, which costs one gradient however many columns there are."""

from contextlib import suppress

import numpy as np

from app.inference.explaining.subject import Inputs, Subject
from app.inference.explaining.swapping import Places
from engine.train.predictor import NoGradient


def estimated_drops(subject: Subject, donors: Inputs, places: dict[str, Places]) -> dict[str, float]:
    """Returns how far the score would fall with the donors' values, for the columns that feed floats."""
    outputs = subject.outputs(subject.inputs).astype(np.float64)
    slope, drops = subject.target.slope(subject.focus, outputs).astype(np.float32), {}
    for name, encoder in subject.preprocessing.inputs.items():
        if encoder.vocabulary:
            continue
        own = subject.inputs[name]
        drop = np.zeros(own.shape)
        with suppress(NoGradient):  # This head does not read the Input.
            _, gradient = subject.model.predictor.gradient(subject.inputs, subject.output, slope, name)
            drop = gradient * (own - donors[name].mean(axis=0, dtype=np.float64))
        drop += subject.target.direct_fall(subject.focus, outputs, name, donors[name])
        drops[name] = drop.reshape(encoder.shape[0] if encoder.windowed else 1, -1).sum(axis=0)
    return {
        column: float(sum(drops[name][span].sum() for name, span in spans))
        for column, spans in places.items()
        if all(name in drops for name, _ in spans)
    }
