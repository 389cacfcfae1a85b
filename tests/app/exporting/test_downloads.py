"""Each download gives what the server does, from the same raw input."""

import base64
import io
import json
import subprocess
import sys
import zipfile
from functools import cache
from typing import get_args

import numpy as np
import onnx
import pytest

from app.learning.features import Feature
from app.learning.tasks import Target
from tests.app.exporting.outsider import outsider
from tests.engine.formats.exports import TOLERANCE, node, session_of
from tests.support.client import Client
from tests.support.data import chain, linear_model, npz
from tests.support.learning import TEMPLATES, image_file, shapes, zipped
from tests.support.prose import story
from tests.support.scenes import scenes_zip
from tests.support.server import Server
from tests.support.sounds import call, call_folders, file_of

HOSTILE = '"""\\ {0} \'); raise SystemExit(7) # 苔'
WORDS = ["the parcel came late and was broken", "thanks, my invoice is all fine now", "Où est ma facture?"]
PHOTOS = [image[: 9 + number % 4] for number, (image, _) in enumerate(shapes(8, 12))]
HEAD = node("head", "Linear", out_features="$outputs")


def csv_file(rows, name="rows.csv"):
    lines = [[*rows[0]], *([*row.values()] for row in rows)]
    quoted = ([str("" if cell is None else cell).replace('"', '""') for cell in line] for line in lines)
    return name, "".join(",".join(f'"{cell}"' for cell in line) + "\n" for line in quoted).encode()


def visit(n):
    return {
        "day": str(np.datetime64("2023-01-01") + 5 * n),
        HOSTILE: ("red", HOSTILE, "007")[n % 3],
        "dose": None if n % 11 == 0 else n % 17 / 4,
        "note": f"{WORDS[n % 3]} on visit number {n}",
        "outcome": (HOSTILE, "well")[n % 2],
        "high": n % 3 == 0,
        "wide": n % 5 < 2,
        "cost": 500.5 + 7 * (n % 13),
    }


VISITS = [visit(n) for n in range(80)]
NEW = [*VISITS[:4], visit(99) | {HOSTILE: "mauve", "note": "", "day": None}]
SALES = [
    {"day": f"2024-01-{day:02}", "shop": shop, "sales": day * size + day % 3 / 2}
    for shop, size in (("north", 2), ("south", 5))
    for day in range(1, 31)
]
IMAGES = [
    ("a.png", image_file(PHOTOS[0])),
    ("b.jpg", image_file(np.tile(PHOTOS[1], (7, 9, 1)), "JPEG")),
]
ARRAYS = {"x": np.random.default_rng(0).normal(size=(20, 2, 3)), "ids": np.arange(60).reshape(20, 3) % 7}


def embedded(name):
    return [
        node(name, "Input", dtype="int64"),
        node(f"{name}-rows", "Embedding", num_embeddings="$vocabulary", embedding_dim=3, padding_idx=0),
        node(f"{name}-mean", "Mean", axis=0),
    ]


def masked_images():
    pairs = ((f"{n}.png", *map(image_file, pair)) for n, pair in enumerate(shapes(6, 12)))
    return zipped(
        {
            f"{at}/{name}": file
            for name, *files in pairs
            for at, file in zip(("images", "masks"), files, strict=True)
        }
    )


