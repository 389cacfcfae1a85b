"""Convolutions are calibrated on rows that are not scored."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from app.inference.held_out import EvaluationOptions, rows_to_evaluate
from app.learning.recipe_codec import load_recipe
from app.quantizing.calibration import calibration_samples
from tests.app.exporting.raw_files import RawFile
from tests.support.data import chain, layer
from tests.support.images import saved, zipped

NETWORK = chain(
    layer("image", "Input"),
    layer("first", "Conv2d", out_channels=32, kernel_size=3),
    layer("relu", "ReLU"),
    layer("second", "Conv2d", out_channels=64, kernel_size=3),
    layer("pool", "GlobalAvgPool"),
    layer("head", "Linear", out_features="$outputs"),
)


def photographs(count, seed):
    random = np.random.default_rng(seed)
    return [
        (n % 2, (random.integers(0, 200, (8, 8, 3)) + 40 * (n % 2)).astype(np.uint8)) for n in range(count)
    ]


def uploaded(api, images):
    return api.dataset(zipped({f"{label}/{n}.png": saved(each) for n, (label, each) in enumerate(images)}))


@pytest.mark.parametrize("folds", [None, 3])
def test_no_scored_row_calibrates(server, api, folds):
    old, new = uploaded(api, photographs(80, 0)), uploaded(api, images := photographs(30, 1))
    ref = api.train(api.model(NETWORK), old, "label", epochs=2, folds=folds)["last_checkpoint_id"]
    own = api.quantized(ref)["comparison"]
    evaluated = api.evaluate(ref, old)["rows"]
    assert own["rows"] == (60 if folds else evaluated)
    assert any("20 of the 80 rows calibrate" in each for each in own["warnings"]) == bool(folds)

    with closing(sqlite3.connect(server.data_dir / "layersmith.db")) as database:
        (stored,) = database.execute("SELECT recipe FROM checkpoints WHERE id = ?", [ref]).fetchone()
        (name,) = database.execute("SELECT folder FROM datasets WHERE id = ?", [old["id"]]).fetchone()
    recipe, folder = load_recipe(json.loads(stored)), server.data_dir / "datasets" / name
    scored = rows_to_evaluate(recipe, folder, EvaluationOptions(old["id"], None, None, None))[1]
    for training_folder in (folder, None):
        calibration, left, _ = calibration_samples(recipe, scored, old["id"], training_folder)
        assert sorted([*calibration.rows, *left.rows]) == list(range(80))

    found = api.quantized(ref, dataset_id=new["id"])["comparison"]
    file = RawFile(api.download(ref, format="onnx-int8")).session
    shares = [file.run(["probabilities"], {"image": each})[0][0, label] for label, each in images]
    assert found["rows"] == len(images)
    assert found["metrics"]["log_loss"]["value"] == pytest.approx(-np.log(shares).mean(), abs=1e-5)
    assert found["int8"]["size"] < 0.7 * found["original"]["size"]
