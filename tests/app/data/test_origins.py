"""A stored row is found again in the file that it came from."""

import json

import numpy as np
import pytest

from app.data.dataset import Column, Dataset
from app.learning.row_origins import origin_cells, origin_of
from tests.app.data.tables.saving import as_parquet, as_xlsx
from tests.support.images import png, zipped

TRAIN = "id,size\n1,7.5\n2,8.5\n3,9.5\n"
TEST = [["id", "size"], [4, 1.5], [5, 2.5]]


def origins(dataset, folder, *keys):
    dataset.save(folder / "stored")
    stored = Dataset.load(folder / "stored")
    return [tuple(origin_of(stored, row)[key] for key in keys) for row in range(len(stored))]


@pytest.mark.parametrize(
    ("name", "content", "unit", "numbers"),
    [
        ("test.csv", "Sizes in May\n\nid,size\n4,1.5\n\n5,2.5\n", "line", (4, 6)),
        ("test.xlsx", as_xlsx(TEST), "row", (2, 3)),
        ("test.parquet", as_parquet(TEST), "row", (1, 2)),
    ],
    ids=["csv", "xlsx", "parquet"],
)
def test_each_table_numbers_its_own_rows(read, tmp_path, name, content, unit, numbers):
    assert origins(read((name, content), ("train.csv", TRAIN)), tmp_path, "file", "unit", "number") == [
        *(("train.csv", "line", number) for number in (2, 3, 4)),
        *((name, unit, number) for number in numbers),
    ]


def test_listed_images_keep_their_lines_when_rows_are_dropped_moved_and_added(read, tmp_path):
    table = "file,kind\nval/a.png,x\ntrain/broken.png,y\ntrain/b.png,y\ntrain/c.png,x\n"
    names = ("val/a.png", "train/b.png", "train/c.png", "test/d.png")
    files = {name: png(place) for place, name in enumerate(names)}
    dataset = read(zipped(files | {"train/broken.png": b"no", "labels.csv": table}), skip_broken=True)
    assert origins(dataset, tmp_path, "image", "file", "number") == [
        ("train/b.png", "labels.csv", 4),
        ("train/c.png", "labels.csv", 5),
        ("val/a.png", "labels.csv", 2),
        ("test/d.png", None, 1),
    ]
    cells = origin_cells(dataset, np.array([2, 3]))
    assert list(cells["source file"]) == ["labels.csv", ""]
    np.testing.assert_array_equal(cells["source row"], [2, np.nan])


def test_a_dataset_stored_without_origins_counts_within_each_split(tmp_path):
    Dataset([Column("size", "number", np.arange(3.0))], {"train": 2, "test": 1}).save(tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    del manifest["origins"]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    found = origins(Dataset.load(tmp_path), tmp_path, "file", "split", "number")
    assert found == [(None, "train", 1), (None, "train", 2), (None, "test", 1)]
