"""A task that the workbench lacks: a compass direction in degrees, learnt as its cosine and sine.

`test_new_task.py` copies this file into `app/learning/tasks`, and changes nothing else.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from app.learning.features.base import CellSpec
from app.learning.tasks.base import Task, repeated
from app.learning.tasks.views.base import EvaluationView


def _degrees(outputs):
    return np.degrees(np.arctan2(outputs[:, 1], outputs[:, 0], dtype=np.float64)) % 360


def _error(summary):
    return np.abs((summary[:, 0] - summary[:, 1] + 180) % 360 - 180)


class Directions(EvaluationView, task="direction"):
    @classmethod
    def keep(cls, target, outputs, encoded, summary):
        return {"error": _error(summary)}

    def answers(self, places):
        return [
            {"actual": [true], "predicted": [given]}
            for true, given in self.arrays["summary"][places].tolist()
        ]

    def tabulate(self, places):
        return {"degrees off": self.arrays["error"][places].tolist()}


@dataclass(frozen=True)
class Direction(Task):
    column: str
    mean: tuple[float, ...] = ()
    task: Literal["direction"] = "direction"

    baseline = "the prevailing direction"
    losses = ("MSELoss",)
    takes_several = False
    shape = (2,)
    metrics = ("angle_mae",)

    @classmethod
    def recognizes(cls, columns):
        return columns[0].name.endswith("_bearing")

    @classmethod
    def of(cls, request):
        return cls(request.columns[0].name)

    @property
    def columns(self):
        return (self.column,)

    def cell(self, name, *, holds_words):
        return CellSpec(name, "number")

    def fitted(self, samples, normalize, inputs):
        return replace(self, mean=tuple(self.encode(samples).mean(axis=0).tolist()))

    def encode(self, samples):
        angles = np.radians(samples.dataset[self.column].values[samples.rows])
        return np.stack([np.cos(angles), np.sin(angles)], axis=1, dtype=np.float32)

    def naive(self, samples):
        return repeated(np.array(self.mean), len(samples))

    def summarize(self, outputs, encoded, samples):
        return np.stack([_degrees(encoded), _degrees(outputs)], axis=1)

    def score(self, summary):
        return {"angle_mae": float(_error(summary).mean())}

    def monitor(self, validation):
        return "val_angle_mae"

    def decode(self, outputs, samples):
        return [{"degrees": each} for each in _degrees(outputs).tolist()]

    def tabulate(self, outputs, samples):
        return {f"predicted {self.column}": _degrees(outputs)}
