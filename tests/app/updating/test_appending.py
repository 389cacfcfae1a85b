"""Adding rows gives what an import of all the rows would."""

import base64
import io
import uuid
import zipfile

import numpy as np
import pytest
from PIL import Image

from app.data.browsing import rows_to_json
from app.data.dataset import Dataset
from app.data.fingerprints import row_keys
from app.data.importing import Uploaded, build_dataset
from app.data.readers.options import ImportOptions
from app.data.uploads import Upload, no_progress
from app.errors import Refusal
from app.updating.appending import Appended
from app.updating.new_rows import FileRows, JsonRows
from tests.app.updating.conftest import customers, table
from tests.support.data import blobs, npz

HEADER = "day,zip,size,kind,note\n"
OLD = HEADER + "".join(
    f"{n + 1:02}/01/2024,00{n % 3},{n}.5,{('Cat', 'Dog')[n % 2]},It was seen on day {n}.\n" for n in range(20)
)
NEW = "03/02/2024,7,1200.25,Dog,It came late that day.\n04/02/2024,001,,Ant,\n"


class Folders:
    def __init__(self, root):
        self.root, self.warnings = root, []

    def uploads(self, files):
        paths = [self.root / uuid.uuid4().hex for _ in files]
        for path, (_, content) in zip(paths, files, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [Upload(name, path) for (name, _), path in zip(files, paths, strict=True)]

    def build(self, source):
        folder = self.root / uuid.uuid4().hex
        self.warnings = build_dataset(source, folder, self.root, no_progress)["warnings"]
        return folder

    def new(self, *files, **options):
        return self.build(Uploaded(self.uploads(files), ImportOptions(**options)))

    def add(self, parent, *files, rows=None, split=None, repeats=None, **options):
        source = JsonRows(rows) if rows else FileRows(self.uploads(files), ImportOptions(**options))
        return self.build(Appended(parent, source, split, repeats))


@pytest.fixture
def folders(tmp_path):
    return Folders(tmp_path)


def content(folder):
    dataset = Dataset.load(folder)
    described = [(each.describe(), each.values.dtype) for each in dataset.columns]
    return described, dataset.splits, row_keys(dataset.columns).tolist()


def cells(folder):
    dataset = Dataset.load(folder)
    return rows_to_json(dataset, range(len(dataset)))


def png(level, size=(8, 8)):
    Image.fromarray(np.full(size, level, np.uint8)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return "images.zip", file.getvalue()


@pytest.mark.parametrize(
    "written",
    [
        HEADER + NEW,
        "KIND;Size;note;zip;day\nDOG;1.200,25;It came late that day.;7;2024-02-03\nAnt;NA;;001;4 Feb 2024\n",
        [
            {"day": "2024-02-03", "zip": 7, "size": 1200.25, "Kind": "dog", "note": "It came late that day."},
            {"day": "04/02/2024", "zip": "001", "size": None, "kind": "Ant", "note": None},
        ],
    ],
    ids=["alike", "spelt otherwise", "json"],
)
def test_new_rows_are_read_as_the_old_ones_were(folders, written):
    parent, whole = folders.new(("old.csv", OLD)), folders.new(("all.csv", OLD + NEW))
    before = (parent / "columns.bin").read_bytes()
    is_file = isinstance(written, str)
    grown = folders.add(parent, ("new.csv", written)) if is_file else folders.add(parent, rows=written)
    assert (content(grown), cells(grown)) == (content(whole), cells(whole))
    assert "`kind` has new categories: `Ant`." in folders.warnings
    assert Dataset.load(grown).place_of(21) == ("line 3 of `new.csv`" if is_file else "row 22")
    assert (parent / "columns.bin").read_bytes() == before


def test_renames_and_missing_marks_hold_for_later_rows_of_a_table_with_no_header(folders):
    options = {"gaps": ["-1"], "classes": {"column 2": {"m": "male"}}, "header_row": 0}
    grown = folders.new(("a.csv", "1,m\n2,f\n3,m\n"), **options)
    for more in ("-1,M\n", "9,m\n"):
        grown = folders.add(grown, ("b.csv", more))
    assert [list(row.values()) for row in cells(grown)[3:]] == [[None, "male"], [9, "male"]]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("day,zip,size,kind\n01/03/2024,1,2,Cat\n", "`new.csv` has no `note`"),
        (HEADER.strip() + ",more\n01/03/2024,1,2,Cat,x,5\n", "has `more`, which the dataset lacks"),
        (HEADER + "01/03/2024,1,big,Cat,x\n", "`size` in line 2 of `new.csv` must be a number"),
        (HEADER + "soon,1,2,Cat,x\n", "`day` in line 2 of `new.csv` must be a date"),
        (OLD, "already has all of these rows"),
    ],
)
def test_rows_that_do_not_fit_are_refused(folders, written, message):
    with pytest.raises(Refusal, match=message):
        folders.add(folders.new(("old.csv", OLD)), ("new.csv", written))


