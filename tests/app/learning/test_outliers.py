"""Outliers ruin no model, and honest data is left as it is."""

from dataclasses import replace

import numpy as np
import pytest

from app.learning.samples import Samples
from app.learning.scaling import unscaled
from tests.support.learning import TEMPLATES, as_stored, encoded, everything, fitted, table, trained, unpadded

ROWS = 1000
RANDOM = np.random.default_rng(0)
A, B, NOISE = RANDOM.normal(size=(3, ROWS))
X, Y = 50 + 10 * A, 100 + 20 * A + 5 * B + NOISE
SPLITS = {"train": 800, "validation": 200}
DAYS = np.arange(ROWS, dtype=float)
HONEST = {
    "long tail": np.exp(2.5 * A),
    "power law": RANDOM.pareto(1, ROWS),
    "mostly zero": np.where(B > 1.5, np.exp(5 + A), 0),
    "rare flag": (DAYS % 400 == 7) * 1.0,
    "zero or large": np.where(B > -1.5, 1000 + A, 0),
    "two populations": np.where(B > 1, 10_000 + 500 * A, X),
}


def spoilt(values, rows, value):
    values = values.copy()
    values[rows] = value
    return values


def target_of(dataset, **data):
    return as_stored(fitted(dataset, **data).preprocessing).targets["out"]


def predictions(target, outputs, samples):
    return [each["value"] for each in target.decode(np.array(outputs, np.float32), samples)]


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (spoilt(X, [5, 900], 99999), Y),
        (spoilt(X, slice(0, None, 50), -9999), Y),
        (X, spoilt(Y, slice(0, 800, 50), -9999)),
    ],
    ids=["one cell", "inputs", "targets"],
)
def test_a_model_learns_in_spite_of_outliers(tmp_path, x, y):
    dataset, schedule = table(SPLITS, x=x, b=B, y=y), {"type": "OneCycleLR"}
    result = trained(tmp_path, TEMPLATES["table-mlp"], dataset, {"target": "y"}, epochs=12, schedule=schedule)
    assert result.metrics["val_r2"] > 0.95


@pytest.mark.parametrize("value", [99999, -9999, 123456.7, -3e38])
@pytest.mark.parametrize("rows", [[0], slice(0, None, 50)])
def test_outliers_leave_the_scale_of_the_other_rows_alone(rows, value):
    x = spoilt(X, rows, value)
    dataset, clean = table(x=x, vector=np.c_[B, x], y=x), x != value
    inputs, target = (
        as_stored(fitted(each, validation=0).preprocessing).examples(everything(each))
        for each in (dataset, table(b=B, y=x))  # An input that had the same far values would predict them.
    )
    values = np.c_[inputs.inputs["in"][:, [0, 2]], target.targets["out"]]
    standard = (X[clean] - X[clean].mean()) / X[clean].std()
    np.testing.assert_allclose(values[clean].T, [standard] * 3, atol=1e-5)
    assert np.abs(values).max() < 15
    # A network can learn what a recurring one means. A lone one, or a target, says nothing.
    assert (values[0] != 0).tolist() == [rows != [0], rows != [0], False]


@pytest.mark.parametrize("name", HONEST)
def test_honest_columns_are_only_standardised(name):
    x = HONEST[name]
    dataset = table(x=x, y=x)
    preprocessing = fitted(dataset, validation=0, task="regression").preprocessing
    examples = preprocessing.examples(everything(dataset))
    for values in (examples.inputs["in"], examples.targets["out"]):
        np.testing.assert_allclose(values[:, 0], (x - x.mean()) / x.std(), atol=1e-5)
    assert preprocessing.warnings(everything(dataset)) == []


@pytest.mark.parametrize(
    "y", [np.where(B > 2, 999, 9 + DAYS % 3 * 10), np.where(B > 2, 100 + 20 * A, NOISE / 100)]
)
def test_rare_large_targets_that_may_be_real_are_learnt(y):
    dataset = table(x=X, y=y)
    target = target_of(dataset, validation=0, task="regression")
    np.testing.assert_allclose(target.encode(everything(dataset))[:, 0], (y - y.mean()) / y.std(), atol=1e-5)


