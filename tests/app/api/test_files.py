"""Predicting uploaded files, and one raw sample on every road that it can take."""

import base64
import csv
import gzip
import io
import json
import zipfile
from urllib.parse import unquote

import numpy as np
import openpyxl
import pytest
from PIL import Image

from tests.support.data import chain, layer
from tests.support.learning import TEMPLATES, image_file, shapes, zipped

CLASSES = ("猫 noire", "=crème()")
PHOTOS = [
    np.random.default_rng(n).integers(0, 120 + n % 2 * 130, (12 + n, 20, 3), np.uint8) for n in range(12)
]
VISITS = "day,code,dose,outcome\n" + "".join(
    f"{n % 28 + 1}/{n % 12 + 1}/2023,00{n % 3},{n % 10}.5,{CLASSES[n % 10 > 4]}\n" for n in range(120)
)
ROWS = [{"day": "2024-02-01", "code": "001", "dose": 0.5}, {"day": "2024-04-03", "code": "002", "dose": 9.25}]


def send(api, ref, *files, status=200, **form):
    response = api.http.post(
        f"/checkpoints/{ref}/predict", files=[("file", each) for each in files], data=form
    )
    assert response.status_code == status, response.text
    return response


@pytest.fixture(scope="module")
def visits(api, linear):
    dataset = api.dataset(("visits.csv", VISITS.encode()))
    return api.train(linear, dataset, "outcome", optimizer={"lr": 0.2})["last_checkpoint_id"]


@pytest.fixture(scope="module")
def photos(api):
    members = {f"{CLASSES[n % 2]}/{n}.png": image_file(photo) for n, photo in enumerate(PHOTOS)}
    graph = chain(
        layer("x", "Input"), layer("flat", "Flatten"), layer("head", "Linear", out_features="$outputs")
    )
    data, augmentation = (
        {"preprocess": {"x": {"resize": 8, "crop": 6}}},
        {"flip": "horizontal", "colour": 0.1},
    )
    return api.train(api.model(graph), api.dataset(zipped(members)), "label", data, augmentation=augmentation)


def test_the_signature_says_what_a_row_holds(api, visits):
    signature = api.get(f"/checkpoints/{visits}/signature")
    assert [(each["column"], each["type"], each["classes"]) for each in signature["inputs"]] == [
        ("day", "date", None),
        ("code", "category", ["000", "001", "002"]),
        ("dose", "number", None),
    ]
    assert signature["targets"] == [
        {"output": "head", "task": "classification", "columns": ["outcome"], "classes": sorted(CLASSES)}
        | {"class_type": "string", "positive": CLASSES[0], "threshold": 0.5}
    ]


@pytest.mark.parametrize(
    "content",
    [
        b"day,code,dose\n2024-02-01,001,0.5\n2024-04-03,002,9.25\n",
        b"New visits\n\nDOSE;Day;note;Code\n0,5;1/2/2024;#DIV/0!;001\n\n9,25;3/4/2024;7;002\n",
        gzip.compress("day\tcode\tdose\r\n1 Feb 2024\t001\t.5\r\n3 Apr 2024\t002\t9.25".encode("utf-16")),
        b'{"day":"2024-02-01","code":"001","dose":0.5}\n{"day":"2024-04-03","code":"002","dose":9.25}\n',
    ],
    ids=["clean", "as typed, with dates in training's order", "utf-16 gzip", "json lines"],
)
def test_a_table_predicts_as_its_rows_do(api, visits, content):
    assert (
        send(api, visits, ("new.txt", content)).json()["predictions"]
        == api.predict(visits, rows=ROWS)["predictions"]
    )


def test_a_table_comes_back_as_it_was_saved_with_labels_that_are_no_formulas(api, visits):
    content = "id;day;code;dose\r\n007;2024-02-01;001;0,5\r\n008;2024-04-03;002;9,25\r\n"
    response = send(api, visits, ("été.csv", content.encode()), download="true")
    assert response.headers["content-disposition"].endswith("%C3%A9t%C3%A9-predictions.csv")
    header, *rows = csv.reader(io.StringIO(response.content.decode("utf-8-sig")), delimiter=";")
    assert [";".join(row[:4]) for row in (header, *rows)] == content.split()
    assert [row[header.index("predicted outcome")] for row in rows] == [CLASSES[0], f"'{CLASSES[1]}"]
    shares = [each["probabilities"][CLASSES[0]] for each in api.predict(visits, rows=ROWS)["predictions"]]
    assert [
        float(row[header.index(f"probability of {CLASSES[0]}")].replace(",", ".")) for row in rows
    ] == shares


