"""Workbooks, Parquet and JSON; and the preview."""

import io
import json
import random
import zipfile
from datetime import date, datetime

import numpy as np
import openpyxl
import pytest

from app.data.tables import TableOptions, column_writer, is_table, preview_table, read_tables
from app.errors import Refusal
from tests.app.data.tables.saving import (
    as_csv,
    as_json_lines,
    as_ods,
    as_parquet,
    as_records,
    as_xls,
    as_xlsx,
    cells,
    column,
    saved,
)

ROWS = [["a", "zip", "kind"], [1.125, "007", "é"], [None, "120", "b"], [3, "120", None]]
FILES = {
    "xlsx": as_xlsx(ROWS),
    "xls": as_xls(ROWS),
    "ods": as_ods(ROWS),
    "parquet": as_parquet(ROWS),
    "jsonl": as_json_lines(ROWS).encode(),
    "json": json.dumps(as_records(ROWS), indent=2).encode(),
    "csv": as_csv(ROWS).encode(),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_format_is_known_by_its_content(read, upload, kind):
    dataset = read(FILES[kind])
    assert is_table(upload(FILES[kind]))
    assert (dataset.reading["format"], cells(dataset)) == (kind, as_records(ROWS))


def test_another_zip_is_no_table(upload):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("table.csv", "a,b\n1,2\n")
    assert not is_table(upload(file.getvalue()))


@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_file_is_read_or_refused(read, kind):
    chance, refused = random.Random(0), 0
    for _ in range(25 if kind == "parquet" else 150):
        content = bytearray(FILES[kind])
        for _ in range(chance.randint(1, 3)):
            content[chance.randrange(len(content))] = chance.choice(b',;"\n .0-e\0{[\xff')
        try:
            cells(read(bytes(content)))
        except Refusal:
            refused += 1
    assert refused


def test_a_workbook_with_a_cover_a_title_and_dates(read):
    table = [
        [],
        [None, "Sales"],
        [],
        [None, "a", "sold"],
        [None, date(2024, 2, 1), True],
        [None, datetime.fromisoformat("2024-02-02T10:30"), False],
    ]
    content = as_xlsx(Cover=[["Read me"]], Sales=table, Other=[["a", "b"], [1, 2]])
    dataset = read(content)
    assert cells(dataset) == [
        {"a": "2024-02-01", "sold": "TRUE"},
        {"a": "2024-02-02T10:30:00", "sold": "FALSE"},
    ]
    assert [dataset.reading[key] for key in ("sheet", "sheets", "header_row")] == [
        "Sales",
        ["Cover", "Sales", "Other"],
        4,
    ]
    assert "not `Cover`, `Other`" in dataset.warnings[0]
    assert column(read(content, sheet="Other")) == [1]
    with pytest.raises(Refusal, match="no sheet `Costs`"):
        read(content, sheet="Costs")


def test_a_merged_cell_counts_for_each_of_its_rows(read):
    book = openpyxl.load_workbook(io.BytesIO(as_xlsx([["a", "b"], ["north", 1], [None, 2], ["south", 3]])))
    book.active.merge_cells("A2:A3")
    assert column(read(saved(book))) == ["north", "north", "south"]


def test_a_far_off_cell_is_refused_before_it_fills_the_memory(read):
    book = openpyxl.load_workbook(io.BytesIO(FILES["xlsx"]))
    book.active["XFD1048576"] = 1
    with pytest.raises(Refusal, match="reaches to XFD1048576"):
        read(saved(book))


def test_parquet_types(read):
    query = """SELECT 0.1::FLOAT AS "a ""b", TIMESTAMPTZ '2024-01-31 10:00:00+01' AS moment, true AS flag,
        1.250::DECIMAL(6, 3) AS price, ['x', 'y'] AS tags, 'NaN'::DOUBLE AS nan, 'x'::BLOB AS bytes"""
    dataset = read(as_parquet(query=query))
    assert cells(dataset) == [
        {
            'a "b': 0.1,
            "moment": "2024-01-31T09:00:00+00:00",
            "flag": "true",
            "price": 1.25,
            "tags": '["x","y"]',
            "nan": None,
        }
    ]
    assert "`bytes`" in dataset.warnings[0]


@pytest.mark.parametrize(
    ("written", "cell"),
    [(" a", "a"), ("é\u3000", "é"), ("a\r\nb", "a\nb"), ("a\0b", "ab"), ("é" * 40, "é" * 40)],
)
def test_parquet_cells_are_cleaned_in_any_block(read, written, cell):
    rows = [[n, written if n == 2500 else "x" * (n % 3)] for n in range(3000)]
    dataset = read(as_parquet([["n", "word"], *rows]), types={"word": "category"})
    assert cells(dataset) == [{"n": n, "word": cell if n == 2500 else word or None} for n, word in rows]


def test_a_parquet_field_may_be_named_like_the_type_of_bytes(read):
    query = """SELECT {'BLOB_id': 1, 'BLOB': 2, 'a BLOB, b': 3} AS a, {'x': ['x'::BLOB]} AS bytes"""
    assert cells(read(as_parquet(query=query))) == [{"a": '{"BLOB_id":1,"BLOB":2,"a BLOB, b":3}'}]


def test_json_with_missing_late_and_nested_keys(read):
    records = [{"a": 1, "at": {"x": 2}}, {"b": True, "a": None}]
    expected = [{"a": 1, "at.x": 2, "b": None}, {"a": None, "at.x": None, "b": "true"}]
    assert cells(read("\n\n".join(map(json.dumps, records)))) == expected
    assert cells(read(json.dumps({"count": 2, "items": records}))) == expected
    assert cells(read(json.dumps(records).encode("utf-16"))) == expected
    with pytest.raises(Refusal, match="JSON, but not a table"):
        read('{"a": {"0": 1, "1": 2}}')
    with pytest.raises(Refusal, match="not valid JSON"):
        read(json.dumps(records)[:-1])


def test_a_preview_shows_what_it_found_beside_its_error(upload, tmp_path):
    file = upload("Title\na;b;c\n" + "01/02/2024;1,5;x\n" * 30)
    preview = preview_table(file, TableOptions(), tmp_path)
    assert "`date_order`" in preview["error"]
    assert [preview["reading"][key] for key in ("separator", "header_row", "decimal")] == [";", 2, ","]
    assert [each["type"] for each in preview["columns"]] == ["date", "number", "category"]
    settled = preview_table(file, TableOptions(date_order="mdy"), tmp_path)
    assert (settled["error"], settled["rows"]) == (None, [{"a": "2024-01-02", "b": 1.5, "c": "x"}] * 20)
    broken = preview_table(upload('a;b\n"open;1\n'), TableOptions(), tmp_path)
    assert "quoted cell" in broken["error"]
    assert (broken["reading"]["encoding"], broken["rows"]) == ("utf-8", [])


def test_a_preview_of_a_long_file_reads_only_its_start(upload, tmp_path):
    file = upload("a,b,c,d\n" + "01/02/2024,1,2,3\n" * 150_000 + "ragged\n")
    preview = preview_table(file, TableOptions(), tmp_path)
    assert preview["error"] is None
    assert "Unless later rows settle it" in preview["warnings"][-1]


def test_large_columns_are_mapped_and_progress_only_rises(upload, tmp_path, monkeypatch):
    monkeypatch.setattr(column_writer, "_MIN_MAPPED_BYTES", 1000)
    shares, numbers = [], range(50_000)
    file = upload(as_csv([["a", "id"], *([number, f"é{number}"] for number in numbers)]))
    dataset = read_tables({None: file}, TableOptions(), tmp_path, shares.append)
    assert isinstance(dataset["a"].values, np.memmap)
    assert dataset["a"].values.tolist() == list(numbers)
    assert dataset["id"].texts(numbers) == [f"é{number}" for number in numbers]
    assert shares == sorted(shares)
    assert (len(set(shares)) > 4, shares[-1]) == (True, 1)
