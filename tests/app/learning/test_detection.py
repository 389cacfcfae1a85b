import numpy as np
import pytest

from app.data.boxes import boxes_cell, boxes_column
from app.data.dataset import Dataset
from app.errors import Refusal
from app.learning.features.base import NO_SOURCE
from app.learning.samples import Samples
from app.learning.tasks.box_decoding import found_boxes
from app.learning.tasks.box_matching import summary_row
from app.learning.tasks.detection import Detection
from engine.train.box_grid import IGNORED_BOX, LOGIT_OFFSET, NO_BOX, UNIT_SIDE
from tests.support.coco import coco_scores

CLASSES = ("a", "b", "c", "d")


def random_boxes(random, count, classes):
    """Whole pixels on a small image, so that many overlaps are equal, or exactly at a threshold."""
    starts = random.integers(0, 24, (count, 2))
    return (
        np.column_stack(
            [starts, starts + random.integers(2, 12, (count, 2)), random.integers(classes, size=count)]
        )
        * 1.0
    )


def random_image(random, count):
    """The last class has no true box."""
    truth, crowds = random_boxes(random, count, 3), random_boxes(random, random.integers(3), 3)
    crowds[:, 2:4] += 10
    near = truth[random.integers(count, size=2 * count)] if count else truth
    near = near + np.pad(random.integers(0, 2, (len(near), 4)) * (-1, -1, 1, 1), [(0, 0), (0, 1)])
    found = np.vstack([near, random_boxes(random, random.integers(6), 4)])
    found = np.column_stack([found, random.integers(1, 8, len(found)) / 8])
    return found[np.argsort(-found[:, 5], kind="stable")], truth, crowds


def listed(boxes, **more):
    return [{"label": box[4], "box": box[:4], "score": box[-1], **more} for box in boxes.tolist()]


@pytest.mark.parametrize("seed", range(6))
def test_the_metrics_are_those_of_pycocotools(seed):
    random = np.random.default_rng(seed)
    images = [random_image(random, count) for count in (0, *random.integers(0, 12, 8), 0 if seed else 170)]
    summary = np.stack([summary_row(*image, len(CLASSES), 400) for image in images])
    rows = [
        {"predicted_boxes": listed(found), "actual_boxes": listed(truth) + listed(crowds, outcome="ignored")}
        for found, truth, crowds in images
    ]
    assert Detection("boxes", CLASSES).score(summary) == pytest.approx(coco_scores(rows), abs=1e-9)


def test_images_with_no_true_box_have_no_average_precision():
    found, *none = random_image(np.random.default_rng(0), 0)
    assert Detection("boxes", CLASSES).score(summary_row(found, *none, len(CLASSES), 9)[np.newaxis]) == {}


def test_a_grid_gives_boxes_in_the_image_s_pixels_and_suppresses_only_within_a_class():
    grid = np.full((6, 4, 8), -20.0)

    def put(label, row, column, logit, *box):
        grid[label, row, column] = logit - LOGIT_OFFSET
        grid[2:, row, column] = *box[:2], *np.log(np.divide(box[2:], UNIT_SIDE))

    put(0, 1, 2, 2, 0.5, 0.5, 2, 2)
    put(0, 1, 3, 1, -0.4, 0.5, 2, 2)
    put(1, 2, 2, 0, 0.5, -0.5, 2, 2)
    put(1, 3, 7, -1, 0, 0, 3, 3)
    expected = [[20, 50, 40, 150, 0, 0.8808], [20, 50, 40, 150, 1, 0.5], [60, 100, 80, 200, 1, 0.2689]]
    np.testing.assert_allclose(found_boxes(grid, (80, 200), 9), expected, atol=1e-4)
    np.testing.assert_allclose(found_boxes(grid, (80, 200), 9, threshold=0.4), expected[:2], atol=1e-4)
    np.testing.assert_allclose(found_boxes(grid, (80, 200), 1), expected[:1], atol=1e-4)


def samples_of(labels, *images):
    column = boxes_column("boxes", labels, [boxes_cell((100, 50), boxes) for boxes in images])
    return Samples(Dataset([column]), np.arange(len(images)))


def test_another_dataset_s_classes_are_matched_by_name():
    target = Detection("boxes", CLASSES)
    samples = samples_of(("c", "z"), [[10, 10, 50, 25, 0, 0], [0, 0, 100, 50, 1, 1]], [], [[0, 0, 5, 5, 1]])
    expected = [[[0.1, 0.2, 0.5, 0.5, 2], [0, 0, 1, 1, IGNORED_BOX]], [[0, 0, 0, 0, NO_BOX]] * 2]
    np.testing.assert_allclose(target.encode(samples[:2]), expected)
    assert target.knows(samples).tolist() == [True, True, False]
    with pytest.raises(Refusal, match="`z`, which the model was not trained on"):
        target.encode(samples)


def test_a_warm_start_moves_the_classes_and_keeps_the_box():
    moved = Detection("boxes", ("b", "new", "a")).index_map_from(Detection("boxes", ("a", "b")))
    assert (moved.sources, moved.old_size) == ((1, NO_SOURCE, 0, 2, 3, 4, 5), 6)


def test_the_baseline_finds_an_object_that_is_always_in_one_place():
    samples = samples_of(("a",), *[[[20, 10, 70, 45, 0]]] * 3)
    target = Detection("boxes", ("a",), grid=(4, 6)).fitted(samples, True, [])
    summary = target.summarize(target.naive(samples), target.encode(samples), samples)
    assert target.score(summary) == {"map50": 1, "map": 1}
