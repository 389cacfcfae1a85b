"""An image model's web demo reads an image as the server does, and shows what is in it."""

import base64
import io
import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms
from playwright.sync_api import expect

from app.data.images import mask_keys, mask_label
from tests.app.exporting.test_downloads import csv_file
from tests.browser.web_demo import (
    PREDICT,
    check_against_server,
    expect_figures,
    extract,
    image_cell,
    suggested,
    violations,
    visit,
)
from tests.support.client import until
from tests.support.data import chain, layer, shared_file
from tests.support.images import noise, png, saved, zipped
from tests.support.learning import shapes
from tests.support.scenes import scenes_zip

PASTE = """(bytes) => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([new Uint8Array(bytes)], "pasted.png"));
    document.body.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""
HAS_COLOUR = """() => {
    const canvas = document.querySelector("canvas");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.some((red, at) => at % 4 === 0 && red !== data[at + 2]);
}"""


def oriented(image, form, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return saved(image, form, exif=exif)


def variants():
    """Returns one image in the forms that a browser would read otherwise than the server, unless told."""
    image = Image.fromarray(noise(0, 4, 6)).resize((90, 60), Image.Resampling.BILINEAR)
    faded = image.copy()
    faded.putalpha(Image.linear_gradient("L").resize(image.size))
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_and_blue_swapped = (
        profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    )
    gamma, plain = b"gAMA" + struct.pack(">I", 100_000), saved(image)
    return [
        *(oriented(image, "WEBP", orientation) for orientation in range(1, 9)),
        oriented(image, "JPEG", 6),
        saved(faded),
        saved(image.convert("L"), "JPEG"),
        saved(image, "JPEG", icc_profile=red_and_blue_swapped),
        plain[:33] + struct.pack(">I8sI", 4, gamma, zlib.crc32(gamma)) + plain[33:],
        saved(image.resize((2100, 700)), compress_level=1),  # wider than a tile
        saved(image.resize((700, 2100)), compress_level=1),
    ]


def test_an_image_beside_a_column_is_read_as_on_the_server(browser, api, tmp_path):
    rows = [{"photo": f"{n}.png", "age": n % 9 + 0.5, "kind": "abc"[n % 3]} for n in range(30)]
    files = {row["photo"]: png(n) for n, row in enumerate(rows)}
    dataset = api.dataset(zipped(files | {"rows.csv": csv_file(rows)[1]}))
    graph = chain(
        layer("x", "Input"),
        layer("flat", "Flatten"),
        layer("row", "Input"),
        layer("both", "Concat") | {"inputs": ["flat", "row"]},
        layer("head", "Linear", out_features="$outputs"),
    )
    data = {"inputs": {"x": ["photo"], "row": ["age"]}}
    ref = api.train(api.model(graph), dataset, "kind", data=data, epochs=1)["last_checkpoint_id"]
    with visit(browser, extract(api, ref, tmp_path / "demo").as_uri()) as demo:
        rows = [{"photo": image_cell(each), "age": n or None} for n, each in enumerate(variants())]
        check_against_server(demo, api, ref, rows, tolerance=0.002)

        def expect_answer(content, age):
            (expected,) = api.predict(ref, rows=[{"photo": image_cell(content), "age": age}])["predictions"]
            expect_figures(demo, expected)
            expect(demo.page.locator(".verdict")).to_have_text(expected["label"])

        file = tmp_path / "photo.png"
        file.write_text("no image")
        demo.choose_files(demo.button("Choose an image"), file)
        expect(demo.text("“photo.png” is not an image that this browser can open.")).to_be_visible()
        file.write_bytes(png(1))
        demo.drop_files(demo.text("or drop"), file)
        expect_answer(png(1), None)
        demo.page.evaluate(PASTE, list(png(2)))
        demo.type("age", "8")
        expect_answer(png(2), 8)
        expect(demo.page.get_by_role("img", name="The chosen image")).to_be_visible()
        assert not violations(demo)


def test_boxes_are_the_servers_and_are_drawn(browser, api, tmp_path):
    graph = chain(
        layer("x", "Input", shape=[3, 16, 16]),
        layer("conv", "Conv2d", out_channels=6, kernel_size=8, stride=8),
    )
    job = api.train(
        api.model(graph), api.dataset(scenes_zip(range(20))), "boxes", {"threshold": 0.005}, epochs=1
    )
    ref, photo = job["last_checkpoint_id"], saved(noise(0, 12, 18)[..., 0])
    with visit(browser, extract(api, ref, tmp_path).as_uri()) as demo:
        reply = check_against_server(demo, api, ref, [{"image": image_cell(photo)}], tolerance=0.02)
        count = len(reply["predictions"][0]["boxes"])
        demo.page.evaluate(PASTE, list(photo))
        expect(demo.page.locator(".verdict")).to_have_text(f"{count} objects")
        until(lambda: demo.page.evaluate(HAS_COLOUR), "the boxes")


def test_a_mask_is_the_servers_and_is_drawn(browser, api, tmp_path):
    palette, members = np.uint8([(0, 0, 0), (255, 0, 0), (0, 9, 80)]), {}
    for n, (image, mask) in enumerate(shapes(20, 16)):
        members |= {f"images/{n}.png": saved(image), f"masks/{n}.png": saved(palette[mask // 100])}
    graph = chain(
        layer("x", "Input", shape=[3, 16, 16]), layer("conv", "Conv2d", out_channels=3, kernel_size=1)
    )
    ref = api.train(api.model(graph), api.dataset(zipped(members)), "mask", epochs=1)["last_checkpoint_id"]
    rows = [{"image": image_cell(png(0, 10, 24))}]
    served = Image.open(io.BytesIO(base64.b64decode(api.predict(ref, rows=rows)["predictions"][0]["mask"])))
    with visit(browser, extract(api, ref, tmp_path).as_uri()) as demo:
        mask = demo.page.evaluate(PREDICT, rows)["predictions"][0]["mask"]
        assert (mask["width"], mask["height"]) == served.size
        assert len(set(mask["data"])) > 1
        assert [mask["classes"][place] for place in mask["data"]] == [
            *map(mask_label, mask_keys(served).flat)
        ]
        demo.page.evaluate(PASTE, list(saved(np.full((60, 90, 3), 128, np.uint8))))
        expect(demo.region("Prediction").get_by_role("listitem")).to_contain_text(["100.0%"])
        until(lambda: demo.page.evaluate(HAS_COLOUR), "the mask")


@pytest.mark.full
@pytest.mark.parametrize("name", ["clothing-20-per-class.zip", "flowers-64px-1250.zip"])
def test_real_photographs_agree_with_the_server(browser, api, tmp_path, name):
    ref = suggested(api, api.dataset(shared_file(name)), "label", epochs=3)
    with zipfile.ZipFile(shared_file(name)) as archive:
        members = [each for each in archive.namelist() if each.endswith((".jpg", ".png"))]
        photos = [archive.read(each) for each in members[:: len(members) // 40]]
    photos += [shared_file(each).read_bytes() for each in ("chelsea.png", "coffee.png")]
    with Image.open(shared_file("coffee.png")) as coffee:
        photos.append(oriented(coffee.convert("RGB").resize((4032, 3024)), "JPEG", 6))
    with visit(browser, extract(api, ref, tmp_path).as_uri()) as demo:
        check_against_server(demo, api, ref, [{"image": image_cell(each)} for each in photos], tolerance=0.02)
