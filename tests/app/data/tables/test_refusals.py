"""Each refusal names its cause and an option, and that option settles it. Nothing is changed in silence."""

import pytest
from pydantic import ValidationError

from app.data.tables import TableOptions
from app.errors import Refusal
from tests.app.data.tables.saving import as_xlsx, cells, column, one_column

NUMBERS = list(range(100, 130))
DAYS = [f"2024-01-{day:02}" for day in range(1, 30)]
SKIP, KEEP, AS_MISSING = {"bad_rows": "skip"}, {"bad_rows": "keep"}, {"bad_cells": "gap"}
SPECTRA = "400.5,401.5,402.5,kind\n" + "0.1,0.2,0.3,x\n" * 20

SETTLED = [
    ("a,b\n1,2\n3\n5,6\n", "Line 3 .* should have 2 cells .* but has 1", SKIP, [1, 5]),
    ("a,b\n1,2\n3\n5,6\n", "Line 3 ", KEEP, [1, 3, 5]),
    ("a,b\n1,2\n3,4\n5,6,7,8,9,10,11\n", "Line 4 .* but has 7", KEEP, [1, 3, 5]),
    ("a,b\n1,2,x\n1,5,y\n", "every row has 3", {"unnamed_column": "last"}, [1, 1]),
    ("a,b\n1,2,x\n1,5,y\n", "every row has 3", {"unnamed_column": "first"}, [2, 5]),
    ('a,b\n"two\nlines",2\n\nx\n', "Line 5 ", SKIP, ["two\nlines"]),
    ("a,b\n1,x\na,b\n2,y\n", "Line 3 .* repeats the header", SKIP, [1, 2]),
    ("b,a\nx,1\ny,2\nTotal,3\n", "Line 4 .* summary", SKIP, [1, 2]),
    ("b,a\nx,1\ny,2\nTotal,3\n", "Line 4 .* summary", KEEP, [1, 2, 3]),
    ("b,a\nx,1\ny,2\nMean,1.5\nTotal,3\n\nSource: us,\n", "Line 7 .* note", SKIP, [1, 2]),
    ("a,b\nkg,\n1,x\n2,y\n3,z\n", "Line 2 .* units", SKIP, [1, 2, 3]),
    ("x,y\na,b\n1,2\n3,4\n5,6\n", "Line 2 .* units or names", {"header_row": 2}, [1, 3, 5]),
    ('a,b\nx,2\n"open,3\ny,5\n', "Line 3 .* quoted cell", {"quoting": "none"}, ["x", '"open', "y"]),
    ('a,b\n"say \\"no\\", then",1\n', "Line 2 .* quoted cell", {"quoting": "backslash"}, ['say "no", then']),
    ("a;b\n1,234;x\n2,500;y\n", "line 2 .* decimals or thousands", {"decimal": ","}, [1.234, 2.5]),
    ("a;b\n1.234;x\n2.500;y\n", "line 2 .* decimals or thousands", {"decimal": ","}, [1234, 2500]),
    (one_column("1", "1e300"), "line 3 .* too large", AS_MISSING, [1, None]),
    (
        one_column("1.5", "#DIV/0!", "inf"),
        "line 3 .* `#DIV/0!`, which is not a number",
        AS_MISSING,
        [1.5, None, None],
    ),
    (one_column(*NUMBERS, "oops"), "line 32 .* `oops`", AS_MISSING, [*NUMBERS, None]),
    (one_column(*NUMBERS, "5k"), "`5k`, but the other numbers have no unit", AS_MISSING, [*NUMBERS, None]),
    (one_column(*DAYS, "2024-02-30"), "line 31 .* not a date", AS_MISSING, [*DAYS, None]),
    (one_column("01/02/2024"), "2024-02-01 .* or 2024-01-02", {"date_order": "mdy"}, ["2024-01-02"]),
    (
        one_column("24-01-20", "24-01-21"),
        "2020-01-24 .* or 2024-01-20",
        {"date_order": "ymd"},
        ["2024-01-20", "2024-01-21"],
    ),
    (as_xlsx([["a", "b"], [1.5, 1], ["#DIV/0!", 2]]), "row 3 .* `#DIV/0!`", AS_MISSING, [1.5, None]),
    ('{"a": 1}\n{"a": \n{"a": 3}\n', "Line 2 .* not a whole JSON object", SKIP, [1, 3]),
    ('```json\n{"a": 1}\n{"a": 3}\n```\n', "Line 1 .* not a whole JSON object", SKIP, [1, 3]),
    ('// ours\n\n{"a": 1}\n{"a": 3}\n', "Line 1 .* not a whole JSON object", SKIP, [1, 3]),
    ("a,b\nŤ,1\n".encode("cp1250"), "too few letters", {"encoding": "cp1250"}, ["Ť"]),
]


