"""One class in any spelling, classes that a user merges, and categories of any size."""

import numpy as np
import pytest

from app.data.dataset import Dataset
from app.data.importing import Retyped, Uploaded, build_dataset
from app.data.readers.options import ImportOptions
from app.data.uploads import Upload, no_progress
from app.errors import Refusal


def table(cells):
    return "n,a\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells))


def cells_of(dataset):
    return dataset["a"].texts(dataset.rows())


@pytest.mark.parametrize(
    ("written", "read_as"),
    [
        ("Yes yes YES Yes No no No", "Yes Yes Yes Yes No No No"),
        ("True TRUE True False", "True True True False"),
        ("13 13.0 13.0 7.0 x", "13 13 13 7.0 x"),
        ("high high. high. low.", "high high high low."),
        ("McAdam McAdam MCADAM Y y Y", "McAdam McAdam McAdam Y Y Y"),
        ("007 7 1.1 1.10 x", "007 7 1.1 1.10 x"),
        ("aBx3 AbX3", "aBx3 AbX3"),
        ("a A b B c C d D e E f F g G", "a A b B c C d D e E f F g G"),
    ],
)
def test_spellings_of_a_class_are_one_class(read, written, read_as):
    dataset = read(table(written.split()), types={"a": "category"})
    assert cells_of(dataset) == read_as.split() and set(dataset["a"].labels) == set(read_as.split())
    assert any("were merged" in each for each in dataset.warnings) == (written != read_as)


@pytest.mark.parametrize(
    ("written", "renames", "read_as"),
    [
        ("med MED medium low", {"med": "Medium"}, ["Medium", "Medium", "Medium", "low"]),
        ("a b c", {"a": "b", "b": "a", "c": ""}, ["b", "a", ""]),
        ("mb Mb MB", {"Mb": "Mb", "MB": "MB", "mb": "Mb"}, ["Mb", "Mb", "MB"]),
        ("1 2 1", {"1": "ill", "2.0": "well"}, ["ill", "well", "ill"]),
    ],
)
def test_classes_are_renamed_merged_or_kept_apart(read, written, renames, read_as):
    assert cells_of(read(table(written.split()), classes={"a": renames})) == read_as


def test_an_unknown_class_or_column_is_refused_with_the_nearest(read):
    with pytest.raises(Refusal, match=r"no class `hihg` to rename.*`high`"):
        read(table(["high", "low"]), classes={"a": {"hihg": "low"}})
    for option in ({"classes": {"b": {}}}, {"column_gaps": {"b": ["1"]}}):
        with pytest.raises(Refusal, match="no column `b`"):
            read(table(["high", "low"]), **option)


def test_a_retype_renames_the_classes_as_they_are_shown_and_keeps_earlier_choices(tmp_path):
    def built(name, source):
        (scratch := tmp_path / f"{name} scratch").mkdir()
        build_dataset(source, tmp_path / name, scratch, no_progress)
        return Dataset.load(tmp_path / name)

    def retyped(name, original, **changes):
        return built(name, Retyped(tmp_path / original, ImportOptions(**changes)))

    (path := tmp_path / "table.csv").write_text(table(["lo", "low", "hi", "odd"]))
    options = ImportOptions(classes={"a": {"lo": "low"}}, column_gaps={"n": ["0.0"]})
    built("first", Uploaded([Upload("table.csv", path)], options))
    second = retyped("second", "first", classes={"a": {"low": "L", "hi": "H"}}, column_gaps={"n": ["3"]})
    assert (cells_of(second), second["n"].missing_count) == (["L", "L", "H", "odd"], 2)
    assert cells_of(retyped("third", "second", gaps=["hi"])) == ["L", "L", "", "odd"]
    assert cells_of(retyped("fourth", "second", classes=None)) == ["lo", "low", "hi", "odd"]


@pytest.mark.parametrize(
    ("shops", "each", "kind"), [(1500, 5, "category"), (30_000, 3, "category"), (3000, 1, "text")]
)
def test_values_that_recur_are_a_category_however_many_there_are(read, shops, each, kind):
    names = [f"shop {number}" for number in np.random.default_rng(0).permutation(shops * each) % shops]
    column = read(table(names))["a"]
    assert (column.type, len(column.labels)) == (kind, shops if kind == "category" else 0)
