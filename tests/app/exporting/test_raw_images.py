"""An `onnx-raw` file takes the pixels of an image of any size, and sees what the server sees."""

import io
from dataclasses import replace

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from PIL import Image

from app.learning.features import ImageFeature
from app.learning.features.images import WIDE_MARGIN
from app.learning.scaling import Scaling
from tests.app.exporting.raw_files import RawFile
from tests.app.exporting.raw_parts import as_cell, encoder_of, outputs_of
from tests.app.exporting.test_downloads import csv_file
from tests.support.data import chain, layer
from tests.support.images import noise, saved, zipped
from tests.support.learning import image_column, shapes

FEATURE = ImageFeature("photo", 3, (12, 10), 14, "bilinear", None, decoding_margin=None)
SIZES = [
    (1, 1),
    (12, 10),
    (5, 31),
    (14, 19),
    (28, 56),
    (63, 45),
    (131, 257),
    (7, 600),
    (900, 310),
    (701, 403),
]


def pixels(height, width, channels=3):
    return np.random.default_rng(height).integers(0, 256, (height, width, channels), np.uint8)


def by_server(feature, content):
    return feature.encode(image_column("photo", [content], feature.shape), np.array([0]))


def check(feature, images):
    encode = encoder_of(feature)
    for each in images:
        expected = by_server(feature, saved(each[..., 0] if each.shape[2] == 1 else each, compress_level=0))
        np.testing.assert_allclose(encode(each), expected, atol=1e-6, err_msg=str(each.shape))


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic", "lanczos", "box"])
def test_each_filter_gives_the_bytes_of_pillow(interpolation):
    check(replace(FEATURE, interpolation=interpolation), (pixels(*size) for size in SIZES))


@pytest.mark.parametrize("rounds_down", [False, True])
@pytest.mark.parametrize("resize", [None, 7, (15, 8), "cover"], ids=str)
def test_each_way_to_resize_crops_and_pads_as_the_server_does(resize, rounds_down):
    check(replace(FEATURE, resize=resize, rounds_down=rounds_down), (pixels(*size) for size in SIZES[:7]))


@pytest.mark.parametrize("channels", [1, 3])
def test_grey_and_transparent_images_are_converted(channels):
    scaling = Scaling((0.4, 0.5, 0.6)[:channels], (0.2, 0.3, 0.1)[:channels])
    feature = replace(FEATURE, channels=channels, scaling=scaling, channels_last=True)
    check(feature, (pixels(30, 21, given) for given in (1, 2, 3, 4)))
    every_level_and_alpha = np.moveaxis(np.indices((256, 256), np.uint8), 0, 2).copy()
    check(replace(feature, size=(256, 256), resize=None), [every_level_and_alpha])


def test_the_model_of_a_large_set_reduces_images_first():
    check(replace(FEATURE, decoding_margin=1), (pixels(*size) for size in SIZES))


def test_a_large_image_is_reduced_as_on_the_server():
    content = saved(Image.fromarray(pixels(1027, 1101)), "JPEG")
    decoded = np.asarray(Image.open(io.BytesIO(content)))
    np.testing.assert_allclose(encoder_of(FEATURE)(decoded), by_server(FEATURE, content), atol=1e-6)
    wide = replace(FEATURE, decoding_margin=WIDE_MARGIN)
    check(wide, [decoded])
    np.testing.assert_allclose(encoder_of(wide)(decoded), by_server(wide, content), atol=1.5 / 255)


@pytest.mark.parametrize("margin", [1, 3])
def test_a_jpeg_that_the_server_decodes_smaller_is_nearly_the_same(margin):
    feature = replace(FEATURE, decoding_margin=margin)
    content = saved(Image.fromarray(noise(0)).resize((345, 393)), "JPEG")
    decoded, expected = np.asarray(Image.open(io.BytesIO(content))), by_server(feature, content)
    assert np.abs(encoder_of(feature)(decoded) - expected).mean() < 1 / 255
    assert np.abs(encoder_of(FEATURE)(decoded) - expected).mean() > 1 / 255


@pytest.mark.parametrize("shape", [(3, 20, 20), (0, 4, 3)])
def test_what_is_no_image_fails_with_the_reason(shape):
    with pytest.raises(InvalidArgument, match="`photo` must be height x width x channels"):
        encoder_of(FEATURE)(np.zeros(shape, np.uint8))


def test_an_image_beside_a_table_agrees_with_the_server(api):
    rows = [{"photo": f"{n}.png", "age": n, "ward": "abc"[n % 3], "y": "pq"[n % 2]} for n in range(24)]
    files = {f"{n}.png": saved(each) for n, (each, _) in enumerate(shapes(24, 16))}
    graph = chain(
        layer("x", "Input", shape=[3, 8, 8]),
        layer("flat", "Flatten"),
        layer("row", "Input"),
        layer("join", "Concat") | {"inputs": ["flat", "row"]},
        layer("head", "Linear", out_features="$outputs"),
    )
    dataset, inputs = (
        api.dataset(zipped(files | dict([csv_file(rows)]))),
        {"x": ["photo"], "row": ["age", "ward"]},
    )
    ref = api.train(api.model(graph), dataset, "y", {"inputs": inputs}, epochs=1)["last_checkpoint_id"]
    file = RawFile(api.download(ref, format="onnx-raw"))
    for content in (saved(pixels(40, 23, 4)), saved(pixels(333, 500), "JPEG")):
        row = {"photo": as_cell(content), "age": None, "ward": "b"}
        (expected,) = api.predict(ref, rows=[row])["predictions"]
        photo = np.asarray(Image.open(io.BytesIO(content)))
        found = outputs_of(file, photo=photo, age=np.array([np.nan]), ward=np.array(["b"], object))
        assert found["label"].tolist() == [expected["label"]]
        shares = [expected["probabilities"][each] for each in "pq"]
        assert found["probabilities"][0] == pytest.approx(shares, abs=1e-5)
