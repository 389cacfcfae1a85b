import numpy as np
import pytest
from PIL import Image, ImageDraw

from app.errors import Refusal
from tests.support.images import png, saved, square_mask, zipped


def pair(mask, form="PNG", side=None):
    """One sound pair, and one with the mask to be tried."""
    image = png(1, side, side) if side else png(1)
    sound = {"images/ok.png": png(0), "masks/ok.png": saved(square_mask())}
    return zipped(sound | {"images/x.png": image, f"masks/x.{form.lower()}": saved(mask, form)})


def disc(side):
    image = Image.new("L", (side, side))
    ImageDraw.Draw(image).ellipse([side * 0.2, side * 0.2, side * 0.8, side * 0.8], 255)
    return image


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("set/{split}/images/{n}.jpg", "set/{split}/masks/{n}.png"),
        ("Images/{split}/{n}.jpg", "Annotations/{split}/{n}.png"),
        ("{split}_images/{n}.jpg", "{split}_masks/{n}_mask.png"),
        ("{split}/{n}.jpg", "{split}_masks/{n}.png"),
        ("{split}/case {n}/images/scan.jpg", "{split}/case {n}/masks/scan.png"),
    ],
)
def test_masks_are_paired_by_stem_within_each_split(read, image, mask):
    members = {}
    for level, (split, n) in enumerate([("train", 1), ("train", 2), ("test", 1)], 1):
        members[image.format(split=split, n=n)] = png(level)
        members[mask.format(split=split, n=n)] = saved(square_mask(level))
    dataset = read(zipped(members))
    assert [(column.name, column.type) for column in dataset.columns] == [
        ("image", "image"),
        ("mask", "mask"),
    ]
    assert (dataset.splits, dataset.warnings) == ({"train": 2, "test": 1}, [])
    assert (dataset["mask"].labels, dataset["mask"].shape) == (("0", "1", "2", "3"), (8, 12))
    for row in range(3):
        assert dataset["image"].content(row) == png(row + 1)
        assert dataset["mask"].content(row) == saved(square_mask(row + 1))


def test_classes_are_levels_then_colours_in_order(read):
    colours = np.zeros((8, 12, 3), np.uint8)
    colours[:4, :4], colours[:4, 4:8], colours[4:, :4] = (255, 0, 0), (0, 0, 255), (30, 30, 30)
    assert read(pair(colours))["mask"].labels == ("0", "30", "255", "#0000ff", "#ff0000")


def test_thin_classes_are_not_taken_for_smoothing(read):
    wires = np.zeros((8, 12), np.uint8)
    wires[1], wires[3], wires[5] = 1, 2, 3
    assert read(pair(wires))["mask"].labels == ("0", "1", "2", "3", "255")


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (pair(square_mask(width=10)), "`masks/x.png` is 10×8 pixels, but its image `images/x.png` is 12×8"),
        (pair(disc(64), "JPEG", 64), "`masks/x.jpeg` is a JPEG, which has blurred"),
        (pair(disc(256).resize((64, 64), Image.Resampling.BILINEAR), side=64), "`masks/x.png`.*anti-aliased"),
        (pair(disc(128).reduce(2).convert("RGB"), side=64), "`masks/x.png` has 5 shades"),
        (pair(square_mask().astype(np.float32) / 510, "TIFF"), "not whole numbers"),
    ],
    ids=["misshapen", "jpeg", "resized", "supersampled", "fractions"],
)
def test_a_spoilt_mask_is_explained_and_can_be_left_out(read, file, cause):
    with pytest.raises(Refusal, match=cause):
        read(file)
    mask = read(file, skip_broken=True)["mask"]
    assert (mask.sources, mask.labels) == (("masks/ok.png",), ("0", "255"))


def test_unpaired_files_are_named(read):
    mask = saved(square_mask())
    file = zipped({"images/1.png": png(0), "images/2.png": png(1), "masks/1.png": mask, "masks/3.png": mask})
    with pytest.raises(Refusal, match=r"`images/2\.png` has no mask.*`masks/3\.png` has no image"):
        read(file)
    assert read(file, skip_broken=True)["image"].sources == ("images/1.png",)


def test_a_split_with_no_masks_is_left_out_unless_it_is_there_to_be_predicted(read):
    members = {
        "train/images/1.png": png(0),
        "train/masks/1.png": saved(square_mask()),
        "test/images/2.png": png(1),
        "val/images/3.png": png(2),
    }
    dataset = read(zipped(members))
    assert (len(dataset), dataset.splits) == (2, {"train": 1, "test": 1})
    assert dataset["mask"].present().tolist() == [True, False]
    assert "1 validation image: that split has no masks" in dataset.warnings[0]


def test_images_and_masks_may_come_in_two_zips(read):
    dataset = read(zipped({"1.png": saved(square_mask())}, "masks.zip"), zipped(["1.jpg"], "images.zip"))
    assert [column.sources for column in dataset.columns] == [("images/1.jpg",), ("masks/1.png",)]
