"""A table's web demo gives the server's answers, from its folder and from a static host."""

import base64
import csv
import io
import re
import stat
import zipfile

import numpy as np
import pytest
from playwright.sync_api import Error, expect

from tests.app.exporting.test_downloads import csv_file
from tests.browser.web_demo import (
    check_against_server,
    expect_figures,
    extract,
    hosted,
    near,
    suggested,
    violations,
    visit,
)
from tests.support.data import chain, layer, linear_model, npz, shared_file

MARKUP = "<img src=x onerror=alert(1)></script>"


def parcel(n):
    return {
        "weight": None if n % 11 == 0 else f"{n % 17 / 4 + 1} kg",
        MARKUP: ("Köln", "__proto__", "007")[n % 3],
        "sent": f"2024-{n % 12 + 1:02}-{n % 28 + 1:02}",
        "outcome": ("=late", MARKUP)[n % 17 > 7],
        "cost": f"{5.5 + (n % 17) * (n % 3)} €",
        "fragile": n % 3 == 0,
        "urgent": n % 5 < 2,
    }


PARCELS = [parcel(n) for n in range(300)]
INPUTS = ["weight", MARKUP, "sent"]
NEW = [
    *PARCELS[:12],
    parcel(1) | {MARKUP: "Atlantis", "weight": 4000},
    parcel(2) | {MARKUP: " KÖLN ", "weight": "NA", "sent": "2031-02-28T14:30"},
    {"WEIGHT": 2.5, MARKUP: 7, "sent": "", "other": 1},
    dict.fromkeys(INPUTS),
]


@pytest.fixture
def shipping(api):
    """A checkpoint with a head for each task of a table."""
    heads = {"outcome": "outcome", "cost": "cost", "care": ["fragile", "urgent"]}
    layers = [layer(name, "Linear", out_features="$outputs") | {"inputs": ["x"]} for name in heads]
    data = {"inputs": {"x": INPUTS}, "targets": {name: {"target": each} for name, each in heads.items()}}
    model = api.model(chain(layer("x", "Input"), *layers) | {"outputs": [*heads]}, MARKUP)
    dataset = api.dataset(csv_file(PARCELS))
    return api.train(model, dataset, None, data=data, epochs=3, optimizer={"lr": 0.05})["last_checkpoint_id"]


def test_a_visitor_fills_in_the_form_and_predicts_a_file(browser, api, shipping, tmp_path):
    with visit(browser, extract(api, shipping, tmp_path / "my demo").as_uri()) as demo:
        expect(demo.page).to_have_title(MARKUP)
        answer = demo.region("Prediction")
        demo.type("weight (kg)", "4,75")
        demo.type(MARKUP, "Köln")
        demo.field("sent").fill("2024-03-05")
        row = {"weight": 4.75, MARKUP: "Köln", "sent": "2024-03-05"}
        (expected,) = api.predict(shipping, rows=[row])["predictions"]
        expect_figures(demo, expected)
        expect(answer.locator(".verdict").first).to_have_text(expected["outcome"]["label"])
        expect(answer).to_contain_text(re.compile(r"80% interval: [\d.]+ € to [\d.]+ €"))
        assert not demo.page.locator("img").count()
        # A click offers every choice again, and leaving the field keeps the chosen one.
        demo.field(MARKUP).click()
        expect(demo.field(MARKUP)).to_have_value("")
        demo.type("weight (kg)", "8 lb")
        expect(demo.field(MARKUP)).to_have_value("Köln")
        expect(demo.field("weight (kg)")).to_have_accessible_description(
            "This must be in kg, but it is “8 lb”."
        )
        expect(answer.locator(".verdict")).to_have_count(0)
        demo.type("weight (kg)", "3")
        expect(answer.locator(".verdict")).to_have_count(3)
        assert not violations(demo)

        file = tmp_path / "new.csv"
        lines = [f"note;WEIGHT;{MARKUP};sent", '"a;\n""b""";1,5;Köln;2024-01-31', "c;;Atlantis;"]
        file.write_bytes("\r\n".join(lines).encode("cp1252"))
        demo.choose_files(demo.button("Choose a CSV file"), file)
        with demo.page.expect_download() as download:
            demo.link("Download new-predictions.csv").click()
        form = {"files": {"file": (file.name, file.read_bytes())}, "data": {"download": True, "decimal": ","}}
        served = api.http.post(f"/checkpoints/{shipping}/predict", **form)
        ours = download.value.path().read_text("utf-8-sig")
        theirs = served.content.decode("cp1252")
        assert cells_of(ours) == near(cells_of(theirs))
        file.write_text("\n".join(["sep=;", *lines, "d;2;Köln;2024-02-30"]), "utf-8")
        demo.drop_files(demo.text("Choose or drop"), file)
        expect(demo.text("In line 6, “sent” has a day that is in no calendar")).to_be_visible()


def cells_of(text):
    def cell(written):
        try:
            return float(written.replace(",", "."))
        except ValueError:
            return written

    rows = csv.DictReader(io.StringIO(text), delimiter=";")
    return {(n, title): cell(written) for n, row in enumerate(rows) for title, written in row.items()}