def test_a_workbook_comes_back_as_a_workbook(api, visits):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (ROWS[0].keys(), *(row.values() for row in ROWS)):
        book.active.append(list(row))
    book.save(file)
    sheet = openpyxl.load_workbook(
        io.BytesIO(send(api, visits, ("v.xlsx", file.getvalue()), download=1).content)
    ).active
    assert [(cell.value, cell.data_type) for cell in sheet["D"]] == [
        (each, "s") for each in ("predicted outcome", *CLASSES)
    ]


def test_a_file_without_a_needed_column_is_refused_by_name(api, visits):
    reply = send(api, visits, ("new.csv", b"day,dose\n2024-02-01,1\n"), status=422).json()
    assert "needs `code`, but the file has only `day`, `dose`" in reply["detail"]


def test_an_image_scores_the_same_in_evaluation_as_a_row_as_a_file_and_from_a_download(api, photos):
    ref, exif = photos["last_checkpoint_id"], Image.Exif()
    exif[0x0112] = 6
    upright, turned = image_file(PHOTOS[0]), image_file(np.rot90(PHOTOS[0]), exif=exif)
    rows = [{"image": {"base64": base64.b64encode(each).decode()}} for each in (upright, turned)]
    first, second = api.predict(ref, rows=rows)["predictions"]
    assert first == second
    copy = api.create("/models/import", files={"file": ("m.safetensors", api.download(ref))})["checkpoint"][
        "id"
    ]
    for each in (ref, copy):
        reply = send(api, each, ("z.png", upright), ("a.png", turned)).json()
        assert (reply["predictions"], reply["files"]) == ([first, first], ["z.png", "a.png"])
    alone = api.dataset(
        zipped({f"train/{CLASSES[1]}/1.png": image_file(PHOTOS[1]), f"test/{CLASSES[0]}/0.png": turned})
    )
    assert np.exp(-api.evaluate(ref, alone)["metrics"]["loss"]) == pytest.approx(
        first["probabilities"][CLASSES[0]], rel=1e-5
    )


def test_images_come_back_as_a_table_of_their_names(api, photos):
    file = zipped({"=a.png": image_file(PHOTOS[0]), "b.jpg": image_file(PHOTOS[1], "JPEG")})
    text = send(api, photos["last_checkpoint_id"], file, download="true").content.decode("utf-8-sig")
    assert [(row["file"], row["predicted label"]) for row in csv.DictReader(io.StringIO(text))] == [
        ("'=a.png", CLASSES[0]),
        ("b.jpg", f"'{CLASSES[1]}"),
    ]


def test_masks_come_back_as_a_zip(api):
    members = {}
    for n, (image, mask) in enumerate(shapes(6, 12)):
        members |= {f"images/{n}.png": image_file(image), f"masks/{n}.png": image_file(mask)}
    graph = chain(layer("x", "Input"), layer("head", "Conv2d", out_channels="$outputs", kernel_size=1))
    job = api.train(
        api.model(graph), api.dataset(zipped(members)), "mask", epochs=1, augmentation={"rotation": 10}
    )
    assert job["data"]["task"] == "segmentation"
    response = send(api, job["last_checkpoint_id"], ("scan.png", image_file(PHOTOS[5])), download="true")
    mask = np.asarray(
        Image.open(io.BytesIO(zipfile.ZipFile(io.BytesIO(response.content)).read("masks/scan.png")))
    )
    assert mask.shape == PHOTOS[5].shape[:2]
    assert set(mask.ravel()) <= {0, 100, 200}


def test_a_history_comes_back_with_a_forecast_from_each_row_that_has_a_window(api):
    history = (
        "sales.csv",
        ("day,sales\n" + "".join(f"2024-01-{n:02},{n * n}\n" for n in range(1, 31))).encode(),
    )
    model, data = api.model(TEMPLATES["lstm-forecaster"]), {"window": 8, "horizon": 2}
    ref = api.train(model, api.dataset(history), "sales", data, epochs=1)["last_checkpoint_id"]
    (latest,) = send(api, ref, history).json()["predictions"]
    assert latest["times"] == ["2024-01-31", "2024-02-01"]
    rows = list(
        csv.DictReader(io.StringIO(send(api, ref, history, download="true").content.decode("utf-8-sig")))
    )
    assert [bool(row["predicted sales +1"]) for row in rows] == [False] + [True] * 29
    for title, key in (("predicted", "value"), ("low", "low"), ("high", "high")):
        assert [float(rows[-1][f"{title} sales +{ahead}"]) for ahead in (1, 2)] == pytest.approx(latest[key])


