"""What a target is taken for: its task, its classes, the positive one, and where a class is chosen."""

import numpy as np
import pytest
from sklearn import datasets

from app.data.dataset import Dataset
from app.errors import Refusal
from app.learning.tasks.implied import implied_task
from tests.support.learning import as_stored, everything, fitted, table, texts

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=900)
CODES = RANDOM.integers(0, 40, 900)
DIGITS, WINE = datasets.load_digits(return_X_y=True), datasets.load_wine(return_X_y=True)


def target_of(y, **data):
    dataset = table(x=np.arange(len(getattr(y, "values", y))), y=y)
    return as_stored(fitted(dataset, validation=0, **data).preprocessing).targets["out"], everything(dataset)


@pytest.mark.parametrize(
    ("x", "name", "y", "task", "is_in_doubt"),
    [
        (X, "y", np.clip(20 + 12 * X + RANDOM.normal(0, 3, 900), 0, 48).round(), "regression", False),
        (X, "y", RANDOM.poisson(np.exp(0.5 * X)), "regression", True),
        (np.zeros(900), "y", RANDOM.poisson(3, 900), "regression", True),
        (X, "y", np.clip(3.6 + 0.7 * X + RANDOM.normal(0, 0.5, 900), 1, 5).round(), "regression", True),
        (X, "stars", RANDOM.integers(1, 6, 900), "regression", True),
        (CODES + X, "y", CODES, "regression", False),
        (WINE[0], "y", WINE[1] + 1, "classification", True),
        (DIGITS[0], "y", DIGITS[1], "classification", False),
        (RANDOM.normal(size=(40, 5))[CODES], "y", CODES, "classification", False),
        (RANDOM.normal(size=(40, 5))[CODES], "y", 1000 + 7 * CODES, "classification", True),
        (X, "y", RANDOM.choice([200, 301, 404, 500], 900), "classification", True),
        (X, "price_class", RANDOM.integers(1, 7, 900), "classification", False),
    ],
)
def test_whole_numbers_are_classes_or_a_quantity_by_the_evidence(x, name, y, task, is_in_doubt):
    dataset = table(x=x, **{name: y})
    implied = implied_task(dataset, [dataset[name]])
    assert (implied.task, implied.other_task is not None) == (task, is_in_doubt)


def test_a_row_counter_in_a_sorted_file_shows_no_order():
    dataset = table(row=np.arange(900), y=np.sort(CODES % 10))
    assert implied_task(dataset, [dataset["y"]]).task == "classification"


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [
        ("ok", "fraud", "fraud"),
        ("Yes", "No", "Yes"),
        ("TRUE", "false", "TRUE"),
        (1, 0, "1"),
        (1, -1, "1"),
        ("Y", "N", "Y"),
        ("M", "F", "F"),
        ("spam", "not spam", "spam"),
        ("smoker", "non-smoker", "smoker"),
        ("damage", "none", "damage"),
        ("normal", "abnormal", "abnormal"),
    ],
)
def test_the_positive_class_is_the_affirmative_one_or_else_the_rarer(common, rare, positive):
    target, _ = target_of([common] * 7 + [rare] * 3)
    assert target.settings() == {"positive": positive}


def test_a_target_of_text_has_one_class_for_all_spellings():
    target, samples = target_of(texts("y", ["Yes", "yes", "yes", "no", "NO.", "no"]), positive="NO")
    assert (target.classes, target.positive) == (("no", "yes"), 0)
    assert target.strata(samples).tolist() == [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("cells", "classes", "counts"),
    [
        (["cat", "dog", "cat dog", "Dog  cat"], ("cat", "dog"), [1, 1, 2, 2]),
        (["science fiction", "drama", "science"], ("drama", "science", "science fiction"), [1, 1, 1]),
        (["a b;c", "A B", "a b; c; C"], ("a b", "c"), [2, 1, 2]),
    ],
)
def test_lists_of_labels(cells, classes, counts):
    target, samples = target_of(cells, task="multilabel")
    assert [each.lower() for each in target.classes] == list(classes)
    assert target.encode(samples).sum(axis=1).tolist() == counts
    shouted = everything(Dataset([texts("y", [cell.upper() for cell in cells])]))
    assert target.encode(shouted).tolist() == target.encode(samples).tolist()


def answers(target, samples, shares):
    return target.decode(np.log(np.array(shares, np.float32)), samples[: len(shares)])


def test_a_balanced_threshold_changes_the_choice_and_no_probability():
    target, samples = target_of(["bad"] * 5 + ["good"] * 95, threshold="balanced")
    low, high = answers(target, samples, [[0.04, 0.96], [0.06, 0.94]])
    assert (target.threshold, low["label"], high["label"]) == (0.05, "good", "bad")
    assert high["probabilities"]["bad"] == pytest.approx(0.06)
    assert answers(target.with_threshold(0.5), samples, [[0.06, 0.94]])[0]["label"] == "good"
    assert target.trained_with({"label_smoothing": 0.1}).threshold == 0.095

    target, samples = target_of(["a"] * 2 + ["b"] * 18 + ["c"] * 80, threshold="balanced")
    shares = [[0.05, 0.2, 0.75], [0.02, 0.3, 0.68], [0.01, 0.1, 0.89]]
    assert [each["label"] for each in answers(target, samples, shares)] == ["a", "b", "c"]


def test_each_rare_label_gets_a_threshold_of_its_own():
    target, samples = target_of(["a;b"] + ["b"] * 59 + [None] * 40, task="multilabel", threshold="balanced")
    odds = [[0.11, 0.9], [0.09, 1.1]]
    assert [each["labels"] for each in answers(target, samples, odds)] == [["a"], ["b"]]
    assert [each["labels"] for each in answers(target.with_threshold(0.5), samples, odds)] == [[], ["b"]]


@pytest.mark.parametrize(
    ("y", "message"),
    [([*"abc"], "A number as `threshold` is for two classes"), ([0.1, 0.2, 0.4], "the task is regression")],
)
def test_a_threshold_that_cannot_apply_is_refused(y, message):
    with pytest.raises(Refusal, match=message):
        target_of(y, threshold=0.3)