# A graph, its data, a job's `data`, and new input.
CASES = {
    "classification": (
        chain(
            node("x", "Input"), node("train", "Linear", out_features=4), node("forward", "BatchNorm1d"), HEAD
        ),
        csv_file(VISITS),
        {"target": "outcome", "inputs": {"x": ["day", HOSTILE, "dose", "note"]}},
        [csv_file(NEW)],
    ),
    "regression": (
        chain(*embedded("text"), HEAD),
        csv_file(VISITS),
        {"target": "cost", "inputs": {"text": "note"}},
        [csv_file(NEW)],
    ),
    "multilabel, beside another head": (
        chain(*embedded("sort"), HEAD | {"name": "flags"}, node("x", "Input"), HEAD)
        | {"outputs": ["flags", "head"]},
        csv_file(VISITS),
        {
            "targets": {"flags": {"target": ["high", "wide"]}, "head": {"target": "cost"}},
            "inputs": {"sort": HOSTILE, "x": "dose"},
        },
        [csv_file(NEW)],
    ),
    "a large category": (
        chain(node("x", "Input"), HEAD),
        csv_file([{"shop": f"s{n % 1100}", "takings": n % 1100 % 7 + n % 3 / 4} for n in range(3300)]),
        {"target": "takings"},
        [csv_file([{"shop": shop, "till": 1} for shop in ("s5", "S1099", "new")])],
    ),
    "forecasting": (
        chain(node("x", "Input"), node("flat", "Flatten"), HEAD),
        csv_file(SALES),
        {"target": "sales", "time": "day", "series": ["shop"], "window": 3, "horizon": 2},
        [csv_file(SALES[::-1])],
    ),
    "forecasting with known columns": (
        TEMPLATES["forecaster"],
        csv_file([row | {"promo": n % 3 // 2} for n, row in enumerate(SALES)]),
        {"target": "sales", "series": "shop", "horizon": 2, "known": "promo"},
        [
            csv_file(
                [
                    row | {"promo": n % 2} | ({"sales": None} if n > 7 else {})
                    for n, row in enumerate(SALES[:10])
                ]
            )
        ],
    ),
    "reconstruction": (
        chain(node("x", "Input"), node("head", "Conv2d", out_channels="$outputs", kernel_size=1)),
        zipped({f"{n % 2}/{n}.png": image_file(photo) for n, photo in enumerate(PHOTOS)}),
        {"task": "reconstruction", "inputs": {"x": "image"}},
        IMAGES,
    ),
    "segmentation": (
        chain(node("x", "Input"), node("head", "Conv2d", out_channels="$outputs", kernel_size=1)),
        masked_images(),
        {"target": "mask"},
        IMAGES,
    ),
    "arrays": (
        chain(
            node("x", "Input"),
            node("flat", "Flatten"),
            *embedded("ids"),
            node("both", "Concat", "flat", "ids-mean"),
            HEAD,
        ),
        npz(**ARRAYS, y=np.arange(20) % 3),
        {"target": "y", "inputs": {"x": "x", "ids": "ids"}},
        [npz(**ARRAYS)],
    ),
    "detection": (
        chain(node("x", "Input"), node("head", "Conv2d", out_channels="$outputs", kernel_size=8, stride=8)),
        scenes_zip(range(12)),
        {"target": "boxes", "preprocess": {"x": {"resize": [16, 16]}}},
        IMAGES,
    ),
    "sound": (
        chain(node("x", "Input"), node("flat", "Flatten"), HEAD),
        zipped(call_folders(4)),
        {"target": "label"},
        [("rise.wav", file_of(call("rise", seed=9)))],
    ),
    "language": (
        chain(*embedded("tokens")[:2], HEAD),
        ("book.txt", story(3000).encode()),
        {"target": "text", "preprocess": {"tokens": {"length": 8}}},
        [csv_file([{"text": "The old k", "n": 1}])],
    ),
}
ONLY_IN_FULL = ("reconstruction", "arrays", "detection", "language")


@pytest.fixture(scope="module")
def run():
    with outsider("onnxruntime") as run:
        yield run


@pytest.fixture(scope="module")
def run_without_torch():
    with outsider("torch", "safetensors") as run:
        yield run


@pytest.fixture(scope="module")
def trained(api):
    dataset = cache(api.dataset)

    @cache
    def checkpoint(name):
        graph, file, data, _ = CASES[name]
        job = api.train(api.model(graph, HOSTILE), dataset(file), None, data, epochs=1, batch_size=999)
        return job["last_checkpoint_id"]

    return checkpoint


def unpacked(api, ref, folder, *files):
    with zipfile.ZipFile(io.BytesIO(api.download(ref, format="pytorch"))) as archive:
        tops = sorted({name.partition("/")[0] for name in archive.namelist()})
        assert tops == ["layersmith_runtime", "model.py", "model.safetensors", "predict.py"]
        archive.extractall(folder)
    for name, content in files:
        (folder / name).write_bytes(content)
    return folder


def from_files(api, ref, files, **form):
    parts = [("file", file) for file in files]
    return api.request("POST", f"/checkpoints/{ref}/predict", 200, files=parts, data=form)


def nearly(expected):
    if isinstance(expected, dict):
        return {key: nearly(value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [*map(nearly, expected)]
    return pytest.approx(expected, rel=TOLERANCE, abs=1e-6) if isinstance(expected, float) else expected


# Sound needs SciPy, which is absent here. `test_sounds` runs its downloads.
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.full] * (name in ONLY_IN_FULL))
        for name in CASES
        if name != "sound"
    ],
)
def test_every_download_predicts_as_the_server_does(api, trained, run, run_without_torch, tmp_path, name):
    ref, (graph, _, _, files) = trained(name), CASES[name]
    inputs = {
        each["name"]: each.get("config", {}).get("dtype", "float32")
        for each in graph["layers"]
        if each["type"] == "Input"
    }
    outputs = graph.get("outputs", [graph["layers"][-1]["name"]])
    reply = from_files(api, ref, files, layers=[*inputs, *outputs])

    printed = run(unpacked(api, ref, tmp_path, *files), *(name for name, _ in files))
    assert printed == nearly({key: reply[key] for key in ("predictions", "warnings")})
    assert "苔" not in "".join(path.read_text("utf-8") for path in tmp_path.rglob("*.py"))

    (tmp_path / "m.onnx").write_bytes(exported := api.download(ref, format="onnx"))
    assert run_without_torch(tmp_path, "--onnx", "m.onnx", *(name for name, _ in files)) == nearly(printed)

    session, seen = session_of(exported), reply["activations"]
    found = session.run(outputs, {port: np.array(seen[port], dtype) for port, dtype in inputs.items()})
    assert [each.tolist() for each in found] == nearly([seen[each] for each in outputs])


def test_the_script_refuses_an_onnx_file_that_it_cannot_serve(api, trained, run_without_torch, tmp_path):
    other = api.download(trained("classification"), format="onnx")
    bare = onnx.load_from_string(other)
    bare.ClearField("metadata_props")
    files = {
        "no preprocessing": bare.SerializeToString(),
        "cannot be read": other[:99],
    }
    unpacked(api, trained("regression"), tmp_path)
    for cause, content in files.items():
        (tmp_path / "m.onnx").write_bytes(content)
        assert cause in run_without_torch(tmp_path, "--onnx", "m.onnx", "--text", WORDS[0])


@pytest.mark.full
def test_a_fresh_server_predicts_the_same_from_each_safetensors_download(api, trained, tmp_path):
    with Server(tmp_path / "data") as server, Client(server.url) as fresh:
        for name, (*_, files) in CASES.items():
            file = "m.safetensors", api.download(trained(name))
            copy = fresh.create("/models/import", files={"file": file})["checkpoint"]["id"]
            expected = from_files(api, trained(name), files)["predictions"]
            assert from_files(fresh, copy, files)["predictions"] == expected, name


@pytest.mark.full
def test_those_cases_have_every_feature_and_task(api, trained):
    found = set()
    for name in CASES:
        (entry,) = onnx.load_from_string(api.download(trained(name), format="onnx")).metadata_props
        preprocessing = json.loads(entry.value)["preprocessing"]
        found |= {each["kind"] for feed in preprocessing["inputs"].values() for each in feed["features"]}
        found |= {each["task"] for each in preprocessing["targets"].values()}
    assert found == {each.kind for each in get_args(Feature)} | {each.task for each in get_args(Target)}


@pytest.mark.full
def test_the_script_runs_by_itself_from_any_folder_on_texts(api, trained, tmp_path):
    ref = trained("regression")
    folder = unpacked(api, ref, tmp_path, ("notes.txt", "\r\n".join([WORDS[1], "", *WORDS[2:]]).encode()))
    command = [sys.executable, "-E", folder / "predict.py", folder / "notes.txt", "--text", WORDS[0]]
    printed = json.loads(subprocess.run(command, cwd=folder.parent, capture_output=True, check=True).stdout)
    expected = api.predict(ref, rows=[{"note": text} for text in (*WORDS[1:], WORDS[0])])
    assert printed["predictions"] == nearly(expected["predictions"])
    assert "left out as empty: line 2." in printed["warnings"][0]


@pytest.mark.parametrize(
    "file",
    [
        ("rows.json", json.dumps({"rows": NEW}).encode()),
        ("rows.jsonl", "\n".join(map(json.dumps, NEW)).encode()),
        (
            "rows.csv",
            b"\xef\xbb\xbf"
            + csv_file(NEW)[1].replace(b'","', b'";"').replace(b".", b",").replace(b"dose", b"DOSE"),
        ),
    ],
    ids=["json", "json lines", "semicolons and decimal commas"],
)
def test_rows_in_other_forms_and_a_threshold(api, trained, run, tmp_path, file):
    ref = trained("classification")
    expected = api.predict(ref, rows=NEW, threshold=0.01)["predictions"]
    assert expected != api.predict(ref, rows=NEW)["predictions"]
    assert run(unpacked(api, ref, tmp_path, file), file[0], "--threshold", "0.01")["predictions"] == nearly(
        expected
    )


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (csv_file([{"day": "2024-01-01"}]), "`dose`, `note`"),
        (csv_file([visit(1) | {"dose": "much"}]), "`dose` in `rows[0]` must be a number"),
        (csv_file([visit(1) | {"dose": "8.8 lb"}]), "`8.8 lb`, but the column's numbers had no unit"),
        (("rows.csv", b"a,b\n1\n"), "Line 2 of `rows.csv` should have 2 cells"),
        (("rows.csv", b""), "`rows.csv` is empty"),
        (("rows.csv", "é".encode("utf-16")), "`rows.csv` is not utf-8"),
        (("rows.json", b"[1"), "rows.json cannot be read"),
        (("rows.json", b"[1]"), "must hold a list of rows"),
        (("rows.npz", b"PK\3\4"), "rows.npz cannot be read"),
        (("rows.xlsx", b"PK"), "as .csv"),
        (IMAGES[0], "needs a table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_script_says_what_is_wrong_with_its_input(api, trained, run, tmp_path, file, cause):
    complaint = run(unpacked(api, trained("classification"), tmp_path, file), file[0])
    assert isinstance(complaint, str) and cause in complaint


def test_a_table_may_name_its_images_and_a_broken_one_is_refused(api, trained, run, tmp_path):
    ref, files = trained("segmentation"), [*IMAGES, csv_file([{"image": "b.jpg"}]), ("bad.png", b"\x89PNG")]
    expected = api.predict(ref, rows=[{"image": {"base64": base64.b64encode(IMAGES[1][1]).decode()}}])
    assert run(unpacked(api, ref, tmp_path, *files), "rows.csv")["predictions"] == nearly(
        expected["predictions"]
    )
    assert "bad.png" in run(tmp_path, "a.png", "bad.png")


@pytest.mark.full
def test_what_training_took_for_missing_is_missing_again(api, run, tmp_path):
    rows = [{"dose": ("-999", "lost")[n] if n < 2 else n / 4, "cost": n * 1.5} for n in range(40)]
    dataset = api.dataset(csv_file(rows), gaps=json.dumps(["-999"]), bad_cells="gap")
    ref = api.train(api.model(linear_model()), dataset, "cost", epochs=1)["last_checkpoint_id"]
    unpacked(api, ref, tmp_path, csv_file(rows), csv_file([{"dose": "$1,200"}], "money.csv"))
    assert run(tmp_path, "rows.csv")["predictions"] == nearly(
        from_files(api, ref, [csv_file(rows)])["predictions"]
    )
    assert run(tmp_path, "money.csv")["predictions"] == nearly(
        api.predict(ref, rows=[{"dose": 1200}])["predictions"]
    )


def test_a_file_that_trained_is_read_the_same_by_the_script(api, run, tmp_path):
    towns = ("Plzeň", "Přerov", "České Budějovice")
    rows = [f"r{n}\t{towns[n % 3]}\t{n % 7 + 1}.{n:02}0\t{n}" for n in range(40)] + ["r40\tBrno\t950\t3"]
    lines = ["Sales in 2024", "město\tkm\tcost", *rows, "", "code\tsum", "a\t1", "b\t2"]
    file = "sales.tsv", "\n".join(lines).encode("cp1250")
    ref = api.train(api.model(linear_model()), api.dataset(file), "cost", epochs=1)["last_checkpoint_id"]
    unpacked(api, ref, tmp_path, file)
    typed = [{"column 1": f"r{n}", "město": towns[n], "km": 1000 * n + 1000 + 10 * n} for n in range(3)]
    expected = api.predict(ref, rows=typed)["predictions"]
    for found in (run(tmp_path, "sales.tsv"), from_files(api, ref, [file])):
        assert (len(found["predictions"]), found["predictions"][:3]) == (41, nearly(expected))


def test_shared_and_renamed_weights_with_no_preprocessing_take_tensors(api, run, tmp_path):
    graph = chain(
        node("x", "Input", shape=[2, 7]),
        node("train", "Conv1d", out_channels=2, kernel_size=2, param_names={"weight": "W"}),
        node("class", "Conv1d", out_channels=2, kernel_size=2, stride=2, share="train"),
    )
    weights = {"W": np.arange(8, dtype=np.float32).reshape(2, 2, 2), "train.bias": np.ones(2, np.float32)}
    ref, x = api.checkpoint(api.model(graph), weights)["id"], np.linspace(-1, 1, 42).reshape(3, 2, 7)
    files = npz(x=x), npz("other.npz", y=x), npz("longer.npz", x=np.ones((1, 2, 9)))
    expected = api.predict(ref, tensors={"x": x.tolist()})["outputs"]
    assert run(unpacked(api, ref, tmp_path, *files), "data.npz") == nearly({"outputs": expected})
    assert "no batch for the Input `x`" in run(tmp_path, "other.npz")
    assert "each of shape [2, 7]" in run(tmp_path, "longer.npz")


def test_the_source_of_a_drawing_is_that_of_its_download(api, trained, tmp_path):
    ref = trained("regression")
    job = api.get(f"/jobs/{api.get(f'/checkpoints/{ref}')['job_id']}")
    source = api.post("/source", {"graph": CASES["regression"][0], "data": job["data"]})["pytorch"]
    assert source == (unpacked(api, ref, tmp_path) / "model.py").read_text()
    assert "`$outputs`" in api.refusal("POST", "/source", {"graph": linear_model([3])})
    assert "problem" in api.refusal("POST", "/source", {"graph": 7})
