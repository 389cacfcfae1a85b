"""Every task and kind of input that has an `onnx-raw` file has a variant, scored as an evaluation is."""

import io
from zipfile import ZipFile

import numpy as np
import pytest

from engine.document.catalogue import template_graph
from tests.app.exporting.test_downloads import csv_file
from tests.app.quantizing.test_variants import OLD, WIDE
from tests.support.data import chain, layer, npz
from tests.support.images import noise, saved, zipped
from tests.support.learning import shapes
from tests.support.prose import story
from tests.support.scenes import scene, scenes_zip
from tests.support.sounds import CALLS, call, file_of

pytestmark = pytest.mark.full


def convolutions(shape, *last):
    hidden = layer("hidden", "Conv2d", out_channels=128, kernel_size=3, padding=1)
    return chain(layer("x", "Input", shape=shape), hidden, layer("relu", "ReLU"), *last)


def masks():
    pairs = list(enumerate(shapes(40, 16)))
    images = {f"images/{n}.png": saved(image) for n, (image, _) in pairs}
    file = zipped(images | {f"masks/{n}.png": saved(mask) for n, (_, mask) in pairs})
    return (
        file,
        convolutions([3, 16, 16], layer("head", "Conv2d", out_channels=3, kernel_size=3, padding=1)),
        "mask",
    )


def boxes():
    head = layer("head", "Conv2d", out_channels=6, kernel_size=4, stride=4)
    with ZipFile(io.BytesIO(scenes_zip(range(40))[1])) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    # Flat shapes would give boxes with equal scores, which may rank in any order.
    for seed in range(40):
        pixels = np.asarray(scene(seed)[0])
        members[f"JPEGImages/{seed}.png"] = saved(pixels // 2 + noise(seed, *pixels.shape[:2]) // 2)
    return zipped(members), convolutions([3, 48, 64], head), "boxes"


def sounds():
    file = zipped({f"{kind}/{n}.wav": file_of(call(kind, seed=n)) for n, kind in enumerate([*CALLS] * 15)})
    head = layer("head", "Linear", out_features="$outputs")
    return file, convolutions([1, 8, 32], layer("pool", "GlobalAvgPool"), head), "label"


def arrays():
    x = np.random.default_rng(0).normal(size=(200, 9))
    return npz(x=x, y=x[:, :2]), WIDE, "y"


def labels():
    rows = [{"size": row["size"], "sold": row["sold"] == "yes", "dear": row["price"] > 1} for row in OLD]
    return csv_file(rows), WIDE, ["sold", "dear"]


def prose():
    graph = template_graph("gpt")
    graph = graph | {"args": graph["args"] | {"width": 32, "depth": 1, "heads": 2}}
    return ("book.txt", story(8000).encode()), graph, "text", {"preprocess": {"tokens": {"length": 8}}}


def reconstruction():
    return (
        csv_file([{"size": row["size"], "price": row["price"]} for row in OLD]),
        WIDE,
        None,
        {"task": "reconstruction"},
    )


@pytest.mark.parametrize("case", [masks, boxes, sounds, arrays, labels, prose, reconstruction])
def test_the_original_scores_as_in_an_evaluation(api, case):
    file, graph, *task = case()
    ref = api.train(api.model(graph), dataset := api.dataset(file), *task, epochs=2)["last_checkpoint_id"]
    found, evaluation = api.quantized(ref)["comparison"], api.evaluate(ref, dataset)
    originals = {name: each["against"] for name, each in found["metrics"].items()}
    assert found["rows"] == evaluation["rows"]
    assert originals == pytest.approx({name: evaluation["metrics"][name] for name in originals}, abs=1e-3)
    assert found["int8"]["size"] < found["original"]["size"]
    assert (found["agreement"] is None) == (case in (boxes, prose))
    assert any("networks alone" in each for each in found["warnings"]) == (case is prose)
