"""What an evaluation keeps of each task, against scikit-learn on what `predict` gives."""

import base64
import csv
import io
from dataclasses import asdict, replace

import numpy as np
import pytest
from PIL import Image
from sklearn import calibration, metrics

from app.data.dataset import Column
from app.errors import NotFound, Refusal
from app.evaluations import csv_export
from app.evaluations.csv_export import write_csv
from app.evaluations.curves import class_scores, confusion_cells, curves
from app.evaluations.evaluate import evaluate, evaluate_and_keep
from app.evaluations.reliability import reliability
from app.evaluations.results import ResultFiles, Results
from app.inference.held_out import EvaluationOptions, samples_to_score
from app.inference.predicting import Model
from app.inference.scoring import open_model
from app.jobs.resolve import resolve
from app.jobs.spec import JobSettings
from app.learning.metrics import EvalSet
from app.learning.tasks.scores import regression_metrics
from app.learning.tasks.views.base import SampleFilter
from engine.train import Predictor
from tests.app.jobs.test_tasks import TWO_HEADS
from tests.support.data import chain, layer, linear_model
from tests.support.learning import as_stored, image_column, image_file, shapes, table, texts

ROWS = 300
RANDOM = np.random.default_rng(0)
A, B, NOISE = RANDOM.normal(size=(3, ROWS))
FLAT = chain(layer("x", "Input"), layer("flat", "Flatten"), layer("head", "Linear", out_features="$outputs"))
BY_PIXEL = chain(layer("x", "Input"), layer("y", "Conv2d", out_channels="$outputs", kernel_size=1))


@pytest.fixture
def evaluated(tmp_path, monkeypatch):
    """Random weights, which are often wrong, on several parts. Gives the results, and `predict`'s answers."""
    monkeypatch.setattr("app.learning.runtime._MAX_SAMPLES_AT_ONCE", 128)

    def run(graph, dataset, data, threshold=None, **settings):
        resolved = resolve(
            JobSettings(data={"dataset_id": 1, **data}, device="cpu", **settings), graph, dataset
        )
        recipe, random = replace(as_stored(resolved.recipe), lineage=()), np.random.default_rng(1)
        states = resolved.network.get_states()
        weights = {
            name: random.normal(0, 0.7, each.shape).astype(np.float32) for name, each in states.items()
        }
        resolved.network.set_states(weights)
        dataset.save(tmp_path / "dataset")
        asked, shares = EvaluationOptions(2, None, 7, threshold), []
        folders = tmp_path / "dataset", tmp_path / "kept"
        scores = evaluate_and_keep(
            lambda: open_model(graph, recipe, weights, 1), asked, *folders, shares.append
        )
        assert shares == sorted(shares)
        assert shares[-1] == 1

        model, preprocessing = Model(recipe, Predictor(resolved.network)), recipe.for_rows(threshold)
        samples = samples_to_score(recipe, dataset, 2, None)[1]
        eval_set = EvalSet(preprocessing, recipe.objective, samples, tmp_path)
        metrics = eval_set.measure_with_intervals(model.predictor, 7)
        assert (scores["metrics"], scores["baseline"]) == (metrics, asdict(eval_set.baseline()))
        assert evaluate(model, asked, folders[0], tmp_path / "scratch", shares.append, keep=False) == scores
        run.files = ResultFiles(recipe, threshold, *folders)
        results = Results(run.files)
        return results, model.predict(preprocessing, samples)["predictions"]

    return run


def close(expected):
    return pytest.approx(expected, abs=1e-5)


def column_of(records, key):
    return np.array([each[key] for each in records])


def rows_of(head, **choosing):
    return [each["row"] for each in head.listed(head.ranked(SampleFilter(**choosing)))]


def exported(results):
    return list(
        csv.DictReader(io.StringIO(b"".join(write_csv(results)).decode().removeprefix("\ufeff"), newline=""))
    )


def assert_class_scores(head, truth, chosen, **labels):
    ours = class_scores(head.classes, head.counts())
    theirs = metrics.precision_recall_fscore_support(truth, chosen, zero_division=0, **labels)
    for key, expected in zip(("precision", "recall", "f1", "actual"), theirs, strict=True):
        assert column_of(ours, key) == pytest.approx(expected, rel=1e-12)
    iou = metrics.jaccard_score(truth, chosen, average=None, zero_division=0, **labels)
    assert column_of(ours, "iou") == pytest.approx(iou, rel=1e-12)