def test_a_hosted_demo_agrees_with_the_server_and_can_reach_nothing(browser, api, shipping, tmp_path):
    folder = extract(api, shipping, tmp_path / "demo")
    with hosted(folder) as address:
        with visit(browser, address) as demo:
            assert check_against_server(demo, api, shipping, NEW)["warnings"] == [
                "“weight” has 4000, far from what the model was trained on. The answer may be unreliable.",
                f"Training never saw “Atlantis” in “{MARKUP}”, so that counts as missing. "
                "The column has 1 more cell like it.",
            ]
            commas = [parcel(n) | {"weight": f"{n},5"} for n in range(5)] + [parcel(5) | {"weight": "1,250"}]
            check_against_server(demo, api, shipping, commas)
            with pytest.raises(Error, match=r"rows\[1\], “weight” is “1,250”, which could be 1250 or 1.25"):
                check_against_server(demo, api, shipping, commas[-2:])
            with pytest.raises(Error, match=r"rows\[0\] lacks “sent”"):
                check_against_server(demo, api, shipping, [{"weight": 1, MARKUP: None}])
        with browser.new_page() as page:
            page.goto(f"{address}/index.html")
            assert page.evaluate("fetch('LICENSES.txt').then(() => 'sent', () => 'blocked')") == "blocked"
            (folder / "own.html").write_text('<script src="demo.js"></script>')
            (folder / "model.js").unlink()
            page.goto(f"{address}/own.html")
            with pytest.raises(Error, match=r"model\.js is missing"):
                page.evaluate("layersmith.predict([])")


def test_the_zip_holds_the_raw_file_once_and_any_host_can_read_it(api, shipping):
    assert api.get(f"/checkpoints/{shipping}/signature")["web_demo"] == {"refusal": None}
    with zipfile.ZipFile(io.BytesIO(api.download(shipping, format="web-demo"))) as archive:
        (part,) = (name for name in archive.namelist() if name.startswith("model-"))
        fixed = {"index.html", "demo.css", "demo.js", "runtime.js", "model.js"}
        assert set(archive.namelist()) == {*fixed, part, "LICENSES.txt", "LICENSE-Apache-2.0.txt"}
        assert base64.b64decode(archive.read(part).split(b'"')[1]) == api.download(
            shipping, format="onnx-raw"
        )
        assert all(each.external_attr >> 16 & stat.S_IROTH for each in archive.infolist())
        assert b"Copyright (c) Microsoft Corporation" in archive.read("LICENSES.txt")
        assert b"@huggingface/tokenizers" in archive.read("LICENSES.txt")
        assert b"TERMS AND CONDITIONS" in archive.read("LICENSE-Apache-2.0.txt")
        assert sum(each.file_size for each in archive.infolist()) < 6_000_000


def test_other_models_are_refused_with_the_reason(api):
    model = api.model(linear_model([2]))
    weights = {"head.weight": np.ones((2, 2), np.float32), "head.bias": np.ones(2, np.float32)}
    arrays = api.dataset(npz(x=np.arange(80, dtype=np.float32).reshape(40, 2), y=np.arange(40) % 2))
    reasons = {
        api.checkpoint(model, weights)["id"]: "uploaded without preprocessing",
        api.train(model, arrays, "y", epochs=1)["last_checkpoint_id"]: "the type of `x` is array",
    }
    for ref, reason in reasons.items():
        refusal = api.refusal("GET", f"/checkpoints/{ref}/download?format=web-demo")
        assert reason in refusal
        assert api.get(f"/checkpoints/{ref}/signature")["web_demo"] == {"refusal": refusal}


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "target"), [("penguins_raw.csv", "Sex"), ("seattle-weather.csv", "temp_max")]
)
def test_real_tables_agree_with_the_server(browser, api, tmp_path, name, target):
    dataset = api.dataset(shared_file(name))
    ref = suggested(api, dataset, target)
    rows = list(csv.DictReader(shared_file(name).read_text().splitlines()))[:400]
    for place, cell in enumerate(api.get(f"/checkpoints/{ref}/signature")["inputs"]):
        rows[place][cell["column"]] = None
        rows[-1 - place][cell["column"]] = "unseen" if cell["type"] == "category" else ""
    with visit(browser, extract(api, ref, tmp_path).as_uri()) as demo:
        check_against_server(demo, api, ref, rows)


@pytest.mark.full
def test_a_large_model_comes_in_parts(browser, api, tmp_path):
    wide = [layer(name, "Linear", out_features=1800) for name in ("first", "second")]
    model = api.model(chain(layer("x", "Input"), *wide, layer("head", "Linear", out_features="$outputs")))
    data = {"inputs": {"x": INPUTS}}
    ref = api.train(model, api.dataset(csv_file(PARCELS)), "outcome", data, epochs=1)["last_checkpoint_id"]
    assert len([*extract(api, ref, tmp_path).glob("model-*.js")]) == 2
    with visit(browser, tmp_path.as_uri()) as demo:
        check_against_server(demo, api, ref, NEW)