@pytest.mark.parametrize(
    ("content", "cause", "options", "expected"), SETTLED, ids=[case[1] for case in SETTLED]
)
def test_the_option_that_a_refusal_names_settles_it(read, content, cause, options, expected):
    with pytest.raises(Refusal, match=cause) as refusal:
        read(content)
    (option,) = options
    assert f"`{option}`" in str(refusal.value)
    dataset = read(content, **options)
    assert column(dataset) == expected
    assert dataset.warnings or not option.startswith("bad_")


def test_a_first_row_that_could_be_either_needs_header_row(read):
    for content, lines in ((SPECTRA, 21), ("just some words\nand more\n", 2)):
        with pytest.raises(Refusal, match="`header_row`"):
            read(content)
        assert [len(read(content, header_row=line)) for line in (0, 1)] == [lines, lines - 1]


def test_a_ragged_row_far_down_is_named_by_its_line(read):
    with pytest.raises(Refusal, match="Line 60003 "):
        read("a,b\n" + '"two\nlines",1\n' * 30_000 + "\nshort\n" + "x,1\n" * 100)


@pytest.mark.parametrize(
    ("content", "options", "warning"),
    [
        ("Prices in 2024\n\na,b\n1,2\n", {}, "`Prices in 2024` was left out"),
        ("a,b\né,1\n".encode("cp1252"), {}, "Windows-1252"),
        (",a,b\n0,1,2\n1,3,4\n", {}, "called `column 1`"),
        ("a,a\n1,2\n", {}, "called `a 2`"),
        ("1.5,x\n2.5,y\n", {}, "has no header"),
        ("1,2,3\n4,5,6\n", {}, "Line 1 of `table` was taken as the header"),
        ("ann,york\nbob,rome\ncy,oslo\n", {}, "nothing sets it apart"),
        ("a,b\nx,1\nSubtotal,1\ny,2\n", {}, "line 3 of `table` has `Subtotal`"),
        ("a:b\n1:2\n", {}, "read as one column"),
        ("a,b\n1,2\n,\n3,4\n", {}, "left out as empty: line 3"),
        ("a,b\n-,\n1,2\n", {}, "nothing but dashes: line 2"),
        ("a,b\n1,2\n3,4\n5,6\n7,8\n", {"skip_lines": "2,4-9"}, "3 rows of `table` were left out"),
        ("a,b\n1,2\n3\n4\n", SKIP, "left out as too short: lines 3, 4"),
        ('a\tb\n"x\t1\ny"\t2\n', {"quoting": "double"}, "runs on to line 3"),
        ("a,b\n7,x\n08,y\n", {}, "read as codes, not numbers: line 3"),
        ("a,b\n1,x\n2,x\n3+,y\n", {}, "`3+`, so it holds classes"),
        ("a;b\n1,5;2.5\n", {}, "`b` was read with a decimal point, but `a` with a decimal comma"),
        ("a;b\n1,5;2.500\n", {}, "`.` was taken to part thousands"),
        (one_column("5%"), {}, "50% is 0.5"),
        (one_column("3.5 °C"), {}, "without the unit `°C`"),
        (one_column("2024-01-31 10:00 IST"), {}, "whose zone is not known"),
        (one_column("1/31/24"), {}, "month, day, year"),
        (one_column("45000", name="date"), {}, "day numbers"),
    ],
)
def test_a_decision_that_could_surprise_is_reported(read, content, options, warning):
    (found,) = read(content, **options).warnings
    assert warning in found


def test_splits_need_the_same_columns_in_any_order_or_letter_case(read):
    dataset = read({"test": "B;A\nz;3\n", "train": "a,b\n1,x\n2,y\n"})
    assert dataset.splits == {"train": 2, "test": 1}
    assert cells(dataset)[2] == {"a": 3, "b": "z"}
    with pytest.raises(Refusal, match=r"Only one of .* `b`, `c`"):
        read({"train": "a,b\n1,2\n", "test": "a,c\n1,2\n"})


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "zip"},
        {"encoding": "klingon"},
        {"separator": "::"},
        {"separator": '"'},
        {"skip_lines": "first"},
        {"types": '{"a": '},
        {"types": {"a": "float"}},
        {"header_row": -1},
    ],
)
def test_a_wrong_option_is_refused(options):
    with pytest.raises(ValidationError):
        TableOptions(**options)


def test_options_are_taken_as_a_form_sends_them():
    options = TableOptions(types='{"a": "date"}', gaps=['["-999", "?"]'], separator="tab", header_row="")
    assert options == TableOptions(types={"a": "date"}, gaps=["-999", "?"], separator="\t")
