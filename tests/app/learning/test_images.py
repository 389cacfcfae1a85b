import base64

import numpy as np
import pytest
import torch
from PIL import Image

from app.data.dataset import Column
from app.errors import Refusal
from app.learning.features import ImageFeature
from app.learning.nested import nested_column
from tests.support.learning import as_stored, encoded, fitted, image_column, image_file, table

RANDOM = np.random.default_rng(0)
PHOTO = np.asarray(
    Image.fromarray(RANDOM.integers(60, 200, (5, 7, 3), np.uint8)).resize((45, 30), Image.BICUBIC)
)


def levels(files, usual=(3, 30, 45), **options):
    dataset = table(x=image_column("x", files, usual), y=np.arange(len(files)) + 0.5)
    return encoded(dataset, **{"validation": 0, "normalize": False, "task": "regression", **options})


def test_resizing_cropping_and_scaling_agree_with_pytorch():
    mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    given = {"resize": 20, "crop": 16, "interpolation": "bicubic", "mean": mean, "std": std}
    (ours,) = levels([image_file(PHOTO)], preprocess={"in": given})
    photo = torch.tensor(PHOTO).permute(2, 0, 1)[None] / 255
    theirs = torch.nn.functional.interpolate(photo, (20, 30), mode="bicubic", antialias=True)[
        0, :, 2:18, 7:23
    ]
    # Pillow rounds to whole levels after each axis.
    np.testing.assert_allclose(
        ours * np.reshape(std, (3, 1, 1)) + np.reshape(mean, (3, 1, 1)), theirs, atol=1.5 / 255
    )


def test_images_of_any_size_and_mode_take_the_input_s_shape():
    photo = Image.fromarray(PHOTO)
    modes = [image_file(photo.convert(mode), "TIFF") for mode in ("RGB", "RGBA", "CMYK", "L", "P", "1", "LA")]
    values = levels([*modes, image_file(photo.resize((450, 300)))], shape=(3, 10, 10))
    assert values.shape == (8, 3, 10, 10)
    np.testing.assert_allclose(values[[1, 2, 7]], values[[0, 0, 0]], atol=2 / 255)
    np.testing.assert_allclose(values[3], levels(modes[:1], shape=(1, 10, 10))[0].repeat(3, 0), atol=1e-6)
    np.testing.assert_array_equal(
        levels(modes[:1], shape=(3, 30, 31))[0], PHOTO[:, 7:38].transpose(2, 0, 1) / np.float32(255)
    )


def test_a_turned_photo_equals_the_upright_one():
    exif = Image.Exif()
    exif[0x0112] = 6
    upright, turned = levels([image_file(PHOTO), image_file(np.rot90(PHOTO), exif=exif)])
    np.testing.assert_array_equal(turned, upright)


def test_sixteen_bits_keep_their_levels():
    (values,) = levels([image_file(np.array([[0, 32768, 65535, 1]], np.uint16))], usual=(1, 1, 4))
    np.testing.assert_allclose(values.ravel(), [0, 32768 / 65535, 1, 1 / 65535], rtol=1e-6)


def test_files_and_pixels_are_scaled_alike_by_channel():
    pixels = np.random.default_rng(1).integers(0, [[[50]], [[150]], [[250]]], (6, 3, 4, 5), np.uint8)
    as_files = levels([image_file(each.transpose(1, 2, 0)) for each in pixels], (3, 4, 5), normalize=True)
    as_pixels = encoded(table(x=Column("x", "image", pixels), y=np.arange(6)), validation=0)
    np.testing.assert_array_equal(as_files, as_pixels)
    np.testing.assert_allclose(
        [as_files.mean((0, 2, 3)), as_files.std((0, 2, 3))], [[0] * 3, [1] * 3], atol=1e-5
    )


def test_large_images_are_reduced_and_a_later_job_keeps_the_frame():
    dataset = table(x=image_column("x", [image_file(PHOTO)] * 2, (3, 3000, 4000)), y=[*"pq"])
    assert fitted(dataset, validation=0).preprocessing.inputs["in"].shape == (3, 160, 224)
    earlier = as_stored(
        fitted(dataset, validation=0, preprocess={"in": {"resize": 9, "crop": [8, 6]}}).preprocessing
    )
    other = table(x=image_column("x", [image_file(PHOTO // 2)] * 2, (3, 30, 45)), y=[*"pq"])
    assert fitted(other, validation=0, earlier=earlier).preprocessing.inputs == earlier.inputs


def test_a_request_may_mix_files_with_levels_which_are_not_resized():
    feature = ImageFeature("photo", 3, (4, 6), 10, "bilinear", None)
    file = {"base64": base64.b64encode(image_file(PHOTO)).decode()}
    lists = np.linspace(0, 255, 72).reshape(3, 4, 6).tolist()

    def sent(*cells):
        column = nested_column(feature.cell, [(cell, "photo") for cell in cells], None)
        return feature.encode(column, np.arange(len(cells)))

    np.testing.assert_array_equal(sent(lists, file), np.vstack([sent(lists), sent(file)]))


def test_a_broken_image_is_named():
    column = Column.packed(
        "x", "image", [image_file(PHOTO)[:90]] * 2, usual_shape=(3, 4, 4), sources=("a.png", "b.png")
    )
    with pytest.raises(Refusal, match=r"`a\.png` is a damaged image"):
        fitted(table(x=column, y=[*"pq"]), validation=0)
