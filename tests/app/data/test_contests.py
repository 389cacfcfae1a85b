"""Contest downloads, tables in several files, and folders that are named like splits."""

import pytest

from app.errors import Refusal
from tests.app.data.tables.saving import as_parquet, as_xlsx
from tests.support.images import image_files, png, zipped

TRAIN = [["Id", "Survived", "Sex", "Fare"], [1, 0, "male", 7.25], [2, 1, "female", 71.3], [3, 1, "male", 8]]
TEST = [["Id", "Sex", "Fare"], [4, "female", 9.5], [5, "male", 12]]


def as_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def column(dataset, name):
    return dataset[name].texts(dataset.rows())


@pytest.mark.parametrize(("suffix", "save"), [("csv", as_csv), ("parquet", as_parquet), ("xlsx", as_xlsx)])
@pytest.mark.parametrize("template", ["gender_submission", "sampleSubmission"])
def test_a_test_table_may_lack_the_target(read, suffix, save, template):
    files = {
        f"train.{suffix}": save(TRAIN),
        f"test.{suffix}": save(TEST),
        f"{template}.csv": "Id,Survived\n4,0\n",
    }
    for dataset in (read(zipped(files | {"data_description.txt": "Fare: paid"})), read(*files.items())):
        assert (dataset.names, dataset.splits) == (TRAIN[0], {"train": 3, "test": 2})
        assert column(dataset, "Survived") == ["0", "1", "1", "", ""]
        assert column(dataset, "Fare") == ["7.25", "71.3", "8", "9.5", "12"]
        assert any(template in each for each in dataset.warnings)


@pytest.mark.parametrize(
    "files",
    [
        {"train.csv": as_csv(TEST), "test.csv": as_csv(TRAIN)},
        {"train.csv": as_csv(TRAIN), "val.csv": as_csv(TEST)},
        {"train.csv": "1,2,3\n4,5,6\n", "test.csv": "2,3\n5,6\n"},
        {"X_train.csv": as_csv(TEST), "y_train.csv": "y\n1\n0\n", "X_test.csv": as_csv(TEST)},
        {"jan.csv": as_csv(TRAIN), "feb.csv": as_csv(TEST)},
    ],
)
def test_other_differences_in_columns_are_refused(read, files):
    with pytest.raises(Refusal, match="Only one of"):
        read(zipped(files))


@pytest.mark.parametrize("table", ["labels.csv", "train.csv", "trainLabels.csv"])
@pytest.mark.parametrize("written", ["{}", "{}.png"])
def test_test_images_have_no_labels_and_keep_their_ids(read, table, written):
    rows = [
        ["id", "breed"],
        *([written.format(n), breed] for n, breed in enumerate(["pug", "collie", "pug"])),
    ]
    files = image_files([f"train/{n}.png" for n in range(3)] + ["test/0.png", "test/7.png"])
    dataset = read(zipped(files | {table: as_csv(rows), "sample_submission.csv": "id,pug\n0,0.5\n7,0.5\n"}))
    assert (dataset.names, dataset.splits) == (["id", "breed"], {"train": 3, "test": 2})
    assert column(dataset, "breed") == ["pug", "collie", "pug", "", ""]
    assert [dataset["id"].content(row) for row in range(5)] == [png(seed) for seed in range(5)]
    assert dataset["id"].ids == tuple(map(written.format, "01207"))


def test_a_template_is_known_by_the_images_that_it_names(read):
    tables = {"answers.csv": "id,breed\nc,pug\n", "breeds.csv": "id,breed\na,pug\nb,collie\n"}
    dataset = read(zipped(image_files(["train/a.png", "train/b.png", "test/c.png"]) | tables))
    assert column(dataset, "breed") == ["pug", "collie", ""]


def test_dogs_and_cats_are_told_by_their_names(read):
    train = zipped([f"train/{pet}.{n}.jpg" for pet in ("cat", "dog") for n in range(2)])
    inner = {
        "train.zip": train[1],
        "test1.zip": zipped(["test1/1.jpg"])[1],
        "sampleSubmission.csv": "id,label\n1,0\n",
    }
    dataset = read(zipped(inner))
    assert (dataset.splits, column(dataset, "label")) == (
        {"train": 4, "test": 1},
        ["cat", "cat", "dog", "dog", ""],
    )
    cameras = zipped([f"train/{camera}_{n}.jpg" for camera in ("IMG", "DSC") for n in range(2)])
    assert read(cameras).names == ["image"]


