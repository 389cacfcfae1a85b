"""Each task's metrics and baseline, against scikit-learn."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from sklearn import dummy, metrics

from app.data.dataset import Column
from app.errors import Refusal
from tests.support.learning import as_stored, everything, fitted, image_column, image_file, table

ROWS = 60
random = np.random.default_rng
X = random(2).normal(size=ROWS)


class Bench:
    def __init__(self, dataset, threshold=None, **data):
        preprocessing = as_stored(fitted(dataset, validation=0, **data).preprocessing)
        self.target, self.samples = (
            preprocessing.with_threshold(threshold).targets["out"],
            everything(dataset),
        )
        # In quarters, so that some tie.
        self.outputs = random(1).integers(-8, 9, (len(dataset), *self.target.shape)).astype(np.float32) / 4
        self.predictions = self.target.decode(self.outputs, self.samples)

    def score(self, outputs=None):
        """In two parts, as large datasets are."""
        outputs = self.outputs if outputs is None else outputs
        parts = [(outputs[part], self.samples[part]) for part in (slice(7), slice(7, None))]
        summaries = [self.target.summarize(each, self.target.encode(some), some) for each, some in parts]
        scores = self.target.score(np.concatenate(summaries))
        assert tuple(scores) == self.target.metrics
        return scores

    def baseline(self):
        return self.score(self.target.naive(self.samples))


@pytest.mark.parametrize(
    ("values", "task", "classes"),
    [
        (range(12), "classification", tuple(map(str, range(12)))),
        ([-1, 2.5, -1], "classification", ("-1", "2.5")),
        ([1, 2, 3], "classification", ("1", "2", "3")),
        ([0, 0.5, 1], "regression", None),
        ([*range(1000)] * 3, "classification", tuple(map(str, range(1000)))),
        ([*range(1001)] * 3, "regression", None),
        (range(1000), "regression", None),
        (np.eye(3), "multilabel", ("y 0", "y 1", "y 2")),
        (np.eye(3) / 2, "regression", None),
    ],
)
def test_the_task_follows_from_the_target(values, task, classes):
    target = fitted(table(x=np.ones(len(values)), y=np.array(values))).preprocessing.targets["out"]
    assert (target.task, getattr(target, "classes", None)) == (task, classes)


def test_classification():
    y = random(0).choice([*"abbbcd"], ROWS).tolist()
    bench = Bench(table(x=X, y=y))
    labels = [each["label"] for each in bench.predictions]
    assert bench.score() == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y, labels),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, labels),
            "f1": metrics.f1_score(y, labels, average="macro"),
            "log_loss": metrics.log_loss(
                y, [[*each["probabilities"].values()] for each in bench.predictions]
            ),
        }
    )
    assert bench.baseline()["accuracy"] == dummy.DummyClassifier().fit(X, y).score(X, y)
    with pytest.raises(Refusal, match="`threshold` is for two classes"):
        Bench(table(x=X, y=y), threshold=0.5)
    with pytest.raises(Refusal, match="`positive` picks one of two classes, but `y` has 4"):
        Bench(table(x=X, y=y), positive="a")


@pytest.mark.parametrize(("positive", "meant"), [(None, "ill"), ("WELL.", "well")])
@pytest.mark.parametrize("threshold", [0.2, 0.7])
def test_two_classes_with_a_threshold(positive, meant, threshold):
    y = random(0).choice(["ill", "well"], ROWS).tolist()
    bench = Bench(table(x=X, y=y), threshold, positive=positive)
    shares = np.array([each["probabilities"][meant] for each in bench.predictions])
    truth, chosen = np.equal(y, meant), shares >= threshold
    assert [each["label"] == meant for each in bench.predictions] == chosen.tolist()
    assert bench.score() == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, chosen),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, chosen),
            "f1": metrics.f1_score(truth, chosen),
            "precision": metrics.precision_score(truth, chosen),
            "recall": metrics.recall_score(truth, chosen),
            "auc": metrics.roc_auc_score(truth, shares),
            "log_loss": metrics.log_loss(truth, shares),
        }
    )
    assert bench.baseline()["auc"] == 0.5


def test_regression():
    y = random(0).normal([1000, -5], [300, 0.1], size=(ROWS, 2))
    bench = Bench(table(x=X, y=y))
    values = np.array([each["value"] for each in bench.predictions])
    assert bench.score() == pytest.approx(
        {
            "rmse": metrics.mean_squared_error(y, values) ** 0.5,
            "mae": metrics.mean_absolute_error(y, values),
            "r2": metrics.r2_score(y, values),
        }
    )
    assert bench.baseline()["rmse"] == pytest.approx(y.var(axis=0).mean() ** 0.5)


FLAGS = random(0).random((ROWS, 3)) < [0.2, 0.5, 0.8]


@pytest.mark.parametrize(
    ("columns", "data"),
    [
        ({"a": FLAGS[:, 0], "b": FLAGS[:, 1], "c": FLAGS[:, 2]}, {"target": [*"abc"]}),
        (
            {
                "a": np.where(FLAGS[:, 0], "Yes", "No").tolist(),
                "b": ["x" if flag else None for flag in FLAGS[:, 1]],
                "c": np.where(FLAGS[:, 2], "TRUE", "false").tolist(),
            },
            {"target": [*"abc"]},
        ),
        ({"y": ["; ".join(np.array([*"abc"])[row]) or None for row in FLAGS]}, {"task": "multilabel"}),
    ],
    ids=["numbers", "words", "lists"],
)
def test_multilabel(columns, data):
    bench = Bench(table(x=X, **columns), threshold=0.4, **data)
    assert bench.target.labelled(bench.samples.dataset).all()
    chosen = np.array([[label in each["labels"] for label in "abc"] for each in bench.predictions])
    shares = np.array([[each["probabilities"][label] for label in "abc"] for each in bench.predictions])
    np.testing.assert_array_equal(chosen, shares >= 0.4)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(FLAGS, chosen, average="micro")
    assert bench.score() == pytest.approx(
        {
            "accuracy": 1 - metrics.hamming_loss(FLAGS, chosen),
            "exact_match": metrics.accuracy_score(FLAGS, chosen),
            "precision": precision,
            "recall": recall,
            "f1": f1,
        }
    )
    assert bench.target.balancing()["pos_weight"] == pytest.approx((~FLAGS).sum(0) / FLAGS.sum(0))


def decoded(mask):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(mask))))


@pytest.mark.parametrize(
    ("palette", "labels"),
    [([0, 7, 255], ("0", "7", "255")), ([[0, 0, 0], [0, 128, 0], [255, 0, 0]], ("0", "#008000", "#ff0000"))],
    ids=["grey", "colour"],
)
def test_segmentation(palette, labels):
    classes, palette = random(0).choice([0, 0, 1, 2], (10, 4, 6)), np.array(palette, np.uint8)
    masks = Column.packed("y", "mask", map(image_file, palette[classes]), labels=labels, usual_shape=(4, 6))
    bench = Bench(
        table(x=image_column("x", [image_file(np.zeros((4, 6), np.uint8))] * 10, (1, 4, 6)), y=masks)
    )
    chosen = bench.outputs.argmax(axis=1)
    np.testing.assert_array_equal([decoded(each["mask"]) for each in bench.predictions], palette[chosen])
    pair = classes.ravel(), chosen.ravel()
    assert bench.score() == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(*pair),
            "iou": metrics.jaccard_score(*pair, average="macro"),
            "dice": metrics.f1_score(*pair, average="macro"),
        }
    )
    assert bench.baseline()["accuracy"] == np.mean(classes == 0)


def test_masks_are_resized_with_their_images_and_predicted_at_their_size():
    classes = random(0).integers(0, 2, (8, 2, 3)).repeat(2, 1).repeat(2, 2)
    dataset = table(x=image_column("x", [image_file(np.zeros((4, 6), np.uint8))] * 8, (1, 4, 6)), y=classes)
    bench = Bench(dataset, preprocess={"in": {"resize": [2, 3]}})
    np.testing.assert_array_equal(bench.target.encode(bench.samples), classes[:, ::2, ::2])
    assert decoded(bench.predictions[0]["mask"]).shape == (4, 6)
    with pytest.raises(Refusal, match="cannot have a `crop`"):
        Bench(dataset, preprocess={"in": {"crop": 2}})


def test_reconstruction_gives_rows_back_in_their_own_units():
    dataset = table(n=X * 50 + 7, c=[*"uvw"] * (ROWS // 3))
    bench = Bench(dataset, target=None, task="reconstruction")
    inputs = bench.target.encode(bench.samples)
    assert bench.score()["rmse"] == pytest.approx(metrics.mean_squared_error(inputs, bench.outputs) ** 0.5)
    assert bench.baseline()["rmse"] == pytest.approx(inputs.var(axis=0).mean() ** 0.5)
    perfect = bench.target.decode(inputs, bench.samples)[1]
    assert perfect == {"error": 0, "value": {"n": pytest.approx(X[1] * 50 + 7), "c": "v"}}
