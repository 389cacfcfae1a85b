"""Tables whose cells name image files."""

import pytest

from app.errors import Refusal
from tests.support.images import image_files, noise, png, saved, square_mask, zipped

PHOTOS = image_files(["data/photos/a.png", "data/photos/b.png", "data/photos/c.png"])


def table(*names):
    return "file,price\n" + "".join(f"{name},{10 * row}\n" for row, name in enumerate(names, 1))


def contents(dataset, name="file"):
    return [dataset[name].content(row) for row in dataset.rows()]


@pytest.mark.parametrize(
    "spelling",
    ["data/photos/{}.png", "./photos/{}.png", "{}.png", "{}", "C:\\me\\photos\\{}.PNG", "photos/{}"],
)
def test_an_image_is_found_by_path_base_name_or_stem(read, spelling):
    dataset = read(zipped(PHOTOS | {"data/labels.csv": table(*map(spelling.format, "cab"))}))
    assert [(column.name, column.type) for column in dataset.columns] == [
        ("file", "image"),
        ("price", "number"),
    ]
    assert contents(dataset) == [png(2), png(0), png(1)]
    assert dataset["price"].values.tolist() == [10, 20, 30]
    assert dataset.warnings == []


def test_the_table_may_be_uploaded_beside_the_zip_or_the_images(read):
    for files in ([zipped(PHOTOS)], [(name[-5:], content) for name, content in PHOTOS.items()]):
        dataset = read(table("b.png", "a.png", ""), *files)
        assert contents(dataset) == [png(1), png(0), b""]
        assert "1 image that the table does not name" in dataset.warnings[0]


def test_several_columns_may_name_images_and_masks(read):
    rows = "left,right,outline,same\na.png,b.png,masks/a.png,no\nc.png,c.png,masks/a.png,yes\n"
    dataset = read(rows, zipped(PHOTOS | {"data/masks/a.png": saved(square_mask())}))
    assert [column.type for column in dataset.columns] == ["image", "image", "mask", "category"]
    assert contents(dataset, "left") + contents(dataset, "right") == [png(0), png(2), png(1), png(2)]
    assert dataset["outline"].labels == ("0", "255")


def test_numbers_that_match_stems_by_chance_stay_numbers(read):
    rows = "age,id,kind\n" + "".join(f"{3 + n // 2},{n},{n % 2}\n" for n in range(12))
    dataset = read(rows, zipped([f"{n}.png" for n in range(12)]))
    assert [column.type for column in dataset.columns] == ["number", "image", "number"]
    assert contents(dataset, "id") == [png(n) for n in range(12)]


def test_each_split_s_table_finds_the_images_of_its_own_folder(read):
    tables = {f"{split}/metadata.csv": table("1.png") for split in ("train", "test")}
    dataset = read(zipped(image_files(["train/1.png", "test/1.png"]) | tables))
    assert (dataset.splits, contents(dataset)) == ({"train": 1, "test": 1}, [png(0), png(1)])


def test_folders_give_the_splits_and_classes_that_the_table_lacks(read):
    files = zipped(["test/cat/1.png", "train/dog/2.png", "train/cat/3.png"]), table("1.png", "2.png", "3.png")
    dataset = read(*files)
    assert dataset.splits == {"train": 2, "test": 1}
    assert (contents(dataset), dataset["price"].values.tolist()) == ([png(1), png(2), png(0)], [20, 30, 10])
    assert dataset["label"].texts(range(3)) == ["dog", "cat", "cat"]
    assert read(*files, keep_order=True)["price"].values.tolist() == [10, 20, 30]
    assert read(files[0], "file,pet\n1.png,C\n2.png,D\n3.png,C\n").names == ["file", "pet"]


def test_a_row_whose_image_is_missing_or_broken_is_named_and_can_be_left_out(read):
    files = (
        zipped(PHOTOS | {"bad.png": b"no"}),
        ("train.csv", table("a.png", "gone.png", "b.png")),
        ("test.csv", table("bad.png", "c.png")),
    )
    with pytest.raises(Refusal, match=r"names `gone\.png`, which is not among.*`bad\.png` is not an image"):
        read(*files)
    dataset = read(*files, skip_broken=True)
    assert (dataset.splits, dataset["price"].values.tolist()) == ({"train": 2, "test": 1}, [10, 30, 20])
    assert contents(dataset) == [png(0), png(1), png(2)]


def test_a_name_that_fits_two_images_is_refused(read):
    with pytest.raises(Refusal, match=r"could be any of `a/1\.png`, `b/1\.png`"):
        read(zipped(["a/1.png", "b/1.png"]), table("1.png"))


def test_a_table_about_something_else_is_refused_if_uploaded_and_left_out_if_zipped(read):
    members = image_files(["cat/1.png", "dog/2.png"])
    with pytest.raises(Refusal, match=r"No column of `table\.csv` names the images"):
        read(zipped(members), "kind,legs\ncat,4\ndog,4\n")
    dataset = read(zipped(members | {"kinds.csv": "kind,legs\ncat,4\ndog,4\n"}))
    assert dataset.names == ["image", "label"]
    assert "so it was left out" in dataset.warnings[0]


def test_the_extension_of_numbered_images_is_not_reported_as_a_unit(read):
    files = {f"{n}.png": saved(noise(n, 8, 8)) for n in range(10, 14)}
    dataset = read(zipped(files), "image,label\n" + "".join(f"{name},a\n" for name in files))
    assert (dataset["image"].sources, dataset.warnings) == ((*files,), [])
