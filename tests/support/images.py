"""Image files and zips, made as people's tools make them."""

import io
import tarfile
import zipfile

import numpy as np
from PIL import Image


def saved(image, form="PNG", **options):
    """An image or its pixels, as a file's bytes."""
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, form, **options)
    return file.getvalue()


def noise(seed, height=8, width=12):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def png(seed, height=8, width=12):
    return saved(noise(seed, height, width))


def zipped(members, name="images.zip"):
    """`members` maps names to contents, or lists names that each get an image of their own."""
    if not isinstance(members, dict):
        members = image_files(members)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name, file.getvalue()


def tarred(members, name="images.tar.gz"):
    """A member that is a `TarInfo` is added as it is, with no content."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w" if name.endswith(".tar") else "w:gz") as archive:
        for member, content in members.items():
            if isinstance(content, tarfile.TarInfo):
                content.name = member
                archive.addfile(content)
                continue
            content = content.encode() if isinstance(content, str) else content
            header = tarfile.TarInfo(member)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return name, file.getvalue()


def with_palette(indices, colours, form="PNG"):
    """`colours` maps an index to its red, green and blue."""
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette([level for index in range(max(colours) + 1) for level in colours.get(index, (0, 0, 0))])
    return saved(image, form, optimize=False)


def image_files(names):
    return {name: png(seed) for seed, name in enumerate(names)}


def square_mask(level=255, height=8, width=12):
    mask = np.zeros((height, width), np.uint8)
    mask[2:6, 3:9] = level
    return mask
