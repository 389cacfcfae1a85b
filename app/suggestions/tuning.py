"""Chooses which part of a backbone trains and for how long, by the data's size and the effort.

The choice rests on arithmetic alone, so that the same data gets the same suggestion on every machine.
"""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from app.learning.effort import STEP_FACTORS, Effort
from app.pretrained.architectures.base import TYPICAL_TOKENS
from app.pretrained.backbones import Backbone, ResNet
from app.suggestions.texts import MAX_TOKENS, TextProfile
from engine.train.length_buckets import bucket_steps

Tuning = Literal["frozen", "last_layers", "whole", "lora"]

TUNING_BATCH, HEAD_BATCH = 32, 128
MAX_WORK: dict[Effort, float] = {"quick": 1e13, "good": 4e13, "best": 2e14}
"""Fine-tuning may take so many multiply-adds. Two cores do about 1e11 in a second."""

# On fewer rows, a new head alone does as well. Encoders of images gain less than those of text.
_MIN_ROWS: dict[tuple[str, Effort], int] = {
    ("text", "good"): 2000,
    ("text", "best"): 500,
    ("image", "best"): 1000,
}
_MAX_LORA_ROWS = 2000  # So few rows would be learnt by heart with every weight free.
_TUNING_STEPS, _MIN_EPOCHS, _MAX_EPOCHS = 1200, 2, 6
_HEAD_STEPS, _MIN_HEAD_EPOCHS, _MAX_HEAD_EPOCHS = 600, 5, 100
_LAST_LAYERS = 2
# A step on a row costs so many forward passes through the layers that train.
_PASSES: dict[Tuning, float] = {"frozen": 0, "last_layers": 2.8, "whole": 2.8, "lora": 2.3}


@dataclass(frozen=True)
class Workload:
    """Counts the multiply-adds of training a backbone on some data."""

    backbone: Backbone
    rows: int
    row_work: float
    """This is the mean work of a forward pass on one row, where texts go in batches of like length."""
    padded_row_work: float

    @classmethod
    def of(cls, backbone: Backbone, rows: int, text: TextProfile | None) -> Self:
        if text is None:
            return cls(backbone, rows, backbone.multiply_adds, backbone.multiply_adds)
        full, per_token = min(text.length, MAX_TOKENS), backbone.multiply_adds / TYPICAL_TOKENS
        steps = bucket_steps(full)
        batched = steps[np.searchsorted(steps, np.minimum(text.tokens, full))]
        return cls(backbone, rows, per_token * float(batched.mean()), per_token * full)

    @property
    def last_layers(self) -> int:
        """Returns how many layers are the last. A ResNet's stage has several in it."""
        return 1 if isinstance(self.backbone, ResNet) else _LAST_LAYERS

    def work(self, tuning: Tuning, epochs: int) -> float:
        """Returns the work in the backbone. Its frozen start runs once on each row."""
        share = {"frozen": 0, "last_layers": self.last_layers / self.backbone.depth}.get(tuning, 1)
        # The features of each position are kept at the full length.
        row = self.padded_row_work if tuning == "last_layers" else self.row_work
        return self.rows * row * (1 - share + share * epochs * _PASSES[tuning])

    def best_tuning(self, effort: Effort) -> Tuning:
        """Returns the most thorough way that has enough rows to learn from, and fits the effort."""
        if self.rows < _MIN_ROWS.get((self.backbone.takes, effort), math.inf):
            return "frozen"
        takes_lora = self.rows < _MAX_LORA_ROWS and not isinstance(self.backbone, ResNet)
        ways: tuple[Tuning, ...] = ("lora" if takes_lora else "whole", "last_layers")
        return next((each for each in ways if self.work(each, _MIN_EPOCHS) <= MAX_WORK[effort]), "frozen")

    def job_work(self, tuning: Tuning, effort: Effort) -> float:
        return self.work(tuning, self.epochs(tuning, effort))

    def epochs(self, tuning: Tuning, effort: Effort) -> int:
        if tuning == "frozen":  # A head is cheap, and gains nothing from going on after it has converged.
            wanted = math.ceil(_HEAD_STEPS / math.ceil(self.rows / HEAD_BATCH))
            return int(np.clip(wanted, _MIN_HEAD_EPOCHS, _MAX_HEAD_EPOCHS))
        usual = int(np.clip(round(_TUNING_STEPS * TUNING_BATCH / self.rows), _MIN_EPOCHS, _MAX_EPOCHS))
        epochs = math.ceil(usual * min(2, STEP_FACTORS[effort]))
        while epochs > _MIN_EPOCHS and self.work(tuning, epochs) > MAX_WORK[effort]:
            epochs -= 1
        return epochs