def test_train_is_a_class_among_bus_and_tank(read):
    names = [f"{split}/{name}/1.png" for split in ("train", "test") for name in ("bus", "tank", "train")]
    dataset = read(zipped(names))
    assert (dataset.splits, column(dataset, "label")) == (
        {"train": 3, "test": 3},
        ["bus", "tank", "train"] * 2,
    )
    tables = {f"{split}.csv": "file\nbus/1.png\ntrain/1.png\n" for split in ("train", "test")}
    assert read(zipped(image_files(names) | tables))["file"].sources == tuple(names[n] for n in (0, 2, 3, 5))
    vehicles = read(zipped({f"{name}.csv": "a,b\n1,2\n" for name in ("bus", "tank", "train")}))
    assert (len(vehicles), vehicles.splits) == (3, {})


def test_lists_of_names_split_class_folders_but_a_list_with_labels_is_a_table(read):
    files = image_files([f"images/{dish}/{n}.png" for dish in ("pho", "pie") for n in range(2)])
    lists = {
        "meta/train.txt": "pho/0\npie/1\npie/0\n",
        "meta/test.txt": "pho/1\n",
        "meta/classes.txt": "pho\npie\n",
    }
    dataset = read(zipped(files | lists))
    assert (dataset.names, dataset.splits) == (["image", "label"], {"train": 3, "test": 1})
    assert column(dataset, "label") == ["pho", "pie", "pie", "pho"]
    tables = {"train.txt": "pho/0.png\t5\npie/0.png\t6\n", "test.txt": "pho/1.png\t7\npie/1.png\t8\n"}
    assert column(read(zipped(files | tables), header_row=0), "column 2") == ["5", "6", "7", "8"]


def test_files_with_the_same_columns_are_typed_together_and_joined_in_order(read):
    months = {
        "sales Feb 2024.csv": "Units,day\n2,13/02/2024\n",
        "sales Jan 2024.csv": "day,units\n02/01/2024,1\n",
        "sales Dec 2023.csv": "day,units\n03/12/2023,0\n",
        "sales Dec 2023.xlsx": as_xlsx([["day", "units"], ["03/12/2023", 0]]),
    }
    dataset = read(zipped(months))
    assert (dataset.splits, column(dataset, "units")) == ({}, ["0", "1", "2"])
    assert column(dataset, "day") == ["2023-12-03", "2024-01-02", "2024-02-13"]
    assert len(read(*((f"{n}.csv", f"a,b\n{n},x\n") for n in range(12)))) == 12
    parts = read(zipped({f"{name}.csv": "a,b\n1,2\n" for name in ("train-0", "train-1", "test-0")}))
    assert parts.splits == {"train": 2, "test": 1}


def test_a_folder_of_documents_is_not_joined_line_by_line(read):
    files = {f"{mood}/{n}.txt": f"It was {mood} {n} times.\n" for mood in ("good", "bad") for n in (1, 2)}
    assert "Their folders are not classes" in read(zipped(files)).warnings[-1]
    with pytest.raises(Refusal, match="do not say which"):
        read(zipped(files), prose=False)


def test_a_template_tells_the_test_images_that_lie_among_the_others(read):
    tables = {"train.csv": "id,ill\nleaf_a,no\nleaf_b,yes\n", "sample_submission.csv": "id,ill\nleaf_c,no\n"}
    dataset = read(zipped(image_files([f"images/leaf_{name}.png" for name in "abcd"]) | tables))
    assert (dataset.names, dataset.splits) == (["id", "ill"], {"train": 2, "test": 1})
    assert dataset["id"].ids == ("leaf_a", "leaf_b", "leaf_c")


def test_json_parts_beside_a_template_and_an_id_that_only_the_test_part_has(read):
    parts = {
        "train.json": '[{"a": 1, "y": "x"}, {"a": 2, "y": "z"}]',
        "test.json": '[{"test_id": 7, "a": 3}]',
    }
    dataset = read(zipped(parts | {"sample_submission.csv": "test_id,y\n7,x\n"}))
    assert (column(dataset, "y"), column(dataset, "test_id")) == (["x", "z", ""], ["", "", "7"])


def test_labels_in_a_file_of_their_own_are_not_told_to_name_their_split(read):
    with pytest.raises(Refusal, match="put their columns side by side"):
        read(("x_train.csv", "a,b\n1,2\n3,4\n"), ("y_train.csv", "y\nu\nv\n"), ("x_test.csv", "a,b\n5,6\n"))


def test_an_excerpt_of_a_table_is_no_further_part(read):
    whole = ("bank-full.csv", "age,y\n30,no\n41,yes\n52,no\n")
    dataset = read(whole, ("bank.csv", "age,y\r\n52,no\r\n30,no"))
    assert (len(dataset), dataset.warnings) == (3, ["Left out 1 other file: `bank.csv`."])
    assert len(read(whole, ("bank.csv", "age,y\n52,no\n63,no\n"))) == 5
