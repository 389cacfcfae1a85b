"""Encodings, separators, quotes and headers."""

import pickle
import random
import unicodedata

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from app.errors import Refusal
from tests.app.data.tables.saving import as_csv, cells, column

CLEAN = "city,size,price\nZürich,1200,3.5\nSão Paulo,,0.25\nZürich,35,-1.125\n"
ROWS = [
    {"city": "Zürich", "size": 1200, "price": 3.5},
    {"city": "São Paulo", "size": None, "price": 0.25},
    {"city": "Zürich", "size": 35, "price": -1.125},
]
SPACED = CLEAN.replace(",,", ",NA,").replace("São Paulo", '"São Paulo"').replace(",", "   ")
RULED = CLEAN.replace("price\n", "price\n:--,--:,---\n")
SAVED_AGAIN = {
    "clean": CLEAN,
    **{
        name: CLEAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "spaces": SPACED,
    "spaces and decimal commas": SPACED.replace(".", ","),
    "spaces under a comment": "# Prices in 2024\n# " + SPACED,
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "german thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "excel's sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "padded": CLEAN.replace(",", "  , "),
    "padded quotes": CLEAN.replace("Zürich", ' "Zürich" '),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "title": "Prices in 2024\n\n" + CLEAN,
    "padded title": "Prices,,\n,,\n" + CLEAN,
    "export details": "Exported:,2024-05-01\nRegion,all\n\n" + CLEAN,
    "dashes for units": CLEAN.replace("price\n", "price\n,-,-\n"),
    "markdown": "".join(f"| {line.replace(',', ' | ')} |\n" for line in RULED.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("5\n", "5,\n"),
    "missing marks": CLEAN.replace(",,", ",N/A,"),
    "exponents and minus signs": CLEAN.replace("1200", "1.2E+03").replace("-", "−"),
    "a nul after a cell": CLEAN.replace("Paulo", "Paulo\0"),
}


@pytest.mark.parametrize("content", SAVED_AGAIN.values(), ids=SAVED_AGAIN)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    assert cells(read(content)) == ROWS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('a,b\n"Leeds, UK",1\n', ["Leeds, UK"]),
        ('a,b\n"",1\nx,2', [None, "x"]),
        ('a,b\n"say ""no""",1\n', ['say "no"']),
        ('a,b\r\n"up\r\n""and""\r\n\r\ndown",1\r\nx,2\r\n', ['up\n"and"\n\ndown', "x"]),
        ('a,b\n"{""k"": [1, 2]}",1\n', ['{"k": [1, 2]}']),
        ("a,b\n5'11\" tall,1\n'twas,2\n", ["5'11\" tall", "'twas"]),
        ("a,b\nx\u2028y\x85z,1\n", ["x\u2028y\x85z"]),
        ("a\nHello, you\nBye\nSee you\n", ["Hello, you", "Bye", "See you"]),
        ("a\n1,5\n2,25\n", [1.5, 2.25]),
        ("a\ngood day\nbad day\n", ["good day", "bad day"]),
        ('a b\n"1" 5 x\n"2" 6 y\n', [5, 6]),
        ('a b c d\n18.0  8  307.0\t"ford torino"\n15.0  8  350.0\t"buick"\n', [18, 15]),
    ],
)
def test_quotes_and_separators_inside_cells(read, content, expected):
    assert column(read(content)) == expected


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", ["column 1", "column 2", "column 3"], 2),
        ("red,yes\nred,no\nblue,yes\n", ["column 1", "column 2"], 3),
        ("2024-01-01,x\n2024-01-02,y\n", ["column 1", "column 2"], 2),
        ("Title\n1.5 7\n2.5 9\n3.5 1\n", ["column 1", "column 2"], 3),
        ("0,1,2,label\n5,3,8,a\n1,1,0,b\n", ["0", "1", "2", "label"], 2),
        ("land,2019,2020\nx,5,6\ny,7,8\n", ["land", "2019", "2020"], 2),
        ("land,2020-01-01\nx,5\ny,7\n", ["land", "2020-01-01"], 2),
        ("Exported:,2024-05-01\nBy:,me\ntext,label\nhi,x\n", ["text", "label"], 1),
        ("a,a,a 2\n1,2,3\n", ["a", "a 3", "a 2"], 1),
        (",a\n0,5\n1,6\n", ["column 1", "a"], 2),
        ("#,colour\n1,#fff\n2,#000\n", ["#", "colour"], 2),
        ("#colour,name\n#fff,white\n#000,black\n", ["#colour", "name"], 2),
    ],
)
def test_the_header_is_found_or_made_up(read, content, names, rows):
    dataset = read(content)
    assert (dataset.names, len(dataset)) == (names, rows)


