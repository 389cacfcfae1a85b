"""A small frozen backbone, and images for it."""

import re

import numpy as np

from tests.engine.support.networks import wired
from tests.support.data import chain, layer
from tests.support.learning import image_file, zipped

SIDE = 12


def frozen(*layers):
    return [each | {"frozen": True} for each in layers]


def backbone(side=SIDE):
    """Returns frozen layers from `image` to `flat`, with batch norm and a skip connection."""
    return [
        layer("image", "Input", shape=[3, side, side]),
        *frozen(
            layer("conv", "Conv2d", out_channels=12, kernel_size=3, padding=1),
            layer("norm", "BatchNorm2d"),
            layer("relu", "ReLU"),
            layer("inner", "Conv2d", out_channels=12, kernel_size=3, padding=1),
        ),
        wired("sum", "Add", ["inner", "relu"]),
        layer("pool", "MaxPool2d", kernel_size=side // 2),
        layer("flat", "Flatten"),
    ]


def head(outputs=3):
    return [layer("drop", "Dropout", p=0.3), layer("head", "Linear", out_features=outputs)]


def frozen_model(side=SIDE):
    return chain(*backbone(side), *head("$outputs"))


def image_files(count, seed=0):
    """Returns noisy PNG files, in which image n is brightest in channel n % 3."""
    pixels = np.random.default_rng(seed).integers(0, 200, (count, 16, 16, 3), np.uint8)
    pixels[np.arange(count), :, :, np.arange(count) % 3] += 40
    return [image_file(each) for each in pixels]


def image_zip(count, seed=0):
    return zipped({f"{'abc'[n % 3]}/{n}.png": file for n, file in enumerate(image_files(count, seed))})


def rows_computed(api, job):
    """Returns on how many rows the job's workers ran the frozen layers, by its log."""
    lines = " ".join(each["message"] for each in api.get(f"/jobs/{job['id']}/log", limit=1000)["items"])
    return sum(int(count.replace(",", "")) for count in re.findall(r"frozen layers ran on ([\d,]+)", lines))
