"""Defines detection, which finds a box and a class for each object in an image."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from app.data.boxes import CLASS, boxes_at, ignored_at, size_at, stored_at
from app.data.dataset import Column
from app.data.images import upright_size
from app.errors import Refusal
from app.learning.features.base import NO_SOURCE, by_name
from app.learning.index_map import IndexMap
from app.learning.input_encoder import InputEncoder
from app.learning.samples import Flags, Samples
from app.learning.scaling import Floats, subsample
from app.learning.tasks.base import Array, OutputColumns, Prediction, TargetRequest, Task, repeated
from app.learning.tasks.box_decoding import MIN_SCORE, SCORE, found_boxes
from app.learning.tasks.box_matching import MAX_SCORED, Matches, summary_row
from app.learning.tasks.box_proposal import SIDE_MULTIPLE, STRIDE, propose_detector
from app.learning.tasks.scores import logit
from app.limits import CLASSES
from engine.train.box_grid import BOX_CHANNELS, IGNORED_BOX, LOGIT_OFFSET, NO_BOX, TARGET_FIELDS, UNIT_SIDE

if TYPE_CHECKING:
    from app.learning.draft import JobDraft

_USUAL_THRESHOLD = 0.3
_THRESHOLDS = np.arange(2, 15) / 20
_MIN_BOXES_TO_CALIBRATE = 20
_SAMPLED_IMAGES = 4096


@dataclass(frozen=True)
class Detection(Task):
    column: str
    classes: tuple[str, ...]
    image: str = ""
    """Names the column whose images the boxes belong to."""
    size: tuple[int, int] = (1, 1)
    """Gives the images' height and width, as the model has them."""
    grid: tuple[int, int] = (1, 1)
    """Gives the rows and columns of cells that the network answers for."""
    max_boxes: int = MAX_SCORED
    """A prediction has at most so many boxes."""
    counts: tuple[int, ...] = ()
    """Counts the boxes of each class in some training images."""
    usual_box: tuple[float, float, float, float] = (0.25, 0.25, 0.75, 0.75)
    """Holds the median of training's boxes, in shares of the image's sides."""
    threshold: float | None = None
    best_threshold: float | None = None
    """Holds the threshold with the best F1 on the validation images, which serves where none is given."""
    task: Literal["detection"] = "detection"

    baseline = "the median box"
    losses = ("DetectionLoss",)
    gives = "logits"
    takes_several = False
    takes_threshold = True
    is_per_row = False
    is_spatial = True
    side_multiple = SIDE_MULTIPLE
    reads_stages = True
    calibrates = True
    why_unexplained = (
        "A box already shows where the model finds each object, so there is nothing to add to it."
    )

    def __post_init__(self) -> None:
        if not self.classes or len(self.counts) not in (0, len(self.classes)):
            raise ValueError("the classes are not described whole")
        if min(*self.grid, self.max_boxes) < 1:
            raise ValueError("a detector has cells and gives boxes")

    @classmethod
    def recognizes(cls, columns: Sequence[Column]) -> bool:
        return any(column.type == "boxes" for column in columns)

    @classmethod
    def of(cls, request: TargetRequest) -> Self:
        (column,) = request.columns
        if not _checked(column).labels:
            raise Refusal(f"`{column.name}` has no boxes to learn from.")
        if len(column.labels) > CLASSES.maximum:
            raise Refusal(
                CLASSES.passed(f"The boxes in `{column.name}` have {len(column.labels):,} classes,")
            )
        if request.threshold == "balanced":
            raise Refusal("Detection takes a number as its `threshold`. Leave it out to have one chosen.")
        return cls(column.name, column.labels, threshold=request.threshold)

    def placed(self, encoders: Mapping[str, InputEncoder]) -> Self:
        for encoder in encoders.values():
            feature, *others = encoder.features
            if feature.is_image and not others:
                height, width = feature.shape[-2:]
                grid = (max(1, height // STRIDE), max(1, width // STRIDE))
                return replace(self, image=feature.column, size=(height, width), grid=grid)
        raise Refusal(f"The boxes in `{self.column}` need an Input that takes their images.")

    def fitted(self, samples: Samples, normalize: bool, inputs: Sequence[Column]) -> Self:
        column = samples.dataset[self.column]
        sizes = np.array([len(boxes_at(column, row)) for row in samples.rows])
        if not sizes.any():
            raise Refusal(f"No training image has a box in `{self.column}`, so there is nothing to learn.")
        rows = subsample(samples.rows[sizes > 0], _SAMPLED_IMAGES)
        boxes = np.vstack([boxes_at(column, row) / _units(column, row) for row in rows])
        return replace(
            self,
            max_boxes=max(MAX_SCORED, 2 * int(sizes.max())),
            counts=tuple(np.bincount(boxes[:, CLASS].astype(int), minlength=len(self.classes)).tolist()),
            usual_box=tuple(np.median(boxes[:, :CLASS], axis=0).tolist()),
        )

    @property
    def has_several_shapes(self) -> bool:
        return True

    def shaped(self, given: tuple[int, ...], loss_type: str | None) -> Self:
        """Returns the target on the network's own grid, so that any stride serves."""
        return replace(self, grid=(given[1], given[2])) if len(given) == 3 else self

    def outlier_warnings(self) -> list[str]:
        if self.max_boxes <= 2 * MAX_SCORED:
            return []
        return [
            f"Some images have over {MAX_SCORED} boxes. As in COCO, `map50` and `map` count only the best "
            f"{MAX_SCORED} of each class in an image. Predictions have them all."
        ]

    def index_map_from(self, old: Task) -> IndexMap | None:
        if not isinstance(old, Detection):
            return None
        return IndexMap(
            (*by_name(old.classes, self.classes), *range(len(old.classes), old.shape[0])), old.shape[0]
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.classes) + BOX_CHANNELS, *self.grid)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.classes

    @property
    def boxed_column(self) -> str:
        return self.image

    def knows(self, samples: Samples) -> Flags:
        column = _checked(samples.dataset[self.column])
        is_new = self._places(column) == NO_SOURCE
        return np.array(
            [not is_new[boxes_at(column, row)[:, CLASS].astype(int)].any() for row in samples.rows], bool
        )

    def encode(self, samples: Samples) -> Array:
        """Returns lists of boxes, padded to the longest that the column has."""
        column = _checked(samples.dataset[self.column])
        fullest = int(np.argmax(column.values[:, 1] - column.values[:, 0]))
        slots = max(1, len(stored_at(column, fullest)))
        encoded = np.zeros((len(samples), slots, TARGET_FIELDS), np.float32)
        encoded[:, :, CLASS] = NO_BOX
        for padded, row, (truth, ignored) in zip(
            encoded, samples.rows, self.true_boxes(samples), strict=True
        ):
            ignored[:, CLASS] = IGNORED_BOX
            padded[: len(truth) + len(ignored)] = np.vstack([truth, ignored]) / _units(column, row)
        return encoded

    def true_boxes(self, samples: Samples) -> Iterator[tuple[Array, Array]]:
        """Yields each sample's objects and its ignored regions, with the model's own class numbers."""
        column = samples.dataset[self.column]
        places = self._places(column)
        for row in samples.rows:
            truth, ignored = (read(column, row).astype(np.float64) for read in (boxes_at, ignored_at))
            for label in truth[:, CLASS].astype(int)[places[truth[:, CLASS].astype(int)] == NO_SOURCE]:
                raise Refusal(
                    f"`{self.column}` has the class `{column.labels[label]}`, "
                    "which the model was not trained on."
                )
            for boxes in (truth, ignored):
                boxes[:, CLASS] = places[boxes[:, CLASS].astype(int)]
            yield truth, ignored

    def _places(self, column: Column) -> Array:
        return np.array(by_name(self.classes, column.labels), np.int64)

    def calibrated(self, outputs: Floats, encoded: Array, samples: Samples) -> Self:
        matches = Matches.of(self._summary(outputs, samples, _THRESHOLDS[0]), len(self.classes))
        if matches.true_counts.sum() < _MIN_BOXES_TO_CALIBRATE:
            return self
        return replace(self, best_threshold=matches.best_threshold(_THRESHOLDS))

    def uncalibrated(self) -> Self:
        return replace(self, best_threshold=None)

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("map50", "map")

    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        return self._summary(outputs, samples, 0.0)

    def _summary(self, outputs: Floats, samples: Samples, threshold: float) -> Array:
        column, limit = samples.dataset[self.column], self.max_boxes
        found = (
            found_boxes(grid, size_at(column, row), limit, threshold)
            for grid, row in zip(outputs, samples.rows, strict=True)
        )
        pairs = zip(found, self.true_boxes(samples), strict=True)
        return np.stack([summary_row(own, *true, len(self.classes), limit) for own, true in pairs])

    def score(self, summary: Array) -> dict[str, float]:
        """Returns the mean AP of the classes that have true boxes, whatever the threshold."""
        precisions = Matches.of(summary, len(self.classes)).average_precisions()
        precisions = precisions[~np.isnan(precisions[:, 0])]
        return (
            {"map50": float(precisions[:, 0].mean()), "map": float(precisions.mean())}
            if precisions.size
            else {}
        )

    def naive(self, samples: Samples) -> Floats:
        """Returns outputs that give the median box for each class, scored by that class's share."""
        output = np.full(self.shape, logit(MIN_SCORE / 2) - LOGIT_OFFSET)
        start, stop = np.reshape(self.usual_box, (2, 2)) * self.grid[::-1]
        centre, shares = (start + stop) / 2, (np.array(self.counts) + 0.5) / (2 * sum(self.counts) + 2)
        column, row = cell = centre.astype(int)
        logits = [logit(share) - LOGIT_OFFSET for share in shares]
        output[:, row, column] = [*logits, *(centre - cell - 0.5), *np.log((stop - start) / UNIT_SIDE)]
        return repeated(output, len(samples))

    def with_threshold(self, threshold: float) -> Self:
        return replace(self, threshold=threshold)

    @property
    def least_score(self) -> float:
        """Returns the threshold that is in use."""
        return (self.best_threshold or _USUAL_THRESHOLD) if self.threshold is None else self.threshold

    def choice(self) -> dict[str, Any]:
        return {"threshold": self.least_score}

    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        column = samples.dataset[self.image]
        sizes = (
            upright_size(column, row) if column.type == "image" else self.size[::-1] for row in samples.rows
        )
        found = (
            found_boxes(grid, size, self.max_boxes, self.least_score)
            for grid, size in zip(outputs, sizes, strict=True)
        )
        return [{"boxes": self.described(boxes)} for boxes in found]

    def described(self, boxes: Array) -> list[dict[str, Any]]:
        """Returns found boxes as a prediction lists them."""
        return [
            {"label": self.classes[int(box[CLASS])], "score": box[SCORE], "box": box[:CLASS]}
            for box in boxes.tolist()
        ]

    def tabulate(self, outputs: Floats, samples: Samples) -> OutputColumns:
        return self.cells_of([each["boxes"] for each in self.decode(outputs, samples)])

    def cells_of(self, boxes: list[list[dict[str, Any]]]) -> OutputColumns:
        """Returns columns with each image's number of predicted boxes, and those boxes as JSON."""
        return {
            "predicted objects": [len(each) for each in boxes],
            f"predicted {self.column}": [json.dumps(each, ensure_ascii=False) for each in boxes],
        }

    @property
    def reply_size(self) -> int:
        return self.max_boxes * (SCORE + 1)

    @classmethod
    def propose(cls, draft: "JobDraft", columns: list[Column]) -> None:
        target = draft.data["target"]
        propose_detector(
            draft, columns, _checked(draft.dataset[target if isinstance(target, str) else target[0]])
        )

    def monitor(self, validation: Samples) -> str:
        """Returns `val_map`, which is steadier than `val_map50`, unless there is no box to find."""
        has_boxes = any(len(truth) for truth, _ in self.true_boxes(validation))
        return "val_map" if has_boxes else "val_loss"


def _checked(column: Column) -> Column:
    if column.type != "boxes":
        raise Refusal(
            f"Detection needs boxes, but the type of `{column.name}` is {column.type}. "
            "Upload the images with their COCO, YOLO, Pascal VOC or CSV annotations in a zip."
        )
    return column


def _units(column: Column, row: int) -> Array:
    """Returns what divides a row's boxes into shares of its image's sides, and leaves their classes."""
    return np.array([*size_at(column, row) * 2, 1])
