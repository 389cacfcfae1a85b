"""Reads Pascal VOC: one XML file of boxes for each image."""

from collections.abc import Sequence

from defusedxml import ElementTree

from app.data.boxes import boxes_cell, boxes_column
from app.data.dataset import Dataset
from app.data.images import image_properties
from app.data.readers.entries import Entry
from app.data.readers.folders import SplitLists
from app.data.readers.naming import split_order, split_sizes
from app.data.readers.packing import Packer
from app.data.spelling import sorted_labels


def is_voc(file: Entry) -> bool:
    return file.suffix == ".xml" and b"<annotation" in file.read(512)


def read_voc(
    files: Sequence[Entry], images: Sequence[Entry], listed: SplitLists | None, packer: Packer
) -> Dataset:
    objects = {
        file.stem: [
            (
                [float(each.findtext(f"bndbox/{side}", "")) for side in ("xmin", "ymin", "xmax", "ymax")],
                each.findtext("name", ""),
                each.findtext("difficult") == "1",
            )
            for each in ElementTree.fromstring(file.read()).findall("object")
        ]
        for file in files
    }
    splits = listed.splits if listed else {}
    images = sorted(images, key=lambda image: split_order(splits.get(image)))
    (column,), kept, warnings = packer.pack({"image": "image"}, [[image] for image in images])
    labels = sorted_labels({label for each in objects.values() for _, label, _ in each})
    cells = [
        boxes_cell(
            image_properties(column.content(row), images[index].name)[0],
            [
                [*box, labels.index(label), is_ignored]
                for box, label, is_ignored in objects.get(images[index].stem, ())
                if box[2] > box[0] and box[3] > box[1]
            ],
        )
        for row, index in enumerate(kept)
    ]
    sizes = split_sizes(splits.get(images[index]) for index in kept)
    return Dataset([column, boxes_column("boxes", labels, cells)], sizes, warnings)
