import csv
import gzip
import io
import unicodedata

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from app.data.cells import rows_to_json
from app.errors import Refusal
from tests.support.data import shared_file

CLEAN = "city,size,price\nZürich,1200,3.5\nSão Paulo,,0.25\nZürich,35,-1.125\n"
ROWS = [
    {"city": "Zürich", "size": 1200, "price": 3.5},
    {"city": "São Paulo", "size": None, "price": 0.25},
    {"city": "Zürich", "size": 35, "price": -1.125},
]
SAVED_AGAIN = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "german thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "padded": CLEAN.replace(",", "  , "),
    "padded quotes": CLEAN.replace("Zürich", ' "Zürich" '),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "title": "Prices in 2024\n\n" + CLEAN,
    "padded title": "Prices,,\n,,\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("5\n", "5,\n"),
    "gap marks": CLEAN.replace(",,", ",N/A,"),
    "exponents and minus signs": CLEAN.replace("1200", "1.2E+03").replace("-", "−"),
}


def cells(dataset):
    return rows_to_json(dataset, range(len(dataset)))


def numbers_with(stray):
    return "a,b\n" + "".join(f"{stray if row == 20 else row},x\n" for row in range(30))


@pytest.mark.parametrize("content", SAVED_AGAIN.values(), ids=SAVED_AGAIN)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    assert cells(read(content)) == ROWS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("just some words\nand more\n", "only one column"),
        ("a,b\n1,2\n3\n5,6\n", "Line 3 .* should have 2 cells .* but has 1"),
        ("a,b\n1,2\n3,4\n5,6,7,8,9,10,11\n", "Line 4 .* but has 7"),
        ("a,b\n1,2,3\n4,5,6\n", "Line 2 .* but has 3"),
        ('a,b\n"two\nlines",2\n\n3\n', "Line 5 "),
        ('a,b\n1,2\n"open,3\n4,5\n', "Line 3 .* quoted cell"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "no header"),
        ("red,yes\nred,no\nblue,yes\n", "no header"),
        ("a,a\n1,2\n", "`a` twice"),
        ("a,b\nx,1\na,b\ny,2\n", "Line 3 .* repeats the header"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "Line 4 .* summary"),
        ("a;b\n1,234;x\n2,500;y\n", "line 2 .* could be 1234 or 1.234"),
        ("a,b\n1e300,x\n", "line 2 .* too large"),
        (numbers_with("oops"), "`a` looks like numbers, but line 22 .* `oops`"),
        (numbers_with("inf"), "line 22 .* `inf`"),
        (b"a,b\n\0\1\2,3\n", "not a CSV"),
        (b"\x89PNG\r\n", "a picture"),
        (b'[{"a": 1, "b": 2},\n{"a": 3, "b": 4}]', "JSON"),
        (gzip.compress(CLEAN.encode())[:-9], "unfinished gzip"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(Refusal, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (SAVED_AGAIN["title"], "`Prices in 2024` was left out"),
        (SAVED_AGAIN["windows-1252"], "Windows-1252"),
        (",a,b\n0,1,2\n1,3,4\n", "called `column 1`"),
        ("a,b\n7,x\n08,y\n", "read as codes, not numbers: line 3"),
        ("1,2,3\n4,5,6\n", "Line 1 of `table.csv` was taken as the header"),
        ("a,b\n1,cat\n2,Cat\n", "both `Cat` and `cat`"),
        ("a,b\n1,x\n2,x\n3+,y\n", "`3+`, so it holds classes"),
        ("a,b\n" + "".join(f"{n}.5 °C,x\n" for n in range(20)), "`0.5 °C`, so it is kept as text"),
        ("a,b\n" + "".join(f"{n}.01.2024,x\n" for n in range(10, 30)), "`a` holds dates"),
    ],
)
def test_a_decision_that_could_surprise_is_reported(read, content, warning):
    (found,) = read(content).warnings
    assert warning in found


def test_null_and_none_are_labels_like_any_other(read):
    dataset = read('\ufeffnote,label\r\n"a, b",null\r\nc,None\r\nd,cat\r\n')
    assert dataset.names == ["note", "label"]
    assert dataset["label"].labels == ("None", "cat", "null")
    assert cells(dataset)[0] == {"note": "a, b", "label": "null"}


def test_na_is_a_gap_or_a_class_column_by_column(read):
    dataset = read("size,region,sex\nNA,NA,NA\n1,NA,f\n2,EU,f\n3,EU,m\n4,NA,m\n")
    assert dataset["region"].labels == ("EU", "NA")
    assert cells(dataset)[0] == {"size": None, "region": "NA", "sex": None}


def test_codes_stay_as_written(read):
    dataset = read("zip,card,answer\n01234,12345678901234567,yes\n10115,12345678901234568,no\n")
    assert cells(dataset)[0] == {"zip": "01234", "card": "12345678901234567", "answer": "yes"}


def test_numbered_columns_are_a_header(read):
    assert read("0,1,2,label\n5,3,8,a\n1,1,0,b\n").names == ["0", "1", "2", "label"]


def test_a_late_decimal_is_not_rounded(read):
    dataset = read("a,b\n" + "1,x\n" * 150_000 + "1.6,y\n")
    assert len(dataset) == 150_001
    assert rows_to_json(dataset, [150_000]) == [{"a": 1.6, "b": "y"}]


def test_files_make_splits_by_their_names(read):
    dataset = read(("my_test.csv", "b,a\nz,3\n"), ("Train.csv", "a,b\n1,x\n2,y\n"))
    assert dataset.splits == {"train": 2, "test": 1}
    assert rows_to_json(dataset, dataset.rows("test")) == [{"a": 3, "b": "z"}]
    with pytest.raises(Refusal, match="do not say which"):
        read(("train.csv", CLEAN), ("latest.csv", CLEAN))
    with pytest.raises(Refusal, match=r"Only one of .* `cost`, `price`"):
        read(("train.csv", CLEAN), ("test.csv", CLEAN.replace("price", "cost")))


@pytest.mark.parametrize(
    "name",
    [
        "penguins.csv",
        "penguins_raw.csv",
        "seattle-weather.csv",
        "bike-sharing-hour.csv",
        "banking77-test.csv",
    ],
)
def test_every_cell_of_a_real_table_is_kept(read, name):
    path = shared_file(name)
    with path.open(encoding="utf-8") as file:
        expected = list(csv.DictReader(file))
    for row, written in zip(cells(read(path.read_bytes())), expected, strict=True):
        for column, cell in row.items():
            text = written[column].strip().replace("\u00a0", " ")
            assert text == "NA" if cell is None else cell == (text if isinstance(cell, str) else float(text))


labels = st.text("ab ,;|\t\"'\né字", min_size=1, max_size=6).map(str.strip).filter(bool)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None, derandomize=True)
@given(st.lists(st.tuples(labels, st.integers(-999, 999)), min_size=1, max_size=8), st.sampled_from(",;\t|"))
def test_what_a_csv_writer_writes_is_read_back(read, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("label", "count"), *rows])
    assert cells(read(text.getvalue())) == [{"label": label, "count": count} for label, count in rows]
