"""A file's cells, which are read in arrays, give what JSON rows give one by one."""

import random

import pytest

from app.data.dataset import Column, MissingRules, Spelling
from app.errors import Refusal
from app.learning import column_reader, raw_columns
from app.learning.column_reader import ColumnReader
from app.learning.features.base import CellSpec
from app.learning.raw_columns import RawColumn, cells_of

FORMS = {
    "number": "#|-##|00#|#.##|1.###|1.###,#|#,#|1,###|1,###.#|1 ###|#.#e0|1.###e0|#e-#|1e4#|#,#E#|#%"
    "|$#.#|(#)|# kg|#.# kg|#,#kg|-999|-999.0|0.#################|####################|+#|#.|.#|−#",
    "date": "202#-0#-1#|1#/0#/202#|0#/2#/202#|0#.0#.2#|2024-03-1# 1#:3#|2024-03-31T0#:00:0#.##Z|1# Mar 202#"
    "|0#/0#/2024 #:15 PM|2024-07-01 2#:00+02:00|2024010#|17########|2024013#1#|1900-01-01|45###",
    "category": "a|A|b#|b #|13.0|1.5e0|é|e\u0301|-999|" + "long " * 20,
    "text": "a ###|é#|1.5e0|N/A|-999|" + "long #" * 20,
}
ODD = ["", "", "NA", "?", "soon", " 7 ", "a\0", "x" * 70]


def case(seed):
    """Returns a reader, a column for it, and cells in a few forms with some odd ones among them."""
    draw = random.Random(seed)
    kind = draw.choice(["number"] * 5 + ["date"] * 4 + ["category", "text"])
    forms = draw.sample(FORMS[kind].split("|"), draw.choice([1, 1, 2, 3]))
    cells = [
        "".join(str(draw.randrange(10)) if x == "#" else x for x in draw.choice(forms)) for _ in range(60)
    ]
    for _ in range(draw.randrange(3)):
        cells[draw.randrange(60)] = draw.choice(ODD)
    spelling = Spelling(
        draw.choice([None, ".", ","]),
        unit=draw.choice([None, "", "kg", "%"]),
        zone=draw.choice([None, "Europe/Berlin"]),
    )
    reader = ColumnReader(
        rules=MissingRules(draw.choice([(), ("-999", "1900-01-01", "soon")]), draw.choice([None, "gap"])),
        spellings={"x": spelling},
        decimal=draw.choice([None, None, ".", ","]),
        separator=draw.choice(",;"),
    )
    return reader, CellSpec("x", kind, date_order=draw.choice([None, "dmy", "mdy", "ymd"])), cells


def outcome(reader, cell, raw):
    try:
        columns, warnings = reader.read({cell: raw})
    except Refusal as refusal:
        return str(refusal)
    return columns["x"].texts(range(60)), columns["x"].date_order, warnings


def as_file(cells):
    return cells_of(Column.packed("x", "text", map(str.encode, cells)), str)


@pytest.mark.parametrize("first", [0, pytest.param(500, marks=pytest.mark.full)])
def test_values_warnings_and_refusals_are_the_same(first, monkeypatch):
    monkeypatch.setattr(raw_columns, "_MIN_ARRAY_ROWS", 1)
    monkeypatch.setattr(raw_columns, "_ROWS_AT_ONCE", 25)
    for seed in range(first, 500 + 4 * first):
        reader, cell, cells = case(seed)
        rows = RawColumn([cells].copy, "`x` in {}".format)
        assert outcome(reader, cell, as_file(cells)) == outcome(reader, cell, rows), seed


@pytest.mark.parametrize("prefix", ["", "-", "$", "€ ", "CHF ", "R$ ", "¥"])
def test_a_leading_zero_proves_the_decimal_mark_in_a_long_file_too(prefix):
    cells = [f"{prefix}{row % 2},{row + 250}" for row in range(200)]
    assert as_file(cells).proofs() == RawColumn([cells].copy, str).proofs() == {",": 10}


def test_a_large_table_s_columns_are_the_same_on_the_disk(monkeypatch, tmp_path):
    monkeypatch.setattr(column_reader, "_MAX_CELLS_IN_MEMORY", 1)
    cells = {"number": ["1.5", ""], "date": ["", "2024-01-31"], "category": ["b", "a"], "text": ["é", "a b"]}
    written = {CellSpec(kind, kind): as_file(each) for kind, each in cells.items()}
    columns, _ = ColumnReader(scratch=tmp_path).read(written)
    assert {name: column.texts([0, 1]) for name, column in columns.items()} == cells
    assert not any(column.values.flags.owndata for column in columns.values())
