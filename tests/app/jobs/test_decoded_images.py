"""Large sets of images. The size from which a set counts as large is lowered, so that these are small."""

import io
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from app.data.dataset import Dataset, Spelling
from app.data.fingerprints import cell_keys
from app.data.readers.entries import Entry
from app.data.readers.packing import Packer
from app.jobs.messages import Assignment, Commands, Ended, Snapshot, Started
from app.jobs.resolve import resolve
from app.jobs.spec import JobSettings
from app.jobs.training_setup import TrainingSetup
from app.jobs.worker import train
from app.learning.features import ImageFeature
from app.learning.metrics import Baseline
from app.learning.recipe_codec import dump_recipe, load_recipe
from engine.backends.numpy import NumpyBackend
from engine.train.examples import Decoded
from tests.support.data import assert_identical, chain, layer
from tests.support.images import saved
from tests.support.learning import as_stored, everything, fitted, image_column, shapes, table

ROWS = 60
RESIDENT_BYTES = "app.learning.features.images.MAX_RESIDENT_BYTES"
PHOTOS, MASKS = zip(*shapes(ROWS, 32), strict=True)
LABELS = ["ab"[row % 2] for row in range(ROWS)]

IMAGE, CONV = (
    layer("x", "Input", shape=[3, 8, 8]),
    layer("conv", "Conv2d", out_channels=3, kernel_size=3, padding=1),
)
FLAT, HEAD = layer("flat", "Flatten"), layer("head", "Linear", out_features="$outputs")
CLASSIFIER = chain(IMAGE, CONV, FLAT, HEAD)
FLIP = {"augmentation": {"flip": "both"}}


def jpegs():
    return replace(
        image_column("image", [saved(each, "JPEG") for each in PHOTOS], (3, 32, 32)), is_8_bit=True
    )


def with_masks():
    masks = replace(image_column("y", map(saved, MASKS), (32, 32)), type="mask", labels=("0", "100"))
    return table(image=jpegs(), y=replace(masks, spelling=Spelling(gaps=("200",))))


def deep():
    files = [saved(each[..., 0].astype(np.uint16) * 199) for each in PHOTOS]
    return table(image=image_column("image", files, (1, 32, 32)), y=LABELS)


def as_pixels():
    pixels = np.moveaxis(np.stack(PHOTOS)[:, :8, :8], 3, 1)
    return table(image=replace(table(image=pixels)["image"], type="image"), y=LABELS)


TWO_INPUTS = chain(
    IMAGE, CONV, FLAT, layer("row", "Input"), layer("join", "Concat") | {"inputs": ["flat", "row"]}, HEAD
)
CASES = {
    "classes": (lambda: table(image=jpegs(), y=LABELS), CLASSIFIER, {"target": "y"}, FLIP),
    "masks with void": (
        with_masks,
        chain(IMAGE, layer("conv", "Conv2d", out_channels=2, kernel_size=1)),
        {"target": "y"},
        FLIP,
    ),
    "reconstruction": (lambda: table(image=jpegs()), chain(IMAGE, CONV), {"task": "reconstruction"}, FLIP),
    "channels last": (
        lambda: table(image=jpegs(), y=LABELS),
        chain(layer("x", "Input", shape=[8, 8, 3]), FLAT, HEAD),
        {"target": "y"},
        {},
    ),
    "image and table": (
        lambda: table(image=jpegs(), size=np.arange(ROWS) / 7, y=LABELS),
        TWO_INPUTS,
        {"target": "y", "inputs": {"x": ["image"], "row": ["size"]}},
        {},
    ),
    "16 bits": (deep, CLASSIFIER, {"target": "y"}, {}),
    "pixels": (as_pixels, CLASSIFIER, {"target": "y"}, {}),
}


