"""Small datasets that a model learns within seconds, as the files that a person would have."""

import csv
import io
import zipfile
from datetime import date, timedelta

import numpy as np
from PIL import Image

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "<b>青": (40, 40, 200)}
TOPICS = {"billing": ["invoice", "refund", "charge"], "delivery": ["parcel", "courier", "tracking"]}


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode()


def plants(kinds=("fern", "moss", "reed"), count=300):
    """The height tells the kind and the price, and `id` tells nothing."""
    random = np.random.default_rng(0)
    rows = [["id", "soil", "height", "price", "kind"]]
    for number, kind in enumerate(random.integers(len(kinds), size=count)):
        height = 20 + 20 * kind + 6 * random.normal()
        soil = random.choice(["clay", "sand"])
        rows.append(
            [number + 1, soil, f"{height:.2f}", f"{3 * height + 15 * random.normal():.2f}", kinds[kind]]
        )
    return table(rows)


def messages(count=240):
    random = np.random.default_rng(0)
    fillers = [
        "please",
        "help",
        "with",
        "my",
        "the",
        "today",
        "again",
        "about",
        "question",
        "late",
        "new",
        "old",
    ]
    rows = [["message", "topic"]]
    for topic in random.choice(list(TOPICS), count):
        words = [*random.choice(fillers, 5), *random.choice(TOPICS[topic], 2)]
        rows.append([" ".join(random.permutation(words)), topic])
    return table(rows)


def weather(days=200):
    """Two towns, whose rows alternate."""
    rows = [["day", "town", "heat"]]
    for day in range(days):
        for town, mean in [("north", 10), ("south", 20)]:
            rows.append([date(2024, 1, 1) + timedelta(day), town, f"{mean + 5 * np.sin(day / 2):.2f}"])
    return table(rows)


def png(levels):
    file = io.BytesIO()
    Image.fromarray(np.clip(levels, 0, 255).astype(np.uint8)).save(file, "PNG")
    return file.getvalue()


def swatch(colour, seed, side=16):
    return png(np.random.default_rng(seed).normal(colour, 30, (side, side, 3)))


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in files:
            archive.writestr(name, content)
    return file.getvalue()


def swatches(each=30):
    return zipped(
        (f"{name}/{n}.png", swatch(colour, n)) for name, colour in COLOURS.items() for n in range(each)
    )


def squares(count=24):
    files = []
    for number, (top, left) in enumerate(np.random.default_rng(0).integers(0, 8, (count, 2))):
        mask = np.zeros((16, 16))
        mask[top : top + 8, left : left + 8] = 255
        files += [(f"images/{number}.png", png(mask * 0.7 + 40)), (f"masks/{number}.png", png(mask))]
    return zipped(files)


def saved(folder, name, content):
    (folder / name).write_bytes(content)
    return folder / name
