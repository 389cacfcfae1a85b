"""Reads tables that have a row for each box."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from app.data.dataset import Dataset, Floats
from app.data.readers.boxes.annotations import (
    MAX_SHARE,
    UNNAMED_CLASS,
    Annotated,
    Annotations,
    Candidates,
    Found,
    stated_size,
)
from app.data.readers.boxes.frames import frame_of
from app.data.readers.boxes.image_finder import ImageFinder
from app.data.readers.entries import Entry
from app.data.readers.naming import split_of
from app.data.readers.stacking import header_of
from app.data.spelling import clean
from app.data.tables import read_tables
from app.data.tables.options import CellType
from app.errors import Refusal, listing

_MAX_TABLES = 20
_PREFIX = re.compile(r"^(bbox|box|bndbox)(?=.)")
_LAYOUTS = (
    ("corners", "xmin ymin xmax ymax"),
    ("corners", "minx miny maxx maxy"),
    ("corners", "x0 y0 x1 y1"),
    ("corners", "x1 y1 x2 y2"),
    ("corners", "left top right bottom"),
    *(
        (kind, f"{point} {sides}")
        for sides in ("w h", "width height")
        for kind, points in (
            ("corner", ("x y", "xmin ymin", "left top", "x1 y1")),
            ("centre", ("xcenter ycenter", "centerx centery", "xcentre ycentre", "cx cy", "xc yc")),
        )
        for point in points
    ),
)
_ROLES = {
    "image": "filename imagename imagepath imagefile filepath image img imgname imgpath file path imageid "
    "imgid frame photo picture id name",
    "label": "class classname label labelname category categoryname name species object type "
    "classid categoryid labelid classes labels",
    "width": "imagewidth imgwidth width",
    "height": "imageheight imgheight height",
    "ignored": "iscrowd difficult isgroupof",
    "split": "split subset set",
}


class _Layout(NamedTuple):
    kind: str
    """Says what the first two coordinates are, `corner` or `centre`, or `corners` if all four are such."""
    coordinates: list[str]
    roles: dict[str, str]
    """Names the column that has each of the other roles."""
    others: list[str]


def find_tables(upload: Candidates) -> Found | None:
    """Returns the tables of boxes. One with a row for each image may be meant as a plain table."""
    tables = upload.tables()
    layouts = {each: layout for each in tables[:_MAX_TABLES] if (layout := _layout(each, upload))}
    if not layouts:
        return None
    layouts |= {each: layout for each in tables[_MAX_TABLES:] if (layout := _layout(each, upload))}
    finder, annotations = ImageFinder(upload.images), Annotations()
    for file, split in finder.file_splits(list(layouts)).items():
        table = _read_table(file, layouts[file], upload)
        annotations.notes += table.warnings
        for name, annotated in _images_in(table, layouts[file], split).items():
            annotations.add(finder.find(file, name, annotated.split or split), name, annotated)
    if not upload.is_asked and (not annotations.images or _are_image_sizes(annotations)):
        return None
    if others := dict.fromkeys(name for layout in layouts.values() for name in layout.others):
        annotations.notes.append(
            f"The table was read as boxes, without {listing(others, 5)}. To keep its rows and columns as "
            "they are, set `boxes` to `none`."
        )
    is_plain = not others and all("label" in layout.roles for layout in layouts.values())
    has_several = any(each.boxes[1:] for each in annotations.images.values())
    return Found(list(layouts), lambda: annotations, is_doubtful=not (is_plain or has_several))


def has_box_columns(table: Entry, upload: Candidates) -> bool:
    return _layout(table, upload) is not None


def _layout(file: Entry, upload: Candidates) -> _Layout | None:
    try:
        names = header_of(upload.unpacker.on_disk(file), upload.options.for_tables()).names
    except Refusal:
        return None  # It is refused again if it is read as a plain table.
    plain = {re.sub(r"[\W_]", "", name.casefold()): name for name in names}
    # `bbox_width` is the box's, where `width` beside it is the image's.
    keys = plain | {_PREFIX.sub("", key): name for key, name in plain.items() if _PREFIX.match(key)}
    fitting = ((kind, x.split()) for kind, x in _LAYOUTS if keys.keys() >= set(x.split()))
    kind, wanted = next(fitting, ("corner", ["bbox"]))
    if wanted[0] not in keys or "x3" in keys:
        return None
    coordinates = [keys[key] for key in wanted]
    roles: dict[str, str] = {}
    for role, spellings in _ROLES.items():
        free = (plain[key] for key in spellings.split() if key in plain)
        if name := next((x for x in free if x not in (*coordinates, *roles.values())), None):
            roles[role] = name
    others = [name for name in names if name not in (*coordinates, *roles.values())]
    return _Layout(kind, coordinates, roles, others) if "image" in roles else None


def _read_table(file: Entry, layout: _Layout, upload: Candidates) -> Dataset:
    types: dict[str, CellType] = dict.fromkeys([*layout.others, *layout.roles.values()], "text")
    types |= dict.fromkeys(layout.coordinates, "number" if layout.coordinates[1:] else "text")
    types |= {name: "category" for role, name in layout.roles.items() if role == "label"}
    options = upload.options.for_tables().model_copy(update={"types": types, "keep_labels": True})
    return read_tables({None: upload.unpacker.on_disk(file)}, options, upload.unpacker.scratch)


def _images_in(table: Dataset, layout: _Layout, split: str | None) -> dict[str, Annotated]:
    corners = _corners(table, layout)
    is_blank = np.asarray(np.isnan(corners).all(axis=1))
    is_relative = bool(np.nanmax(corners, initial=0) <= MAX_SHARE)
    cells = [
        table[layout.roles[role]].texts(range(len(table))) if role in layout.roles else [""] * len(table)
        for role in _ROLES
    ]
    images: dict[str, Annotated] = {}
    for row, (box, name, label, width, height, ignored, own) in enumerate(
        zip(corners.tolist(), *cells, strict=True)
    ):
        if not name:
            raise Refusal(f"`{layout.roles['image']}` is empty in {table.place_of(row)}.")
        if name not in images:
            images[name] = Annotated([], stated_size(width, height), is_relative, split_of(own) or split)
        if is_blank[row]:
            continue
        x0, y0, x1, y1 = box
        if not math.isfinite(sum(box)) or ("label" in layout.roles and not label):
            images[name].fault = Refusal(f"The box in {table.place_of(row)} lacks a coordinate or its class.")
        else:
            is_ignored = ignored.lower() in ("1", "1.0", "true", "yes")
            images[name].boxes.append((x0, y0, x1, y1, clean(label) or UNNAMED_CLASS, is_ignored))
    return images


def _corners(table: Dataset, layout: _Layout) -> Floats:
    if layout.coordinates[1:]:
        values = np.stack([table[name].values for name in layout.coordinates], axis=1)
    else:
        values = np.array(list(_listed_numbers(table, *layout.coordinates))).reshape(-1, 4)
    if layout.kind == "centre":
        values[:, :2] -= values[:, 2:] / 2
    if layout.kind != "corners":
        values[:, 2:] += values[:, :2]
    return values


def _listed_numbers(table: Dataset, name: str) -> Iterable[Sequence[float]]:
    """Yields the numbers of cells such as `[834, 222, 56, 36]`."""
    for row, text in enumerate(table[name].texts(range(len(table)))):
        try:
            x, y, width, height = map(float, text.strip("[]() ").replace(",", " ").split() or ["nan"] * 4)
        except ValueError as error:
            raise Refusal(
                f"`{name}` in {table.place_of(row)} must be four numbers: x, y, width and height. "
                "If the table holds no boxes, set `boxes` to `none`."
            ) from error
        yield x, y, width, height


def _are_image_sizes(annotations: Annotations) -> bool:
    """Returns whether `width` and `height` are those of the images, so that `x` and `y` are a point."""
    sampled = [(image, each.boxes[0]) for image, each in annotations.images.items() if each.boxes][:5]
    try:
        return any(box[0] or box[1] for _, box in sampled) and all(
            np.allclose(frame_of(image.read(), image.name).upright, (box[2] - box[0], box[3] - box[1]))
            for image, box in sampled
        )
    except Refusal:
        return False  # A damaged image is reported when all are checked.