def assignment_for(folder, case):
    make, graph, data, settings = CASES[case]
    asked = JobSettings(data={"dataset_id": 1, **data}, epochs=2, batch_size=20, device="cpu", **settings)
    resolved = resolve(asked, graph, dataset := make())
    dataset.save(folder / "dataset")
    return Assignment(
        resolved.settings, graph, as_stored(resolved.recipe), folder / "dataset", folder, {}, {}
    )


def outcome(assignment):
    events = list(train(assignment, Commands))
    assert events[-1] == Ended()
    *_, last = (event for event in events if isinstance(event, Snapshot))
    (baseline,) = (event for event in events if isinstance(event, Baseline))
    return last.weights, last.metrics | {"seconds": 0}, baseline


@pytest.mark.parametrize("backend", ["numpy", pytest.param("cpu", marks=pytest.mark.full)])
@pytest.mark.parametrize("case", CASES)
def test_a_decoded_job_has_the_bits_of_a_resident_one(tmp_path, monkeypatch, case, backend):
    if backend == "numpy":
        monkeypatch.setattr("engine.train.trainer.open_backend", lambda *asked: NumpyBackend())
    assignment = assignment_for(tmp_path, case)
    weights, *figures = outcome(assignment)
    monkeypatch.setattr(RESIDENT_BYTES, 0)
    monkeypatch.setattr("app.jobs.decode_cache.MAX_CACHE_BYTES", 8000)
    setup = TrainingSetup(assignment, None)
    image = setup.examples(setup.training).inputs["x"]
    assert isinstance(image, Decoded)
    assert image.stored_dtype == (np.float32 if case == "16 bits" else np.uint8)
    decoded_weights, *decoded_figures = outcome(assignment)
    assert_identical(decoded_weights, weights)
    assert decoded_figures == figures


@pytest.fixture
def decoded_rows(monkeypatch):
    """Makes every set large, and lists each row whose image is decoded."""
    rows, framed = [], ImageFeature._framed
    monkeypatch.setattr(RESIDENT_BYTES, 0)
    monkeypatch.setattr(
        ImageFeature, "_framed", lambda self, column, row: rows.append(row) or framed(self, column, row)
    )
    return rows