def test_a_given_scaling_or_none_is_applied_exactly():
    x = spoilt(X, [5], 99999)
    dataset, given = table(x=x, y=x), {"in": {"mean": 1, "std": 2}}
    np.testing.assert_allclose(encoded(dataset, preprocess=given)[:, 0], (x - 1) / 2, rtol=1e-6)
    assert encoded(dataset, normalize=False)[5, 0] == 99999
    assert target_of(dataset, normalize=False).encode(everything(dataset))[5, 0] == 99999


def test_a_held_out_outlier_counts_in_the_metrics_but_cannot_rule_the_loss():
    dataset = table(SPLITS, x=X, y=spoilt(Y, [900], 99999))
    target, samples = target_of(dataset), Samples(dataset, np.arange(800, ROWS))
    assert (target.monitor(samples), target.monitor(samples[:100])) == ("val_mae", "val_rmse")
    for_loss = target.encode(samples)
    assert np.abs(for_loss).max() < 4
    scores = target.score(target.summarize(for_loss, for_loss, samples))
    assert scores["mae"] == pytest.approx((99999 - Y[:800].mean()) / 200, rel=1e-4)


def test_an_autoencoder_scores_an_outlier_by_its_real_distance():
    dataset = table(x=spoilt(X, [0, 1], [5000, 99999]), b=B)
    target, samples = (
        target_of(dataset, target=None, task="reconstruction", validation=0),
        everything(dataset),
    )
    assert (target.has_outliers(samples), target.has_outliers(samples[2:])) == (True, False)
    errors = [each["error"] for each in target.decode(target.encode(samples), samples)]
    distances = (np.array([5000, 99999]) - X[2:].mean()) / X[2:].std()
    np.testing.assert_allclose(errors, np.r_[distances / 2**0.5, np.zeros(ROWS - 2)], rtol=1e-5)


def test_a_forecast_passes_over_outliers_and_follows_a_trend_past_its_fences():
    trend, forecast = 100 + 2 * DAYS + NOISE / 10, {"window": 8, "horizon": 2, "validation": 0}
    dataset = table(y=spoilt(trend, [50, *range(200, 206), 300], -9999))
    result = fitted(dataset, **forecast)
    target = as_stored(result.preprocessing).targets["out"]
    assert (target.statistics.scaler.anchor, target.has_outliers(result.training)) == ("last value", True)
    learnt = np.array(predictions(target, target.encode(result.training), result.training))
    assert trend.min() < learnt.min() < learnt.max() < trend.max() + 1
    far = 1e6 + 2 * DAYS[:8]
    for history, last in [
        (far, far[-1]),
        (spoilt(far, [7], 5e9), far[-2]),
        (spoilt(trend[:8], [7], 54321), trend[6]),
        (spoilt(trend[:8], slice(2, None), 999999), trend[1]),
    ]:
        samples = result.preprocessing.to_predict(table(y=history))
        assert predictions(target, [[0, 0]], samples) == [[last, last]]


@pytest.mark.parametrize(
    ("latest", "expected"), [([300] * 3, 300), ([300] * 20, 300), ([300], 100), ([-9999] * 9, 100)]
)
def test_a_forecast_of_a_steady_series_follows_a_level_that_lasts(latest, expected):
    steady = 100 + np.random.default_rng(0).normal(size=300)
    preprocessing = as_stored(fitted(table(y=steady), window=28).preprocessing)
    for each in (preprocessing, unpadded(preprocessing)):
        (made,) = each.decode({"out": np.zeros((1, 1))}, each.to_predict(table(y=np.r_[steady, latest])))
        assert made["value"] == pytest.approx(expected, abs=1)


def test_further_training_keeps_the_scaling_and_widens_the_limits():
    earlier = fitted(table(x=X, y=Y)).preprocessing
    (old,), later = earlier.features(), table(x=spoilt(X + 1000, [0], -9999), y=Y)
    (mean,), (std,) = old.scaling.mean, old.scaling.std
    np.testing.assert_allclose(
        encoded(later, earlier=earlier, validation=0)[:, 0], np.r_[0, (X[1:] + 1000 - mean) / std], rtol=1e-6
    )


SHARES = RANDOM.beta(2, 2, ROWS)
AMOUNTS = np.exp(1.5 * A)