def test_options_override_each_decision(read):
    content = "x~y\nnote~here\na~b\n'Жук~1'~1.234\nskipped~0\n".encode("cp1251")
    dataset = read(
        content,
        encoding="Windows-1251",
        separator="~",
        quoting="single",
        header_row=3,
        decimal=",",
        skip_lines="5",
    )
    assert cells(dataset) == [{"a": "Жук~1", "b": 1234}]
    assert dataset.reading == {
        **dict.fromkeys(("date_order", "sheet", "sheets")),
        "format": "csv",
        "encoding": "cp1251",
        "separator": "~",
        "header_row": 3,
        "decimal": ",",
    }
    assert len(read(CLEAN, header_row=0)) == 4


def test_an_accent_far_down_decides_the_encoding(read):
    dataset = read(("a,b\n" + "plain,1\n" * 40_000 + "café,2\n").encode("cp1252"))
    assert dataset["a"].labels == ("café", "plain")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (",,\n\n", "is empty"),
        ("a,b\n", "no rows"),
        (b"a,b\n\0\1\2,3\n", "not a CSV"),
        (random.Random(0).randbytes(5000), "not a CSV"),
        (pickle.dumps([1]), "pickle"),
        ("%PDF-1.7\n", "a PDF"),
        ("<!doctype html><p>a,b", "a web page"),
        (",".join(["a"] * 20_001) + "\n", "limit of 20,000 columns"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_what_is_no_table_is_refused_by_name(read, content, cause):
    with pytest.raises(Refusal, match=cause):
        read(content)


def test_a_bom_crlf_and_a_quoted_comma_leave_null_and_none_as_classes(read):
    dataset = read('\ufeffnote,label\r\n"a, b",null\r\nc,None\r\nd,cat\r\n')
    assert dataset.names == ["note", "label"]
    assert dataset["label"].labels == ("None", "cat", "null")
    assert cells(dataset)[0] == {"note": "a, b", "label": "null"}


def test_accents_cjk_and_spaces_survive_in_names_and_classes(read):
    assert cells(read("größe cm,種類\n1,猫 ñ\n")) == [{"größe cm": 1, "種類": "猫 ñ"}]


labels = st.text("ab ,;|\t\"'\né字", min_size=1, max_size=6).map(str.strip).filter(bool)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None, derandomize=True)
@given(st.lists(st.tuples(labels, st.integers(-999, 999)), min_size=1, max_size=8), st.sampled_from(",;\t|"))
@example([("b\t b", -761), ("a;\t '", -219)], ";")
def test_what_a_csv_writer_writes_is_read_back(read, rows, separator):
    text = as_csv([("label", "count"), *rows], separator, lineterminator="\r\n")
    # A cell with a tab and a line end may as well be two rows with stray quotes.
    is_ambiguous = separator == "\t" and any({"\t", "\n"} <= set(label) for label, _ in rows)
    told = {"quoting": "double"} if is_ambiguous else {}
    assert cells(read(text, **told)) == [{"label": label, "count": count} for label, count in rows]
