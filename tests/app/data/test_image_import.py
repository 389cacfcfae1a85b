"""Class folders, loose images, and what zips hold."""

import gzip
import io
import struct
import unicodedata
import zipfile

import numpy as np
import pytest
from PIL import Image

from app.data.images import image_at, to_grey_or_rgb
from app.errors import Refusal
from tests.support.data import npz, shared_file
from tests.support.images import image_files, noise, png, saved, zipped


def labels(dataset):
    return dataset["label"].texts(dataset.rows())


def test_flowers_are_1250_images_in_5_classes_kept_as_they_came(read):
    path = shared_file("flowers-64px-1250.zip")
    dataset = read(path)
    image, label = dataset.columns
    assert (len(dataset), dataset.splits, image.shape) == (1250, {}, (3, 64, 64))
    assert len(label.labels) == 5
    assert np.bincount(label.values).tolist() == [250] * 5
    assert dataset.warnings == ["Left out 1 other file: `LICENSE.txt`."]
    assert isinstance(image.blob, np.memmap)
    with zipfile.ZipFile(path) as archive:
        for row, name in enumerate(image.sources):
            assert image.content(row) == archive.read(name)
            assert name.startswith(f"{label.labels[label.values[row]]}/")


def test_hidden_folders_are_counted_and_never_become_classes(read):
    members = image_files(
        ["pets/cat/1.png", "pets/dog/1.png", "pets/.ipynb_checkpoints/1.png", "pets/cat/.old/1.png"]
    )
    junk = ["__MACOSX/pets/cat/._1.png", "pets/.DS_Store", "pets/dog/Thumbs.db"]
    dataset = read(zipped(members | dict.fromkeys(junk, b"\0\5\x16\7") | {"pets/empty/": b""}))
    assert labels(dataset) == ["cat", "dog"]
    assert dataset["label"].labels == ("cat", "dog")
    (warning,) = dataset.warnings
    assert "5 hidden or system files" in warning
    assert "`.ipynb_checkpoints`" in warning


@pytest.mark.parametrize(
    "names",
    [
        "train/a/1 train/b/1 val/a/1 test/b/1",
        "x/y/Training/a/1 x/y/Training/b/1 x/y/Validation/a/1 x/y/Testing/b/1",
        "a/train/1 b/train/1 a/valid/1 b/test/1",
        "seg_train/seg_train/a/1 seg_train/seg_train/b/1 seg_val/a/1 seg_test/seg_test/b/1",
        r"train\a\1 train\b\1 val\a\1 test\b\1",
        "../train/a/1 /train/b/1 ./val/a/1 ../../test/b/1",
    ],
)
def test_split_folders_give_the_same_dataset_however_they_are_laid_out(read, names):
    dataset = read(zipped([f"{name}.png" for name in names.split()]))
    assert dataset.splits == {"train": 2, "validation": 1, "test": 1}
    assert labels(dataset) == ["a", "b", "a", "b"]
    assert [dataset["image"].content(row) for row in range(4)] == [png(seed) for seed in range(4)]
    assert dataset.warnings == []


@pytest.mark.parametrize(
    "classes", ["bus car train", "invalid valid", "mask no_mask", "2 10", "exam test train"]
)
def test_classes_may_be_called_like_splits_or_masks(read, classes):
    dataset = read(zipped([f"{name}/1.png" for name in classes.split()]))
    assert (dataset.names, dataset.splits) == (["image", "label"], {})
    assert dataset["label"].labels == tuple(classes.split())


def test_a_class_may_be_called_like_the_folder_around_it(read):
    assert labels(read(zipped(["pizza/other/1.png", "pizza/pizza/1.png"]))) == ["other", "pizza"]


def test_notes_beside_class_folders_are_left_out(read):
    notes = {"birds.csv": "a\n1\n", "classes.csv": "b\n2\n"}
    dataset = read(zipped(image_files(["owl/1.png", "emu/1.png"]) | notes))
    assert labels(dataset) == ["emu", "owl"]
    assert dataset.warnings == ["Left out 2 other files: `birds.csv`, `classes.csv`."]


