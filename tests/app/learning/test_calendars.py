"""Which times a forecast is for."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from app.data.tables import TableOptions, read_tables
from app.data.uploads import Upload
from app.errors import Refusal
from app.learning.labelled_data import LabelledData
from tests.support.learning import as_stored, fitted, table, unpadded

DAYS = np.arange("2021-01-01", "2025-01-01", dtype="datetime64[D]")
MONTHS = np.arange("2019-01", "2025-01", dtype="datetime64[M]")
HOURS = np.arange("2024-01-01", "2024-03-01", dtype="datetime64[h]")
FIRSTS, LASTS = MONTHS.astype("datetime64[D]"), (MONTHS + 1).astype("datetime64[D]") - 1
HOUR, HOURS_DAY = HOURS.astype(int) % 24, HOURS.astype("datetime64[D]")
FIXED_HOLIDAYS = [f"{year}-12-23" for year in range(2021, 2025)]
CALENDARS = {
    "weekdays": DAYS[np.is_busday(DAYS)],
    "six days": DAYS[np.is_busday(DAYS, "1111110")],
    "Sunday to Thursday": DAYS[np.is_busday(DAYS, "1111001")],
    "holidays": DAYS[np.is_busday(DAYS, holidays=FIXED_HOLIDAYS)],
    "Mondays and Thursdays": DAYS[np.is_busday(DAYS, "1001000")],
    "fortnights": DAYS[::14],
    "summers": DAYS[np.isin(DAYS.astype("datetime64[M]").astype(int) % 12, [5, 6, 7])][:-85],
    "month ends": LASTS,
    "the 28th": (FIRSTS + 27)[:-5],
    "the 30th": np.minimum(FIRSTS + 29, LASTS)[:-5],
    "twice a month": np.sort(np.r_[FIRSTS + 14, LASTS]),
    "last working days": np.busday_offset(LASTS, 0, "backward"),
    "first Fridays": np.busday_offset(FIRSTS, 0, "forward", "0000100"),
    "quarters": FIRSTS[::3],
    "working quarter ends": np.busday_offset(LASTS[2::3], 0, "backward"),
    "years": np.arange("1990", "2025", dtype="datetime64[Y]"),
    "opening hours": HOURS[(HOUR >= 9) & (HOUR < 18) & np.is_busday(HOURS_DAY)][:-4],
    "short Saturdays": HOURS[(HOUR >= 9) & (np.where(np.is_busday(HOURS_DAY), 18, 12) > HOUR)][:-41],
    "meals": HOURS[np.isin(HOUR, [8, 12, 19])],
}


def model(dataset, **data):
    result = fitted(dataset, **{"window": 3, "horizon": 2, "validation": 0, "season": 1} | data)
    return as_stored(result.preprocessing), result.warnings


def forecast(preprocessing, dataset, *, every_window=False):
    """The last value stands in for a network."""
    samples = preprocessing.to_predict(dataset, every_window=every_window)
    return preprocessing.decode({"out": preprocessing.targets["out"].naive(samples)}, samples), samples


def counting(times):
    return table(day=times, y=np.arange(len(times)) / 2)


@pytest.fixture
def read(tmp_path):
    def read(header, rows):
        path = tmp_path / "rows.csv"
        path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
        return read_tables({None: Upload(path.name, path)}, TableOptions(), tmp_path)

    return read


@pytest.mark.parametrize("name", CALENDARS)
def test_a_series_goes_on_by_its_calendar(name):
    times = CALENDARS[name]
    preprocessing, warnings = model(counting(times[:-8]), horizon=8)
    (answer,), _ = forecast(preprocessing, counting(times[-11:-8]))
    assert np.array(answer["times"], "datetime64[s]").tolist() == times[-8:].astype("datetime64[s]").tolist()
    assert warnings == []


def test_rows_that_are_missing_at_random_make_no_calendar():
    for seed in range(10):
        kept = DAYS[:200][np.random.default_rng(seed).random(200) < 0.6]
        preprocessing, warnings = model(counting(kept), horizon=7)
        assert [each.rule for each in preprocessing.timeline.calendars] == [None]
        assert "skips ahead" in warnings[0]


def test_weekends_are_found_among_many_missing_rows():
    hours = HOURS[np.is_busday(HOURS_DAY) & (np.random.default_rng(0).random(len(HOURS)) < 0.9)]
    friday = np.arange("2024-03-01T21", "2024-03-02", dtype="datetime64[h]")
    (answer,), _ = forecast(model(counting(hours))[0], counting(friday))
    assert answer["times"] == ["2024-03-04T00:00:00", "2024-03-04T01:00:00"]


def test_each_series_keeps_its_own_calendar():
    days = DAYS[:99]  # To a Friday.
    open_days = days[np.is_busday(days)]
    shops = ["kiosk"] * len(days) + ["office"] * len(open_days)
    dataset = table(day=np.r_[days, open_days], shop=shops, y=np.arange(len(shops)) / 2)
    preprocessing, warnings = model(dataset, series="shop")
    times = [each["times"] for each in forecast(preprocessing, dataset)[0]]
    assert (times, warnings) == ([["2021-04-10", "2021-04-11"], ["2021-04-12", "2021-04-13"]], [])


def berlin_hours(start, count):
    first = datetime.fromisoformat(start).replace(tzinfo=UTC)
    return [(first + timedelta(hours=n)).astimezone(ZoneInfo("Europe/Berlin")) for n in range(count)]


def test_a_change_of_clocks_repeats_no_hour_and_the_forecast_follows_the_next(read):
    rows = [(time.isoformat(), n) for n, time in enumerate(berlin_hours("2024-10-25", 100))]
    dataset = read("time,y", rows[::-1])
    preprocessing, warnings = model(dataset)
    steps = preprocessing.timeline.steps(dataset)
    assert (dataset["y"].values[steps.rows].tolist(), warnings) == (list(range(100)), [])
    assert dataset["time"].texts(steps.rows[48:50]) == [time for time, _ in rows[48:50]]
    first, second = next(preprocessing.features()).encode(dataset["time"], steps.rows[48:50])
    assert first.tolist() == second.tolist()
    assert forecast(preprocessing, dataset)[0][0]["times"][0] == "2024-10-29T05:00:00+01:00"

    spring = read("time,y", [(time.isoformat(), 1) for time in berlin_hours("2025-03-29T21", 3)])
    spring = replace(
        spring, columns=[replace(spring["time"], spelling=dataset["time"].spelling), spring["y"]]
    )
    times = forecast(preprocessing, spring)[0][0]["times"]
    assert times == ["2025-03-30T01:00:00+01:00", "2025-03-30T03:00:00+02:00"]


def test_days_in_a_zone_stay_at_midnight(read):
    hours = berlin_hours("2024-03-01", 24 * 239)
    dataset = read("time,y", [(time.isoformat(), time.day) for time in hours if time.hour == 0])
    preprocessing, warnings = model(dataset)
    assert forecast(preprocessing, dataset)[0][0]["times"] == [
        "2024-10-27T00:00:00+02:00",
        "2024-10-28T00:00:00+01:00",
    ]
    assert warnings == []


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("start", ["2024-10-25", "2024-03-29"])
def test_local_times_with_no_zone_may_repeat_or_skip_the_hour_of_a_change(read, start, direction):
    times = [time + timedelta(minutes=part) for time in berlin_hours(start, 100) for part in (0, 30)]
    dataset = read("time,y", [(f"{time:%F %T}", n) for n, time in enumerate(times)][::direction])
    preprocessing, warnings = model(dataset)
    assert dataset["y"].values[preprocessing.timeline.steps(dataset).rows].tolist() == list(range(200))
    assert warnings == []


def test_an_hour_that_no_clock_repeats_is_refused():
    with pytest.raises(Refusal, match="Several rows of one series have `day` 2024-01-01T02:00"):
        model(counting(np.r_[HOURS[:50], HOURS[2]]))


@pytest.mark.parametrize(
    ("header", "written"),
    [
        ("Time", "{:%H:%M:%S}"),
        ("at", "{:%H.%M.%S}"),
        ("at", "{:%I %p}"),
        ("Hour", "{.hour}"),
        ("hr", "{:%H}"),
        ("time", "{.hour}00"),
    ],
)
def test_a_date_and_a_time_of_day_make_one_time(read, header, written):
    hours = HOURS[:479].tolist()
    dataset = read(f"Date,{header},y", [(t.date(), written.format(t), n) for n, t in enumerate(hours)][::-1])
    preprocessing, warnings = model(dataset)
    (answer,), _ = forecast(preprocessing, dataset)
    assert (answer["value"], answer["times"]) == ([478, 478], ["2024-01-20T23:00:00", "2024-01-21T00:00:00"])
    assert warnings == []


def test_hours_and_minutes_may_stand_apart_but_numbered_shops_are_no_hours():
    days, quarters = np.repeat(DAYS[:3], 96), np.tile(np.arange(96), 3)
    dataset = table(day=days, hour=quarters // 4, minute=quarters % 4 * 15, y=np.arange(288) / 2)
    assert forecast(model(dataset)[0], dataset)[0][0]["times"] == [
        "2021-01-04T00:00:00",
        "2021-01-04T00:15:00",
    ]
    with pytest.raises(Refusal, match=r"Name the columns that tell them apart in `data\.series`"):
        model(table(day=np.repeat(DAYS[:9], 24), shop=np.tile(np.arange(1, 25), 9), y=np.arange(216) / 2))


def test_rows_that_are_equal_in_every_cell_count_once():
    rows = np.r_[:20, 5, 5, 19]
    dataset = table(day=DAYS[rows], note=np.full(23, np.nan), y=rows / 2)
    preprocessing, warnings = model(dataset, exclude=["note"])
    assert preprocessing.timeline.steps(dataset).rows.tolist() == list(range(20))
    assert warnings == ["Rows that repeat another in every cell are left out: 3 of 23."]
    assert forecast(preprocessing, dataset)[0][0]["times"] == ["2021-01-21", "2021-01-22"]


def history(blank_days):
    days = np.r_[:120, blank_days].astype(int)
    return table(day=DAYS[days], y=np.where(days < 120, 100 + 2 * days, np.nan))


@pytest.mark.parametrize(
    ("blank_days", "answered"),
    [
        ([120], [120]),
        ([120, 121, 122], [120, 121, 122]),
        (range(120, 140), [120, 121, 122]),
        ([122], [120]),
        ([130], []),
    ],
)
def test_blank_rows_at_the_end_are_the_times_to_forecast(blank_days, answered):
    preprocessing, _ = model(history([]), window=12, horizon=3)
    dataset = history(blank_days)
    (answer,), samples = forecast(preprocessing, dataset)
    assert (answer["value"], answer["times"]) == ([338] * 3, ["2021-05-01", "2021-05-02", "2021-05-03"])
    left = len(blank_days) - len(answered)
    said = [each for each in preprocessing.warnings(samples) if "horizon" in each]
    assert [f"get no forecast: {left}." in each for each in said] == ([True] if left else [])

    samples = preprocessing.to_predict(dataset, every_window=True)
    outputs = {"out": preprocessing.targets["out"].naive(samples)}
    cells = list(preprocessing.asked_cells(outputs, samples))
    assert cells[: len(answered)] == [("predicted y", row, 338) for row in answered]
    assert [each[:2] for each in cells[len(answered) :]] == [
        (f"{end} y", row) for end in ("low", "high") for row in answered
    ]
    assert (samples.rows[-1], preprocessing.tabulate(outputs, samples)["day +2"][-1]) == (119, "2021-05-02")


def test_blank_rows_may_skip_a_holiday_where_training_did():
    days = np.delete(DAYS[:100], [17, 60, 97])
    preprocessing, _ = model(counting(days[:-3]))
    dataset = table(day=days[:-1], y=np.r_[:94, np.nan, np.nan])
    assert forecast(preprocessing, dataset)[0][0]["times"] == ["2021-04-07", "2021-04-09"]


def test_a_timeline_of_the_first_release_reads_blank_rows_as_before():
    preprocessing, _ = model(history([]))
    old = unpadded(preprocessing)
    old = replace(old, timeline=replace(old.timeline, targets=(), calendars=()))
    assert forecast(old, history([120]))[0][0]["times"] == ["2021-05-02", "2021-05-03"]


def test_every_series_that_is_left_out_is_named():
    sizes = {"long": 20, "new": 4, "newer": 2, "blank": 6}
    shops = [name for name, size in sizes.items() for _ in range(size)]
    days = np.concatenate([DAYS[:size] for size in sizes.values()])
    dataset = table(day=days, shop=shops, y=np.r_[:26, [np.nan] * 6])
    preprocessing, warnings = model(dataset, series="shop")
    assert warnings[-1].endswith("are left out: `newer`, `blank`.")
    pool = LabelledData(dataset, preprocessing.targets.values(), preprocessing.timeline)
    assert not [each for each in preprocessing.warnings(pool.of(None)) if "Series" in each]

    answers, samples = forecast(preprocessing, dataset)
    assert [each["series"]["shop"] for each in answers] == ["long", "new", "newer"]
    assert preprocessing.warnings(samples)[:2] == [
        "Series with no rows of history get no forecast: `blank`.",
        "A history of fewer than 3 rows is padded, so its forecast is less sure: `newer`.",
    ]


def in_parts(times):
    """By name, columns that spell the times in numbers."""
    days = times.astype("datetime64[D]").tolist()

    def written(form):
        return [int(day.strftime(form)) for day in days]

    return {
        "three columns": {"Tag": written("%d"), "Monat": written("%m"), "Jahr": written("%Y")},
        "day of the year": {"year": written("%Y"), "day": written("%j")},
        "eight digits": {"day": written("%Y%m%d")},
        "six digits": {"when": written("%Y%m")},
        "month names": {"sale_year": written("%Y"), "sale_month": [day.strftime("%b") for day in days]},
        "weeks": {"año": written("%G"), "semana": written("%V")},
        "quarters": {"year": written("%Y"), "quarter": [f"Q{(day.month + 2) // 3}" for day in days]},
    }


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("three columns", DAYS[:367]),
        ("day of the year", DAYS[:367]),
        ("eight digits", DAYS[:367]),
        ("six digits", FIRSTS[:26]),
        ("month names", FIRSTS[:26]),
        ("weeks", np.arange("2019-01-07", "2021-01-12", 7, dtype="datetime64[D]")),
        ("quarters", FIRSTS[::3][:22]),
    ],
)
def test_a_date_kept_in_numbers_orders_the_rows_and_goes_on_past_the_year(name, times):
    known = times[:-2]
    mixed = np.random.default_rng(0).permutation(len(known))
    dataset = table(**in_parts(known[mixed])[name], y=mixed / 2)
    (made,), _ = forecast(model(dataset)[0], dataset)
    assert made["times"] == times[-2:].astype(str).tolist()
    assert made["value"] == pytest.approx([(len(known) - 1) / 2] * 2)


def test_weeks_are_dates(read):
    dataset = read("week,y", [(f"2020-W{week}", week / 2) for week in range(30, 53)])
    assert forecast(model(dataset)[0], dataset)[0][0]["times"] == ["2020-12-28", "2021-01-04"]


def test_years_that_come_newest_first_are_forecast_forwards():
    years = np.arange(2023, 1990, -1)
    dataset = table(year=years, y=years / 2)
    (made,), _ = forecast(model(dataset)[0], dataset)
    assert (made["value"], made["times"]) == ([1011.5] * 2, [2024, 2025])


SUNDAYS = np.arange("2022-07-03", "2023-10-01", 7, dtype="datetime64[D]")[:36].tolist()
STEP = np.arange(36)


@pytest.mark.parametrize(
    "other",
    [
        {"T": 90 - STEP},
        {"day": STEP + 1},
        {"year": STEP // 12 + 2020},
        {"year": STEP // 12 + 2020, "month": (STEP + 9) % 12 + 1},
        {"year": [day.year for day in SUNDAYS], "week": [day.isocalendar().week for day in SUNDAYS]},
        {"year": STEP // 4 + 2010, "season": ["spring", "summer", "autumn", "winter"] * 9},
    ],
    ids=["temperature", "rising count", "shared year", "fiscal year", "calendar year and week", "seasons"],
)
def test_a_number_that_does_not_order_the_rows_is_no_time(other):
    assert model(table(**other, y=np.arange(36) / 2))[0].timeline.time is None


def test_falling_years_with_rising_months_are_put_in_order():
    dataset = table(year=2022 - STEP // 12, month=STEP % 12 + 1, y=STEP / 2)
    (made,), _ = forecast(model(dataset)[0], dataset)
    assert (made["value"], made["times"]) == ([5.5] * 2, ["2023-01-01", "2023-02-01"])


def test_newest_first_rows_that_nothing_orders_are_refused():
    with pytest.raises(Refusal, match="Sort the file from old to new"):
        model(table(year=2022 - STEP // 12, y=STEP / 2))


def test_a_month_that_does_not_exist_is_refused():
    preprocessing, _ = model(table(**in_parts(FIRSTS)["six digits"], y=np.arange(72) / 2))
    with pytest.raises(Refusal, match="`when` has 202413, which gives no month"):
        forecast(preprocessing, table(when=[202411, 202412, 202413], y=[1.5, 2, 3]))
