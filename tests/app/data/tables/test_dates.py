"""Zones and centuries, as a file's dates show them."""

import base64
from datetime import UTC, datetime

import duckdb
import numpy as np
import pytest

from app.data.dataset import Dataset
from app.data.date_column import date_column
from app.data.short_years import place_years
from tests.app.data.tables.saving import column, one_column

AUTUMN = ["2024-10-27T01:00:00+02:00", "2024-10-27T02:00:00+02:00", "2024-10-27T02:00:00+01:00"]


@pytest.mark.parametrize(
    "content",
    [
        one_column(*AUTUMN),
        one_column("27.10.2024 01:00 CEST", "27.10.2024 02:00 CEST", "27.10.2024 02:00 CET"),
        "\n".join(f'{{"a": "{time}"}}' for time in AUTUMN),
    ],
)
def test_zones_are_kept_and_stored(read, tmp_path, content):
    read(content).save(tmp_path / "stored")
    dataset = Dataset.load(tmp_path / "stored")
    assert column(dataset) == AUTUMN
    assert np.diff(dataset["a"].instants).tolist() == [3600, 3600]
    assert dataset["a"].spelling.zone == "Europe/Berlin"


def test_parquet_keeps_the_place_that_its_arrow_schema_names(read, tmp_path):
    path, schema = tmp_path / "times.parquet", base64.b64encode(b"\r\0\0\0Europe/Berlin\0").decode()
    query = f"SELECT unnest({AUTUMN})::TIMESTAMPTZ a"
    duckdb.execute(f"COPY ({query}) TO '{path}' (KV_METADATA {{'ARROW:schema': '{schema}'}})")
    assert column(read(path.read_bytes())) == AUTUMN


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("a", [1955]),
        ("a", [1955, 1980, 2024]),
        ("a", range(1932, 2009)),
        ("a", range(1921, 2000)),
        ("a", range(1990, 2027)),
        ("a", range(2020, 2057)),
        ("a", [2025, 2026, 2031]),
        ("DateOfBirth", range(1928, 1961)),
        ("dob", [1930, 2025]),
        ("due_date", [2024, 2055]),
    ],
)
def test_short_years_are_past_unless_they_run_on_from_the_present(name, years):
    assert place_years(name, {year % 100 for year in years}, this_year=2026) == list(years)


@pytest.mark.parametrize("written", ["31/01/{:%y}", "31-Jan-{:%y}", "{:%Y}-01-31"])
def test_a_birth_date_is_in_the_past_at_import_and_ever_after(read, written):
    years = [datetime.now(UTC).year - age for age in (72, 45, 20)]
    born = read(one_column(*(written.format(datetime(year, 1, 1, tzinfo=UTC)) for year in years)))["a"]
    assert born.texts(range(3)) == [f"{year}-01-31" for year in years]
    later, _ = date_column("a", [f"31/01/{(years[0] - 9) % 100:02}"], born.date_order, born.spelling)
    assert later.texts([0]) == [f"{years[0] - 9}-01-31"]
