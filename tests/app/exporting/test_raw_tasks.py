"""An `onnx-raw` file takes arrays, and gives the server's masks, boxes and reconstructions."""

import base64
import io

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from PIL import Image

from tests.app.exporting.raw_parts import as_cell, outputs_of, raw_file_of
from tests.app.exporting.test_downloads import csv_file
from tests.support.data import chain, layer, linear_model, npz
from tests.support.images import noise, saved, zipped
from tests.support.learning import shapes
from tests.support.scenes import scenes_zip

IMAGE = layer("x", "Input", shape=[3, 16, 16])
PHOTOS = [noise(0, *size) for size in ((16, 16), (5, 9), (40, 24), (333, 71))]


def pixels_of(encoded):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))))


def answers(api, ref, file, photos):
    """Yields the file's outputs and the server's prediction for each image."""
    expected = api.predict(ref, rows=[{"image": as_cell(saved(each))} for each in photos])["predictions"]
    return zip((outputs_of(file, image=each) for each in photos), expected, strict=True)


@pytest.mark.parametrize("shape", [(5,), (3, 7)], ids=str)
def test_arrays_are_scaled_and_bounded_as_on_the_server(api, shape):
    x = np.random.default_rng(0).normal(50, 9, (300, *shape))
    graph = chain(layer("x", "Input"), layer("flat", "Flatten"), layer("head", "Linear", out_features=1))
    ref, file = raw_file_of(api, graph, api.dataset(npz(x=x, y=x.reshape(300, -1)[:, 0])), "y")
    x[1, 0], x[2, 1] = 300, -1e9
    expected = api.predict(ref, rows=[{"x": each.tolist()} for each in x[:9]])["predictions"]
    assert outputs_of(file, x=x[:9])["value"] == pytest.approx([each["value"] for each in expected], abs=1e-4)
    with pytest.raises(InvalidArgument, match="`x` must hold finite numbers"):
        outputs_of(file, x=x[:1] * np.nan)


def test_sequences_of_ids_pass_as_they_are(api):
    x = np.random.default_rng(0).integers(0, 9, (40, 6))
    graph = chain(
        layer("x", "Input", dtype="int64"),
        layer("embed", "Embedding", num_embeddings="$vocabulary", embedding_dim=3),
        layer("flat", "Flatten"),
        layer("head", "Linear", out_features=1),
    )
    ref, file = raw_file_of(api, graph, api.dataset(npz(x=x, y=x.mean(axis=1))), "y")
    expected = api.predict(ref, rows=[{"x": each.tolist()} for each in x])["predictions"]
    assert outputs_of(file, x=x)["value"] == pytest.approx([each["value"] for each in expected], abs=1e-4)
    with pytest.raises(InvalidArgument, match="`x` must hold no negative id"):
        outputs_of(file, x=-x)


@pytest.mark.parametrize("palette", [[0, 100, 200], [(0, 0, 0), (255, 0, 0), (0, 9, 80)]], ids=str)
def test_a_mask_has_the_size_of_its_image(api, palette):
    members = {}
    for n, (image, mask) in enumerate(shapes(20, 16)):
        members |= {f"images/{n}.png": saved(image), f"masks/{n}.png": saved(np.uint8(palette)[mask // 100])}
    graph = chain(IMAGE, layer("conv", "Conv2d", out_channels=3, kernel_size=3, padding=1))
    ref, file = raw_file_of(api, graph, api.dataset(zipped(members)), "mask")
    for found, expected in answers(api, ref, file, PHOTOS):
        assert len(np.unique(found["mask"])) > 1
        np.testing.assert_array_equal(found["mask"], pixels_of(expected["mask"])[np.newaxis], strict=True)


@pytest.mark.parametrize(("threshold", "has_boxes"), [(0.005, True), (0.9999, False)])
def test_boxes_are_those_of_the_server(api, threshold, has_boxes):
    graph = chain(
        layer("x", "Input", shape=[3, 48, 64]),
        layer("conv", "Conv2d", out_channels=6, kernel_size=4, stride=4),
    )
    ref, file = raw_file_of(api, graph, api.dataset(scenes_zip(range(20))), "boxes", {"threshold": threshold})
    for found, expected in answers(api, ref, file, [noise(1, 60, 96), noise(2, 50, 41)]):
        boxes = expected["boxes"]
        assert (len(boxes) > 10) == has_boxes
        np.testing.assert_allclose(found["scores"], [each["score"] for each in boxes], atol=1e-5)
        for each in boxes:  # Two scores that differ only by rounding may come in either order.
            is_alike = (found["labels"] == each["label"]) & np.isclose(
                found["scores"], each["score"], atol=1e-5
            )
            assert np.abs(found["boxes"][is_alike] - each["box"]).max(axis=1).min() < 0.02


def test_an_autoencoder_gives_its_image_and_error(api):
    dataset = api.dataset(zipped({f"a/{n}.png": saved(each) for n, (each, _) in enumerate(shapes(20, 16))}))
    graph = chain(IMAGE, layer("conv", "Conv2d", out_channels=3, kernel_size=1))
    ref, file = raw_file_of(api, graph, dataset, None, {"task": "reconstruction", "inputs": {"x": ["image"]}})
    for found, expected in answers(api, ref, file, PHOTOS):
        assert found["error"] == pytest.approx([expected["error"]], abs=1e-4)
        np.testing.assert_allclose(found["value"][0], pixels_of(expected["image"]["base64"]), atol=1)


def test_an_autoencoder_gives_its_row_and_counts_outliers_whole(api):
    rows = [{"size": n % 23 + n / 999, "shop": "abc"[n % 3]} for n in range(300)]
    ref, file = raw_file_of(
        api, linear_model(), api.dataset(csv_file(rows)), None, {"task": "reconstruction"}
    )
    rows = [*rows[:5], {"size": 900, "shop": "z"}, {"size": None, "shop": None}]
    found, expected = file.run(rows), api.predict(ref, rows=rows)["predictions"]
    assert found["error"] == pytest.approx([each["error"] for each in expected], abs=1e-4)
    assert found["value.size"] == pytest.approx([each["value"]["size"] for each in expected], abs=1e-4)
    assert found["value.shop"].tolist() == [each["value"]["shop"] or "" for each in expected]