def assert_confusion(head, truth, chosen):
    matrix = np.zeros((len(head.classes),) * 2, int)
    for actual, predicted, count in confusion_cells(head.confusion()):
        matrix[actual, predicted] = count
    assert (matrix == metrics.confusion_matrix(truth, chosen, labels=list(head.classes))).all()


def assert_reliability(head, label, truth, shares):
    ours = reliability(head.probabilities(label)[1], 10)
    observed, expected = calibration.calibration_curve(truth, shares, n_bins=10)
    counts = [count for count in np.histogram(shares, 10, (0, 1))[0] if count]
    assert column_of(ours["bins"], "count").tolist() == counts
    assert column_of(ours["bins"], "share") == close(observed)
    assert column_of(ours["bins"], "probability") == close(expected)
    assert ours["expected_calibration_error"] == close(np.average(abs(observed - expected), weights=counts))


def assert_curves(head, label, truth, shares):
    assert_reliability(head, label, truth, shares)
    ours = curves(*head.scores(label)[1:], 10_000)
    false, recall, thresholds = (
        each[1:] for each in metrics.roc_curve(truth, shares, drop_intermediate=False)
    )
    precision = metrics.precision_recall_curve(truth, shares)[0][-2::-1]
    expected = {"false_positive_rate": false, "recall": recall, "precision": precision}
    for key, values in expected.items():
        assert column_of(ours["points"], key) == pytest.approx(values, rel=1e-12)
    assert column_of(ours["points"], "threshold") == close(thresholds)
    assert ours["auc"] == pytest.approx(metrics.roc_auc_score(truth, shares), rel=1e-12)
    assert ours["average_precision"] == pytest.approx(
        metrics.average_precision_score(truth, shares), rel=1e-12
    )
    for step in ours["steps"]:
        given = shares >= step["threshold"]
        assert (step["true_positives"], step["false_positives"]) == (sum(given & truth), sum(given & ~truth))


def test_several_classes(evaluated):
    truth = np.array(["ant", "bee", "cat", "dog"])[np.digitize(A + NOISE, [-1, 0, 1])]
    # Rounded, so that many rows tie.
    results, predictions = evaluated(linear_model(), table(a=A.round(1), y=truth.tolist()), {"target": "y"})
    head, chosen = results.head(), column_of(predictions, "label")
    assert_class_scores(head, truth, chosen)
    assert_confusion(head, truth, chosen)
    shares = column_of(predictions, "probabilities")
    assert_reliability(head, None, truth == chosen, [max(each.values()) for each in shares])
    for label in head.classes:
        assert_curves(head, label, truth == label, column_of(shares, label))
        for other in head.classes:
            cell = np.flatnonzero((truth == label) & (chosen == other))
            assert sorted(rows_of(head, actual=label, predicted=other)) == cell.tolist()
    mistakes = rows_of(head, wrong=True)
    assert sorted(mistakes) == np.flatnonzero(truth != chosen).tolist()
    assert (np.diff([shares[row][truth[row]] for row in mistakes]) > -1e-6).all()
    assert head.arrays["error"].mean() == close(
        metrics.log_loss(truth, [[*each.values()] for each in shares])
    )
    with pytest.raises(Refusal, match="Did you mean `cat`"):
        rows_of(head, actual="cats")
    with pytest.raises(Refusal, match="`threshold` is for"):
        results.head(threshold=0.3)


@pytest.mark.parametrize("loss", ["CrossEntropyLoss", "BCEWithLogitsLoss"])
def test_two_classes_at_any_threshold(evaluated, loss):
    truth = np.where(A + NOISE > 0.5, "ill", "well")
    dataset, data = table(a=A, b=B, y=truth.tolist()), {"target": "y", "positive": "ill"}
    results, predictions = evaluated(linear_model(), dataset, data, 0.3, loss={"type": loss})
    shares = column_of(predictions, "probabilities")
    assert_confusion(results.head(), truth, column_of(predictions, "label"))
    assert_curves(results.head(), None, truth == "ill", column_of(shares, "ill"))
    assert_curves(results.head(), "well", truth == "well", column_of(shares, "well"))
    head, chosen = results.head(threshold=0.6), np.where(column_of(shares, "ill") >= 0.6, "ill", "well")
    assert (chosen != column_of(predictions, "label")).any()
    assert_class_scores(head, truth, chosen)
    assert sorted(rows_of(head, wrong=True)) == np.flatnonzero(truth != chosen).tolist()