def test_images_outside_the_layout_are_reported(read):
    names = ["train/a/1.png", "train/b/deep/1.png", "test/1.png", "extra/a/1.png", "cover.png"]
    dataset = read(zipped(names))
    assert (dataset.splits, labels(dataset)) == ({"train": 2, "test": 1}, ["a", "b", ""])
    outside, unlabelled, nested = dataset.warnings
    assert "2 images in no train, validation or test folder: `cover.png`, `extra/a/1.png`" in outside
    assert "`test/1.png`" in unlabelled
    assert "`train/b/deep/1.png` is a `b`" in nested
    in_order = read(zipped(names), keep_order=True)
    assert (in_order["image"].sources, in_order.splits) == (tuple(sorted(names)), {})


def test_several_zips_stand_for_splits_or_classes(read):
    by_split = read(zipped(["a/1.png"], "test.zip"), zipped(["train/a/1.png", "train/b/1.png"], "train.zip"))
    assert (by_split.splits, labels(by_split)) == ({"train": 2, "test": 1}, ["a", "b", "a"])
    assert labels(read(zipped(["1.png"], "cats.zip"), zipped(["dogs/1.png"], "dogs.zip"))) == ["cats", "dogs"]
    parts = [zipped(["a/1.png", "b/1.png"], name) for name in ("part1.zip", "part2.zip")]
    assert labels(read(*parts)) == ["a", "b", "a", "b"]


def test_images_with_no_classes_give_one_column_in_upload_or_name_order(read):
    loose = read(("z.png", png(0)), ("no extension", png(1)), ("a.JPG", saved(noise(2), "JPEG")))
    assert (loose.names, loose["image"].sources) == (["image"], ("z.png", "no extension", "a.JPG"))
    flat = read(zipped(["all/10.png", "all/2.png"]))
    assert (flat.names, flat["image"].sources) == (["image"], ("all/2.png", "all/10.png"))


def without_utf8_flag(names, encoding):
    """Python would set the flag, so the names are put in afterwards, over stand-ins of their length."""
    raw = {chr(ord("Q") + index) * len(name.encode(encoding)): name for index, name in enumerate(names)}
    title, content = zipped(list(raw))
    for stand_in, name in raw.items():
        content = content.replace(stand_in.encode(), name.encode(encoding))
    return title, content


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("flagged", [True, False])
def test_accents_cjk_and_spaces_survive(read, form, flagged):
    names = [
        unicodedata.normalize(form, name) for name in ("crème brûlée/é 1.png", "寿司/一.png", "한글/1.png")
    ]
    dataset = read(zipped(names) if flagged else without_utf8_flag(names, "utf-8"))
    assert labels(dataset) == ["crème brûlée", "寿司", "한글"]
    assert dataset["image"].sources[0] == "crème brûlée/é 1.png"


