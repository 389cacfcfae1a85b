"""What every task has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np

from app.data.dataset import Column, Dataset
from app.errors import Refusal
from app.learning.samples import Flags, Samples
from app.learning.scaling import Floats
from engine.kernels.dtypes import Array as Array

Prediction = dict[str, Any]
Cells = dict[str, list[Any]]
Threshold = float | Literal["balanced"] | None

BINARY_LOSS = "BCEWithLogitsLoss"
CLASS_LOSSES = ("CrossEntropyLoss", "DiceLoss")
NUMBER_LOSSES = ("MSELoss", "L1Loss", "HuberLoss")
LOWER_IS_BETTER = ("loss", "rmse", "mae")


class Task(ABC):
    """Outputs are a network's, for some samples. Those of all samples may not fit in memory at once."""

    baseline: ClassVar[str]
    """What `naive` predicts, in words."""

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Of one sample's output."""

    @property
    @abstractmethod
    def losses(self) -> tuple[str, ...]:
        """Those that suit it. The first is the default."""

    @property
    @abstractmethod
    def metrics(self) -> tuple[str, ...]:
        """The names that `score` gives."""

    @property
    def history(self) -> int | None:
        """How many earlier rows a sample looks back on, if it is a window of a series."""
        return None

    @property
    def copied_input(self) -> str | None:
        """The Input whose values are also the target, if there is one."""
        return None

    def labelled(self, dataset: Dataset) -> Flags:
        """For each row, whether it has what is to be predicted."""
        present = np.ones(len(dataset), bool)
        for name in self.columns:
            present &= dataset[name].present()
        return present

    def with_threshold(self, threshold: float) -> Self | None:
        """None if it makes no choice between yes and no."""
        return None

    def balancing(self) -> dict[str, list[float]]:
        """The settings of its loss under which every class counts equally."""
        raise Refusal('Only classes can be "balanced". Leave `weight` out.')

    def trained_with(self, loss: Mapping[str, Any]) -> Self:
        """Returns it with what it must know of its loss's settings to give true probabilities."""
        return self

    def choice(self) -> dict[str, Any]:
        """Returns the `threshold` from which it answers yes and its `positive` class, if it has them."""
        return {}

    def settings(self) -> dict[str, Any]:
        """Returns what it has settled that a job may leave out."""
        return {}

    def outlier_warnings(self) -> list[str]:
        """Returns a warning for each column with values that training does not learn."""
        return []

    @abstractmethod
    def fitted(self, samples: Samples, normalize: bool, inputs: Sequence[Column]) -> Self:
        """With what it learns from the training samples."""

    @abstractmethod
    def encode(self, samples: Samples) -> Array:
        """As the loss takes them."""

    @abstractmethod
    def naive(self, samples: Samples) -> Floats:
        """The outputs of a model that has learnt next to nothing."""

    @abstractmethod
    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        """What `score` needs. Summaries are joined along their first axis."""

    @abstractmethod
    def score(self, summary: Array) -> dict[str, float]: ...

    @abstractmethod
    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]: ...

    def decode_for_table(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        """Returns predictions that may lack whatever `tabulate` does not read."""
        return self.decode(outputs, samples)

    @abstractmethod
    def tabulate(self, predictions: Sequence[Prediction]) -> Cells:
        """As columns to add to a file."""


def repeated(output: Array, count: int) -> Floats:
    return np.broadcast_to(output.astype(np.float32), (count, *output.shape))
