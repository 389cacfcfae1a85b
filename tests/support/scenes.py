"""Images of red and blue rectangles, in several sizes, with their boxes."""

import numpy as np
from PIL import Image, ImageDraw

from tests.support.images import saved, zipped

COLOURS = ("blue", "red")
SIZES = ((64, 64), (96, 60), (50, 80))


def scene(seed):
    """An image, and a label and corners for each of its up to two objects, one in each half."""
    random, size = np.random.default_rng(seed), SIZES[seed % len(SIZES)]
    image = Image.fromarray(random.integers(90, 140, (*size[::-1], 3), np.uint8))
    objects = []
    for half in np.flatnonzero(random.random(2) < 0.75):
        start, sides = (
            random.uniform(0, (0.15, 0.4)) + np.array([half / 2, 0]),
            random.uniform(0.22, (0.33, 0.55)),
        )
        x0, y0, x1, y1 = (np.concatenate([start, start + sides]) * (size * 2)).astype(int).tolist()
        label = COLOURS[random.integers(2)]
        ImageDraw.Draw(image).rectangle((x0, y0, x1 - 1, y1 - 1), label)
        objects.append((label, (x0, y0, x1, y1)))
    return image, objects


def scenes_zip(seeds):
    """A zip in Pascal VOC's layout."""
    members = {}
    for seed in seeds:
        image, objects = scene(seed)
        corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
        listed = "".join(
            f"<object><name>{label}</name><bndbox>{corners.format(*box)}</bndbox></object>"
            for label, box in objects
        )
        members[f"JPEGImages/{seed}.png"] = saved(image)
        members[f"Annotations/{seed}.xml"] = (
            f"<annotation><filename>{seed}.png</filename>{listed}</annotation>".encode()
        )
    return zipped(members)
