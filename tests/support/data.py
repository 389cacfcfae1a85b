"""Data and models that tests share."""

import io
import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.server import ROOT

SHARED_DATA = ROOT.parent / "shared" / "data"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def shared_file(name):
    if not (SHARED_DATA / name).is_file():
        pytest.skip(f"{name} is not in ../shared/data")
    return SHARED_DATA / name


def example_model(name):
    return json.loads((ROOT / "benchmarks" / "models" / f"{name}.json").read_text())


def layer(name, kind, **config):
    return {"name": name, "type": kind, "config": config}


def chain(*layers):
    return {"format": 1, "layers": list(layers)}


def linear_model(shape=None):
    declared = {"shape": shape} if shape else {}
    return chain(layer("x", "Input", **declared), layer("head", "Linear", out_features="$outputs"))


def noisy_model(width=16):
    """Batch norm and dropout: all the state that a resumed job must get right."""
    return chain(
        layer("x", "Input"),
        layer("fc", "Linear", out_features=width),
        layer("norm", "BatchNorm1d"),
        layer("relu", "ReLU"),
        layer("drop", "Dropout", p=0.2),
        layer("head", "Linear", out_features="$outputs"),
    )


def npz(name="data.npz", **arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return name, file.getvalue()


def idx(values):
    code = {"uint8": 0x08, "int32": 0x0C, "float32": 0x0D}[values.dtype.name]
    sizes = np.array(values.shape, ">u4").tobytes()
    return bytes([0, 0, code, values.ndim]) + sizes + values.astype(values.dtype.newbyteorder(">")).tobytes()


def blobs(rows, features=6, seed=0):
    """Three overlapping clouds of points."""
    random = np.random.default_rng(seed)
    y = np.arange(rows) % 3
    return {"x": (random.normal(size=(rows, features)) + 2 * np.eye(features)[y]).astype(np.float32), "y": y}


def assert_within(ours, theirs, tolerance):
    """‖ours − theirs‖ ≤ tolerance·‖theirs‖, with a floor of 1e-6 an element. Gives the ratio."""
    ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    assert ours.shape == theirs.shape
    distance, size = np.linalg.norm(ours - theirs), np.linalg.norm(theirs)
    assert distance <= max(tolerance * size, 1e-6 * np.sqrt(ours.size))
    return distance / size if size else 0.0


def assert_identical(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, values in theirs.items():
        assert ours[name].tobytes() == values.tobytes(), name
