"""Makes tables, series, texts and images of any size."""

import io
import zipfile
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import openpyxl
from PIL import Image

_DAYS, _WORDS, _TEXT_LENGTH = 1000, 20_000, 40


def _share(salt: int) -> str:
    """Returns SQL for a number from 0 to 1 that is the same on each run, and differs from row to row."""
    return f"(hash(hash(i) // 2 + {salt}) % 1000003 / 1000003)"


def _table_query(rows: int, first: int = 0) -> str:
    numbers = ", ".join(f"round(100 * {_share(n)}, 2) AS x{n}" for n in range(8))
    kinds = ", ".join(f"'k' || floor({3**n} * {_share(10 + n)})::INT AS kind{n}" for n in range(1, 5))
    day = f"DATE '2020-01-01' + floor({_DAYS} * {_share(20)})::INT AS joined"
    target = f"if(x0 + x1 * x2 / 100 + 60 * {_share(21)} > 110, 'yes', 'no') AS bought"
    return f"SELECT {numbers}, {kinds}, {day}, {target} FROM range({first}, {first + rows}) AS t(i)"


def _written(path: Path, query: str) -> Path:
    duckdb.execute(f"COPY ({query}) TO '{path}'")
    return path


def table(path: Path, rows: int, first: int = 0) -> Path:
    """Writes 14 columns as Parquet or CSV, by the path's ending."""
    return _written(path, _table_query(rows, first))


def _fetched(query: str) -> tuple[list[str], list[Any]]:
    found = duckdb.execute(query)
    return [name for name, *_ in found.description], found.fetchall()


def records(rows: int) -> list[dict[str, Any]]:
    names, values = _fetched(
        f"SELECT * EXCLUDE bought REPLACE (joined::TEXT AS joined) FROM ({_table_query(rows)})"
    )
    return [dict(zip(names, row, strict=True)) for row in values]


def workbook(path: Path, rows: int) -> Path:
    book, (names, values) = openpyxl.Workbook(write_only=True), _fetched(_table_query(rows))
    sheet = book.create_sheet()
    for row in (names, *values):
        sheet.append(row)
    book.save(path)
    return path


def sales(path: Path, rows: int) -> Path:
    """Writes shops' daily sales, dated by a year, a month and a day."""
    days = f"SELECT i, DATE '2020-01-01' + (i % {_DAYS})::INT AS date FROM range({rows}) AS t(i)"
    columns = (
        f"year(date) AS year, month(date) AS month, day(date) AS day, 'shop' || i // {_DAYS} AS shop, "
        f"({_share(0)} < 0.1)::INT AS promotion, round(50 + 9 * dayofweek(date) + 20 * {_share(1)}) AS sales"
    )
    return _written(path, f"SELECT {columns} FROM ({days})")


def texts(path: Path, rows: int) -> Path:
    """Writes texts whose words are as unevenly common as a language's, and depend on their topic."""
    rank = f"pow({_WORDS}, hash(hash(i) // 2 + n) % 1000003 / 1000003)::INT + i % 5"
    word = f"translate(({rank})::TEXT, '0123456789', 'etaoinshrd')"
    text = f"array_to_string([{word} FOR n IN range({_TEXT_LENGTH})], ' ')"
    return _written(path, f"SELECT {text} AS text, 't' || i % 5 AS topic FROM range({rows}) AS t(i)")


def images(path: Path, count: int) -> Path:
    """Writes a zip of JPEGs of 320×240, in a folder for each class."""
    random = np.random.default_rng(0)
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(count):
            file, coarse = io.BytesIO(), random.integers(256, size=(24, 32, 3), dtype=np.uint8)
            Image.fromarray(coarse).resize((320, 240), Image.Resampling.BILINEAR).save(file, "JPEG")
            archive.writestr(f"class{number % 5}/{number}.jpg", file.getvalue())
    return path


def linear_weights(names: list[str], width: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    shapes = {"weight": (width, width), "bias": (width,)}
    return {
        f"{name}.{key}": random.random(shape, np.float32) for name in names for key, shape in shapes.items()
    }
