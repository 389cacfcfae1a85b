"""What each column is taken for."""

import pytest

from app.data.dataset import Spelling, date_label
from app.data.date_column import date_column
from app.errors import Refusal
from tests.app.data.tables.saving import as_csv, cells, column, one_column


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["$1,200.50", "($3.25)", "-$4", "7", "N/A"], [1200.5, -3.25, -4, 7, None]),
        (["1.200,50 €", "3,25 €", "-1 000 €"], [1200.5, 3.25, -1000]),
        (["12.3%", "0", "100 %"], [0.123, 0, 1]),
        (["1.5 kg", "2kg"], [1.5, 2]),
        (["1.5-", "(2.5)", "+3"], [-1.5, -2.5, 3]),
        (["\uff11\uff12\uff0e\uff15", "1'000.5", "12,34,567"], [12.5, 1000.5, 1234567]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["4G", "5G"], ["4G", "5G"]),
        (["01234", "10115"], ["01234", "10115"]),
        (["12345678901234567", "1"], ["12345678901234567", "1"]),
        (["yes", "no"], ["yes", "no"]),
        (["2019-20", "2020-21"], ["2019-20", "2020-21"]),
        (["1.2.3", "1.10.0"], ["1.2.3", "1.10.0"]),
    ],
)
def test_numbers_as_people_write_them_and_what_only_looks_like_them(read, texts, expected):
    assert column(read(one_column(*texts))) == expected


def test_a_late_cell_still_decides(read):
    dataset = read("a;b;c\n" + "1;1;01/02/2024\n" * 60_000 + "1,6;007;13/02/2024\n")
    assert [each.texts([0, 60_000]) for each in dataset.columns] == [
        ["1", "1.6"],
        ["1", "007"],
        ["2024-02-01", "2024-02-13"],
    ]


def test_na_is_missing_or_a_class_column_by_column(read):
    content = "size,region,sex\nNA,NA,NA\n1,AS,f\n2,EU,f\n3,EU,m\n4,AS,m\n"
    assert cells(read(content))[0] == {"size": None, "region": "NA", "sex": None}
    assert cells(read(content, keep_labels=True))[0] == {"size": None, "region": "NA", "sex": "NA"}
    assert cells(read(content, gaps=["NA", "1"]))[:2] == [
        {"size": None, "region": None, "sex": None},
        {"size": None, "region": "AS", "sex": "f"},
    ]


@pytest.mark.parametrize(
    ("texts", "kind"),
    [
        (["Where is my card?", "It has not come yet."] * 50, "text"),
        (["i loved this film", "what a waste of time"] * 50, "text"),
        (["カードがまだ届いていません。"] * 3, "text"),
        ([f"u{number}" for number in range(60)], "text"),
        ([f"u{number}" for number in range(60)] * 3, "category"),
        (["Gentoo penguin (Pygoscelis papua)", "Adult, 1 Egg Stage"] * 3, "category"),
        (["Agree", "Neither agree nor disagree", "Strongly agree"], "category"),
    ],
)
def test_sentences_and_ids_are_text(read, texts, kind):
    dataset = read(one_column(*texts))
    assert (dataset["a"].type, column(dataset)) == (kind, texts)


DATES = {
    "2024-01-31": [
        "2024/1/31",
        "31.01.2024",
        "1/31/2024",
        "1/31/24",
        "31-Jan-24",
        "31JAN2024",
        "2024年1月31日",
    ],
    "2024-03-01": ["Friday, March 1st, 2024", "1. März 2024", "1 de marzo de 2024", "Mar 2024", "2024-03"],
    "2024-04-01": ["2024-Q2", "4/2024"],
    "1969-12-31T23:59:59.500000": ["1969-12-31T23:59:59.5Z", "12/31/69 11:59:59.5 PM"],
    "2024-01-31T00:30:00": ["2024-01-31 00:30", "Jan 31, 2024, 12:30 am", "Wed, 31 Jan 2024 00:30:00 -0800"],
}


ZONES = {"1969-12-31T23:59:59.5Z": "+00:00", "Wed, 31 Jan 2024 00:30:00 -0800": "-08:00"}


def alone(text, order=None):
    return date_column("a", [text], order, Spelling())


@pytest.mark.parametrize(("text", "iso"), [(text, iso) for iso, texts in DATES.items() for text in texts])
def test_a_date_is_the_same_in_a_file_and_alone(read, text, iso):
    dataset = read(one_column(text, ""))
    assert (dataset["a"].type, column(dataset)) == ("date", [iso + ZONES.get(text, ""), None])
    assert date_label(dataset["a"].values[0]) == date_label(alone(text)[0].values[0]) == iso


@pytest.mark.parametrize("text", ["20240131", "45322", "1706659200", "1706659200000"])
def test_a_number_is_a_date_only_under_a_name_or_type_that_says_so(read, text):
    assert column(read(one_column(text))) == [int(text)]
    assert column(read(one_column(text), types={"a": "date"})) == ["2024-01-31"]
    assert column(read(one_column(text, name="OrderDate")), "OrderDate") == ["2024-01-31"]
    assert column(read(one_column(text, name="sales_to_date")), "sales_to_date") == [int(text)]


@pytest.mark.parametrize(
    ("text", "order", "cause"),
    [
        ("01/02/2024", None, "could be 2024-01-02 or 2024-02-01"),
        ("01/02/2024", "ymd", "could be"),
        ("31/13/2024", "mdy", "not a date in the order mdy"),
        ("2023-02-29", None, "not a date"),
        ("2024-01-31 25:00", None, "not a date"),
        ("12", None, "not a date"),
    ],
)
def test_a_lone_date_is_never_guessed(text, order, cause):
    assert cause in alone(text, order)[1][0]


def test_the_date_order_is_decided_over_all_files_and_columns(read):
    dataset = read({"train": "a,b\n01/02/2024,03/04/2024\n", "test": "a,b\n01/13/2024,05/06/2024\n"})
    assert cells(dataset)[0] == {"a": "2024-01-02", "b": "2024-03-04"}
    assert dataset["b"].date_order == dataset.reading["date_order"] == "mdy"
    assert alone("01/02/2024", "mdy")[0].values[0] == dataset["a"].values[0]


def test_one_row_with_types_reads_as_it_did_in_the_whole_file(read):
    header = ["zip", "rooms", "day", "note", "7"]
    rows = [
        ["01234", "1.0", "13/01/2024", "This one is very nice.", "4.5"],
        ["10115", "3+", "01/02/2024", "NA", "NA"],
        ["10115", "2", "", "42", "1200"],
        ["", "2", "02/02/2024", "Cafe\u0301 is just next door.", "7"],
    ]
    whole = read(as_csv([header, *rows]), header_row=1)
    types = {each.name: each.type for each in whole.columns}
    assert list(types.values()) == ["category", "category", "date", "text", "number"]
    for row, expected in zip(rows, cells(whole), strict=True):
        shouted = [name.upper() for name in header]
        assert cells(read(as_csv([shouted, row]), types=types, date_order="dmy")) == [expected]


def test_types_are_checked(read):
    with pytest.raises(Refusal, match=r"no column `prize`.*`price`"):
        read("price,b\n1,2\n", types={"prize": "text"})
    with pytest.raises(Refusal, match=r"line 2 .* `x`, which is not a number"):
        read(one_column(1), types={"b": "number"})
    with pytest.raises(Refusal, match="past the limit of 500,000 values"):
        read(one_column(*range(500_001)), types={"a": "category"})
    assert column(read(one_column("007"), types={"a": "number"})) == [7]