def test_a_thinned_curve_keeps_its_ends_and_its_exact_area():
    truth, odds = A + NOISE > 2, A
    whole, thinned = curves(truth, odds, ROWS), curves(truth, odds, 20)
    assert 15 < len(thinned["points"]) <= 20
    assert all(point in whole["points"] for point in thinned["points"])
    assert [thinned["points"][end] for end in (0, -1)] == [whole["points"][end] for end in (0, -1)]
    assert thinned | {"points": None} == whole | {"points": None}
    assert curves(A > 99, odds, 20)["auc"] is None


def test_multilabel(evaluated):
    truth = np.stack([A > 0, B + NOISE > 0.5], axis=1)
    dataset = table(a=A, b=B, high=truth[:, 0], wide=truth[:, 1])
    results, predictions = evaluated(linear_model(), dataset, {"target": ["high", "wide"]})
    shares = np.array([[*each["probabilities"].values()] for each in predictions])
    head, chosen = results.head(threshold=0.4), shares >= 0.4
    assert_class_scores(head, truth, chosen)
    assert_curves(head, "wide", truth[:, 1], shares[:, 1])
    false_alarms = np.flatnonzero(chosen[:, 1] & ~truth[:, 1])
    assert sorted(rows_of(head, predicted="wide", not_actual="wide")) == false_alarms.tolist()
    assert sorted(rows_of(head, wrong=True)) == np.flatnonzero((truth != chosen).any(axis=1)).tolist()
    assert [row["predicted labels"] for row in exported(results)] == [
        ";".join(each["labels"]) for each in predictions
    ]


def test_rows_are_found_by_a_predicted_label_that_has_its_own_threshold(evaluated):
    dataset = table(a=A, b=B, high=A > 0, wide=B + NOISE > 1.5)
    results, predictions = evaluated(
        linear_model(), dataset, {"target": ["high", "wide"], "threshold": "balanced"}
    )
    for label in ("high", "wide"):
        given = [row for row, each in enumerate(predictions) if label in each["labels"]]
        assert 0 < len(given) < ROWS
        assert sorted(rows_of(results.head(), predicted=label)) == given


def test_several_heads_leave_out_rows_with_no_answer(evaluated):
    cost = np.where(np.arange(ROWS) % 10 == 3, np.nan, 100 * B)
    dataset, known = table(a=A, sort=np.where(A > 0, "up", "down").tolist(), cost=cost), ~np.isnan(cost)
    heads = {"kind": {"target": "sort"}, "price": {"target": "cost"}}
    results, predictions = evaluated(TWO_HEADS, dataset, {"targets": heads})
    head, guesses = results.head("price"), column_of(column_of(predictions, "price"), "value")
    found, residuals = head.residuals(None, 1, 40), cost[known] - guesses
    expected = {
        "rmse": metrics.root_mean_squared_error(cost[known], guesses),
        "mae": metrics.mean_absolute_error(cost[known], guesses),
        "r2": metrics.r2_score(cost[known], guesses),
    }
    assert found["metrics"] == pytest.approx(expected, rel=1e-5)
    assert sum(found["histogram"]["counts"]) == known.sum()
    assert rows_of(head) == np.flatnonzero(known)[np.argsort(-abs(residuals))].tolist()
    assert 35 < len(found["points"]) <= 40
    assert rows_of(head)[0] in column_of(found["points"], "row")
    assert column_of(found["points"], "actual").tolist() == cost[column_of(found["points"], "row")].tolist()
    rows = exported(results)
    assert [int(row["row"]) - 1 for row in rows] == np.flatnonzero(known).tolist()
    assert [float(row["price: residual of cost"]) for row in rows] == pytest.approx(residuals, abs=1e-3)
    assert [row["kind: predicted sort"] for row in rows] == [each["kind"]["label"] for each in predictions]
    with pytest.raises(NotFound, match="Row 3 is not among"):
        head.place_of(3)
    with pytest.raises(Refusal, match="regression, which has no confusion matrix"):
        head.confusion()


