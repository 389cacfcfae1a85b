"""The strong baseline learns what can be learnt from each kind of column, and nothing from held-out rows."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.feature_extraction.text import HashingVectorizer

from app.baselines.comparison import compare
from app.baselines.problem import Problem
from app.baselines.sparse_features import count_pieces
from app.data.dataset import Column
from app.errors import Refusal
from app.jobs.resolve import resolve
from app.jobs.spec import JobSettings
from app.learning.labelled_data import LabelledData
from app.learning.uncertainty import packed
from tests.app.jobs.test_tasks import TWO_HEADS
from tests.support.data import chain, layer, linear_model
from tests.support.learning import as_stored, table, texts

ROWS = 400
RANDOM = np.random.default_rng(0)
A, B, NOISE = RANDOM.normal(size=(3, ROWS))
KINDS = RANDOM.integers(3, size=ROWS)
NOTES = [
    f"Order {row}: {('late parcel', 'wrong invoice', 'broken lid')[kind]}" for row, kind in enumerate(KINDS)
]
FLAT = chain(layer("x", "Input"), layer("flat", "Flatten"), layer("head", "Linear", out_features="$outputs"))


def recipe_of(dataset, data=None, graph=FLAT, **settings):
    asked = JobSettings(data={"dataset_id": 1, **(data or {"target": "y"})}, device="cpu", **settings)
    return as_stored(resolve(asked, graph, dataset).recipe)


@pytest.fixture
def solved(tmp_path_factory):
    def solve(dataset, *args, **settings):
        dataset.save(folder := tmp_path_factory.mktemp("baseline") / "dataset")
        return Problem.of(recipe_of(dataset, *args, **settings)).solve(folder)

    return solve


def test_trees_read_categories_dates_and_texts_of_a_table(solved):
    days, shops = RANDOM.integers(18_000, 19_000, ROWS), RANDOM.integers(8, size=ROWS)
    y = 2.0 * ((days + 3) % 7 > 4) + 2 * (shops % 2) + 2 * (KINDS == 1)
    columns = {
        "day": Column("day", "date", np.where(A > 2.5, np.nan, days * 86_400.0)),
        "shop": [f"shop {each}" for each in shops],
        "note": texts("note", NOTES),
        "empty": np.full(ROWS, np.nan),
    }
    found = solved(table(**columns, y=y + NOISE / 100), {"target": "y", "task": "regression"})
    assert (found["name"], found["training_share"], found["usual"]) == ("boosted trees", 1, ["val_rmse"])
    assert found["metrics"]["val_r2"] > 0.9


@pytest.mark.parametrize("folds", [None, 3])
def test_held_out_rows_teach_it_nothing(solved, folds):
    """Every row can be learnt by heart, from its number, its customer or its text."""
    dataset = table(a=A, who=[f"c{row % 390}" for row in range(ROWS)], note=texts("note", NOTES), y=NOISE)
    assert solved(dataset, folds=folds)["metrics"]["val_r2"] < 0.05


def test_it_is_scored_on_the_jobs_own_rows_and_columns(solved):
    """With nothing to split on, trees give the mean of each fold's training rows."""
    dataset, data = table(same=np.ones(90), leak=A[:90], y=A[:90]), {"target": "y", "exclude": ["leak"]}
    recipe = recipe_of(dataset, data, folds=3)
    folds = recipe.holdout.folds(LabelledData(dataset, recipe.preprocessing.targets.values(), None))
    actual = np.concatenate([A[validation.rows] for _, validation in folds])
    means = np.concatenate([np.full(len(held), A[training.rows].mean()) for training, held in folds])
    expected = metrics.root_mean_squared_error(actual, means)
    assert solved(dataset, data, folds=3)["metrics"]["val_rmse"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("y", "task", "score"),
    [
        (["abc"[kind] for kind in KINDS[:-1]] + ["lone"], "classification", "accuracy"),
        (["yes" if kind else "no" for kind in KINDS], "classification", "auc"),
        (np.eye(4, dtype=np.float32)[KINDS], "multilabel", "f1"),
        (np.stack([KINDS, -1e9 * KINDS], axis=1) + NOISE[:, None] / 100, "regression", "r2"),
    ],
    ids=["classes", "two classes", "labels", "numbers"],
)
@pytest.mark.parametrize("name", ["boosted trees", "a linear model on TF-IDF"])
def test_each_task(solved, y, task, score, name):
    x = KINDS + B / 100 if name == "boosted trees" else texts("x", NOTES)
    found = solved(table(x=x, y=y), {"target": "y", "task": task})
    assert found["name"] == name
    assert found["metrics"][f"val_{score}"] > 0.95


def test_the_loss_changes_no_probability_and_smoothing_no_key(solved):
    dataset = table(a=A, y=np.where(A + NOISE > 1, "rare", "usual").tolist())
    plain = solved(dataset)
    weighted = solved(dataset, loss={"type": "BCEWithLogitsLoss", "weight": "balanced"})
    assert weighted["metrics"]["val_log_loss"] == pytest.approx(plain["metrics"]["val_log_loss"], rel=1e-4)
    assert weighted["metrics"]["val_recall"] > plain["metrics"]["val_recall"]
    smoothed = recipe_of(
        dataset, None, linear_model(), loss={"type": "CrossEntropyLoss", "label_smoothing": 0.1}
    )
    assert Problem.of(smoothed).key == plain["key"] != weighted["key"]
    assert Problem.of(recipe_of(dataset, seed=1)).key != plain["key"]


def test_large_data_is_sampled_and_too_many_outputs_are_refused(solved, monkeypatch):
    monkeypatch.setattr("app.baselines.fitting._SECONDS", 0.05)
    monkeypatch.setattr("app.baselines.trees._MAX_CELLS", 100)
    x = RANDOM.normal(size=2500)
    assert solved(table(x=x, y=2 * x))["training_share"] == 1000 / 2250
    with pytest.raises(Refusal, match="too long for 3 outputs"):
        solved(table(x=A, y=["abc"[kind] for kind in KINDS]))
    with pytest.raises(Refusal, match="only for tables and text, not `x`"):
        solved(table(x=RANDOM.normal(size=(ROWS, 3, 3)), y=A))


def test_each_head_is_compared_by_the_monitor_or_its_usual_score(solved):
    heads = {"targets": {"kind": {"target": "kind"}, "price": {"target": "price"}}}
    found = solved(table(a=A, kind=np.where(A > NOISE, "x", "y").tolist(), price=A + B), heads, TWO_HEADS)
    network = packed(
        {"val_kind.auc": 1.0, "val_price.rmse": 5.0}, {"val_kind.auc": (0.5, 1), "val_price.rmse": (4, 6)}
    )
    comparisons = compare(network, found["metrics"], found["usual"], "val_kind.auc")
    assert [(each.metric, each.better, each.is_clear) for each in comparisons] == [
        ("val_kind.auc", "network", False),
        ("val_price.rmse", "baseline", True),
    ]


@pytest.mark.parametrize("written", [["", " "], ["A a\tan  a\u00a0ΛΩΣ İz", "", "漢字 an, an\nbanana"]])
def test_pieces_counted_by_word_are_scikit_learns(written):
    theirs = HashingVectorizer(
        analyzer="char_wb", ngram_range=(2, 4), n_features=1 << 18, alternate_sign=False, norm=None
    )
    assert (count_pieces(written) != theirs.transform(written)).nnz == 0