@pytest.mark.parametrize(
    ("y", "lowest", "highest"),
    [
        (AMOUNTS, AMOUNTS.min(), None),
        (spoilt(AMOUNTS, [3], -999), AMOUNTS.min(), None),
        (-AMOUNTS, None, -AMOUNTS.min()),
        (RANDOM.poisson(3, ROWS), 0, None),
        (SHARES, 0, 1),
        (100 * RANDOM.beta(2, 1, ROWS), 0, 100),
        (RANDOM.integers(1, 6, ROWS), 0, 5),
        (Y.clip(max=120) + 500, None, 620),
        (np.tanh(A), -1, 1),
        (1000 + X, None, None),
        (A, None, None),
    ],
)
def test_predictions_stay_in_the_range_that_the_target_can_have(y, lowest, highest):
    dataset = table(x=X, y=y)
    target, samples = target_of(dataset, validation=0, task="regression"), everything(dataset)[:3]
    outputs = np.array([[-1e4], [0], [1e4]], np.float32)
    low, middle, high = unscaled(target.scaling, outputs)[:, 0]
    expected = [low if lowest is None else lowest, middle, high if highest is None else highest]
    assert predictions(target, outputs, samples) == expected
    assert target.summarize(outputs, None, samples)[:, 1, 0].tolist() == expected
    assert middle == pytest.approx(y[y != -999].mean())


@pytest.mark.parametrize(("y", "is_capped"), [(SHARES, True), (DAYS / 1001, False), (DAYS / 10, False)])
def test_a_forecast_is_never_negative_and_a_growing_one_has_no_cap(y, is_capped):
    result = fitted(table(y=y), window=4, validation=0)
    low, high = predictions(result.preprocessing.targets["out"], [[-1e6], [1e6]], result.training[:2])
    assert low == 0
    assert high == 1 if is_capped else high > 100


def test_a_download_has_the_digits_of_the_reply_and_the_baseline_can_be_the_median():
    stamps = 1.7e9 + AMOUNTS
    dataset = table(x=X, y=stamps)
    target, samples = target_of(dataset, validation=0), everything(dataset)
    cells = target.tabulate(target.encode(samples), samples)
    assert cells["predicted y"] == pytest.approx(stamps.tolist(), abs=1e-4)
    for median, constant in ((False, stamps.mean()), (True, np.median(stamps))):
        naive = target.naive(samples[:1], median=median)
        assert predictions(target, naive, samples[:1]) == pytest.approx([constant], abs=1e-4)


def test_warnings_cover_the_samples_alone_and_say_what_the_network_sees():
    x = spoilt(DAYS % 101, [5], 99999)
    preprocessing = as_stored(fitted(table(x=x, c=[*"ab"] * 500, y=Y), validation=0).preprocessing)
    new = everything(table(x=[99999, 150, 250, 5000, 50], c=[*"ababz"]))
    outside = "far outside training's range of 0 to 100."
    assert [preprocessing.warnings(new[rows]) for rows in ([0, 1], [2], [3], [4])] == [
        [],
        [f"`x` has `250`, {outside} Predictions that far out are unreliable."],
        [f"`x` has `5000`, {outside} The network takes that as missing."],
        ["Training never saw `z` in `c`, so that counts as missing."],
    ]
    old = replace(next(preprocessing.features()), limits=None, is_bounded=False)
    assert (
        "`5000`, over 10 standard deviations"
        in old.novelty(new.dataset[old.column], new.rows[[3]], is_forecast=False)[0]
    )


def test_warnings_of_a_forecast_cover_its_windows():
    preprocessing = fitted(table(y=Y), window=3).preprocessing
    samples = preprocessing.to_predict(table(y=[7000, 100, 100, 8000, 100]))
    (warning,) = preprocessing.warnings(samples)
    assert warning.startswith("`y` has `8000`, far")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("shape", [(4,), (2, 2)])
def test_an_array_is_encoded_alike_among_ordinary_rows_and_beside_a_far_one(dtype, shape):
    values = np.stack([X, Y, spoilt(X, slice(20), 5000), -X], axis=1).reshape(-1, *shape).astype(dtype)
    preprocessing = fitted(table(x=values, y=Y)).preprocessing
    new = table(x=values[-1] + np.multiply.outer([0, 30, -300, 3000, 1e6], np.ones(shape)).astype(dtype))
    rows = [everything(new)[[row]] for row in range(len(new))]
    together, *alone = (preprocessing.encode(each)["in"] for each in (everything(new), *rows))
    np.testing.assert_array_equal(np.concatenate(alone), together)
    assert np.abs(together).max() < 100  # The last row lies thousands of deviations out.
    assert not preprocessing.warnings(rows[0])
    assert "far outside" in preprocessing.warnings(rows[-1])[0]
