import pytest

from app.data.dataset import DateOrder, Spelling
from app.data.date_column import date_column
from app.data.readers.conversion import new_date_column


def read(texts: list[str], order: DateOrder | None = None, **spelling) -> list[str]:
    column, faults = date_column("day", texts, order, Spelling(**spelling))
    return [faults.get(place, text) for place, text in enumerate(column.texts(range(len(texts))))]


@pytest.mark.parametrize(
    ("texts", "order", "expected"),
    [
        (["01/02/2024", "", "2024-03-04"], "dmy", ["2024-02-01", "", "2024-03-04"]),
        (["01/02/2024", "01/13/2024"], "dmy", ["2024-01-02", "2024-01-13"]),
        (["01/02/2024", "13/01/2024"], None, ["2024-02-01", "2024-01-13"]),
        (["24/01/02"], "ymd", ["2024-01-02"]),
        (["24/01/02"], None, ["2002-01-24"]),
        (["20240131"], None, ["2024-01-31"]),
    ],
)
def test_an_order_that_the_cells_prove_wins_over_that_of_training(texts, order, expected):
    assert read(texts, order) == expected


def test_each_unreadable_cell_has_its_reason():
    assert read(["01/02/2024"])[0].startswith("`01/02/2024` could be 2024-01-02 or 2024-02-01.")
    first, second, third = read(["13/01/2024", "01/13/2024", "soon"], "dmy")
    assert first == "2024-01-13"
    assert second.startswith("`01/13/2024` is not a date in the order dmy.")
    assert third.startswith("`soon` is not a date. ")


def test_short_years_fall_in_the_century_of_training():
    assert read(["31/01/55", "31-Jan-12"], "dmy", first_short_year=1930) == ["1955-01-31", "2012-01-31"]
    assert read(["31/01/55"], "dmy") == ["2055-01-31"]


@pytest.mark.parametrize(
    ("zone", "text", "expected"),
    [
        ("Europe/Berlin", "2024-07-01T10:00:00Z", "2024-07-01T12:00:00+02:00"),
        ("Europe/Berlin", "2024-01-01 05:00 EST", "2024-01-01T11:00:00+01:00"),
        ("Europe/Berlin", "2024-01-01 05:00", "2024-01-01T05:00:00"),
        ("+01:00", "2024-01-01T10:00Z", "2024-01-01T11:00:00+01:00"),
        ("+01:00", "2024-07-01T10:00+02:00", "2024-07-01T10:00:00+02:00"),
        ("+00:00", "2024-07-01T10:00+01:00", "2024-07-01T09:00:00+00:00"),
        (None, "2024-07-01T10:00-03:30", "2024-07-01T10:00:00-03:30"),
    ],
)
def test_a_time_is_read_by_the_clocks_of_training(zone, text, expected):
    assert read([text], zone=zone) == [expected]


def test_texts_with_no_training_make_their_own_decisions():
    column, faults = new_date_column("born", ["31/01/55 10:00+01:00", "", "01/02/80 10:00+01:00"])
    assert column.texts(range(3)) == ["1955-01-31T10:00:00+01:00", "", "1980-02-01T10:00:00+01:00"]
    assert (column.date_order, column.spelling.zone, faults) == ("dmy", "+01:00", {})
