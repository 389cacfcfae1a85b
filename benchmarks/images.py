"""Real images for `cnn.json`, read with no network and none of the workbench."""

import gzip
from pathlib import Path
from typing import NamedTuple

import numpy as np

from engine.kernels.dtypes import Array

IDX_NAMES = [
    f"{split}-{kind}-ubyte" for split in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
]


class Split(NamedTuple):
    images: Array  # rows × 1 × 28 × 28, standardized as the training images are
    labels: Array


def find_idx_files(folder: Path) -> list[Path]:
    """Returns Fashion-MNIST's four files, each of which may be gzipped."""
    paths = [folder / (name if (folder / name).is_file() else f"{name}.gz") for name in IDX_NAMES]
    if missing := [path.stem for path in paths if not path.is_file()]:
        raise FileNotFoundError(
            f"{folder} has no {', '.join(missing)}. Name a folder with Fashion-MNIST's four IDX files."
        )
    return paths


def read_fashion_mnist(folder: Path) -> tuple[Split, Split]:
    """Returns the training split and the test split."""
    arrays = [_read_idx(path) for path in find_idx_files(folder)]
    return _standardized(Split(*arrays[:2]), Split(*arrays[2:]))


def read_digits() -> tuple[Split, Split]:
    """Returns scikit-learn's 8×8 digits enlarged to 28×28, with every fifth in the test split."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = np.pad(digits.images.repeat(3, 1).repeat(3, 2), [(0, 0), (2, 2), (2, 2)])
    is_test = np.arange(len(images)) % 5 == 0
    return _standardized(*(Split(images[rows], digits.target[rows]) for rows in (~is_test, is_test)))


def _read_idx(path: Path) -> Array:
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if content[:3] != b"\0\0\x08":
        raise ValueError(f"{path} is not an IDX file of bytes.")
    shape = np.frombuffer(content, ">u4", content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def _standardized(train: Split, test: Split) -> tuple[Split, Split]:
    mean, deviation = float(train.images.mean()), float(train.images.std())

    def scaled(split: Split) -> Split:
        images = split.images[:, np.newaxis].astype(np.float32)
        return Split((images - mean) / deviation, split.labels.astype(np.int64))

    return scaled(train), scaled(test)
