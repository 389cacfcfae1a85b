"""Images with boxes, written in each format as its tools write it."""

import json
from typing import NamedTuple

from app.data.boxes import boxes_to_json
from tests.support.images import png

WIDTH, HEIGHT = 48, 32
NAMES = ["zebra", "cat", "unused", "no"]


class Shown(NamedTuple):
    """An image. Each box is a class and four corners."""

    split: str
    stem: str
    boxes: list
    size: tuple = (WIDTH, HEIGHT)
    content: bytes = b""


def scenes():
    boxes = [
        [("zebra", 1, 2, 11, 22), ("cat", 20.5, 0, 48, 32)],
        [],
        [("no", 7, 7, 8, 8)],
        [("cat", 3, 4, 30, 17), ("cat", 5, 6, 31, 19)],
        [("zebra", 0, 0, 48, 32)],
    ]
    splits = ["train", "train", "train", "val", "test"]
    return [
        Shown(split, f"im{n}", own, content=png(n, HEIGHT, WIDTH))
        for n, (split, own) in enumerate(zip(splits, boxes, strict=True))
    ]


def by_split(shown):
    return {x.split: [each for each in shown if each.split == x.split] for x in shown}


def images(shown, pattern):
    return {pattern.format(split=each.split, stem=each.stem): each.content for each in shown}


def voc_xml(each, filename=None, extra=""):
    objects = "".join(
        f"<object><name>{label}</name>{extra}<bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax>"
        f"<ymax>{y1}</ymax></bndbox></object>"
        for label, x0, y0, x1, y1 in each.boxes
    )
    size = "<size><width>{}</width><height>{}</height></size>".format(*each.size)
    return f"<annotation><filename>{filename or each.stem + '.png'}</filename>{size}{objects}</annotation>"


def coco_json(shown, pattern="{stem}.png", **extra):
    """Ids have gaps, and start again in each file."""
    records = [
        {"id": 7 * n, "file_name": name, "width": each.size[0], "height": each.size[1]}
        for n, (name, each) in enumerate(zip(images(shown, pattern), shown, strict=True))
    ]
    objects = [
        {"image_id": 7 * n, "category_id": 3 * NAMES.index(label), "bbox": [x0, y0, x1 - x0, y1 - y0]} | extra
        for n, each in enumerate(shown)
        for label, x0, y0, x1, y1 in each.boxes
    ]
    categories = [{"id": 3 * n, "name": name} for n, name in enumerate(NAMES)]
    objects = [{"id": n} | each for n, each in enumerate(objects)]
    return json.dumps({"images": records, "annotations": objects, "categories": categories})


def yolo_text(each, names=NAMES):
    width, height = each.size
    return "".join(
        f"{names.index(label)} {(x0 + x1) / 2 / width:.6f} {(y0 + y1) / 2 / height:.6f} "
        f"{(x1 - x0) / width:.6f} {(y1 - y0) / height:.6f}\n"
        for label, x0, y0, x1, y1 in each.boxes
    )


def csv_text(shown):
    lines = [
        ",".join(map(str, (f"{each.stem}.png", *each.size, *box)))
        for each in shown
        for box in each.boxes or [[""] * 5]
    ]
    return "\n".join(["filename,width,height,class,xmin,ymin,xmax,ymax", *lines])


def as_voc(shown):
    files = images(shown, "VOC/JPEGImages/{stem}.png")
    files |= {f"VOC/Annotations/{each.stem}.xml": voc_xml(each) for each in shown}
    lists = by_split(shown) | {"trainval": [each for each in shown if each.split != "test"]}
    return files | {f"VOC/ImageSets/Main/{x}.txt": "\n".join(y.stem for y in own) for x, own in lists.items()}


def as_coco(shown):
    files = {f"annotations/instances_{x}2017.json": coco_json(own) for x, own in by_split(shown).items()}
    return files | images(shown, "{split}2017/{stem}.png")


def as_yolo(shown):
    files = {f"labels/{each.split}/{each.stem}.txt": yolo_text(each) for each in shown}
    paths = "".join(f"{split}: images/{split}\n" for split in by_split(shown))
    names = "".join(f"  {n}: {name}\n" for n, name in enumerate(NAMES))
    settings = f"path: ../datasets/zoo\n{paths}names:\n{names}"
    return files | images(shown, "images/{split}/{stem}.png") | {"data.yaml": settings}


def as_csv(shown):
    files = {f"{split}/_annotations.csv": csv_text(own) for split, own in by_split(shown).items()}
    return files | images(shown, "{split}/{stem}.png")


def boxes_of(dataset):
    """Each row's boxes as a scene has them, or None."""
    cells = (boxes_to_json(dataset["boxes"], row) for row in range(len(dataset)))
    return [cell and [(each["label"], *each["box"]) for each in cell] for cell in cells]
