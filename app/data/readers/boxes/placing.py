"""Puts boxes as they are written onto their upright images, and reports what had to change."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from app.data.boxes import CLASS, boxes_cell, boxes_column, fitted_corners, with_labels
from app.data.dataset import Column
from app.data.readers.boxes.annotations import Annotated
from app.data.readers.boxes.frames import BoxFrame, Frame, frame_of
from app.data.readers.naming import counted
from app.errors import Refusal, listing
from app.limits import CLASSES

BOXES_COLUMN = "boxes"

_SLACK = 1.0
"""A box that ends so little past its image is cut without a word, as many tools count pixels from 1."""


def placed_boxes(
    images: Column, rows: Sequence[Annotated | None], asked: BoxFrame | None
) -> tuple[Column, list[str]]:
    """Returns the column of the images' boxes, and warnings. A row that is None has a missing value."""
    frames = {
        row: (frame_of(images.content(row), images.sources[row]), each)
        for row, each in enumerate(rows)
        if each is not None
    }
    told = {row: frame.told_by(each) for row, (frame, each) in frames.items()}
    # One tool made all the boxes, so the images that tell speak for those that cannot.
    usual = next((each for each, _ in Counter(filter(None, told.values())).most_common(1)), None)
    placer, cells = _Placer(), [b""] * len(rows)
    for row, (frame, annotated) in frames.items():
        drawn_on = asked or told[row] or usual
        cells[row] = placer.cell(images.sources[row], annotated, frame, drawn_on)
    if len(placer.codes) > CLASSES.maximum:
        raise Refusal(CLASSES.passed("The boxes are"))
    column = boxes_column(BOXES_COLUMN, list(placer.codes), cells)
    return with_labels(column, column.labels), list(placer.notes())


class _Placer:
    def __init__(self) -> None:
        self.codes: dict[str, int] = {}
        self._cases: dict[str, list[str]] = defaultdict(list)
        """Names the image of each box or image that is worth a note, by the kind of note."""

    def cell(self, name: str, annotated: Annotated, frame: Frame, drawn_on: BoxFrame | None) -> bytes:
        written = np.array([box[:CLASS] for box in annotated.boxes], np.float64).reshape(-1, 4)
        if annotated.is_relative:
            written *= 2 * (frame.stored if drawn_on == "stored" else frame.upright)
        if frame.orientation != 1 and len(written):
            self._cases[drawn_on or "assumed"].append(name)
            written = frame.turned(written) if drawn_on == "stored" else written
        if annotated.size not in (None, frame.stored, frame.upright) and not annotated.is_relative:
            self._cases["resized"].append(name)
        corners, has_area = fitted_corners(written, frame.upright)
        is_cut = has_area & (np.abs(corners - written) > _SLACK).any(axis=1)
        self._cases["flat"] += [name] * int(np.count_nonzero(~has_area))
        self._cases["cut"] += [name] * int(np.count_nonzero(is_cut))
        boxes = [
            (*box, self.codes.setdefault(label, len(self.codes)), is_ignored)
            for box, is_kept, (*_, label, is_ignored) in zip(
                corners.tolist(), has_area.tolist(), annotated.boxes, strict=True
            )
            if is_kept
        ]
        self._cases["ignored"] += [name for box in boxes if box[-1]]
        return boxes_cell(frame.upright, boxes)

    def notes(self) -> Iterator[str]:
        sentences = {
            "flat": "Left out {boxes} with no area inside the image, in {names}.",
            "cut": "Cut {boxes} at the image's edge, in {names}.",
            "ignored": "Scores ignore {boxes} marked as a crowd or as difficult.",
            "resized": "The stated size is wrong for {images}: {names}. Boxes were taken to be in the "
            "image's own pixels, so look at them in the gallery.",
            "stored": "The boxes of {images} were turned with the EXIF rotation, such as those of {names}.",
            "assumed": "EXIF turns {images}, such as {names}, and nothing tells whether the boxes were drawn "
            "before that. They were taken as drawn on the upright image. If they look wrong in the gallery, "
            "set `box_frame` to `stored`.",
        }
        for kind, sentence in sentences.items():
            if names := self._cases[kind]:
                yield sentence.format(
                    boxes=f"{len(names):,} box{'es' if names[1:] else ''}",
                    images=counted(len(names), "image"),
                    names=listing(dict.fromkeys(names), 3),
                )
        if not self.codes:
            yield "No image has a box."