def test_scores_of_more_numbers_than_one_block_holds():
    truth, noise = RANDOM.normal(5, 2, (2, 400_000, 3))
    scores = regression_metrics(truth, truth + noise)
    assert scores["r2"] == pytest.approx(metrics.r2_score(truth, truth + noise), rel=1e-9)
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(truth, truth + noise), rel=1e-9)


def test_forecasts_lie_over_the_history_at_the_times_they_are_for(evaluated):
    days, shops = np.datetime64("2024-01-01") + np.arange(ROWS) // 2, ["north", "south"] * (ROWS // 2)
    dataset = table(day=days, shop=shops, sales=A)
    data = {"target": "sales", "series": ["shop"], "window": 4, "horizon": 3}
    results, predictions = evaluated(FLAT, dataset, data)
    head = results.head()
    found = head.forecasts(None, 1, 2, 0, 1000)
    assert found["series"] == [{"shop": "north"}, {"shop": "south"}]
    assert [(each["time"], each["actual"]) for each in found["items"]] == [
        *zip(map(str, days[1::2]), A[1::2], strict=True)
    ]
    expected = {
        each["times"][1]: each["value"][1] for each in predictions if each["series"]["shop"] == "south"
    }
    drawn = [each for each in found["items"] if each["predicted"] is not None]
    assert {each["time"]: each["predicted"] for each in drawn} == close(expected)
    assert head.forecasts(None, 1, 2, 1000, 10)["items"] == []

    (window,) = head.listed(np.array([head.place_of(drawn[3]["row"])]))
    assert (window["row"], window["history"], window["actual"]) == (7, A[1:8:2].tolist(), A[9:14:2].tolist())
    assert window["times"] == [f"2024-01-0{day}" for day in range(1, 8)]
    assert [window[key][1] for key in ("low", "predicted", "high")] == [
        drawn[3][key] for key in ("low", "predicted", "high")
    ]
    (padded,) = head.listed(np.array([head.place_of(drawn[0]["row"])]))
    assert (padded["history"], len(padded["times"])) == ([A[1]], 4)
    assert [float(row["predicted sales +3"]) for row in exported(results)] == close(
        [each["value"][2] for each in predictions]
    )
    with pytest.raises(Refusal, match="horizon, which is 3"):
        head.residuals(None, 4, 10)


def decoded(text):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text))))


def test_masks(evaluated):
    images, masks = zip(*shapes(12, 16), strict=True)
    truth = Column.packed(
        "mask", "mask", map(image_file, masks), labels=("0", "100", "200"), usual_shape=(16, 16)
    )
    dataset = table(image=image_column("image", map(image_file, images), (3, 16, 16)), mask=truth)
    results, predictions = evaluated(BY_PIXEL, dataset, {"target": "mask"})
    head, masks, chosen = (
        results.head(),
        np.array(masks),
        np.array([decoded(each["mask"]) for each in predictions]),
    )
    assert_confusion(head, masks.ravel().astype(str), chosen.ravel().astype(str))
    assert_class_scores(head, masks.ravel(), chosen.ravel())
    assert head.arrays["error"].tolist() == np.mean(masks != chosen, axis=(1, 2)).tolist()
    actual, predicted, _ = next(
        cell for cell in confusion_cells(head.confusion())[::-1] if cell[0] != cell[1]
    )
    pixels = np.sum((masks == 100 * actual) & (chosen == 100 * predicted), axis=(1, 2))
    listed = rows_of(head, actual=head.classes[actual], predicted=head.classes[predicted])
    assert pixels[listed].tolist() == sorted(pixels[pixels > 0], reverse=True)
    for kind, tinted in {"actual": masks > 0, "predicted": chosen > 0, "difference": masks != chosen}.items():
        assert ((np.ptp(np.asarray(head.image(5, kind, 64)), axis=2) > 0) == tinted[5]).all()


def test_reconstructed_images(evaluated):
    images = [image for image, _ in shapes(12, 8)]
    dataset = table(image=image_column("image", map(image_file, images), (3, 8, 8)))
    results, predictions = evaluated(BY_PIXEL, dataset, {"task": "reconstruction"})
    head = results.head()
    assert rows_of(head) == np.argsort(-column_of(predictions, "error")).tolist()
    assert (np.asarray(head.image(3, "actual", 64)) == images[3]).all()
    assert (np.asarray(head.image(3, "predicted", 64)) == decoded(predictions[3]["image"]["base64"])).all()


