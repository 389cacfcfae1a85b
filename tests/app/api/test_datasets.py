import base64
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from tests.support.client import Client
from tests.support.data import linear_model, npz, shared_file
from tests.support.images import zipped
from tests.support.server import Server


def files_in(server):
    return {path for path in server.data_dir.rglob("*") if not path.name.startswith("layersmith.db")}


def test_penguins_as_they_stand(api):
    dataset = api.dataset(shared_file("penguins.csv"))
    assert (dataset["name"], dataset["status"], dataset["error"]) == ("penguins", "ready", None)
    assert (dataset["rows"], dataset["splits"]) == (344, {})
    columns = {column["name"]: column for column in dataset["columns"]}
    assert columns["species"]["classes"] == ["Adelie", "Chinstrap", "Gentoo"]
    assert (columns["sex"]["classes"], columns["sex"]["gaps"]) == (["female", "male"], 11)
    assert (columns["body_mass_g"]["type"], columns["body_mass_g"]["gaps"]) == ("number", 2)
    assert api.get(f"/datasets/{dataset['id']}") == dataset


def test_rows_are_paged(api, pets):
    page = api.get(f"/datasets/{pets['id']}/rows", limit=5, offset=59)
    row = {"kind": "dog", "colour": "black", "weight": 15, "age": 3}
    assert page == {"items": [row], "total": 60, "columns": list(row), "total_columns": 4}


def test_an_image_cell_is_a_png(api, digits):
    assert digits["columns"][0]["shape"] == [1, 8, 8]
    (row,) = api.get(f"/datasets/{digits['id']}/rows", limit=1, offset=7)["items"]
    image = Image.open(io.BytesIO(base64.b64decode(row["image"]["base64"])))
    np.testing.assert_array_equal(image, load_digits().images[7])
    assert row["label"] == "7"


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (("ragged.csv", b"a,b\n1,2\n3\n"), "Line 3 of `ragged.csv`"),
        (("noise.bin", np.random.default_rng(0).bytes(5000)), "`noise.bin` is not a CSV"),
        (npz(x=np.array([print], object)), "pickled"),
    ],
    ids=["ragged", "noise", "pickle"],
)
def test_a_wrong_file_is_refused_and_stores_nothing(api, server, file, cause):
    before = files_in(server), api.get("/datasets")["total"]
    assert cause in api.refusal("POST", "/datasets", files={"file": file})
    assert (files_in(server), api.get("/datasets")["total"]) == before


def test_an_unknown_form_field_is_refused(api):
    detail = api.refusal("POST", "/datasets", files={"file": ("a.csv", b"a,b\n1,2\n")}, data={"nme": "x"})
    assert "Did you mean `name`?" in detail


def test_deleting_is_refused_with_what_needs_it_and_then_removes_the_files(api, server):
    before = files_in(server)
    dataset = api.dataset(("../../odd [1].csv", b"a,b\n1,x\n2,y\n3,x\n4,y\n"))
    assert dataset["name"] == "odd [1]"
    model = api.model(linear_model())
    job = api.train(model, dataset, "b", epochs=1)
    assert f"runs of `model` (ids `{job['id']}`)" in api.refusal(
        "DELETE", f"/datasets/{dataset['id']}", status=409
    )
    assert f"needed by jobs `{job['id']}`" in api.refusal("DELETE", f"/models/{model['id']}", status=409)
    for path in (f"/jobs/{job['id']}", f"/datasets/{dataset['id']}", f"/models/{model['id']}"):
        api.delete(path)
        api.refusal("GET", path, status=404)
    assert files_in(server) == before


def test_a_sample_is_kept_once_and_is_not_mistaken_for_an_upload(tmp_path):
    with Server(tmp_path / "data") as server, Client(server.url) as api:
        namesake = api.dataset(("Wine.csv", b"a,b\n1,2\n"))
        with ThreadPoolExecutor() as pool:
            first, second = pool.map(api.create, ["/datasets/samples/wine"] * 2)
        server.stop()
        server.start()
        assert first == second == api.create("/datasets/samples/wine")
        assert api.get("/datasets")["items"] == [first, namesake]
        api.delete(f"/datasets/{first['id']}")
        again = api.create("/datasets/samples/wine")
        assert api.get(f"/datasets/{again['id']}/rows")["total"] == 178


@pytest.mark.parametrize(
    ("files", "name"),
    [
        (["house_prices_test.csv", "house_prices_train.csv"], "house prices"),
        (["train.csv", "test.csv"], "train + test"),
    ],
)
def test_several_files_are_named_by_what_they_share(api, files, name):
    assert api.dataset(*((file, b"a,b\n1,2\n") for file in files))["name"] == name


def test_an_import_goes_on_after_the_reply_and_can_be_renamed(api):
    started = api.upload(zipped(["a/1.png", "b/1.png"]), wait=0)
    assert (started["status"], started["rows"]) == ("importing", 0)
    api.patch(f"/datasets/{started['id']}", {"name": " Größe 寿司 "})
    dataset = api.imported(started)
    assert (dataset["name"], dataset["rows"], dataset["progress"]) == ("Größe 寿司", 2, 1)


def test_names_survive_an_import_under_the_c_locale(tmp_path):
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    with Server(tmp_path / "data", env=env) as server, Client(server.url) as api:
        dataset = api.dataset(zipped(["crème brûlée/é.png", "寿司/一.png"], "料理.zip"))
        assert (dataset["name"], dataset["columns"][1]["classes"]) == ("料理", ["crème brûlée", "寿司"])
        assert api.get(f"/datasets/{dataset['id']}/profile")["sample_rows"][1]["label"] == "寿司"


def test_a_sample_that_cannot_be_downloaded_names_the_files_to_bring(api, server):
    detail = api.refusal("POST", "/datasets/samples/mnist")
    assert detail.count("-ubyte.gz") == 5
    assert str(server.data_dir / "downloads" / "mnist") in detail
