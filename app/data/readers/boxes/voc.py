"""Reads Pascal VOC: one XML file of boxes for each image."""

from collections.abc import Sequence
from functools import partial
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from app.data.readers.boxes.annotations import (
    UNNAMED_CLASS,
    Annotated,
    Annotations,
    Box,
    Candidates,
    Found,
    coordinates,
    stated_size,
)
from app.data.readers.boxes.image_finder import ImageFinder
from app.data.readers.entries import Entry
from app.data.spelling import clean
from app.errors import Refusal

_MAX_BYTES = 16 << 20
_SIDES = ("xmin", "ymin", "xmax", "ymax")


def find_voc(upload: Candidates) -> Found | None:
    files = [each for each in upload.others if each.suffix == ".xml"]
    # UTF-16 has a zero byte beside each of these letters.
    contents = (each.read(_MAX_BYTES).replace(b"\0", b"") for each in files)
    if any((b"<annotation" if upload.is_asked else b"<bndbox") in content for content in contents):
        return Found(files, partial(_read, files, upload.images))
    return None


def _read(files: Sequence[Entry], images: Sequence[Entry]) -> Annotations:
    finder, annotations = ImageFinder(images), Annotations()
    splits, namesakes = finder.folder_splits(files), finder.namesakes(files)
    taken = set(namesakes.values())
    for file, image in namesakes.items():
        name = file.stem
        try:
            if (root := _parsed(file)).tag != "annotation":
                continue
            # `filename` goes stale when files are renamed, so it only counts where nothing else tells.
            if image is None and (written := clean(root.findtext("filename", ""))):
                name, image = written, finder.find(file, written, splits[file])
                if image is not None and image in taken:
                    name, image = file.stem, None
            size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
            boxes = [_box(each, file) for each in root.iterfind("object")]
            annotated = Annotated(boxes, size, split=splits[file])
        except Refusal as fault:
            annotated = Annotated(split=splits[file], fault=fault)
        annotations.add(image, name, annotated)
    return annotations


def _parsed(file: Entry) -> Element:
    if file.size > _MAX_BYTES:
        raise Refusal(f"`{file.name}` is over {_MAX_BYTES >> 20} MB, the limit for the boxes of one image.")
    try:
        return ElementTree.fromstring(file.read().lstrip())
    except DefusedXmlException as error:
        raise Refusal(f"`{file.name}` declares XML entities, which are not read.") from error
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise Refusal(f"`{file.name}` is not valid XML in UTF-8 ({error}).") from error


def _box(element: Element, file: Entry) -> Box:
    label = clean(element.findtext("name", "")) or UNNAMED_CLASS
    # A person's hands and feet have boxes too, one level further in, and are no objects.
    box = element.find("bndbox")
    try:
        written = [] if box is None else [box.findtext(side, "").replace(",", ".") for side in _SIDES]
        x0, y0, x1, y1 = coordinates(written)
    except ValueError as error:
        raise Refusal(
            f"A `{label}` in `{file.name}` needs a `bndbox` with numbers for xmin, ymin, xmax and ymax."
        ) from error
    return x0, y0, x1, y1, label, element.findtext("difficult", "").strip().lower() in ("1", "true")
