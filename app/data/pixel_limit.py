"""Checks the limit on an image's pixels as it comes in, and never again once it is stored."""

import warnings

from PIL import Image

from app.data.images import open_undecoded, reading_image
from app.errors import Refusal
from app.limits import PIXELS

# Any other, such as an icon, may hold a larger image than its header says. Only decoding tells.
_TRUE_TO_HEADER = ("PNG", "JPEG", "MPO", "BMP", "WEBP")


def check_pixels(content: bytes, where: str) -> None:
    with reading_image(where):
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        try:
            if (image := open_undecoded(content, PIXELS.maximum)).format not in _TRUE_TO_HEADER:
                image.load()
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            raise Refusal(PIXELS.passed(f"{where} is")) from error
