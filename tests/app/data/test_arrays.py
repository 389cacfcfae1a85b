import gzip
import io
from dataclasses import replace

import numpy as np
import pytest

from app.data.dataset import Dataset
from app.data.fingerprints import cell_keys
from app.data.images import image_at, mask_keys
from app.data.importing import Retyped, Uploaded, build_dataset
from app.data.readers.options import ImportOptions
from app.data.uploads import Upload, no_progress
from app.errors import Refusal
from tests.support.data import idx, npz

IMAGES = np.arange(5 * 4 * 3, dtype=np.uint8).reshape(5, 4, 3)
LABELS = np.array([10, 2, 2, 0, 10], np.uint8)


def npy(name, values):
    file = io.BytesIO()
    np.save(file, values)
    return name, file.getvalue()


def test_four_idx_files_give_image_and_label_in_two_splits(read):
    dataset = read(
        ("t10k-labels-idx1-ubyte.gz", gzip.compress(idx(LABELS[3:]))),
        ("t10k-images-idx3-ubyte.gz", gzip.compress(idx(IMAGES[3:]))),
        ("train-labels-idx1-ubyte", idx(LABELS[:3])),
        ("train-images.idx3-ubyte", idx(IMAGES[:3])),
    )
    assert dataset.splits == {"train": 3, "test": 2}
    assert [(column.name, column.type) for column in dataset.columns] == [
        ("image", "image"),
        ("label", "category"),
    ]
    np.testing.assert_array_equal(dataset["image"].values, IMAGES[:, np.newaxis])
    assert dataset["label"].labels == ("0", "2", "10")
    assert dataset["label"].values.tolist() == [2, 1, 1, 0, 2]


def test_idx_is_big_endian(read):
    values = np.array([[1.5, -2], [3, 4e6]], np.float32)
    dataset = read(("x", idx(values)), ("y", idx(np.array([70_000, 1], np.int32))))
    np.testing.assert_array_equal(dataset["image"].values, values, strict=True)
    assert dataset["label"].labels == ("1", "70000")


def test_an_npz_gives_a_column_for_each_array(read):
    x = np.asfortranarray(np.arange(12, dtype=np.float32).reshape(3, 4))
    dataset = read(npz(x=x, y=np.array([1.5, np.nan, 2]), kind=np.array(["b", "é", "b"])))
    assert [column.type for column in dataset.columns] == ["array", "number", "category"]
    np.testing.assert_array_equal(dataset["x"].values, x)
    assert dataset["y"].present().tolist() == [True, False, True]
    assert dataset["kind"].labels == ("b", "é")
    assert dataset.splits == {}


def test_array_names_and_file_names_make_splits(read):
    by_array = read(npz(x_test=IMAGES[3:], y_test=LABELS[3:], x_train=IMAGES[:3], train_y=LABELS[:3]))
    by_file = read(npz("test.npz", x=IMAGES[3:], y=LABELS[3:]), npz("train.npz", x=IMAGES[:3], y=LABELS[:3]))
    for dataset in (by_array, by_file):
        assert dataset.splits == {"train": 3, "test": 2}
        np.testing.assert_array_equal(dataset["x"].values, IMAGES)
        np.testing.assert_array_equal(dataset["y"].values, LABELS)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([npz(x=IMAGES, y=LABELS[:4])], "`x` has 5 rows, but `y` has 4"),
        ([npz(x=np.array([{}], object))], "pickled"),
        ([npz(x=IMAGES, version=np.array(1))], "`version` has no rows"),
        ([npz(x=np.ones(3, complex))], "complex"),
        ([npz(x=np.array([[1, 2], [3, np.nan]]))], "nan in row 1"),
        ([npz()], "no arrays"),
        ([npy("x.npy", np.array([{}], object))], "`x.npy` holds pickled"),
        ([("x.npy", npy("", IMAGES)[1][:-1])], "`x.npy` is damaged or cut short"),
        ([npz(x_train=IMAGES, y_train=LABELS, x_test=IMAGES)], "test split has no `y`"),
        ([npz(x_train=IMAGES, x_test=IMAGES[:, :2])], "4×3 in the train split, but 2×3"),
        ([npz(y_train=LABELS, y_test=np.array(["a"]))], "uint8 in the train split"),
        ([npz(x_train=IMAGES, names=LABELS)], "`names` belongs to no split"),
        ([("cut.npz", npz(x=IMAGES)[1][:-30])], "`cut.npz` cannot be read"),
        ([("images", idx(IMAGES))], "file of labels is missing"),
        ([("images", idx(IMAGES)[:-1]), ("labels", idx(LABELS))], "`images` is damaged or cut short"),
        ([("images", idx(IMAGES)[:6]), ("labels", idx(LABELS))], "`images` is damaged or cut short"),
        ([("images", idx(IMAGES)), ("labels", idx(LABELS[:2]))], "has 5 rows, but `labels` has 2"),
        ([("a", idx(IMAGES)), ("b", idx(IMAGES)), ("c", idx(LABELS))], "`a` and `b` both give `image`"),
        ([("images", idx(IMAGES)), ("labels.csv", "a,b\n1,2\n")], "not of one kind"),
    ],
)
def test_arrays_that_make_no_dataset_are_refused_with_the_cause(read, files, cause):
    with pytest.raises(Refusal, match=cause):
        read(*files)


