"""Segmentation data sets, laid out as their makers publish them."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from app.data.dataset import Dataset
from app.data.images import image_at, mask_keys, mask_label
from app.data.importing import Retyped, Uploaded, build_dataset
from app.data.readers.options import ImportOptions
from app.data.uploads import Upload, no_progress
from app.errors import Refusal
from tests.support.data import npz
from tests.support.images import noise, saved, tarred, with_palette, zipped

SIDE = 32
VOC = {0: (0, 0, 0), 1: (128, 0, 0), 2: (0, 128, 0), 255: (224, 224, 192)}


def photo(n, form="JPEG"):
    return saved(noise(n, SIDE, SIDE), form)


def levels(n, level=1, border=None):
    mask = np.zeros((SIDE, SIDE), np.uint8)
    if border is not None:
        mask[3 + n : 17 + n, 3:21] = border
    mask[4 + n : 16 + n, 4:20] = level
    return mask


def coloured(mask, colours):
    return np.array([colours.get(index, (0, 0, 0)) for index in range(256)], np.uint8)[mask]


def pairs(dataset):
    return list(zip(dataset["image"].sources, dataset["mask"].sources, strict=True))


def named(dataset, row):
    return np.vectorize(mask_label)(mask_keys(image_at(dataset["mask"], row)))


def beside_images(masks):
    files = {f"masks/{n}.png": mask for n, mask in enumerate(masks)}
    return zipped(files | {f"images/{n}.jpg": photo(n) for n in range(len(masks))})


def test_pascal_voc(read):
    files = {f"JPEGImages/2007_{n}.jpg": photo(n) for n in range(9)}
    for n in range(5):
        files[f"SegmentationClass/2007_{n}.png"] = with_palette(levels(n, 1 + n % 2, 255), VOC)
        files[f"SegmentationObject/2007_{n}.png"] = with_palette(levels(n, 1, 255), VOC)
        files[f"Annotations/2007_{n}.xml"] = "<annotation/>"
    lists = {"Segmentation": ("014", "23"), "Main": ("0123", "45678")}
    for folder, (train, val) in lists.items():
        for name, numbers in {"train": train, "val": val, "trainval": train + val}.items():
            files[f"ImageSets/{folder}/{name}.txt"] = "".join(f"2007_{n}\r\n" for n in numbers)
    files["ImageSets/Main/train_val.txt"] = "2007_4 -1\n2007_5  1\n"
    file = tarred({f"VOCdevkit/VOC2012/{name}": content for name, content in files.items()}, "voc.tar")
    dataset = read(file)
    assert (dataset.names, dataset.splits) == (["image", "mask"], {"train": 3, "validation": 2})
    assert dataset["mask"].sources == tuple(
        f"VOCdevkit/VOC2012/SegmentationClass/2007_{n}.png" for n in "01423"
    )
    assert (dataset["mask"].labels, dataset["mask"].spelling.gaps) == (("0", "1", "2"), ("255",))
    assert "SegmentationObject" in read(file, masks="SegmentationObject")["mask"].sources[0]
    assert read(file, keep_labels=True)["mask"].labels == ("0", "1", "2", "255")


@pytest.mark.parametrize(
    ("image", "mask", "others"),
    [
        ("CamVid/{split}/{n}.png", "CamVid/{split}annot/{n}.png", []),
        ("{split}/0001TP_{n}.png", "{split}_labels/0001TP_{n}_L.png", []),
        (
            "leftImg8bit/{split}/ulm/ulm_0{n}_19_leftImg8bit.png",
            "gtFine/{split}/ulm/ulm_0{n}_19_gtFine_labelIds.png",
            [f"gtFine/{{split}}/ulm/ulm_0{{n}}_19_gtFine_{end}.png" for end in ("color", "instanceIds")],
        ),
        (
            "DRIVE/{split}/images/2{n}_{split}.tif",
            "DRIVE/{split}/1st_manual/2{n}_manual1.gif",
            ["DRIVE/{split}/mask/2{n}_{split}_mask.gif", "DRIVE/{split}/2nd_manual/2{n}_manual2.gif"],
        ),
        ("{split}/{n}_sat.jpg", "{split}/{n}_mask.png", []),
        ("{split}/{n}.jpg", "{split}/{n}.png", []),
        ("{split}/image_{n}.png", "{split}/mask_{n}.png", []),
        ("{split}/case {n}/image.png", "{split}/case {n}/label.png", []),
        ("{split}/Fotos/{n}.jpg", "{split}/Flächen/{n}.png", []),
        ("ISIC_{split}_Input/ISIC_{n}.jpg", "ISIC_{split}_GroundTruth/ISIC_{n}_segmentation.png", []),
    ],
)
def test_masks_are_found_whatever_their_folders_are_called(read, image, mask, others):
    forms, files, expected = Image.registered_extensions(), {}, []
    for seed, (split, n) in enumerate((split, n) for split in ("train", "val", "test") for n in range(3)):
        names = [each.format(split=split, n=n) for each in (image, mask, *others)]
        files[names[0]] = photo(seed, forms[names[0][-4:]])
        files |= {name: saved(levels(seed, 200), forms[name[-4:]]) for name in names[1:]}
        expected.append((names[0], names[1]))
    dataset = read(zipped(files))
    assert (dataset.splits, pairs(dataset)) == ({"train": 3, "validation": 3, "test": 3}, expected)


def test_camvid_s_lists_of_pairs_are_no_table(read):
    files = {}
    for n, split in enumerate(["train", "train", "val", "val"]):
        files |= {f"{split}/{n}.png": photo(n, "PNG"), f"{split}annot/{n}.png": saved(levels(n))}
        line = f"/SegNet/CamVid/{split}/{n}.png /SegNet/CamVid/{split}annot/{n}.png\n"
        files[f"{split}.txt"] = files.get(f"{split}.txt", "") + line
    dataset = read(zipped(files))
    assert (dataset.names, dataset.splits) == (["image", "mask"], {"train": 2, "validation": 2})


def test_oxford_pets_in_its_two_archives(read):
    stems = ["Bengal_1", "Bengal_2", "great_dane_1", "great_dane_2", "pug_1"]
    images = {f"images/{stem}.jpg": photo(n) for n, stem in enumerate(stems)} | {"images/pug_1.mat": "MATLAB"}
    notes = {f"annotations/trimaps/{stem}.png": saved(levels(n, 1, 2) + 1) for n, stem in enumerate(stems)}
    for name, some in {"list": stems, "trainval": stems[:3], "test": stems[3:4]}.items():
        notes[f"annotations/{name}.txt"] = "".join(f"{stem} 1 1 1\n" for stem in some)
    dataset = read(tarred(images, "images.tar.gz"), tarred(notes, "annotations.tar.gz"))
    assert (dataset.splits, dataset["mask"].labels) == ({"train": 3, "test": 1}, ("1", "2", "3"))
    assert any("1 image in no list" in each and "pug_1.jpg" in each for each in dataset.warnings)


def test_kvasir_s_black_and_white_jpegs_are_two_classes_but_three_are_refused(read):
    disc = Image.new("RGB", (SIDE, SIDE))
    ImageDraw.Draw(disc).ellipse([5, 7, 25, 27], "white")
    files = {"Kvasir-SEG/images/cju0.jpg": photo(0), "Kvasir-SEG/bboxes.json": '{"cju0": {"height": 32}}'}
    dataset = read(zipped(files | {"Kvasir-SEG/masks/cju0.jpg": saved(disc, "JPEG")}))
    assert dataset["mask"].labels == ("0", "255")
    np.testing.assert_array_equal(image_at(dataset["mask"], 0), disc.convert("L"))
    ImageDraw.Draw(disc).rectangle([10, 12, 16, 18], "grey")
    with pytest.raises(Refusal, match="is a JPEG"):
        read(zipped(files | {"Kvasir-SEG/masks/cju0.jpg": saved(disc, "JPEG")}))


def test_carvana_s_zips_within_a_zip(read):
    masks = {f"train_masks/0c_{n}_mask.gif": saved(levels(n, 255), "GIF") for n in range(3)}
    inner = {
        "train.zip": {f"train/0c_{n}.jpg": photo(n) for n in range(3)},
        "train_hq.zip": {f"train_hq/0c_{n}.jpg": photo(n) for n in range(3)},
        "train_masks.zip": masks,
        "test.zip": {f"test/ff_{n}.jpg": photo(n + 5) for n in range(2)},
        "test_hq.zip": {f"test_hq/ff_{n}.jpg": photo(n + 5) for n in range(2)},
        "train_masks.csv.zip": {
            "train_masks.csv": "img,rle_mask\n0c_0.jpg,1 5\n0c_1.jpg,2 5\n0c_2.jpg,3 5\n"
        },
        "metadata.csv.zip": {"metadata.csv": "id,year\n0c,2014\nff,2015\n"},
        "sample_submission.csv.zip": {"sample_submission.csv": "img,rle_mask\nff_0.jpg,1 1\nff_1.jpg,1 1\n"},
    }
    dataset = read(zipped({name: zipped(members)[1] for name, members in inner.items()}))
    assert (dataset.names, dataset.splits) == (["image", "mask"], {"train": 3, "test": 2})
    assert dataset["mask"].present().tolist() == [True] * 3 + [False] * 2


def test_davis_s_lists_name_the_folders_of_videos(read):
    files = {"ImageSets/2017/train.txt": "bear\nbus\n", "ImageSets/2017/val.txt": "dog\n"}
    for frame in (f"480p/{video}/0000{n}" for video in ("bear", "dog", "bus") for n in range(2)):
        files |= {f"JPEGImages/{frame}.jpg": photo(0), f"Annotations/{frame}.png": saved(levels(0))}
    dataset = read(zipped(files))
    assert dataset.splits == {"train": 4, "validation": 2}
    assert [name.split("/")[2] for name in dataset["mask"].sources[4:]] == ["dog", "dog"]


def test_masks_of_test_images_alone_leave_the_classes(read):
    files = {f"{x}/00{n}.png": photo(n) for x in ("train/good", "test/good", "test/bent") for n in range(3)}
    file = zipped(files | {f"ground_truth/bent/00{n}_mask.png": saved(levels(n, 255)) for n in range(3)})
    dataset = read(file)
    assert (dataset.splits, dataset["label"].labels) == ({"train": 3, "test": 6}, ("bent", "good"))
    assert read(file, masks="ground_truth").names == ["image", "mask"]


def test_drawings_that_are_taken_for_masks_by_a_word_get_a_warning(read):
    file = zipped({f"{x}/{n}.png": saved(levels(n, 255)) for x in ("labeled", "plain") for n in range(3)})
    assert "set `masks` to `none`" in read(file).warnings[0]


def test_busi_s_further_masks_join_the_first(read):
    files = {"benign/b (1)_mask_1.png": saved(levels(12, 255))}
    for n in range(3):
        files[f"benign/b ({n}).png"] = photo(n, "PNG")
        files[f"benign/b ({n})_mask.png"] = saved(levels(0).astype(bool))
    dataset = read(zipped(files))
    assert (len(dataset), dataset["mask"].labels) == (3, ("0", "255"))
    np.testing.assert_array_equal(named(dataset, 1) == "255", levels(0) | levels(12))
    np.testing.assert_array_equal(named(dataset, 2) == "255", levels(0))
    with pytest.raises(Refusal, match="differ in size"):
        read(zipped(files | {"benign/b (1)_mask_1.png": saved(levels(12)[:20])}))


@pytest.mark.parametrize(
    ("folders", "lists", "splits"),
    [
        (["", "", "", ""], {"validation_list": "0", "testing_list": "1"}, (4, 2, 2)),
        (["train/", "train/", "train/", "test/"], {"train": "01", "val": "2"}, (4, 2, 2)),
    ],
)
def test_a_split_with_no_list_keeps_its_images(read, folders, lists, splits):
    files = {f"{folder}{x}/{x}{n}.jpg": photo(n) for x in "ab" for n, folder in enumerate(folders)}
    files |= {
        f"{name}.txt": "".join(f"{x}{n}.jpg\n" for x in "ab" for n in some) for name, some in lists.items()
    }
    assert tuple(read(zipped(files)).splits.values()) == splits


def test_a_table_about_the_images_gets_their_masks(read):
    dataset = read(beside_images([saved(levels(n)) for n in range(2)]), "file,age\n1.jpg,30\n0.jpg,41\n")
    assert (dataset.names, dataset["mask"].sources) == (
        ["file", "age", "mask"],
        ("masks/1.png", "masks/0.png"),
    )


def test_a_table_of_classes_or_of_names_alone_is_not_the_dataset(read):
    files = {f"x/{n}.jpg": photo(n) for n in range(6)} | {f"y/{n}.png": saved(levels(n)) for n in range(6)}
    assert len(read(zipped(files | {"classes.csv": "id,name\n0,sky\n1,car\n"}))) == 6
    dataset = read(zipped(files | {"train.csv": "0.jpg\n1.jpg\n2.jpg\n", "val.csv": "4.jpg\n5.jpg\n"}))
    assert (dataset.names, dataset.splits) == (["image", "mask"], {"train": 3, "validation": 2})


def disc(n):
    image = Image.new("L", (4 * SIDE, 4 * SIDE))
    ImageDraw.Draw(image).ellipse([9 + n, 9, 100, 90], 255)
    return saved(image.reduce(4))


@pytest.mark.parametrize(
    "classes",
    [
        {"labels": photo, "photos": photo},
        {"masks": photo, "helmets": photo},
        {"circle": disc, "square": lambda n: saved(levels(n, 255))},
        {"high": lambda n: saved(levels(n)), "low": lambda n: saved(levels(n + 5))},
        {"blank": lambda n: saved(levels(n, 0)), "noise": photo},
        {"icon": lambda n: saved(levels(n)[:20]), "scene": photo},
        {"photos": photo, "sketches": lambda n: saved(levels(n, 255))},
        {"no_qr": photo, "qr": lambda n: saved(levels(n, 255))},
        {"0": photo, "1": lambda n: saved(levels(n, 255))},
        {"painting": photo, "scene": photo, "sketch": lambda n: saved(levels(n))},
    ],
    ids=" ".join,
)
def test_class_folders_that_number_their_files_alike_stay_classes(read, classes):
    dataset = read(zipped({f"{name}/{n}.png": make(n) for name, make in classes.items() for n in range(4)}))
    assert (dataset.names, dataset["label"].labels) == (["image", "label"], tuple(sorted(classes)))


def test_what_only_looks_like_masks_can_be_made_a_class(read):
    file = zipped(
        {f"a/{n}.png": photo(n) for n in range(3)} | {f"b/{n}.png": saved(levels(n)) for n in range(3)}
    )
    assert "set `masks` to `none`" in read(file).warnings[0]
    assert read(file, masks="none")["label"].labels == ("a", "b")
    with pytest.raises(Refusal, match="which no kind of image has"):
        read(file, masks="gt")


WHITE, GREEN, BLACK = (255, 255, 255), (0, 128, 0), (0, 0, 0)
MODES = {
    "rgb": lambda mask, colour: saved(coloured(mask, {1: colour})),
    "rgba": lambda mask, colour: saved(Image.fromarray(coloured(mask, {1: colour})).convert("RGBA")),
    "palette": lambda mask, colour: with_palette(mask, {0: BLACK, 1: colour}),
    "reversed": lambda mask, colour: with_palette(1 - mask, {0: colour, 1: BLACK}),
    "shifted": lambda mask, colour: with_palette(mask * 2, {0: BLACK, 1: (9, 9, 9), 2: colour}),
    "bits": lambda mask, colour: saved(mask.astype(bool)),
    "grey": lambda mask, colour: saved(mask * 255),
    "numbers": lambda mask, colour: saved(mask),
}


@pytest.mark.parametrize(
    ("modes", "colour", "label"),
    [
        ("rgb palette", GREEN, "#008000"),
        ("palette reversed", GREEN, "#008000"),
        ("palette shifted", GREEN, "#008000"),
        ("rgba reversed rgb", GREEN, "#008000"),
        ("bits grey", WHITE, "255"),
        ("bits grey rgb palette reversed", WHITE, "255"),
        ("bits numbers", WHITE, "1"),
        ("palette numbers", GREEN, "1"),
        ("palette palette", GREEN, "1"),
    ],
)
def test_a_class_is_the_same_in_every_mode(read, modes, colour, label):
    dataset = read(beside_images([MODES[mode](levels(n), colour) for n, mode in enumerate(modes.split())]))
    assert dataset["mask"].labels == ("0", label)
    for row in dataset.rows():
        np.testing.assert_array_equal(named(dataset, row), np.where(levels(row), label, "0"))


@pytest.mark.parametrize(
    ("masks", "options", "classes", "void"),
    [
        ([saved(levels(0, 1, 255))], {}, "0 1", "255"),
        ([with_palette(levels(0, 1, 255), VOC | {255: BLACK})], {}, "0 1", "255"),
        ([saved(coloured(levels(0, 1, 255), VOC))], {}, "0 #800000", "#e0e0c0"),
        (
            [saved(coloured(levels(0, 1, 255), VOC)), with_palette(levels(1, 1, 255), VOC)],
            {},
            "0 #800000",
            "#e0e0c0",
        ),
        (
            [saved(coloured(levels(0), VOC)), with_palette(levels(1, 1, 255), VOC | {255: BLACK})],
            {},
            "0 #800000",
            "255",
        ),
        ([saved(levels(0, 128, 255))], {}, "0 128 255", ""),
        ([saved(levels(0, 255))], {}, "0 255", ""),
        ([saved(levels(0, 255, 128))], {"gaps": ["128", "n/a"]}, "0 255", "128"),
        ([with_palette(levels(0, 1, 2), VOC)], {"column_gaps": {"mask": ["#008000"]}}, "0 1", "2"),
    ],
)
def test_void_is_no_class(read, masks, options, classes, void):
    mask = read(beside_images(masks), **options)["mask"]
    assert (mask.labels, mask.spelling.gaps) == (tuple(classes.split()), tuple(void.split()))


def test_a_retype_keeps_the_void_of_masks_that_were_stored_again(tmp_path):
    def built(name, source):
        (scratch := tmp_path / f"{name} scratch").mkdir()
        build_dataset(source, tmp_path / name, scratch, no_progress)
        mask = Dataset.load(tmp_path / name)["mask"]
        return mask.labels, mask.spelling.gaps

    masks = [saved(coloured(levels(0), VOC)), with_palette(levels(1, 1, 255), VOC | {255: BLACK})]
    files = {"set.zip": beside_images(masks)[1], "ages.csv": b"file,age\n0.jpg,30\n1.jpg,41\n"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    first = built("first", Uploaded([Upload(name, tmp_path / name) for name in files], ImportOptions()))
    second = built("second", Retyped(tmp_path / "first", ImportOptions(types={"age": "category"})))
    assert first == second == (("0", "#800000"), ("255",))
    assert built("third", Retyped(tmp_path / "second", ImportOptions(keep_labels=True)))[1] == ()


def test_arrays_of_masks_have_void_too(read):
    file = npz("set.npz", x=noise(0, 64, 48).reshape(9, SIDE, SIDE)[:2], y=np.stack([levels(0, 1, 255)] * 2))
    assert [column.spelling.gaps for column in read(file).columns] == [(), ("255",)]
    assert read(file, keep_labels=True, gaps=["0"])["y"].spelling.gaps == ("0",)
