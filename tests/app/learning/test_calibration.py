"""Calibrated probabilities and prediction intervals, against scikit-learn, SciPy and fresh rows."""

import numpy as np
import pytest
from scipy import optimize, special
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from app.learning.calibration import calibrate_classes, calibrate_odds
from app.learning.prediction_interval import PredictionInterval, fit_intervals
from app.learning.tasks.base import ExplainedOutput
from tests.support.learning import as_stored, everything, fitted, table

random = np.random.default_rng


def drawn(logits, seed=1):
    return (logits + random(seed).gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize(("scale", "shift"), [(0.1, -1), (0.5, -4), (3, 0.5)])
def test_two_classes_get_platts_scale_and_shift(scale, shift):
    true = random(0).normal(shift, 2, 30_000)
    odds, is_yes = ((true - shift) / scale).astype(np.float32), true > random(1).logistic(size=len(true))
    theirs = LogisticRegression(C=1e6).fit(odds[:, None], is_yes)
    ours = calibrate_odds(odds, is_yes)
    assert (ours.scale, ours.shift) == pytest.approx(
        (theirs.coef_.item(), theirs.intercept_.item()), rel=0.02
    )


@pytest.mark.parametrize("scale", [0.03, 0.5, 4])
def test_many_classes_get_the_temperature_with_the_least_log_loss(scale):
    true = random(0).normal(0, 2, (5000, 7))
    logits, truth = (true / scale).astype(np.float32), drawn(true)
    best = optimize.minimize_scalar(
        lambda each: -special.log_softmax(logits * each, axis=1)[np.arange(5000), truth].mean(), bounds=(0, 9)
    )
    ours = calibrate_classes(logits, truth)
    assert (ours.scale, ours.shift) == pytest.approx((best.x, 0), rel=0.02)


def test_few_rows_hardly_harm_a_calibrated_network_and_help_an_overconfident_one():
    true = random(0).normal(-1, 2, 8000)
    is_yes = true > random(1).logistic(size=len(true))

    def fresh_loss(odds, rows):
        found = calibrate_odds(odds[rows], is_yes[rows])
        odds = odds * found.scale + found.shift if found else odds
        return np.logaddexp(0, np.where(is_yes, -odds, odds)).mean()

    least, parts = fresh_loss(true, slice(0)), np.arange(3000).reshape(-1, 30)
    assert np.mean([fresh_loss(true, rows) for rows in parts]) < 1.02 * least
    assert (
        np.mean([fresh_loss(5 * true, rows) for rows in parts])
        < 1.2 * least
        < fresh_loss(5 * true, slice(0)) / 1.5
    )


def test_rows_that_are_all_right_do_not_ask_for_certainty():
    is_yes = np.arange(30) % 2 == 0
    signs = np.where(is_yes, 1.0, -1.0)
    assert calibrate_odds(9 * signs, is_yes) is None
    assert special.expit(1) < special.expit(calibrate_odds(signs, is_yes).scale) < 30 / 31
    assert calibrate_odds(signs, np.ones(30, bool)) is None
    assert calibrate_classes(np.eye(3)[np.arange(19) % 3], np.arange(19) % 3) is None


def test_a_network_that_is_all_wrong_keeps_its_order():
    is_yes = np.arange(400) % 2 == 0
    assert 0 < calibrate_odds(np.where(is_yes, -3.0, 3.0), is_yes).scale < 0.05


@pytest.mark.parametrize("threshold", [None, 0.3, "balanced"])
@pytest.mark.parametrize("one_logit", [False, True])
def test_a_threshold_applies_to_the_calibrated_probability(threshold, one_logit):
    true = random(0).normal(-2, 2, 4000)
    is_ill = true > random(1).logistic(size=len(true))
    dataset = table(x=true, y=np.where(is_ill, "ill", "well").tolist())
    preprocessing, samples = fitted(dataset, threshold=threshold).preprocessing, everything(dataset)
    target = preprocessing.targets["out"].shaped((2 - one_logit,), None)
    target = target.trained_with({"pos_weight": [4.0], "weight": [4.0, 1.0], "label_smoothing": 0})
    outputs = np.stack([3 * true + 1, 0 * true], axis=1, dtype=np.float32)[:, : 2 - one_logit]
    calibrated = {"out": target.calibrated(outputs, target.encode(samples), samples)}
    target = as_stored(preprocessing.with_targets(calibrated)).targets["out"]

    predictions = target.decode(outputs, samples)
    shares = np.array([each["probabilities"]["ill"] for each in predictions])
    assert shares == pytest.approx(special.expit(true), abs=0.03)
    assert [each["label"] == "ill" for each in predictions] == (
        shares >= target.choice()["threshold"]
    ).tolist()
    scores = target.score(target.summarize(outputs, target.encode(samples), samples))
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(is_ill, shares))
    odds = target.explained(ExplainedOutput(samples[:1], {}, 0), outputs, {})
    assert odds == pytest.approx(special.logit(shares), abs=1e-4)


def test_labels_share_one_calibration():
    true = random(0).normal(-1, 2, (3000, 4))
    dataset = table(x=true[:, 0], y=(true > random(1).logistic(size=true.shape)).astype(np.float32))
    target, samples = fitted(dataset).preprocessing.targets["out"], everything(dataset)
    outputs = (4 * true - 2).astype(np.float32)
    predictions = target.calibrated(outputs, target.encode(samples), samples).decode(outputs, samples)
    shares = np.array([[*each["probabilities"].values()] for each in predictions])
    assert shares == pytest.approx(special.expit(true), abs=0.03)


@pytest.mark.parametrize("sign", [1, -1])
def test_an_interval_holds_as_many_dear_rows_as_cheap_ones(sign):
    estimates = sign * random(0).lognormal(0, 1, (24_000, 1))
    actual = estimates * random(1).lognormal(0, 0.3, estimates.shape)
    (interval,) = fit_intervals(actual[:4000], estimates[:4000])
    order = 4000 + np.argsort(estimates[4000:, 0])
    low, high = interval.around(estimates[order, 0])
    is_held = (low <= actual[order, 0]) & (actual[order, 0] <= high)
    assert is_held.reshape(5, -1).mean(axis=1) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("rows", [12, 60, 200])
def test_intervals_from_few_rows_hold_four_in_five_on_average(rows):
    estimates, errors = random(0).normal(size=(2, rows + 500, 200))
    intervals = fit_intervals((estimates + errors)[:rows], estimates[:rows])
    ends = np.array([each.around(own) for each, own in zip(intervals, estimates[rows:].T, strict=True)])
    actual = (estimates + errors)[rows:].T
    assert np.mean((ends[:, 0] <= actual) & (actual <= ends[:, 1])) == pytest.approx(0.8, abs=0.025)


def test_intervals_of_odd_rows():
    ones = np.ones((500, 1))
    assert fit_intervals(ones[:9], ones[:9]) == ()
    assert np.ravel(fit_intervals(ones, ones)[0].around(np.array([1.0]))).tolist() == [1, 1]
    low, high = fit_intervals(ones + 5, ones)[0].around(np.array([1.0]))
    assert (low.item(), high.item()) == (1, 6)
    with pytest.raises(ValueError, match="rising knots"):
        PredictionInterval((2.0, 1.0), (1.0, 1.0), 1, 1)
