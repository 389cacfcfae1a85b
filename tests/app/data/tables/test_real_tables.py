"""Real tables, saved again in other ways, equal the clean file."""

import csv
import json
import re
from contextlib import suppress
from datetime import date

import pytest

from tests.app.data.tables.saving import as_csv, as_json_lines, as_ods, as_parquet, as_records, as_xlsx, cells
from tests.support.data import shared_file

TABLES = [
    "penguins.csv",
    "penguins_raw.csv",
    "seattle-weather.csv",
    "bike-sharing-hour.csv",
    "banking77-test.csv",
]


def value_of(text):
    """A cell as another program would hold it."""
    if match := re.fullmatch(r"(\d+)/(\d+)/(\d\d)", text):
        return date(2000 + int(match[3]), int(match[1]), int(match[2]))
    for parse in (int, float, date.fromisoformat):
        with suppress(ValueError):
            return parse(text)
    return None if text in ("", "NA") else text.strip().replace("\u00a0", " ")


def load(name, maximum=None):
    with shared_file(name).open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    return [header, *([*map(value_of, row)] for row in rows[:maximum])]


def respelt(rows, kind, spell):
    return [[spell(cell) if isinstance(cell, kind) else cell for cell in row] for row in rows]


def dated(form):
    return lambda rows: as_csv(respelt(rows, date, lambda day: day.strftime(form)))


def with_commas(rows):
    return respelt(rows, float, lambda number: str(number).replace(".", ","))


def aligned(rows):
    quoted = respelt(rows, str, lambda text: '"' + text.replace('"', '""') + '"')
    filled = respelt(quoted, type(None), lambda _: '""')
    return "".join(" ".join(str(cell).rjust(12) for cell in row) + "\n" for row in filled)


WAYS = {
    "semicolons": lambda rows: as_csv(rows, ";"),
    "tabs": lambda rows: as_csv(rows, "\t"),
    "bars": lambda rows: as_csv(rows, "|"),
    "runs of spaces": aligned,
    "all quoted": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL),
    "bom and crlf": lambda rows: as_csv(rows, lineterminator="\r\n").encode("utf-8-sig"),
    "utf-16": lambda rows: as_csv(rows, "\t").encode("utf-16"),
    "windows-1252": lambda rows: as_csv(rows).encode("cp1252"),
    "decimal commas": lambda rows: as_csv(with_commas(rows), ";"),
    "quoted decimal commas": lambda rows: as_csv(with_commas(rows)),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%Y"),
    "dotted dates": dated("%d.%m.%y"),
    "month names": dated("%b %d, %Y"),
    "midnights": dated("%Y-%m-%dT00:00:00Z"),
    "padded": lambda rows: as_csv([[f" {'' if cell is None else cell}  " for cell in row] for row in rows]),
    "empty rows": lambda rows: as_csv(each for row in rows for each in (row, [], [""] * len(row))),
    "title": lambda rows: as_csv([["Our data, as of May"], [], *rows]),
    "padded title": lambda rows: as_csv([["Our data", *[""] * (len(rows[0]) - 1)], *rows]),
    "no header": lambda rows: as_csv(rows[1:]),
    "xlsx": lambda rows: as_xlsx([["Our data"], [], *rows]),
    "ods": as_ods,
    "parquet": as_parquet,
    "json lines": as_json_lines,
    "json": lambda rows: json.dumps(as_records(rows), default=str, indent=1),
}


def contents(dataset):
    return [(each.type, each.labels, each.texts(range(len(dataset)))) for each in dataset.columns]


@pytest.mark.parametrize("name", TABLES)
def test_every_cell_of_a_real_table_is_kept(read, name):
    expected = as_records(respelt(load(name), date, str))
    assert cells(read(shared_file(name).read_bytes())) == expected


@pytest.mark.parametrize("maximum", [400, pytest.param(None, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", TABLES)
def test_a_real_table_saved_again_equals_the_clean_one(read, name, maximum):
    rows = load(name, maximum)
    clean = read(as_csv(rows))
    for way, save in WAYS.items():
        again = read(save(rows))
        assert contents(again) == contents(clean), way
        assert again.names == clean.names or way == "no header", way


def test_the_types_of_real_columns(read):
    penguins = read(shared_file("penguins_raw.csv").read_bytes())
    expected = {"Species": "category", "Individual ID": "text", "Date Egg": "date", "Comments": "text"}
    assert {name: penguins[name].type for name in expected} == expected
    assert penguins["Sex"].labels == ("FEMALE", "MALE")
    banking = read({split: shared_file(f"banking77-{split}.csv").read_bytes() for split in ("train", "test")})
    assert (banking.splits, banking["text"].type) == ({"train": 10_003, "test": 3080}, "text")
    assert len(banking["category"].labels) == 77
