import os
from pathlib import Path

import numpy as np
import pytest

from app.data.dataset import Column, Dataset
from app.errors import Refusal


def test_every_kind_of_column_comes_back_from_the_disk(tmp_path):
    columns = [
        Column("n", "number", np.array([1.5, np.nan, 3])),
        Column("a", "array", np.asfortranarray(np.arange(21, dtype=np.int8).reshape(3, 7))),
        Column.packed("t", "text", ["é".encode(), b"", b"x"]),
        Column.packed("blank", "text", [b""] * 3),
    ]
    Dataset(columns, {"train": 2, "test": 1}).save(tmp_path)
    loaded = Dataset.load(tmp_path)
    for column in columns:
        np.testing.assert_array_equal(loaded[column.name].values, column.values, strict=True)
    assert (loaded["t"].texts(range(3)), loaded["blank"].missing_count) == (["é", "", "x"], 3)
    assert loaded.rows("test").tolist() == [2]


def test_a_wide_table_holds_one_file_open(tmp_path):
    Dataset([Column(f"x{n}", "number", np.full(2, float(n))) for n in range(2000)]).save(tmp_path)
    before = len([*Path("/dev/fd").iterdir()])
    loaded = Dataset.load(tmp_path)
    assert len([*Path("/dev/fd").iterdir()]) <= before + 1
    assert loaded["x1999"].values.tolist() == [1999, 1999]


def test_a_file_that_was_cut_short_is_refused(tmp_path):
    Dataset([Column("n", "number", np.ones(100))]).save(tmp_path)
    os.truncate(tmp_path / "columns.bin", 500)
    with pytest.raises(Refusal, match="Upload it again"):
        Dataset.load(tmp_path)
