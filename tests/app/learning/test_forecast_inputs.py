"""What a forecast finds in its data, and what its Inputs read."""

import numpy as np
import pytest

from app.errors import Refusal
from app.learning.fitting import fit
from app.learning.forecasts.band import MIN_REACH, fit_band
from app.learning.spec import JobData
from app.suggestions.suggesting import SuggestionRequest, suggestion_for
from engine.document.signature import ModelSignature
from tests.support.learning import as_stored, fitted, table

RANDOM = np.random.default_rng(0)
DAYS = np.datetime64("2022-01-03") + np.arange(1500)
HOURS = np.datetime64("2022-01-03T00") + np.arange(1500)
MONTHS = (np.datetime64("2015-01") + np.arange(40)).astype("datetime64[D]")
STEPS, NOISE = np.arange(1500), RANDOM.normal(size=1500)
PROMO, IS_OPEN = RANDOM.random(200) < 0.3, STEPS[:200] % 7 < 6
SALES = (100 + 50 * PROMO + 5 * NOISE[:200]) * IS_OPEN


def wave(period):
    return np.sin(2 * np.pi * STEPS / period)


def seasons(**columns):
    return fitted(table(**columns), horizon=2).preprocessing.timeline.seasons


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (HOURS, 24),
        (HOURS[HOURS.astype(int) % 24 < 9], 9),
        (np.delete(HOURS, STEPS[::97]), 24),
        (DAYS, 7),
        (DAYS[np.is_busday(DAYS)], 5),
        (DAYS[::7], 52),
        (DAYS[::7][:60], 1),
        (MONTHS, 12),
        (MONTHS[::3], 4),
        (np.arange("1980", "2020", dtype="datetime64[Y]"), 1),
    ],
)
def test_the_calendar_gives_the_season(times, expected):
    assert seasons(when=times, y=NOISE[: len(times)]) == (expected,)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (wave(17) + NOISE / 2, (17,)),
        (wave(12)[:48] + STEPS[:48] / 4 + NOISE[:48] / 5, (12,)),
        (wave(24) * (1 - 0.7 * (STEPS % 168 >= 120)) + NOISE / 10, (24, 168)),
        ((STEPS % 5 == 0) + NOISE / 5, (5,)),
        (NOISE, (1,)),
        (STEPS * 2.0, (1,)),
        *((np.random.default_rng(seed).normal(size=400).cumsum(), (1,)) for seed in range(5)),
    ],
)
def test_the_values_give_the_season_where_time_is_a_plain_number(y, expected):
    assert seasons(y=y) == expected


def with_future(dataset, earlier=None, **data):
    signature = ModelSignature({"series": None, "future": None}, ("out",))
    return fit(dataset, JobData(dataset_id=1, target="y", **{"horizon": 7} | data), signature, 0, earlier)


def inputs(preprocessing, dataset):
    samples = preprocessing.to_predict(dataset)
    return {name: each[np.arange(len(samples))] for name, each in preprocessing.encode(samples).items()}


def shop(seen=200, stop=200, **changed):
    y = np.where(STEPS[:200] < seen, SALES, np.nan)
    columns = {"day": DAYS, "promo": PROMO, "open": IS_OPEN, "visits": SALES / 3, "y": y} | changed
    return table(**{name: values[:stop] for name, values in columns.items()})


@pytest.fixture(scope="module")
def knowing():
    return as_stored(with_future(shop(), known=["promo", "open"]).preprocessing)


def test_a_window_is_scaled_by_itself_and_a_short_one_is_padded():
    preprocessing = as_stored(with_future(table(y=50 + wave(7) + NOISE / 9)).preprocessing)
    history = 3 + wave(7)[:100] + NOISE[:100] / 9
    small, large = (inputs(preprocessing, table(y=history * size))["series"] for size in (1e-3, 1e7))
    np.testing.assert_allclose(small, large, atol=1e-4)
    assert np.abs(small).mean() == pytest.approx(1, abs=0.1)
    short = inputs(preprocessing, table(y=history[:10]))["series"][0, :, 0]
    assert (short.shape, np.count_nonzero(short[:-10]), np.count_nonzero(short[-10:])) == ((98,), 0, 10)


@pytest.mark.parametrize("fitter", [with_future, fitted])
def test_a_window_reads_of_its_horizon_only_the_known_columns_and_as_a_prediction_does(fitter):
    result = fitter(shop(), known=["promo", "open"], horizon=7, validation=0)
    preprocessing, place = result.preprocessing, np.flatnonzero(result.training.rows == 149)
    trained_on = {name: each[place] for name, each in preprocessing.encode(result.training).items()}
    unmeasured = np.where(STEPS[:200] < 150, SALES / 3, np.nan)
    asked = inputs(preprocessing, shop(150, 157, visits=unmeasured))
    np.testing.assert_equal(asked, trained_on)
    other = inputs(preprocessing, shop(150, 157, promo=PROMO ^ (STEPS[:200] == 156)))
    assert any((other[name] != asked[name]).any() for name in asked)


def forecast(preprocessing, dataset, output=0.0):
    samples = preprocessing.to_predict(dataset)
    outputs = np.full((len(samples), *preprocessing.targets["out"].shape), output)
    return preprocessing.decode({"out": outputs}, samples), preprocessing.warnings(samples)


def test_a_closed_day_is_zero_and_says_nothing_of_the_level(knowing):
    (made,), warnings = forecast(knowing, shop(150, 157, open=IS_OPEN & (STEPS[:200] != 151)), 0.5)
    for key in ("value", "low", "high"):
        assert [each == 0 for each in made[key]] == [False, True, False, True, False, False, False]
    assert (100 < made["value"][0] < 160, warnings) == (True, [])


