"""Defines what every task has. Code outside this package knows a task through this class alone."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from app.data.dataset import Column, Dataset, Rows
from app.errors import Refusal, listing
from app.learning.features.base import CellSpec
from app.learning.forecasts.lineup import Lineup
from app.learning.forecasts.window_scaling import ScaledSeries
from app.learning.index_map import IndexMap
from app.learning.input_encoder import InputEncoder
from app.learning.learner import Learner
from app.learning.samples import Flags, Samples
from app.learning.scaling import Floats
from app.learning.timeline import Timeline
from app.learning.writing import Writer
from engine.document.binding import OutputKind
from engine.kernels.dtypes import Array as Array

if TYPE_CHECKING:
    from app.learning.draft import JobDraft

Prediction = dict[str, Any]
OutputColumns = dict[str, list[Any] | Array]
LossConfig = Mapping[str, Any]
Inputs = Mapping[str, Array]

BINARY_LOSS = "BCEWithLogitsLoss"
CLASS_LOSSES = ("CrossEntropyLoss", "DiceLoss")
NUMBER_LOSSES = ("MSELoss", "L1Loss", "HuberLoss")
LOWER_IS_BETTER = ("loss", "rmse", "mae", "mase", "smape", "loss_per_character")
_STEP = 1e-3  # of an output, which has a deviation of about 1

TASKS: dict[str, type["Task"]] = {}


@dataclass(frozen=True)
class TargetRequest:
    """Holds what a job asks of one head, with only the settings that its task takes."""

    columns: list[Column]
    is_one_name: bool = True
    """Tells whether the target was given as a name, and not as a list."""
    positive: str | None = None
    threshold: float | Literal["balanced"] | None = None
    timeline: Timeline | None = None


class ExplainedOutput(NamedTuple):
    """Holds one sample, its encoded inputs, and which of the `output_names` is explained."""

    sample: Samples
    inputs: Inputs
    place: int


class Task(ABC):
    """A task is a frozen dataclass, whose field `task` has its name as the default.

    Outputs are a network's, for some samples. Those of all samples may not fit in memory at once.
    """

    task: str

    baseline: ClassVar[str]
    """Says in words what `naive` predicts."""
    losses: ClassVar[tuple[str, ...]]
    """Lists the losses that can suit the task. The first is the default."""
    gives: ClassVar[OutputKind] = "any"
    takes_target: ClassVar[bool] = True
    takes_several: ClassVar[bool] = True
    takes_positive: ClassVar[bool] = False
    takes_threshold: ClassVar[bool] = False
    is_per_row: ClassVar[bool] = True
    """Tells whether each row has a few classes or numbers of its own to predict."""
    is_timed: ClassVar[bool] = False
    """Tells whether the samples are windows of a series."""
    is_spatial: ClassVar[bool] = False
    """Tells whether the answers refer to places in an image, which therefore must not be cropped."""
    side_multiple: ClassVar[int] = 1
    """Where nothing else sets the size of its images, their sides are rounded to a multiple of this."""
    reads_stages: ClassVar[bool] = False
    """Tells whether its template starts with `layer1` to `layer4`, for which a ResNet's can stand in."""
    continues_text: ClassVar[bool] = False
    """Tells whether the target is the only input too, and each position predicts the token after it."""
    aggregates_samples: ClassVar[bool] = False
    """Tells whether `summarize` gives one entry for all its samples together."""
    calibrates: ClassVar[bool] = False
    """Tells whether `calibrated` learns anything, for which validation keeps its outputs."""
    compared_by: ClassVar[str | None] = None
    """Names the metric by which the task is compared with a strong baseline, if it has one."""
    why_unexplained: ClassVar[str | None] = None
    """Says why the task's predictions get no explanation, if they get none."""
    why_no_heat_map: ClassVar[str | None] = None
    """Says why Grad-CAM does not apply, if it does not. `{column}` stands for the image's."""

    def __init_subclass__(cls) -> None:
        if name := vars(cls).get("task"):
            TASKS[name] = cls

    # Fitting

    @classmethod
    def recognizes(cls, columns: Sequence[Column]) -> bool:
        """Returns whether these target columns imply this task, where a job names none."""
        return False

    @classmethod
    @abstractmethod
    def of(cls, request: TargetRequest) -> Self:
        """Returns the target before it is placed and fitted."""

    def placed(self, encoders: Mapping[str, InputEncoder]) -> Self:
        """Returns the target tied to the Input whose shape it takes, if it takes one's."""
        return self

    @abstractmethod
    def fitted(self, samples: Samples, normalize: bool, inputs: Sequence[Column]) -> Self:
        """Returns the target with what it learns from the training samples."""

    @property
    def has_several_shapes(self) -> bool:
        """Returns whether a network can give the target in several shapes, between which `shaped` chooses."""
        return False

    def shaped(self, given: tuple[int, ...], loss_type: str | None) -> Self:
        """Returns the target in the shape that suits the named loss, or else the network's `given` one."""
        return self

    def settings(self) -> dict[str, Any]:
        """Returns the settings that the target has resolved, which a job may leave out."""
        return {}

    def outlier_warnings(self) -> list[str]:
        """Returns a warning for each column with values that training does not learn."""
        return []

    # Going on from a checkpoint

    def inheriting(self, earlier: Iterable["Task"]) -> Self:
        """Returns the target with what must stay as it was in the checkpoint's targets."""
        return self

    def index_map_from(self, old: "Task") -> IndexMap | None:
        """Returns the index that each output had in `old`, or None if they have no names to go by."""
        return None

    def is_foreign_to(self, dataset: Dataset) -> bool:
        """Returns whether it is plain that training saw none of the dataset's rows."""
        return False

    # Targets

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]:
        """Returns the names of the columns that are predicted."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Returns the shape of one sample's output."""

    @property
    def class_names(self) -> tuple[str, ...]:
        return ()

    @property
    def history(self) -> int | None:
        """Returns how many earlier rows a sample looks back on, if it is a window of a series."""
        return None

    def scaled_series(self, lineup: Lineup) -> dict[str, ScaledSeries]:
        """Returns by column how Inputs read the target's past, if each window is scaled by itself."""
        return {}

    def novelty(self, samples: Samples) -> dict[str, list[str]]:
        """Returns warnings for each column of `scaled_series`, in place of those of its feature."""
        return {}

    @property
    def copied_input(self) -> str | None:
        """Returns the Input whose values are also the target, if there is one."""
        return None

    @property
    def masked_column(self) -> str | None:
        """Returns the column of images that the task gives a mask for, if it gives masks."""
        return None

    @property
    def boxed_column(self) -> str | None:
        """Returns the column of images that the task gives boxes for, if it gives boxes."""
        return None

    def cell(self, name: str, *, holds_words: bool) -> CellSpec:
        """Returns how one of its columns is read from another dataset."""
        return CellSpec(name, "array")

    def labelled(self, dataset: Dataset) -> Flags:
        """Returns for each row whether it has what is to be predicted."""
        present = np.ones(len(dataset), bool)
        for name in self.columns:
            present &= dataset[name].present()
        return present

    def knows(self, samples: Samples) -> Flags:
        """Returns for each sample whether its answer is one that the model can give."""
        return np.ones(len(samples), bool)

    def strata(self, samples: Samples) -> Rows | None:
        """Returns each sample's class, if a split should keep the shares of classes."""
        return None

    def stretches(self, samples: Samples) -> Rows | None:
        """Numbers the samples from 0, if neighbours depend on each other and so are held out together."""
        return None

    def cut(self, samples: Samples, *, for_training: bool = False) -> Samples:
        """Returns what the network is trained or scored on, if that is not the rows themselves."""
        return samples

    @abstractmethod
    def encode(self, samples: Samples) -> Array:
        """Returns the targets as the loss takes them."""

    def outcomes(self, samples: Samples) -> Array:
        """Returns a row of numbers for each sample, to which a large category's effects are fitted."""
        return self.encode(samples)

    # The loss

    @property
    def suited_losses(self) -> tuple[str, ...]:
        """Returns those of `losses` that suit the target's shape."""
        return self.losses

    def check_loss(self, loss_type: str) -> None:
        if loss_type not in self.suited_losses:
            raise Refusal(
                f"`{loss_type}` does not suit {self.task}, which takes {listing(self.suited_losses)}. "
                "Leave `loss` out, or set `data.task`."
            )

    def balancing(self) -> dict[str, list[float]]:
        """Returns the settings of its loss under which every class counts equally."""
        raise Refusal('Only classes can be "balanced". Leave `weight` out.')

    def trained_with(self, loss: LossConfig) -> Self:
        """Returns the target with what it must know of its loss's settings to give true probabilities."""
        return self

    # Calibration

    def calibrated(self, outputs: Floats, encoded: Array, samples: Samples) -> Self:
        """Returns the target with what it learns from one checkpoint's outputs for held-out samples.

        A job calls this on its uncalibrated target after each epoch. The outputs are finite.
        """
        return self

    def uncalibrated(self) -> Self:
        """Returns the target without what `calibrated` gave it, for outputs that are not the network's."""
        return self

    # Scores

    @property
    @abstractmethod
    def metrics(self) -> tuple[str, ...]:
        """Returns the names that `score` gives. Those that end as in LOWER_IS_BETTER are errors."""

    @abstractmethod
    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        """Returns what `score` needs. Summaries are joined along their first axis."""

    @abstractmethod
    def score(self, summary: Array) -> dict[str, float]: ...

    @property
    def has_blanks(self) -> bool:
        """Returns whether an encoded target may have IGNORE_VALUE, which the loss must leave out."""
        return False

    def metrics_unlike(self, other: "Task") -> tuple[str, ...]:
        """Returns the metrics that mean something else for another checkpoint's target of this task."""
        return ()

    def rescaled(self, other: "Task", outputs: Floats, encoded: Array, samples: Samples) -> Floats:
        """Returns outputs whose scores can be set beside those of another checkpoint's target."""
        return outputs

    def agreement(self, outputs: Floats, others: Floats, spread: Floats) -> Flags | None:
        """Flags the answers on which two models agree, or returns None if the task's cannot be paired.

        `spread` has the standard deviation of each output over many samples.
        """
        return None

    def trials(self, summary: Array) -> dict[str, float]:
        """Returns how many rows each share rests on, at least, where that is known."""
        return {}

    def row_errors(self, summary: Array) -> dict[str, Floats]:
        """Returns each row's part in those errors that are plain means, whose intervals are then quick."""
        return {}

    @abstractmethod
    def naive(self, samples: Samples) -> Floats:
        """Returns the outputs of a model that has learnt next to nothing."""

    def baseline_outputs(self, loss: LossConfig, samples: Samples) -> Floats:
        """Returns the outputs of such a model at its best under this loss."""
        return self.naive(samples)

    def baseline_name(self, loss: LossConfig) -> str:
        return self.baseline

    def ask(self, learner: Learner) -> Floats:
        """Returns a strong baseline's answers for its validation samples. Only `compared_by` calls for it."""
        raise NotImplementedError

    def score_answers(self, answers: Floats, samples: Samples) -> dict[str, float]:
        """Returns the metrics of what `ask` gave. By default that is outputs, which are calibrated first."""
        encoded = self.encode(samples)
        target = self.calibrated(answers, encoded, samples)
        return target.score(target.summarize(answers, encoded, samples))

    # Predictions

    def pool_windows(self, outputs: Floats, weights: Floats) -> Floats:
        """Returns a long clip's outputs, given its windows' and their weights, which sum to 1."""
        return np.tensordot(weights, outputs, 1)

    def with_threshold(self, threshold: float) -> Self | None:
        """Returns the target with this threshold, or None if it makes no choice between yes and no."""
        return None

    def choice(self) -> dict[str, Any]:
        """Returns the `threshold` from which it answers yes and its `positive` class, if it has them."""
        return {}

    @abstractmethod
    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]: ...

    @abstractmethod
    def tabulate(self, outputs: Floats, samples: Samples) -> OutputColumns:
        """Returns what `decode` does, as columns to add to a file. Arrays are quicker than lists."""

    @property
    def reply_size(self) -> int:
        """Returns how many values a prediction has. An image or a mask counts as one."""
        return math.prod(self.shape)

    def writer(self) -> Writer:
        """Returns what continues a prompt, if the task `continues_text`."""
        raise Refusal(f"Only a language model writes text, and this one does {self.task}. Use `predict`.")

    # Explanations

    @property
    def output_names(self) -> Sequence[str]:
        """Returns the names of the outputs that can be explained."""
        return self.class_names or [f"output {place}" for place in range(self.shape[0])]

    def direction(self, place: int) -> Floats:
        """Returns the weights of one row of outputs that pick a logit or a value."""
        return np.eye(1, self.shape[0], place, np.float32)

    def explained(self, focus: ExplainedOutput, outputs: Floats, inputs: Inputs) -> Floats:
        """Returns the explained number for variants of the sample, which have these outputs and inputs."""
        return np.asarray(outputs @ self.direction(focus.place)[0])

    def slope(self, focus: ExplainedOutput, outputs: Floats) -> Floats:
        """Returns the gradient of the explained number by the sample's own outputs."""
        direction = self.direction(focus.place).astype(np.float64)
        low, high = self.explained(focus, outputs + np.array([[-_STEP], [_STEP]]) * direction, focus.inputs)
        return np.asarray(direction * (high - low) / (2 * _STEP))

    def direct_fall(
        self, focus: ExplainedOutput, outputs: Floats, name: str, donors: Floats
    ) -> Floats | float:
        """Returns how far the number falls with the donors' values in an Input, if the outputs stay."""
        return 0.0

    def rebased(self, outputs: Floats, samples: Samples, donors: Samples, column: str) -> Floats:
        """Returns outputs that mean for `samples` what these do where `column` comes from `donors`."""
        return outputs

    # Suggestions

    @classmethod
    def propose(cls, draft: "JobDraft", columns: list[Column]) -> None:
        """Gives the draft a template and its settings, for these input columns."""
        draft.use_usual_template(columns)

    @classmethod
    def is_only_rule(
        cls, targets: list[Column], leaking: list[Column], rest: list[Column], *, is_weighted: bool
    ) -> bool:
        """Returns whether what looks like a leak is the rule to be learnt, as the `rest` says nothing."""
        return False

    @classmethod
    def is_parted_by(cls, dataset: Dataset, target: Column, rows: Rows, is_early: Flags, time: str) -> bool:
        """Returns whether holding out the late rows would leave part of the target unlearnt or unscored."""
        return False

    @property
    def has_rare_classes(self) -> bool:
        return False

    def monitor(self, validation: Samples) -> str:
        """Returns the metric that a person would judge by, or the loss where that would be too noisy."""
        return "val_loss"

    def steadier(self, monitor: str) -> str:
        """Returns the metric that picks the epoch of an ensemble or a backbone in place of `monitor`."""
        return monitor


def repeated(output: Array, count: int) -> Floats:
    return np.broadcast_to(output.astype(np.float32), (count, *output.shape))
