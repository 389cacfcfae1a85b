"""Draws a sound as a checkpoint hears it, in a scoring process."""

from typing import Any

import numpy as np

from app.data.audio import Clip, durations
from app.data.spectrograms import draw_clip
from app.errors import Refusal
from app.inference.predicting import Model
from app.learning.features.audio import sound_inputs
from app.learning.features.images import as_png
from app.learning.nested import nested_column

_MAX_WIDTH = 1200


def draw_sound(model: Model, name: str, content: str) -> dict[str, Any]:
    """Returns the `picture` and the `seconds` of a file in base64, for the model's column of this name."""
    sounds = sound_inputs(model.preprocessing(None))
    if not (feature := next((each for _, each in sounds if each.column == name), None)):
        raise Refusal(f"The model takes no sound in `{name}`.")
    column = nested_column(feature.cell, [({"base64": content}, f"`{name}`")], None)
    (seconds,) = durations(column, np.arange(1)).tolist()
    picture = draw_clip(Clip.at(column, 0), seconds, feature.rate, feature.bands, _MAX_WIDTH)
    return {"picture": as_png(picture), "seconds": seconds}
