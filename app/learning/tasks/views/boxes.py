"""Defines the view of detection, which tells found boxes from missed and false ones at an IoU of 0.5."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from app.data.boxes import CLASS, size_at
from app.data.dataset import Rows
from app.learning.samples import Flags
from app.learning.scaling import Floats
from app.learning.tasks.base import Array, OutputColumns
from app.learning.tasks.box_decoding import DECIMALS
from app.learning.tasks.box_matching import FALSE, IGNORED, MATCH, Matches
from app.learning.tasks.detection import Detection
from app.learning.tasks.views.base import EvaluationView, Json, SampleFilter, position, scan

_OUTCOMES = {FALSE: "false", IGNORED: "ignored"}


class DetectionView(EvaluationView[Detection], task="detection"):
    """Shows images by their number of missed and false boxes, at the threshold in use."""

    @classmethod
    def keep(cls, target: Detection, outputs: Floats, encoded: Array, summary: Array) -> dict[str, Array]:
        return {"error": _mistakes(_counts(target, summary)).sum(axis=1).astype(np.float32)}

    def at(self, threshold: float) -> Self:
        target = self.target.with_threshold(threshold)
        errors = np.concatenate(
            [_mistakes(_counts(target, part)).sum(axis=1) for (part,) in scan(self._summary)]
        )
        arrays = self.arrays | {"error": errors, "worst": np.argsort(-errors, kind="stable")}
        return type(self)(target, self.timeline, self.samples, arrays)

    @property
    def _summary(self) -> Array:
        return self.arrays["summary"]

    @cached_property
    def _counts(self) -> Array:
        return np.concatenate([_counts(self.target, part) for (part,) in scan(self._summary)], axis=1)

    def counts(self) -> Array:
        return np.asarray(self._counts.sum(axis=1))

    def class_details(self) -> list[Json]:
        precisions = Matches.of(self._summary, len(self.classes)).average_precisions()
        return [
            {
                "ap50": float(own[0]) if true else None,
                "ap": float(own.mean()) if true else None,
                "missed": true - found,
                "false": predicted - found,
            }
            for own, (found, true, predicted) in zip(precisions, self.counts().T.tolist(), strict=True)
        ]

    def matches(self, row_filter: SampleFilter) -> Flags:
        """Returns the images that pass. `not_predicted` means a missed box, and `not_actual` a false one."""
        found, true, predicted = self._counts
        flags = np.ones(len(self.samples), bool)
        for name, counts in (
            (row_filter.actual, true),
            (row_filter.predicted, predicted),
            (row_filter.not_predicted, true - found),
            (row_filter.not_actual, predicted - found),
        ):
            if name is not None:
                flags &= counts[:, position(name, self.classes, "class")] > 0
        return flags if row_filter.wrong is None else flags & ((self.arrays["error"] > 0) == row_filter.wrong)

    def answers(self, places: Rows) -> list[Json]:
        samples, answers = self.samples[places], []
        for place, row, (truth, ignored) in zip(
            places, samples.rows, self.target.true_boxes(samples), strict=True
        ):
            boxes = self._found(place)
            taken, known = set(boxes[:, MATCH].tolist()), ignored[ignored[:, CLASS] >= 0]
            true = [self._true(box, "found" if n in taken else "missed") for n, box in enumerate(truth)]
            outcomes = (_OUTCOMES.get(int(match), "found") for match in boxes[:, MATCH])
            answers.append(
                {
                    "actual": self._labels(truth),
                    "predicted": self._labels(boxes),
                    "wrong": bool(self.arrays["error"][place]),
                    "image_size": size_at(samples.dataset[self.target.column], row),
                    "actual_boxes": true + [self._true(box, "ignored") for box in known],
                    "predicted_boxes": [
                        box | {"outcome": outcome}
                        for box, outcome in zip(self.target.described(boxes), outcomes, strict=True)
                    ],
                }
            )
        return answers

    def tabulate(self, places: Rows) -> OutputColumns:
        found, true, predicted = _counts(self.target, self._summary[places]).sum(axis=2)
        cells = self.target.cells_of([self.target.described(self._found(place)) for place in places])
        return cells | {"found": found, "missed": true - found, "false": predicted - found}

    def _found(self, place: int) -> Array:
        return Matches.of(self._summary[[place]], len(self.classes), self.target.least_score).boxes

    def _labels(self, boxes: Array) -> list[str]:
        return [self.classes[int(label)] for label in np.unique(boxes[:, CLASS])]

    def _true(self, box: Array, outcome: str) -> dict[str, Any]:
        corners = box[:CLASS].round(DECIMALS).tolist()
        return {"label": self.classes[int(box[CLASS])], "box": corners, "outcome": outcome}


def _counts(target: Detection, summary: Array) -> Array:
    return Matches.of(summary, len(target.classes), target.least_score).counts()


def _mistakes(counts: Array) -> Array:
    found, true, predicted = counts
    return np.asarray(true + predicted - 2 * found)
