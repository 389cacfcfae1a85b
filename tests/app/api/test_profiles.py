"""Previewing, retyping and looking into datasets over HTTP."""

import base64
import gzip
import io
import json

import numpy as np
import pytest
from PIL import Image

from tests.support.client import IMPORT_SECONDS
from tests.support.data import npz
from tests.support.images import image_files, noise, png, saved, square_mask, zipped


@pytest.fixture(scope="module")
def shapes(api):
    members = {"train/images/1.jpg": saved(noise(0, 200, 400), "JPEG"), "test/images/2.png": png(1)}
    members["train/masks/1.png"] = saved(square_mask(1).repeat(25, 0).repeat(34, 1)[:, :400])
    return api.dataset(zipped(members | {"test/masks/2.png": saved(square_mask(2))}))


def retype(api, dataset, **body):
    return api.create(f"/datasets/{dataset['id']}/retype", {"wait": IMPORT_SECONDS, **body})


def rows(api, dataset, **query):
    return api.get(f"/datasets/{dataset['id']}/rows", **query)


def image(api, dataset, row, **query):
    response = api.http.get(f"/datasets/{dataset['id']}/pictures/{row}", params=query)
    opened = Image.open(io.BytesIO(response.content))
    assert response.headers["content-type"] == opened.get_format_mimetype()
    return opened


def test_a_preview_shows_the_reading_and_stores_nothing(api):
    def preview(file, **options):
        return api.request("POST", "/datasets/preview", 200, files={"file": file}, data=options)

    before = api.get("/datasets")["total"]
    shown = preview(("a.csv.gz", gzip.compress(b"a;b\n1,5;7\n")), types=json.dumps({"b": "category"}))
    assert (shown["reading"]["separator"], shown["reading"]["decimal"]) == (";", ",")
    assert (shown["rows"], shown["error"]) == ([{"a": 1.5, "b": "7"}], None)
    assert preview(zipped(["a/1.png"]))["reading"] is None
    assert api.get("/datasets")["total"] == before


def test_a_retype_reads_the_cells_as_written_with_the_earlier_options(api):
    first = api.dataset(("v.txt", b"v|n\n1.10|-999\n1.1|2\n"), separator="|", gaps=json.dumps(["-999"]))
    assert (first["reading"]["separator"], first["progress"]) == ("|", 1)
    second = retype(api, first, types={"v": "category"})
    assert second["name"] == "v (retyped)"
    assert rows(api, first)["items"] == [{"v": 1.1, "n": None}, {"v": 1.1, "n": 2}]
    api.delete(f"/datasets/{first['id']}")
    third = retype(api, second, types={"n": "text"}, gaps=None, name="third")
    assert (third["name"], rows(api, third)["items"]) == (
        "third",
        [{"v": "1.10", "n": "-999"}, {"v": "1.1", "n": "2"}],
    )
    body = {"types": {"vv": "text"}, "wait": IMPORT_SECONDS}
    assert "`vv`" in api.refusal("POST", f"/datasets/{third['id']}/retype", body)


def test_a_retype_keeps_the_images_that_a_table_names(api):
    members = image_files(["寿司.png", "2.png"]) | {"t.csv": "file,size\n2.png,1.0\ngone.png,2\n寿司.png,3\n"}
    retyped = retype(api, api.dataset(zipped(members), skip_broken=True), types={"size": "category"})
    items = rows(api, retyped)["items"]
    assert [(base64.b64decode(row["file"]["base64"]), row["size"]) for row in items] == [
        (png(1), "1.0"),
        (png(0), "3"),
    ]


def test_an_array_is_retyped_to_images(api):
    retyped = retype(api, api.dataset(npz(x=np.stack([noise(0), noise(1)]))), types={"x": "image"})
    assert (retyped["columns"][0]["shape"], retyped["warnings"], retyped["reading"]) == ([3, 8, 12], [], None)
    np.testing.assert_array_equal(image(api, retyped, 1), noise(1))


def test_the_profile_has_findings_for_a_target(api, pets):
    path = f"/datasets/{pets['id']}/profile"
    profile = api.get(path)
    assert (profile["rows"], profile["findings"], len(profile["sample_rows"])) == (60, [], 20)
    assert [each["count"] for each in profile["columns"][1]["classes"]] == [20, 20, 20]
    assert [(each["code"], each["columns"]) for each in api.get(path, target="kind")["findings"]] == [
        ("leak", ["weight"])
    ]
    assert "Did you mean `kind`?" in api.refusal("GET", path, params={"target": "kinds"})


def test_rows_are_chosen_by_split_or_class(api, pets, shapes):
    page = rows(api, pets, column="colour", value="grey", offset=18, limit=5)
    assert (page["total"], [row["age"] for row in page["items"]]) == (20, [55 % 7, 58 % 7])
    assert rows(api, shapes, split="test", pictures=False) == {
        "items": [{"image": {"row": 1}, "mask": {"row": 1}}],
        "total": 1,
        "columns": ["image", "mask"],
        "total_columns": 2,
    }
    path = f"/datasets/{pets['id']}/rows"
    assert "Did you mean `grey`?" in api.refusal("GET", path, params={"column": "colour", "value": "gray"})
    assert "go together" in api.refusal("GET", path, params={"column": "colour"})


def test_thumbnails_are_small_and_masks_have_the_profile_s_colours(api, pets, shapes):
    assert image(api, shapes, 0, size=50).size == (50, 25)
    assert image(api, shapes, 0, size=1000).size == (400, 200)
    colours = [
        each["colour"] for each in api.get(f"/datasets/{shapes['id']}/profile")["columns"][1]["classes"]
    ]
    assert len(set(colours)) == 3
    for row in (0, 1):
        shown = {
            f"#{bytes(colour).hex()}" for _, colour in image(api, shapes, row, column="mask").getcolors()
        }
        assert shown == {colours[0], colours[row + 1]}
    api.refusal("GET", f"/datasets/{shapes['id']}/pictures/2", status=404)
    assert "no images" in api.refusal("GET", f"/datasets/{pets['id']}/pictures/0")
