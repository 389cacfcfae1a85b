"""Pillow hands PostScript to Ghostscript, where it is a program that can read files."""

import struct

import pytest
from PIL import EpsImagePlugin

from app.data.images import open_image
from app.errors import Refusal

EMPTY_PAGE = b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n%%EndComments\nshowpage\n%%EOF\n"


def in_iptc(content):
    """A grey image of one pixel, whose data Pillow opens again in whatever format it has."""
    fields = [(3, 60, b"\1\0"), (3, 20, b"\1"), (3, 30, b"\1"), (3, 120, b"\5"), (8, 10, content)]
    return b"".join(struct.pack(">BBBH", 0x1C, *tag, len(data)) + data for *tag, data in fields)


@pytest.mark.parametrize("content", [EMPTY_PAGE, in_iptc(EMPTY_PAGE)], ids=["bare", "wrapped"])
def test_postscript_is_never_run(content, monkeypatch):
    monkeypatch.setattr(EpsImagePlugin, "Ghostscript", lambda *_, **__: pytest.fail("Ghostscript was called"))
    with pytest.raises(Refusal, match="not an image in a known format"):
        open_image(content, "`photo.jpg`")