def test_the_whole_export_adds_only_what_is_new(folders):
    parent, export = folders.new(("old.csv", OLD)), ("all.csv", HEADER + NEW + OLD.removeprefix(HEADER))
    assert cells(folders.new(("all.csv", OLD + NEW))) == cells(folders.add(parent, export))
    assert "already has 20 of the 22 new rows, so those were left out" in folders.warnings[0]
    assert len(cells(folders.add(parent, export, repeats="keep"))) == 42


def test_an_export_with_fewer_digits_adds_only_what_is_new(folders):
    rows = customers(60, 0)
    rounded = [row | {"age": round(row["age"], 2), "use": round(row["use"], 2)} for row in rows]
    assert cells(folders.add(folders.new(table(rows[:50])), table(rounded))) == rows[:50] + rounded[50:]


def test_rows_that_are_equal_by_chance_are_kept(folders):
    votes = [{"a": f"a{n % 2}", "b": f"b{n % 3}"} for n in range(72)]
    parent = folders.new(table(votes[:60]))
    assert len(cells(folders.add(parent, table(votes[60:])))) == 72
    assert len(cells(folders.add(parent, table(votes)))) == 72


def test_a_row_that_gets_its_target_replaces_the_blank_one(folders):
    sales = [{"day": f"2024-01-{n + 1:02}", "sold": 100 + n} for n in range(14)]
    parent = folders.new(table([*sales[:10], *(row | {"sold": ""} for row in sales[10:12])]))
    assert cells(folders.add(parent, rows=sales[10:])) == sales


def test_splits_are_kept_and_new_rows_join_the_one_that_is_named(folders):
    rows = customers(30, 0)
    unlabelled = [{key: value for key, value in row.items() if key != "left"} for row in rows]
    parent = folders.new(table(rows[:10], "train.csv"), table(unlabelled[10:15], "test.csv"))
    grown = folders.add(folders.add(parent, table(rows[15:20])), rows=unlabelled[20:], split="test")
    assert Dataset.load(grown).splits == {"train": 15, "test": 15}
    order = [*range(10), *range(15, 20), *range(10, 15), *range(20, 30)]
    assert [row["age"] for row in cells(grown)] == [rows[place]["age"] for place in order]
    plain = folders.add(folders.new(table(rows[:10])), rows=rows[10:], split="test")
    assert Dataset.load(plain).splits == {"train": 10, "test": 20}


def test_images_come_in_folders_beside_a_table_or_as_json(folders):
    old = {f"{('cat', 'dog')[n // 3]}/{n}.png": png(n) for n in range(6)}
    new = {"dog/6.png": png(6), "elk/7.png": png(7)}
    parent, whole = folders.new(zipped(old)), content(folders.new(zipped(old | new)))
    assert content(folders.add(parent, zipped(old | new))) == whole
    one_class = folders.add(parent, zipped({"dog/6.png": png(6)}))
    row = {"image": {"base64": base64.b64encode(png(7)).decode()}, "label": "elk"}
    grown = folders.add(one_class, rows=[row])
    assert content(grown) == whole
    assert [Dataset.load(grown)["image"].content(n) for n in range(8)] == [png(n) for n in range(8)]

    def listed(numbers):
        rows = [{"photo": f"{n}.png", "age": n} for n in numbers]
        return zipped({f"{n}.png": png(n) for n in numbers} | dict([table(rows)]))

    grown = folders.add(folders.new(listed(range(4))), listed(range(4, 6)))
    assert content(grown) == content(folders.new(listed(range(6))))


def test_masks_gain_a_class(folders):
    def pairs(numbers):
        return zipped(
            {f"{x}/{n}.png": png(y) for n in numbers for x, y in (("images", 9 * n), ("masks", n // 2))}
        )

    grown = folders.add(folders.new(pairs(range(4))), pairs(range(4, 6)))
    assert content(grown) == content(folders.new(pairs(range(6))))


def test_arrays_keep_their_type_and_shape(folders):
    arrays = blobs(12)
    old, new = ({name: each[part] for name, each in arrays.items()} for part in (slice(9), slice(9, None)))
    parent, whole = folders.new(npz(**old)), content(folders.new(npz(**arrays)))
    assert content(folders.add(parent, npz(**new))) == whole
    rows = [{"x": x.tolist(), "y": int(y)} for x, y in zip(new["x"], new["y"], strict=True)]
    assert content(folders.add(parent, rows=rows)) == whole
    with pytest.raises(Refusal, match="Each row of `x` is 6, but the new ones are 5"):
        folders.add(parent, npz(**blobs(3, 5)))


def test_over_http_the_new_dataset_knows_its_parent(api, first, grown):
    assert (grown["parent_id"], grown["rows"], grown["name"]) == (first["id"], 400, "customers (version 2)")
    assert api.get(f"/datasets/{first['id']}") == first
    path, files = f"/datasets/{grown['id']}/append", {"file": table(customers(5, 2))}
    third = api.create(path, files=files, data={"split": "test", "wait": 170})
    assert (third["splits"], third["name"]) == ({"train": 400, "test": 5}, "customers (version 3)")