def test_names_in_the_old_code_page_are_read_with_a_warning(read):
    dataset = read(without_utf8_flag(["café/1.png", "größe/1.png"], "cp437"))
    assert labels(dataset) == ["café", "größe"]
    assert "not UTF-8" in dataset.warnings[0]


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_photo_taken_sideways_equals_the_upright_one(read, form):
    upright = np.zeros((32, 64, 3), np.uint8)
    upright[:16, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # "Turn it a quarter clockwise to show it."
    image = read(("phone", saved(np.rot90(upright), form, exif=exif, lossless=True)))["image"]
    assert image.shape == (3, 32, 64)
    np.testing.assert_allclose(to_grey_or_rgb(image_at(image, 0), 3), upright, atol=2)


def test_a_16_bit_png_keeps_its_levels(read):
    image = read(("deep.png", saved(np.array([[0, 32768, 65535]], np.uint16))))["image"]
    assert image.shape == (1, 1, 3)
    np.testing.assert_allclose(
        np.asarray(to_grey_or_rgb(image_at(image, 0), 1)) / 255, [[0, 0.5, 1]], atol=1e-4
    )


def test_any_mode_and_size_is_taken_and_the_usual_shape_is_the_median(read):
    modes = [
        "1.png",
        "L.bmp",
        "LA.png",
        "P.gif",
        "RGB.webp",
        "RGBA.png",
        "CMYK.jpg",
        "I.tif",
        "F.tif",
        "LAB.tif",
        "I;16.png",
    ]
    forms = Image.registered_extensions()
    members = {
        name: saved(Image.new(name.split(".")[0], (10 + 2 * n, 1 + n)), forms[f".{name.split('.')[1]}"])
        for n, name in enumerate(modes)
    }
    dataset = read(zipped(members))
    assert (len(dataset), dataset["image"].shape) == (11, (3, 6, 20))


BROKEN = {"a/cut.png": png(7)[:-40], "b/page.jpg": b"<html>404</html>", "c/empty.png": b""}


def test_broken_images_are_named_and_can_be_left_out(read):
    file = zipped(image_files(["a/1.png", "b/1.png"]) | BROKEN)
    with pytest.raises(Refusal, match="skip_broken") as refusal:
        read(file)
    dataset = read(file, skip_broken=True)
    assert dataset["image"].sources == ("a/1.png", "b/1.png")
    assert dataset["label"].labels == ("a", "b")
    assert "Left out 3 rows" in dataset.warnings[0]
    for name in BROKEN:
        assert f"`{name}`" in str(refusal.value)
        assert f"`{name}`" in dataset.warnings[0]


def test_a_member_that_fails_its_checksum_is_a_broken_image(read):
    name, content = zipped(["a/1.png", "b/1.png"])
    spoilt = name, content.replace(png(1)[60:70], bytes(10))
    with pytest.raises(Refusal, match=r"`b/1\.png` cannot be read"):
        read(spoilt)
    assert read(spoilt, skip_broken=True)["image"].sources == ("a/1.png",)


def test_a_zip_of_tables_or_arrays_is_read_as_those(read):
    tables = {"d/test.csv.gz": gzip.compress(b"a,b\n3,z\n"), "d/train.csv": "a,b\n1,x\n2,y\n"}
    dataset = read(zipped(tables | {"d/README.txt": "Hello", "d/sample_submission.csv": "b\nx\n"}))
    assert (dataset.splits, dataset["a"].values.tolist()) == ({"train": 2, "test": 1}, [1, 2, 3])
    assert "2 other files" in dataset.warnings[0]
    assert read(zipped({"iris.data": "a,b\n1,x\n", "iris.names": "About", "Index": "1 2"})).names == [
        "a",
        "b",
    ]
    arrays = read(zipped(dict([npz("train.npz", x=np.ones(3)), npz("test.npz", x=np.zeros(1))])))
    assert (arrays.splits, arrays["x"].values.tolist()) == ({"train": 3, "test": 1}, [1, 1, 1, 0])


def patched(file, offset, layout, value):
    """With one field changed in each entry of the zip's directory."""
    first, *records = file[1].split(b"PK\1\2")
    field = struct.pack(layout, value)
    changed = [each[: offset - 4] + field + each[offset - 4 + len(field) :] for each in records]
    return file[0], b"PK\1\2".join([first, *changed])


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (zipped({"a/1.png": b"no"}), "`a/1.png` is not an image"),
        (zipped({"README.md": "Hello", ".hidden/1.png": png(0)}), "no tables, images or arrays"),
        (zipped({"day.csv": "a\n1\n", "hour.csv": "a,hr\n1,2\n"}), "has `hr`.*do not say which"),
        (("cut.zip", zipped(["a/1.png"])[1][:-30]), "`cut.zip` cannot be read"),
        (patched(zipped(["a/1.png"]), 8, "<H", 1), "password"),
        (patched(zipped(["a/1.png"]), 10, "<H", 9), "compression method"),
        (patched(zipped(["a/1.png"]), 24, "<I", 600 << 20), "over 512 MB"),
        (patched(zipped([f"{n}.png" for n in range(30)]), 24, "<I", 4_000_000_000), "of 100 GB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_zip_that_makes_no_dataset_is_refused_with_the_cause(read, file, cause):
    with pytest.raises(Refusal, match=cause):
        read(file)


def test_too_many_members_are_refused_before_the_list_is_read(read, monkeypatch):
    monkeypatch.setenv("LAYERSMITH_MAX_ARCHIVE_FILES", "3")
    with pytest.raises(Refusal, match="past the limit of 3 files"):
        read(zipped(["1.png", "2.png"], "a.zip"), zipped(["1.png", "2.png"], "b.zip"))
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)  # So that it gets the ending of a huge zip.
    _, content = zipped([f"{n}.png" for n in range(4)])
    assert len(zipfile.ZipFile(io.BytesIO(content)).namelist()) == 4
    with pytest.raises(Refusal, match="past the limit of 3 files"):
        read(("unlistable.zip", content.replace(b"PK\1\2", b"????")))


def test_a_gzip_file_stops_at_the_limit(read, monkeypatch):
    monkeypatch.setenv("LAYERSMITH_MAX_UNPACKED", "1MB")
    with pytest.raises(Refusal, match=r"`big\.csv\.gz` takes the upload past the limit of 1 MB"):
        read(("big.csv.gz", gzip.compress(b"1\n" * (1 << 20))))
