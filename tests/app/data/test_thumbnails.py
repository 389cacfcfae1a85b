import io

import numpy as np
import pytest
from PIL import Image

from app.data.browsing import thumbnail
from tests.support.images import saved

RAMP = np.tile(np.linspace(0, 1, 32), (32, 1))


def spoilt(levels, value):
    levels[0, 0] = value
    return levels


@pytest.mark.parametrize(
    "levels",
    [
        (RAMP * 4095).astype(np.uint16),
        (RAMP * 2000 - 3000).astype(np.int32),
        (RAMP * 1e-4).astype(np.float32),
        spoilt((RAMP * 900 + 300).astype(np.float32), np.nan),
        spoilt((RAMP * 50).astype(np.float32), -3e38),
        spoilt((RAMP * 4095).astype(np.uint16), 65535),
    ],
    ids=["12 bits", "negative", "small floats", "NaN", "no data", "hot pixel"],
)
def test_a_deep_image_shows_its_contrast(read, levels):
    content, _ = thumbnail(read(("scan.tif", saved(levels, "TIFF"))), None, 0, 64)
    np.testing.assert_allclose(np.asarray(Image.open(io.BytesIO(content)))[1:], RAMP[1:] * 255, atol=1)
