from dataclasses import replace

import numpy as np
import pytest

from app.errors import Refusal
from app.learning.labelled_data import LabelledData
from app.learning.raw import InputReader
from engine.train.examples import IGNORE_VALUE
from tests.support.learning import as_stored, fitted, table, unpadded

DAYS = np.datetime64("2024-01-01") + np.arange(30)
FORECAST = {"window": 3, "horizon": 2, "normalize": False, "inputs": {"in": ["y"]}}


def windows(result, samples):
    examples = result.preprocessing.examples(samples)
    return examples.inputs["in"][np.arange(len(samples))][..., 0].tolist(), examples.targets["out"].tolist()


def shops():
    """`y` counts the days, from 0 in one shop and from 100 in the other. The rows are in no order."""
    order = np.random.default_rng(0).permutation(60)
    return table(
        day=np.tile(DAYS, 2)[order], shop=np.repeat([*"ab"], 30)[order].tolist(), y=np.r_[:30, 100:130][order]
    )


def test_no_window_crosses_a_series_and_the_latest_period_is_held_out():
    result = fitted(shops(), series="shop", validation=0.2, **FORECAST)
    for samples, last_days in ((result.training, range(21)), (result.validation, range(22, 28))):
        ends = [start + day for start in (0, 100) for day in last_days]
        padded = [[n - back if n % 100 >= back else 0 for back in (2, 1, 0)] for n in ends]
        assert windows(result, samples) == (padded, [[n + 1, n + 2] for n in ends])


def test_scaling_is_fitted_before_the_held_out_period():
    y = np.r_[np.tile([1, 3], 10), np.full(10, 1e6)]
    result = fitted(table(y=y), window=2, validation=0.36)
    (feature,) = result.preprocessing.features()
    assert feature.scaling.mean == pytest.approx((2,), abs=0.1)
    assert result.preprocessing.targets["out"].mean == pytest.approx((2,), abs=0.1)


def test_a_test_file_is_never_trained_on_but_may_look_back():
    result = fitted(table({"train": 20, "validation": 5, "test": 5}, day=DAYS, y=np.arange(30)), **FORECAST)
    assert windows(result, result.training)[1][-1] == [18, 19]
    assert windows(result, result.validation)[1] == [[n, n + 1] for n in range(20, 24)]


def test_missing_values_are_not_forecast_and_the_baseline_is_the_last_value_known():
    y = np.where(np.arange(30) == 10, np.nan, np.arange(30))
    result = fitted(table(day=DAYS, y=y), validation=0, season=1, **FORECAST)
    target, samples = result.preprocessing.targets["out"], result.training
    assert samples.rows.tolist() == [*range(10), *range(11, 28)]
    assert np.argwhere(target.encode(samples) == IGNORE_VALUE).tolist() == [[8, 1], [9, 0]]
    earlier = LabelledData(
        samples.dataset,
        [target],
        replace(result.preprocessing.timeline, masks_blanks=False, fills_gaps=False),
    ).of(None)
    assert earlier.rows.tolist() == [*range(8), *range(10, 28)]
    assert target.naive(earlier)[:, 0].tolist() == [*range(8), 9, *range(11, 28)]
    assert result.warnings == ["Rows with no `y` are neither learnt from nor scored: 1 of 30."]


@pytest.mark.parametrize(
    ("y", "anchor"), [(np.arange(30) * 3.0, "last value"), (np.arange(30) % 2 * 3.0, "last season")]
)
def test_a_forecast_is_in_the_target_s_units_however_it_is_scaled(y, anchor):
    result = fitted(table(day=DAYS, y=y), window=3, horizon=3, season=2)
    target, samples = as_stored(result.preprocessing).targets["out"], result.validation
    assert target.statistics.scaler.anchor == anchor
    truth = y[samples.rows[:, None] + [1, 2, 3]]
    values = [each["value"] for each in target.decode(target.encode(samples), samples)]
    np.testing.assert_allclose(values, truth, atol=1e-4)
    naive = target.score(target.summarize(target.naive(samples), None, samples))
    assert naive["rmse"] == pytest.approx(
        np.mean((truth - y[samples.rows[:, None] + [-1, 0, -1]]) ** 2) ** 0.5
    )


def predicted(preprocessing, rows):
    samples = preprocessing.to_predict(InputReader(preprocessing).rows(rows))
    return preprocessing.decode({"out": preprocessing.targets["out"].naive(samples)}, samples)


def test_an_earlier_checkpoint_takes_history_in_any_order_and_neither_pads_it_nor_gives_a_band():
    preprocessing = unpadded(fitted(shops(), series=["shop"], **FORECAST).preprocessing)
    rows = [{"shop": shop, "day": f"2025-02-{day}", "y": day} for shop in "ba" for day in (27, 24, 26, 25)]
    assert predicted(preprocessing, rows[:4] + rows[5:]) == [
        {"value": [27, 27], "series": {"shop": "b"}, "times": ["2025-02-28", "2025-03-01"]},
        {"value": [26, 26], "series": {"shop": "a"}, "times": ["2025-02-27", "2025-02-28"]},
    ]
    with pytest.raises(Refusal, match="needs 3 rows of history, but it has 2 of the series `a`"):
        predicted(preprocessing, rows[3:6])


def test_monthly_rows_are_forecast_by_the_calendar():
    ends = (np.datetime64("2020-02") + np.arange(24)).astype("datetime64[D]") - 1
    preprocessing = fitted(table(day=ends, y=np.arange(24) / 2), **FORECAST).preprocessing
    rows = [{"day": day, "y": 1} for day in ("2023-11-30", "2023-12-31", "2024-01-31")]
    assert predicted(preprocessing, rows)[0]["times"] == ["2024-02-29", "2024-03-31"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({}, r"Several rows of one series have `day` 2024-01-01.*data\.series"),
        ({"series": "shop", "window": 31}, r"No series has 31 rows of history.*Lower `data\.window`"),
        ({"series": "shop", "time": "shop"}, "A time is a date or a number"),
        ({"task": "regression"}, "`window`, `horizon` is for forecasting"),
    ],
)
def test_what_cannot_be_forecast_is_refused_with_the_way_out(data, cause):
    with pytest.raises(Refusal, match=cause):
        fitted(shops(), **FORECAST | data)


def test_skipped_times_are_pointed_out():
    result = fitted(table(day=np.delete(DAYS, [5, 6, 20]), y=np.arange(27) / 2), **FORECAST)
    assert "`day` skips ahead in 2 places" in result.warnings[0]