def test_a_missing_known_value_is_refused_and_missing_rows_are_warned_of(knowing):
    with pytest.raises(Refusal, match=r"`promo` is known ahead.*the row for `day` 2022-06-04\."):
        forecast(knowing, shop(150, 157, promo=np.where(STEPS[:200] == 152, np.nan, PROMO)))
    (made,), (warning,) = forecast(knowing, shop(150, 152))
    assert warning.startswith("No row gives `promo`, `open` for 5 of the 7 steps")
    assert [each == 0 for each in made["value"]] == (~IS_OPEN[150:157]).tolist()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"known": "y"}, "`y` is the target"),
        ({"known": "promo", "exclude": ["promo"]}, "is in `data.exclude`"),
        ({"inputs": {"series": "y", "future": "visits"}}, "`visits` is neither"),
    ],
)
def test_a_column_that_cannot_be_known_is_refused(data, cause):
    with pytest.raises(Refusal, match=cause):
        with_future(shop(), **data)


def test_only_a_series_that_was_ever_negative_is_forecast_below_zero():
    names = np.repeat(["warm", "cold"], 200).tolist()
    dataset = table(day=np.tile(DAYS[:200], 2), town=names, y=np.r_[20 + NOISE[:200], STEPS[:200] / 9 - 2])
    preprocessing = as_stored(with_future(dataset, series="town").preprocessing)
    history = table(
        day=np.tile(DAYS[:3], 3),
        town=[*["warm"] * 3, *["cold"] * 3, *["new"] * 3],
        y=[*[5, 6, 7] * 2, 1, -1, 1],
    )
    warm, cold, new = forecast(preprocessing, history, -1e4)[0]
    assert warm["value"] == warm["low"] == [0] * 7
    assert max(cold["value"] + new["value"]) < 0


@pytest.mark.parametrize(
    ("times", "season"),
    [(DAYS, 7), (DAYS[np.is_busday(DAYS)], 5), (HOURS, 24), (MONTHS, 12), (STEPS * 10, 12)],
)
def test_a_time_that_a_history_skips_counts_as_a_blank_row(times, season):
    y = (50 + 10 * wave(season) + NOISE / 9)[: len(times)]
    preprocessing = as_stored(with_future(table(when=times, y=y), time="when", horizon=2).preprocessing)
    is_kept = ~np.isin(len(y) - STEPS[: len(y)], (3, 4, 8))
    blank, none = forecast(preprocessing, table(when=times, y=np.where(is_kept, y, np.nan)))
    skipping, (warning,) = forecast(preprocessing, table(when=times[is_kept], y=y[is_kept]))
    assert (skipping, none) == (blank, [])
    assert warning.startswith("The history skips some times in `when`")


def test_quantiles_that_are_noise_get_an_even_band_and_good_ones_keep_theirs():
    spreads = np.where(STEPS % 2, 0.2, 2.0)
    assert fit_band(NOISE * spreads, 1.28 * spreads, 1.28 * spreads, 1500, 1)[0] == MIN_REACH
    least, stretch = fit_band(NOISE, *np.random.default_rng(1).normal(0, 0.2, (2, 1500)), 1500, 1)
    assert least * stretch == pytest.approx(1.28, abs=0.1)


def test_a_history_of_less_than_a_season_has_a_wider_band():
    weeks, y = DAYS[::7], 50 + NOISE[:215]
    preprocessing = with_future(table(week=weeks, y=y), horizon=1).preprocessing
    made = [forecast(preprocessing, table(week=weeks[:n], y=np.full(n, 50)))[0][0] for n in (30, 52)]
    short, whole = (each["high"] - each["low"] for each in made)
    assert short > 1.1 * whole


def test_series_that_count_their_own_steps_each_hold_out_their_latest():
    dataset = table(step=np.r_[1:101, 1:301], id=[*"a" * 100, *"b" * 300], y=NOISE[:400])
    result = with_future(dataset, time="step", series="id")
    held = result.validation.rows
    assert (held < 100).sum() == (held >= 100).sum() > 10
    assert result.training.rows[result.training.rows < 100].max() + 7 <= held.min()


def suggested(dataset, **asked):
    request = SuggestionRequest(dataset_id=1, target="y", task="forecasting", **asked)
    return suggestion_for(dataset, request).job["data"]


def test_a_suggestion_finds_or_takes_the_known_columns():
    assert suggested(shop())["known"] == ["promo", "open"]
    assert suggested(shop(), known=[])["known"] == []
    assert "known" not in suggested(table(day=DAYS[:200], open=100 + NOISE[:200], y=SALES))
    asking = shop(190, price=NOISE, visits=np.where(STEPS[:200] < 190, SALES / 3, np.nan))
    assert {"known": ["promo", "open", "price"], "horizon": 10}.items() <= suggested(asking).items()


def test_a_suggestion_names_the_columns_whose_past_alone_it_sees():
    request = SuggestionRequest(dataset_id=1, target="y", task="forecasting")
    reasons = suggestion_for(shop(price=NOISE), request).reasons
    assert any(each.startswith("It sees only the past of `visits`, `price`.") for each in reasons)


def test_a_suggestion_forecasts_a_week_of_weekdays():
    assert suggested(table(day=DAYS[np.is_busday(DAYS)][:200], y=NOISE[:200]))["horizon"] == 5


def test_a_suggestion_finds_series_that_a_plain_count_orders():
    dataset = table(series=[*"a" * 50, *"b" * 70], step=np.r_[1:51, 1:71], y=NOISE[:120])
    assert {"time": "step", "series": ["series"]}.items() <= suggested(dataset).items()
