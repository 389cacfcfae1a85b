"""A small workbook takes little memory, whatever its cells say."""

import io
import re
import struct
import zipfile
from datetime import date

import openpyxl
import pytest

from app.errors import Refusal
from tests.app.data.tables.saving import as_ods, as_xls, as_xlsx, cells, saved

ROWS = [["a", "b"], [1, 2], [3, 4]]
RECORDS = [{"a": 1, "b": 2}, {"a": 3, "b": 4}]


def rezipped(content, part, change):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as own, zipfile.ZipFile(file, "w") as copy:
        for name in own.namelist():
            copy.writestr(name, change(own.read(name).decode()) if name == part else own.read(name))
    return file.getvalue()


def xlsx_with(row, column):
    """The sheet's stated size leaves the cell out, and its address is not its first attribute."""
    address = f"{openpyxl.utils.get_column_letter(column)}{row}"
    cell = f'<row r="{row}"><c t="n" r="{address}"><v>7</v></c></row></sheetData>'
    return rezipped(as_xlsx(ROWS), "xl/worksheets/sheet1.xml", lambda xml: xml.replace("</sheetData>", cell))


def ods_with(row, column):
    more = (
        f'<table:table-row table:number-rows-repeated="{row - 4}"><table:table-cell/></table:table-row>'
        f'<table:table-row><table:table-cell table:number-columns-repeated="{column - 1}"/>'
        '<table:table-cell office:value-type="float" office:value="7"/></table:table-row>'
        '<table:table-row table:number-rows-repeated="900000">'
        '<table:table-cell table:number-columns-repeated="1024"/></table:table-row></table:table>'
    )
    return rezipped(as_ods(ROWS), "content.xml", lambda xml: xml.replace("</table:table>", more))


def xls_with(row, column):
    near, far = (struct.pack("<3Hd", *place, 0, 7) for place in ((3, 0), (row - 1, column - 1)))
    return as_xls([*ROWS, [7]]).replace(near, far)


def xlsb_with(row, column):
    def record(kind, data=b""):
        return (
            (bytes([kind]) if kind < 128 else bytes([kind & 127 | 128, kind >> 7]))
            + bytes([len(data)])
            + data
        )

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    def cell(index, value):
        start = struct.pack("<I4x", index)
        is_text = isinstance(value, str)
        return record(6, start + text(value)) if is_text else record(5, start + struct.pack("<d", value))

    rows = {line: dict(enumerate(values)) for line, values in enumerate(ROWS)} | {row - 1: {column - 1: 7}}
    data = b"".join(
        record(0, struct.pack("<I13x", line)) + b"".join(map(cell, values, values.values()))
        for line, values in rows.items()
    )
    sheet = record(0x9C, struct.pack("<2I", 0, 1) + text("rId1") + text("Data"))
    link = '<Relationships><Relationship Id="{}" Type="{}" Target="{}"/></Relationships>'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    parts = {
        "_rels/.rels": link.format("rId1", f"{kinds}/officeDocument", "xl/workbook.bin"),
        "xl/_rels/workbook.bin.rels": link.format("rId1", f"{kinds}/worksheet", "worksheets/sheet1.bin"),
        "xl/workbook.bin": record(0x83) + sheet + record(0x90) + record(0x9D, bytes(26)) + record(0x84),
        "xl/worksheets/sheet1.bin": record(0x81)
        + record(0x94, bytes(16))
        + record(0x91)
        + data
        + record(0x92),
    }
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize("with_cell", [xlsx_with, ods_with, xls_with, xlsb_with])
def test_a_cell_off_the_table_is_left_out_or_if_far_off_refused(read, with_cell):
    dataset = read(with_cell(5000, 30))
    assert cells(dataset) == RECORDS
    assert any("outside the table: row 5000" in warning for warning in dataset.warnings)
    with pytest.raises(Refusal, match="reaches to IV60000"):
        read(with_cell(60_000, 256))


def test_a_lone_cell_far_below_is_no_example_and_a_sparse_table_is_not_too_far(read, monkeypatch):
    assert cells(read(xlsx_with(3000, 2))) == RECORDS
    monkeypatch.setenv("LAYERSMITH_MAX_EMPTY_CELLS", "100")
    rows = [[f"c{n}" for n in range(30)], *([None] * (n % 30) + [1] for n in range(60))]
    assert len(read(as_xlsx(rows))) == len(read(as_ods(rows))) == 60


def test_a_repeated_value_counts_for_each_copy(read):
    def repeat(xml):
        return re.sub("<table:table-row>", '<table:table-row table:number-rows-repeated="200000">', xml)

    with pytest.raises(Refusal, match="too far for the values"):
        read(rezipped(as_ods([["long " * 200, 1]]), "content.xml", repeat))


@pytest.mark.parametrize(
    ("number", "style", "cause"),
    [
        (-1e15, "yyyy-mm-dd", "Row 21 .* too large"),
        (1e15, "[h]:mm:ss", "Row 21 .* too large"),
        (1e300, "yyyy-mm-dd", "row 21 .* not a date"),
        (1e12, "yyyy-mm-dd", "row 21 .* not a date"),
    ],
)
def test_a_huge_number_in_a_date_cell_is_refused_by_its_row(read, number, style, cause):
    book = openpyxl.Workbook()
    for row in [["a", "b"], *([date(2024, 1, day), day] for day in range(1, 20)), [number, 20]]:
        book.active.append(row)
    book.active["A21"].number_format = style
    with pytest.raises(Refusal, match=cause):
        read(saved(book))
