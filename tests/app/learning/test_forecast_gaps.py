"""Times that a series skips count as missing values, in training and scoring too."""

import numpy as np
import pytest

from app.learning.fitting import fit
from app.learning.spec import JobData
from engine.document.signature import ModelSignature
from tests.support.learning import as_stored, fitted, table

STEPS = np.arange(600)
DAYS, HOURS = np.datetime64("2022-01-03") + STEPS, np.datetime64("2022-01-03T00") + STEPS
MONTHS = (np.datetime64("1980-01") + STEPS).astype("datetime64[D]")
RANDOM = np.random.default_rng(0)
NOISE, IS_KEPT = RANDOM.normal(size=600), RANDOM.random(600) > 0.08
IS_KEPT[[0, -1]] = True


def forecaster(dataset, **data):
    signature = ModelSignature({"series": None, "future": None}, ("out",))
    return fit(dataset, JobData(dataset_id=1, target="y", horizon=6, **data), signature, 0, None)


def arrays(result):
    preprocessing = as_stored(result.preprocessing)
    for samples in (result.training, result.validation):
        examples, target = preprocessing.examples(samples), preprocessing.targets["out"]
        yield from (each[np.arange(len(samples))] for each in examples.inputs.values())
        yield examples.targets["out"]
        yield target.summarize(target.naive(samples), examples.targets["out"], samples)


@pytest.mark.parametrize("fitting", [forecaster, fitted])
@pytest.mark.parametrize(
    ("times", "season"),
    [(DAYS, 7), (np.busday_offset(DAYS[0], STEPS), 5), (HOURS, 24), (MONTHS, 12), (STEPS * 10, 12)],
)
def test_a_file_that_skips_times_trains_and_scores_as_one_with_blank_rows(fitting, times, season):
    y = 50 + 10 * np.sin(2 * np.pi * STEPS / season) + NOISE
    data = {"time": "when"} | ({"horizon": 6} if fitting is fitted else {})
    blank = fitting(table(when=times, y=np.where(IS_KEPT, y, np.nan)), **data)
    skipping = fitting(table(when=times[IS_KEPT], y=y[IS_KEPT]), **data)
    assert skipping.preprocessing.timeline.season == season
    assert len(skipping.training) + len(skipping.validation) > 0.8 * IS_KEPT.sum()
    for ours, theirs in zip(arrays(skipping), arrays(blank), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_each_series_skips_by_its_own_calendar():
    weekdays, days = np.delete(np.busday_offset(DAYS[0], STEPS[:200]), 50), np.delete(DAYS[:200], [70, 71])
    dataset = table(day=np.r_[weekdays, days], id=[*"a" * 199, *"b" * 198], y=NOISE[:397])
    assert np.flatnonzero(forecaster(dataset, series="id").training.steps.rows < 0).tolist() == [50, 270, 271]


def test_a_gap_of_years_takes_few_steps_and_no_window_sees_over_it():
    hours = np.r_[HOURS[:300], HOURS[300:] + 24 * 365 * 30]
    result = forecaster(table(when=hours, y=NOISE + 1000 * (STEPS >= 300)), window=48)
    samples = result.training
    assert len(samples.steps.rows) == 600 + 48 + 6
    assert samples[samples.rows == 300].around(range(-47, 1)).tolist() == [[-1] * 47 + [300]]


def test_a_series_that_is_mostly_gaps_keeps_its_own_pace():
    dataset = table(t=np.r_[STEPS[:500], STEPS[:100] * 50], id=[*"a" * 500, *"b" * 100], y=NOISE)
    assert len(forecaster(dataset, time="t", series="id").training.steps.rows) == 600


def test_irregular_events_count_rows():
    result = forecaster(table(t=np.random.default_rng(1).exponential(size=600).cumsum(), y=NOISE), time="t")
    assert len(result.training.steps.rows) == 600
    assert "A window and a horizon count rows" in result.warnings[0]


def test_a_target_that_is_seldom_measured_is_forecast_from_blank_rows():
    dataset = table(day=DAYS, x=NOISE, y=np.where(STEPS % 3, np.nan, NOISE))
    assert len(fitted(dataset, horizon=1).training) > 150


@pytest.mark.parametrize("width", [1, 2])
def test_an_input_with_a_fixed_shape_takes_a_file_with_gaps(width):
    result = fitted(table(t=STEPS[IS_KEPT], y=NOISE[IS_KEPT]), shape=(14, width), time="t", horizon=2)
    assert result.preprocessing.inputs["in"].shape == (14, width)


def test_each_row_of_a_file_with_gaps_is_forecast_for_the_days_that_follow_it():
    dataset = table(day=DAYS[IS_KEPT], y=NOISE[IS_KEPT])
    preprocessing = forecaster(dataset).preprocessing
    samples = preprocessing.to_predict(dataset, every_window=True)
    found = preprocessing.decode({"out": np.zeros((len(samples), 6))}, samples)
    expected = DAYS[IS_KEPT][samples.rows, np.newaxis] + np.arange(1, 7)
    assert [each["times"] for each in found] == expected.astype(str).tolist()