def test_reconstructed_rows(evaluated):
    dataset = table(a=A, sort=np.where(B > 0, "up", "down").tolist())
    results, predictions = evaluated(linear_model(), dataset, {"task": "reconstruction"})
    (row,) = results.head().listed(np.array([9]))
    assert row["reconstruction"] == close(predictions[9]["value"])
    assert float(exported(results)[9]["reconstructed a"]) == close(predictions[9]["value"]["a"])
    with pytest.raises(Refusal, match="no masks or reconstructed images"):
        results.head().image(0, "actual", 64)


def test_no_exported_cell_is_a_formula(evaluated):
    notes = [
        "=1+1",
        "+A1",
        "-2+3",
        "@SUM(A1)",
        "\t=1",
        "\r=1",
        "  =1",
        "\uff1d1",
        "a;=1",
        "a\n=1",
        '"=1',
        "-4.5",
        "a, b",
    ]
    labels = (["=yes()", "-no"] * 7)[: len(notes)]
    columns = {
        "=note": texts("=note", notes),
        "@size": -np.arange(1, 14) / 4,
        "-y": labels,
        "correct": A[:13],
    }
    results, _ = evaluated(linear_model(), table(**columns), {"target": "-y", "exclude": ["=note"]})
    text = b"".join(write_csv(results)).decode()
    for separator in ",;\t":
        for line in csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""), delimiter=separator):
            starts = [cell for cell in line if cell.lstrip().startswith(("=", "+", "-", "@", "\uff1d"))]
            assert all(cell[0] == "-" and float(cell) < 0 for cell in starts), line
    rows = exported(results)
    assert [*rows[0]][:6] == ["row", "'=note", "'@size", "'-y", "correct", "predicted -y"]
    assert "correct 2" in rows[0]
    assert [row["'=note"].replace("'", "") for row in rows] == notes
    assert [row["'=note"] for row in rows[-2:]] == ["-4.5", "a, b"]
    assert [row["'@size"] for row in rows[:4]] == ["-0.25", "-0.5", "-0.75", "-1"]


def test_arrays_are_drawn_as_images(evaluated):
    levels = RANDOM.normal(size=(20, 1, 9, 9)).astype(np.float32)
    results, _ = evaluated(BY_PIXEL, table(x=levels, y=(levels[:, 0] > 0).astype(int)), {"target": "y"})
    head = results.head()
    assert ((np.ptp(np.asarray(head.image(2, "actual", 64)), axis=2) > 0) == (levels[2, 0] > 0)).all()
    assert head.listed(np.array([2]))[0]["cells"]["x"] == levels[2].ravel()[:64].tolist()
    assert [*exported(results)[0]] == ["row", "share of wrong pixels"]


def test_a_reconstructed_array_is_drawn_and_a_short_one_is_exported(evaluated):
    levels = RANDOM.normal(size=(20, 1, 3, 3)).astype(np.float32)
    results, _ = evaluated(BY_PIXEL, table(x=levels), {"task": "reconstruction"})
    stretched = (levels[2, 0] - levels[2].min()) / np.ptp(levels[2]) * 255
    assert np.asarray(results.head().image(2, "actual", 64)) == pytest.approx(stretched, abs=0.51)
    row = exported(results)[2]
    assert [row[f"x {place}"] for place in range(9)] == [*map(str, levels[2].ravel())]


def test_outputs_that_overflow_are_refused(evaluated):
    with pytest.raises(Refusal, match="overflow"):
        evaluated(linear_model(), table(a=A * 1e30, y=B), {"target": "y", "normalize": False})


def test_a_csv_from_several_processes_has_its_rows_in_order(evaluated, monkeypatch):
    dataset = table(**{f"x{index}": A for index in range(1000)}, y=B)  # So many make several blocks.
    results, _ = evaluated(linear_model(), dataset, {"target": "y", "inputs": {"x": ["x0"]}})
    monkeypatch.setattr(csv_export, "_ROWS_PER_PROCESS", 1)
    monkeypatch.setattr(csv_export, "core_count", lambda: 2)
    blocks = list(write_csv(results))
    assert len(blocks) == 3
    assert list(csv_export.export(evaluated.files, ROWS, None, None)) == blocks