@pytest.mark.parametrize(("cache_bytes", "passes"), [(0, 2), (ROWS * 3 * 8 * 8 // 2, 1.5), (10**6, 1)])
def test_what_fits_the_cache_is_decoded_once(tmp_path, monkeypatch, decoded_rows, cache_bytes, passes):
    monkeypatch.setattr("app.jobs.decode_cache.MAX_CACHE_BYTES", cache_bytes)
    assignment = assignment_for(tmp_path, "classes")
    setup = TrainingSetup(assignment, None)
    parts = [setup.examples(samples).inputs["x"] for samples in (setup.training, setup.validation)]
    decoded_rows.clear()
    for images in 2 * parts:
        images[np.arange(len(images))]
    assert len(decoded_rows) == pytest.approx(passes * ROWS, abs=4)


def test_no_baseline_holds_up_the_first_step(tmp_path, decoded_rows):
    assignment = assignment_for(tmp_path, "reconstruction")
    decoded_rows.clear()
    assert isinstance(next(train(assignment, Commands)), Started)
    assert len(decoded_rows) == 1  # The trainer checks one target.


def test_a_damaged_file_ends_the_job_and_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(RESIDENT_BYTES, 0)
    assignment = assignment_for(tmp_path, "classes")
    files = [saved(each, "JPEG")[: -40 if row == 7 else None] for row, each in enumerate(PHOTOS)]
    images = replace(
        image_column("image", files, (3, 32, 32)), sources=tuple(f"{n}.jpg" for n in range(ROWS))
    )
    table(image=replace(images, keys=cell_keys(jpegs())), y=LABELS).save(tmp_path / "dataset")
    *_, ended = train(assignment, Commands)
    assert ended.error.startswith("`7.jpg` is a damaged")


def test_only_a_large_set_is_decoded_at_the_least_size_and_the_recipe_keeps_that(monkeypatch):
    dataset = table(image=jpegs(), y=LABELS)

    def by_pillow(side):
        image = Image.open(io.BytesIO(dataset["image"].content(0)))
        image.draft(None, (side, side))
        return np.moveaxis(np.asarray(image.resize((8, 8), Image.Resampling.BILINEAR)), 2, 0) / np.float32(
            255
        )

    def first_image(preprocessing):
        return preprocessing.encode(everything(dataset)[:1])["in"][0]

    small = fitted(dataset, shape=(3, 8, 8), normalize=False).preprocessing
    monkeypatch.setattr(RESIDENT_BYTES, 0)
    large = as_stored(fitted(dataset, shape=(3, 8, 8), normalize=False).preprocessing)
    np.testing.assert_array_equal(first_image(small), by_pillow(32))
    monkeypatch.undo()
    np.testing.assert_array_equal(first_image(large), by_pillow(8))
    assert (by_pillow(8) != by_pillow(32)).any()


@pytest.mark.parametrize(("margin", "reduction"), [(None, 1), (3, 1), (1, 4)])
def test_only_a_large_set_reduces_a_small_image_of_another_format(margin, reduction):
    feature = ImageFeature("image", 3, (5, 5), 5, "bilinear", None, decoding_margin=margin)
    expected = Image.fromarray(PHOTOS[0]).reduce(reduction).resize((5, 5), Image.Resampling.BILINEAR)
    encoded = feature.encode(image_column("image", [saved(PHOTOS[0])], (3, 32, 32)), np.array([0]))
    np.testing.assert_array_equal(
        (encoded * 255).round().reshape(3, 5, 5), np.moveaxis(np.asarray(expected), 2, 0)
    )


@pytest.mark.parametrize(
    ("side", "interpolation", "reduction"),
    [(1023, "bilinear", 1), (1025, "bilinear", 2), (1025, "nearest", 1)],
)
def test_a_backbone_decodes_a_large_jpeg_whole_and_then_reduces_it(side, interpolation, reduction):
    feature = ImageFeature("image", 3, (99, 99), 99, interpolation, None, decoding_margin=None)
    content = saved(Image.fromarray(np.tile(PHOTOS[0], (33, 33, 1))[:side, :side]), "JPEG")
    resample = Image.Resampling[interpolation.upper()]
    expected = Image.open(io.BytesIO(content)).reduce(reduction).resize((99, 99), resample)
    encoded = feature.encode(image_column("image", [content], (3, side, side)), np.array([0]))
    np.testing.assert_array_equal(
        (encoded * 255).round().reshape(3, 99, 99), np.moveaxis(np.asarray(expected), 2, 0)
    )


def test_a_recipe_from_before_the_margin_was_stored_decodes_as_it_did(tmp_path):
    recipe = assignment_for(tmp_path, "classes").recipe
    stored = json.loads(json.dumps(dump_recipe(recipe)))
    del stored["preprocessing"]["inputs"]["x"]["features"][0]["decoding_margin"]
    assert next(load_recipe(stored).preprocessing.features()).decoding_margin == 3


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_an_import_keeps_the_depth_and_the_keys_that_reading_the_files_would_give(tmp_path, dtype):
    files = [saved(PHOTOS[0]), saved(PHOTOS[1][..., 0].astype(dtype)), saved(PHOTOS[2], "JPEG")]
    rows = [
        [Entry((f"{n}.png",), len(each), lambda each=each: io.BytesIO(each))] for n, each in enumerate(files)
    ]
    packed = Packer(tmp_path, False, lambda share: None).pack({"image": "image"}, [*rows, [None]])
    Dataset(packed.columns).save(tmp_path / "dataset")
    column = Dataset.load(tmp_path / "dataset")["image"].take(np.array([3, 2, 0]))
    assert column.is_8_bit == (dtype == np.uint8)
    assert column.keys.tolist() == cell_keys(replace(column, keys=None)).tolist()
