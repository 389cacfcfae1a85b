"""How the scores of a head are named, in a warm start and in a download."""

import numpy as np
import pytest

from app.learning.features.base import NO_SOURCE
from app.learning.tasks.classification import Classification
from app.learning.tasks.multilabel import Multilabel
from app.learning.tasks.segmentation import Segmentation

NUMBERS = ("0", "1", "2")
RED, GREEN, BLUE = "#800000", "#008000", "#000080"


@pytest.mark.parametrize(
    ("classes", "colours", "sources"),
    [
        (NUMBERS, (GREEN, "0", RED), (2, 0, 1)),
        (NUMBERS, ("0", GREEN, BLUE), (0, 2, NO_SOURCE)),
        (("0", GREEN, RED), (), (0, 2, 1)),
        (NUMBERS, (), (0, 1, 2)),
        (NUMBERS, ("0", BLUE, "255"), (0, 1, 2)),
    ],
)
def test_masks_that_share_colours_keep_their_weights_by_colour(classes, colours, sources):
    old = Segmentation("mask", NUMBERS, colours=("0", RED, GREEN))
    assert Segmentation("mask", classes, colours=colours).index_map_from(old).sources == sources


CLASSES = tuple(f"c{n}" for n in range(30))


@pytest.mark.parametrize("task", [Classification("y", CLASSES), Multilabel(("y",), CLASSES, separator=";")])
def test_a_download_of_many_classes_has_the_same_cells_without_every_probability(task):
    outputs = np.random.default_rng(0).normal(size=(5, len(CLASSES))).astype(np.float32)
    cells, replies = task.tabulate(outputs, None), task.decode(outputs, None)
    assert list(cells["predicted y"]) == [each.get("label") or ";".join(each["labels"]) for each in replies]
    assert not any(title.startswith("probability") for title in cells)
