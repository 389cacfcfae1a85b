import io
import zipfile

import numpy as np
import openpyxl
import pytest

from app.data.tables import TableOptions, append_columns
from tests.app.data.tables.saving import as_ods, as_parquet, as_records, as_xlsx, cells
from tests.app.data.tables.test_formats import FILES, ROWS

ADDED = {"label": ["é", "b, c"], "p": [np.float32(0.5), None]}


@pytest.fixture
def append(upload, tmp_path):
    def append(content, added=ADDED, **options):
        suffix, _ = append_columns(upload(content), TableOptions(**options), added, tmp_path / "out")
        return suffix, (tmp_path / "out").read_bytes()

    return append


@pytest.mark.parametrize("kind", FILES)
def test_a_file_comes_back_in_its_format(append, read, kind):
    added = {"kind": ["x", None, '<"y">'], "p": [0.25, float("nan"), 1]}
    suffix, content = append(FILES[kind], added)
    assert suffix == {"xls": ".xlsx", "ods": ".xlsx"}.get(kind, f".{kind}")
    new = [{"kind 2": "x", "p": 0.25}, {"kind 2": None, "p": None}, {"kind 2": '<"y">', "p": 1}]
    assert cells(read(content)) == [own | more for own, more in zip(as_records(ROWS), new, strict=True)]


def test_names_and_labels_stay_text_in_the_sql_that_handles_parquet(append, read):
    text = """x"', 1); DROP TABLE t; -- $file ?"""
    _, content = append(as_parquet([[text], [1], [2]]), {f"{text} too": [text, "b"]})
    assert cells(read(content)) == [{text: 1, f"{text} too": text}, {text: 2, f"{text} too": "b"}]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (
            'Title\r\n\r\na;b\r\n 1,50 ;"x\r\ny"\r\n\r\n2;=A1',
            {},
            'Title\r\n\r\na;b;label;p\r\n 1,50 ;"x\r\ny";é;0,5\r\n\r\n2;=A1;"b, c";',
        ),
        ("\ufeff1.5,x,\n2.5,y\n", {"bad_rows": "keep"}, '\ufeff1.5,x,,é,0.5\n2.5,y,,"b, c",\n'),
        ("a,b\nx,1\nbad\ny,2\n", {"bad_rows": "skip"}, 'a,b,label,p\nx,1,é,0.5\nbad\ny,2,"b, c",\n'),
        ("a  b\n1  2\n3  4\n", {}, 'a  b label p\n1  2 é 0.5\n3  4 "b, c" ""\n'),
        ("a\nHi, you\nBye\n", {}, 'a,label,p\n"Hi, you",é,0.5\nBye,"b, c",\n'),
        (
            '{"a":1.50}\n\n{"a":2}\n',
            {},
            '{"a":1.50, "label": "é", "p": 0.5}\n\n{"a":2, "label": "b, c", "p": null}\n',
        ),
    ],
)
def test_the_own_lines_of_a_text_file_are_only_lengthened(append, content, options, expected):
    assert append(content, **options)[1].decode() == expected


def test_the_encoding_is_kept_unless_it_lacks_a_letter(append):
    content = "a,b\nü,1\n".encode("cp1252")
    assert append(content, {"c": ["é"]})[1] == "a,b,c\nü,1,é\n".encode("cp1252")
    assert append(content, {"c": ["猫"]})[1] == "a,b,c\nü,1,猫\n".encode("utf-8-sig")


def test_added_text_is_never_a_formula(append):
    added = {"=name": ["=1+1", "-1", "@x"]}
    assert append("a,b\n1,2\n1,2\n1,2\n", added)[1] == b"a,b,'=name\n1,2,'=1+1\n1,2,-1\n1,2,'@x\n"
    for content in (as_xlsx(ROWS), as_ods(ROWS)):
        sheet = openpyxl.load_workbook(io.BytesIO(append(content, added)[1])).active
        assert [(cell.value, cell.data_type) for cell in sheet["D"]] == [
            (text, "s") for text in ("=name", "=1+1", "-1", "@x")
        ]


def test_a_workbook_keeps_its_formulas_their_results_and_its_other_parts(append, read):
    content = io.BytesIO()
    plain = as_xlsx(Data=[["Title"], ["a", "b"], [1, "=A3*2"], [], [3, 4]], Notes=[["kept"]])
    with zipfile.ZipFile(io.BytesIO(plain)) as own, zipfile.ZipFile(content, "w") as calculated:
        for name in own.namelist():
            calculated.writestr(name, own.read(name).replace(b"</f><v />", b"</f><v>2</v>"))
    _, result = append(content.getvalue())
    assert cells(read(result)) == [
        {"a": 1, "b": 2, "label": "é", "p": 0.5},
        {"a": 3, "b": 4, "label": "b, c", "p": None},
    ]
    book = openpyxl.load_workbook(io.BytesIO(result))
    assert (book["Data"]["B3"].value, book["Notes"]["A1"].value) == ("=A3*2", "kept")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("has_long_row", [False, True])
def test_every_line_of_a_long_file_gets_its_own_cells(append, encoding, has_long_row):
    rows = [f'{n},"x\n{n}",é' if n % 5000 == 7 else f"{n},{'y' * 20},z" for n in range(12_000)]
    ends = ["\r\n" if n % 3 else "\n" for n in range(len(rows))]
    padding = [","] * len(rows) if has_long_row else [""] * len(rows)
    if has_long_row:
        rows[-3], padding[-3] = rows[-3] + ",", ""
    content = "a,b,c\n" + "".join(map(str.__add__, rows, ends))
    expected = "".join(f"{rows[n]}{padding[n]},{n}.5{ends[n]}" for n in range(len(rows)))
    _, result = append(content.encode(encoding), {"p": np.arange(len(rows)) + 0.5})
    assert result == f"a,b,c{padding[0]},p\n{expected}".encode(encoding)


@pytest.mark.parametrize("kind", ["csv", "parquet", "jsonl"])
def test_rows_that_were_not_kept_get_empty_cells(upload, read, tmp_path, kind):
    kept = read(FILES[kind]).origins.places[[0, 2], 1]
    append_columns(
        upload(FILES[kind]), TableOptions(), {"l": ["x", "y"], "p": [0.5, 1.5]}, tmp_path / "out", kept
    )
    rows = cells(read((tmp_path / "out").read_bytes()))
    assert [(row["l"], row["p"]) for row in rows] == [("x", 0.5), (None, None), ("y", 1.5)]