def test_a_stray_cell_is_refused_with_advice_that_suits_a_prediction(api, pet_job):
    file = ("new.csv", b"colour,weight,age\nred,4,1\nred,heavy,2\n")
    detail = api.refusal(
        "POST", f"/checkpoints/{pet_job['best_checkpoint_id']}/predict", files={"file": file}
    )
    assert "Correct the cell" in detail
    assert "another type" not in detail


def test_a_download_has_the_missing_values_of_training_and_warns_of_what_is_new(api, linear):
    rows = "".join(f"{20 + n},{'ab'[n % 2]},{3000.7 * n}\n" for n in range(40))
    table = f"area,town,price\n{rows}k.A.,a,5\n-999,b,6\n".encode()
    form = {"bad_cells": "gap", "gaps": "-999"}
    dataset = api.dataset(("flats.csv", table), **form)
    ref = api.train(linear, dataset, "price", epochs=1)["last_checkpoint_id"]
    new = "area,town\n,a\nk.A.,a\n-999,a\n8150,東京%\n".encode()
    reply = api.http.post(
        f"/checkpoints/{ref}/predict", files={"file": ("new.csv", new)}, data={"download": True}
    )
    values = [line.split(",")[-1] for line in reply.text.splitlines()[1:]]
    assert values[0] == values[1] == values[2] != values[3]
    (answer,) = api.predict(ref, rows=[{"area": None, "town": "a"}])["predictions"]
    assert float(values[0]) == answer["value"]
    stray, far, unseen = json.loads(unquote(reply.headers["Layersmith-Warnings"]))
    assert ("`8150`" in far, "never saw `東京%`" in unseen, "`k.A.`" in stray) == (True, True, True)
    assert api.predict(ref, rows=[{"area": 8150, "town": "東京%"}])["warnings"] == [far, unseen]


def test_a_download_has_the_layers_that_were_asked_for(api, photos):
    ref, files = photos["last_checkpoint_id"], [(f"{n}.png", image_file(PHOTOS[n])) for n in range(2)]
    expected = send(api, ref, *files, layers="head").json()["activations"]["head"]
    rows = csv.DictReader(io.StringIO(send(api, ref, *files, layers="head", download="true").text))
    assert [[float(row[f"head {n}"]) for n in range(2)] for row in rows] == expected


def test_prediction_skips_broken_images_as_it_advises(api, photos):
    ref = photos["last_checkpoint_id"]
    files = [("a.png", image_file(PHOTOS[0])), ("b.png", image_file(PHOTOS[1])[:60])]
    assert "`skip_broken`" in send(api, ref, *files, status=422).json()["detail"]
    reply = send(api, ref, *files, skip_broken="true").json()
    assert (reply["files"], "b.png" in reply["warnings"][0]) == (["a.png"], True)


def test_a_text_model_takes_a_file_with_a_sentence_on_each_line(api, linear):
    lines = ['Late, and "broken" too; never again', "Fine", "All good, thanks", "text me, please"]
    table = "text\tmood\n" + "".join(
        f"parcel {n} was {('late', 'fine')[n % 2]}\t{n % 2}\n" for n in range(40)
    )
    dataset = api.dataset(("moods.tsv", table.encode()), types=json.dumps({"text": "text"}))
    ref = api.train(linear, dataset, "mood", epochs=1)["last_checkpoint_id"]
    expected = api.predict(ref, rows=[{"text": line} for line in lines])["predictions"]
    for first in ("", "Text\n"):
        file = "new.txt", (first + "\r\n".join(lines) + "\n\n").encode()
        assert send(api, ref, file).json()["predictions"] == expected
    back = send(api, ref, file, download="true").content.decode("utf-8-sig").splitlines()
    assert len(back) >= 5 and expected[0]["label"] in back[1] and "never again" in back[1]