def test_npy_files_are_columns_and_splits_by_their_names(read):
    dataset = read(
        npy("x_test.npy", IMAGES[3:].astype(">i2")),
        npy("x_train.npy", np.asfortranarray(IMAGES[:3])),
        npy("train-y.npy", LABELS[:3]),
        ("test-y.npy.gz", gzip.compress(npy("", LABELS[3:])[1])),
    )
    assert (dataset.names, dataset.splits) == (["x", "y"], {"train": 3, "test": 2})
    np.testing.assert_array_equal(dataset["x"].values, IMAGES.astype(np.int16), strict=True)
    np.testing.assert_array_equal(dataset["y"].values, LABELS)


def test_dates_and_sentences_keep_their_meaning(read):
    days = np.array(["2024-02-29", "NaT"] * 30, "datetime64[D]")
    dataset = read(npz(day=days, note=np.array([f"note {n}" for n in range(60)])))
    assert [column.type for column in dataset.columns] == ["date", "text"]
    assert dataset["day"].texts([0, 1]) + dataset["note"].texts([59]) == ["2024-02-29", "", "note 59"]


PIXELS = np.random.default_rng(0).integers(0, 256, (2, 3, 8, 9), np.uint8)
CHANNELS_LAST = np.moveaxis(PIXELS, 1, 3)


@pytest.mark.parametrize(
    ("values", "pixels"),
    [
        (PIXELS, PIXELS),
        (CHANNELS_LAST, PIXELS),
        (PIXELS[:, 0], PIXELS[:, :1]),
        (CHANNELS_LAST[..., :1], PIXELS[:, :1]),
        (np.pad(CHANNELS_LAST, [(0, 0)] * 3 + [(0, 1)], constant_values=255), PIXELS),
    ],
    ids=["CHW", "HWC", "HW", "HW1", "RGBA"],
)
def test_bytes_that_look_like_images_stay_arrays_until_retyped(read, values, pixels):
    kept = read(npz(x=values))
    assert kept["x"].type == "array"
    assert "change its type to `image`" in kept.warnings[0]
    retyped = read(npz(x=values), types={"x": "image"})
    assert (retyped["x"].type, retyped.warnings) == ("image", [])
    np.testing.assert_array_equal(retyped["x"].values, pixels, strict=True)


def test_arrays_can_become_masks_and_classes(read):
    masks = np.zeros((2, 4, 4), np.int64)
    masks[1, :2] = 300
    dataset = read(npz(m=masks, y=np.array([[10], [9]])), types={"m": "mask", "y": "category"})
    assert (dataset["m"].labels, dataset["y"].labels) == (("0", "300"), ("9", "10"))
    np.testing.assert_array_equal(mask_keys(image_at(dataset["m"], 1)), masks[1])


@pytest.mark.parametrize(
    ("values", "kind", "cause"),
    [
        (PIXELS / 255, "image", "whole numbers from 0 to 255"),
        (np.ones((2, 5, 6, 7)), "image", "is 5×6×7, but an image is"),
        (PIXELS, "mask", "a mask is height×width"),
        (PIXELS, "number", "cannot become number"),
        (np.array(["1", "one"]), "number", "`one` is not a number"),
        (np.arange(500_001), "category", "500,001 different values"),
    ],
)
def test_a_type_that_does_not_fit_is_refused(read, values, kind, cause):
    with pytest.raises(Refusal, match=cause):
        read(npz(x=values), types={"x": kind})


def test_an_import_keeps_the_keys_of_its_arrays_and_a_retype_makes_them_anew(tmp_path):
    def built(name, source):
        build_dataset(source, tmp_path / name, tmp_path, no_progress)
        return Dataset.load(tmp_path / name)["x"]

    pixels = np.arange(5 * 6 * 6 * 3, dtype=np.uint8).reshape(5, 6, 6, 3)
    (path := tmp_path / "data.npz").write_bytes(npz(x=pixels)[1])
    arrays = built("arrays", Uploaded([Upload(path.name, path)], ImportOptions(types={"x": "array"})))
    images = built("images", Retyped(tmp_path / "arrays", ImportOptions(types={"x": "image"})))
    assert arrays.keys.tolist() != images.keys.tolist()  # The channels have moved first.
    for column in (arrays, images):
        assert column.keys.tolist() == cell_keys(replace(column, keys=None)).tolist()
