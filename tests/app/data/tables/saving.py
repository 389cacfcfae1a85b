"""Writing rows as other programs do, and looking at what was read."""

import csv
import html
import io
import json
import struct
import tempfile
import zipfile
from datetime import date
from pathlib import Path

import duckdb
import openpyxl

from app.data.browsing import rows_to_json


def cells(dataset):
    return rows_to_json(dataset, range(len(dataset)))


def column(dataset, name="a"):
    return [row[name] for row in cells(dataset)]


def one_column(*texts, name="a"):
    """A table whose first column holds the texts."""
    return as_csv([[name, "b"], *([text, "x"] for text in texts)])


def as_csv(rows, separator=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def as_records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def as_json_lines(rows):
    return "".join(json.dumps(record, default=str) + "\n" for record in as_records(rows))


def as_xlsx(rows=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, lines in (sheets or {"Data": rows}).items():
        sheet = book.create_sheet(name)
        for line in lines:
            sheet.append(line)
    return saved(book)


def saved(book):
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def as_ods(rows):
    def cell(value):
        if value is None:
            return "<table:table-cell/>"
        if isinstance(value, date):
            return f'<table:table-cell office:value-type="date" office:date-value="{value}"/>'
        if isinstance(value, str):
            text = f"<text:p>{html.escape(value)}</text:p>"
            return f'<table:table-cell office:value-type="string">{text}</table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return file.getvalue()


def as_parquet(
    rows=None, query="FROM read_json('{folder}/rows', format = 'newline_delimited', sample_size = -1)"
):
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        if rows:
            Path(folder, "rows").write_text(as_json_lines(rows))
            query = query.format(folder=folder)
        database.execute(f"COPY ({query}) TO '{folder}/out' (FORMAT parquet)")
        return Path(folder, "out").read_bytes()


def as_xls(rows):
    """Excel 97's records for text and numbers, in the smallest compound file that holds them."""

    def record(kind, data=b""):
        return struct.pack("<HH", kind, len(data)) + data

    def cell(row, index, value):
        if isinstance(value, str):
            return record(
                0x204, struct.pack("<4HB", row, index, 0, len(value), 1) + value.encode("utf-16-le")
            )
        return b"" if value is None else record(0x203, struct.pack("<3Hd", row, index, 0, value))

    book, sheet = (record(0x809, struct.pack("<HH12x", 0x600, kind)) for kind in (0x05, 0x10))
    stream = book + record(0x85, struct.pack("<I2xBB", len(book) + 20, 4, 0) + b"Data") + record(0x0A) + sheet
    stream += b"".join(cell(row, *each) for row, line in enumerate(rows) for each in enumerate(line))
    stream = (stream + record(0x0A)).ljust(4096, b"\0")
    assert len(stream) == 4096

    def entry(name, kind, child, start, size):
        spelt = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBB3i36xiQ", spelt, len(spelt), kind, 1, -1, -1, child, start, size)

    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x8i", 62, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, -2, 0, -2, 0
    )
    sectors = struct.pack("<10i", -3, -2, *range(3, 10), -2).ljust(512, b"\xff")
    directory = (entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, 4096)).ljust(512, b"\0")
    return (header + bytes(4)).ljust(512, b"\xff") + sectors + directory + stream
