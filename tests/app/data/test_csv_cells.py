import csv
import io

import numpy as np
import pytest

from app.data.csv_cells import CSV_STYLE, CsvStyle, column_cells
from app.data.dataset import Column
from app.data.spelling import escape_formulas


def test_numbers_come_back_bit_for_bit():
    values = np.random.default_rng(0).integers(2**63, size=5000).view(np.float64)
    values = values[np.isfinite(values)]
    assert list(map(float, CSV_STYLE.cells(values))) == values.tolist()
    assert CSV_STYLE.cells(np.array([3, -0.0, np.nan, np.inf, 10.05])) == [b"3", b"0", b"", b"", b"10.05"]


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " ", "-", "§"])
@pytest.mark.parametrize("decimal", [".", ","])
def test_a_csv_reader_finds_the_cells_again(separator, decimal):
    texts = ["plain", "=1+1", " @x", "a;=b", 'say "hi"', "a,b|c-d §", "two\n+lines", "-1", "\tx", "猫", ""]
    line = separator.encode().join(CsvStyle(separator, decimal).cells([*texts, None, -0.5, 7]))
    (cells,) = csv.reader(io.StringIO(line.decode(), newline=""), delimiter=separator)
    assert cells == [*map(escape_formulas, texts), "", f"-0{decimal}5", "7"]


@pytest.mark.parametrize("is_zoned", [False, True])
def test_dates_are_written_as_the_dataset_spells_them(is_zoned):
    random = np.random.default_rng(0)
    seconds = random.integers(-40_000, 40_000, 600) * 86_400.0 + random.choice(
        [0, 61, 0.25, 1 / 3, np.nan], 600
    )
    offsets = random.choice([np.nan, 0, -12_600], 600) if is_zoned else None
    column, rows = Column("day", "date", seconds, offsets=offsets), np.arange(600)
    assert [cell.decode() for cell in column_cells(column, rows)] == column.texts(rows)
