"""However rows are spelt, JSON, a file, an evaluation and `predict.py` give the same answers and warnings."""

import csv
import io
import json
import random
import zipfile
from datetime import date, timedelta

import numpy as np
import pytest

from tests.app.exporting.outsider import outsider
from tests.support.data import linear_model

SHOPS = ("Nord", "Café Süd", "13")
FIRST_DAY = date(2021, 1, 1)


def parcel(draw):
    """Returns a row with its values as they are meant."""
    km, weight, shop = draw.randrange(1000, 300_000), draw.randrange(5, 900) / 10, draw.choice(SHOPS)
    day = FIRST_DAY + timedelta(draw.randrange(1000))
    price = round(km / 100 + 20 * weight + 300 * SHOPS.index(shop) + (day - FIRST_DAY).days + 0.25, 2)
    return {"Day": day, "Km": km, "Weight": weight, "Shop": shop, "Price": price}


def german(number, decimals):
    return f"{number:,.{decimals}f}".translate(str.maketrans(",.", ".,"))


def table(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([rows[0], *(row.values() for row in rows)])
    return "parcels.csv", text.getvalue().encode()


@pytest.fixture(scope="module")
def ref(api):
    """Its training had German numbers and dates, weights in kg, and -999.9 for no value."""
    draw = random.Random(0)
    rows = [
        row
        | {"Day": f"{row['Day']:%d.%m.%Y}", "Km": german(row["Km"], 0), "Price": german(row["Price"], 2)}
        | {"Weight": "-999,90 kg" if draw.random() < 0.1 else f"{german(row['Weight'], 1)} kg"}
        for row in (parcel(draw) for _ in range(200))
    ]
    dataset = api.dataset(table(rows), gaps=json.dumps(["-999.9", "unknown"]))
    job = api.train(api.model(linear_model()), dataset, "Price", epochs=3, optimizer={"lr": 0.05})
    return job["last_checkpoint_id"]


@pytest.fixture(scope="module")
def script(api, ref, tmp_path_factory):
    folder = tmp_path_factory.mktemp("download")
    zipfile.ZipFile(io.BytesIO(api.download(ref, format="pytorch"))).extractall(folder)
    (folder / "model.onnx").write_bytes(api.download(ref, format="onnx"))
    for own in ("app.py", "engine.py"):
        (folder / own).write_text("raise SystemExit('A module of the user was imported')")
    with outsider("torch", "safetensors") as run:

        def predict(name, content):
            (folder / name).write_bytes(content)
            return run(folder, "--onnx", "model.onnx", name)

        yield predict


def spelt(rows, draw):
    """Returns the rows as one person would write them all."""
    case = draw.choice([str, str.upper, str.lower])
    number = draw.choice([german, lambda x, decimals: f"{x:.{decimals}f}".replace(".", ",")])
    if draw.random() < 0.4:
        number = "{:,.{}f}".format
    day, unit = draw.choice(["%d.%m.%Y", "%Y-%m-%d", "%d %b %Y"]), draw.choice(["", " kg", "kg"])
    no_weight = draw.choice(["", "NA", "Unknown", number(-999.9, 1) + unit, number(-999.9, 2) + unit])

    def shop(name):
        if name is None:
            return draw.choice(["", "unknown", "UNKNOWN"])
        if name not in SHOPS:
            return name
        return draw.choice([name, name.upper(), f" {name.lower()} ", "13.0" if name == "13" else name])

    columns = {
        "Day": [f"{row['Day']:{day}}" for row in rows],
        "Km": [number(row["Km"], 0) for row in rows],
        "Weight": [no_weight if row["Weight"] is None else number(row["Weight"], 1) + unit for row in rows],
        "Shop": [shop(row["Shop"]) for row in rows],
        "Price": ["NA" if row["Price"] is None else number(row["Price"], 2) for row in rows],
    }
    names = draw.sample(list(columns), len(columns))
    return [{case(name): columns[name][row] for name in names} for row in range(len(rows))]


def values(reply):
    return [each["value"] for each in reply["predictions"]]


def from_file(api, ref, file):
    return api.request("POST", f"/checkpoints/{ref}/predict", 200, files={"file": file})


def evaluated(api, ref, file):
    """An import knows no model, and refuses a word among numbers unless it is listed."""
    return api.post(f"/checkpoints/{ref}/evaluate", {"dataset_id": api.dataset(file, gaps="unknown")["id"]})


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.full] * (n >= 3)) for n in range(40)])
def test_every_road_agrees_with_the_typed_rows(api, ref, script, seed):
    draw = random.Random(seed + 1)
    rows = [parcel(draw) for _ in range(130 if seed % 2 else 30)]  # A longer file is read in arrays.
    rows[3]["Weight"] = rows[5]["Shop"] = rows[7]["Price"] = None
    rows[9]["Shop"], rows[11]["Km"] = "West", 90_000_000
    rows[13]["Day"] = date(2022, 3, 25)  # An import needs one date that shows the order.
    typed = api.predict(ref, rows=[row | {"Day": str(row["Day"])} for row in rows])
    assert [("`Km`" in each, "`West`" in each) for each in typed["warnings"]] == [
        (True, False),
        (False, True),
    ]

    written = spelt(rows, draw)
    file = table(written, draw.choice(",;\t"))
    for reply in (api.predict(ref, rows=written), from_file(api, ref, file)):
        assert (values(reply), reply["warnings"]) == (values(typed), typed["warnings"])
    printed = script(*file)
    assert (values(printed), printed["warnings"]) == (pytest.approx(values(typed), 1e-5), typed["warnings"])

    scored = evaluated(api, ref, file)
    errors = [
        abs(value - row["Price"]) for value, row in zip(values(typed), rows, strict=True) if row["Price"]
    ]
    assert (scored["rows"], scored["metrics"]["mae"]) == (len(rows) - 1, pytest.approx(np.mean(errors), 1e-5))
    assert scored["warnings"][-2:] == typed["warnings"]


def test_a_mark_that_nothing_in_a_file_explains_is_that_of_training(api, ref, script):
    row = {"Day": "25.03.2022", "Km": "4.050", "Weight": "7", "Shop": "Nord", "Price": "900"}
    (typed,) = values(api.predict(ref, rows=[row | {"Km": 4050}]))
    assert values(api.predict(ref, rows=[row])) == values(from_file(api, ref, table([row]))) == [typed]
    assert values(script(*table([row]))) == pytest.approx([typed], 1e-5)
    assert evaluated(api, ref, table([row]))["metrics"]["mae"] == pytest.approx(abs(typed - 900), 1e-5)


def test_another_unit_is_refused_on_every_road(api, ref, script):
    rows = [{"Day": "25.03.2022", "Km": 5, "Weight": "8.8 lb", "Shop": "Nord", "Price": 900}]
    file, path = table(rows), f"/checkpoints/{ref}"
    complaints = [
        api.refusal("POST", f"{path}/predict", {"rows": rows}),
        api.refusal("POST", f"{path}/predict", files={"file": file}),
        api.refusal("POST", f"{path}/evaluate", {"dataset_id": api.dataset(file)["id"]}),
        script(*file),
    ]
    assert all("lb`, but the column's numbers are in `kg`" in each for each in complaints), complaints


def test_a_refused_evaluation_names_the_line_in_the_person_s_own_file(api, ref):
    row = {"Day": "25.03.2022", "Km": "near", "Weight": 8.8, "Shop": "Nord", "Price": 900}
    (_, first), (_, second) = table([row | {"Km": 5}] * 2), table([row, row | {"Km": "far"}] * 9)
    dataset = api.dataset(("march.csv", first), ("april.csv", second))
    refusal = api.refusal("POST", f"/checkpoints/{ref}/evaluate", {"dataset_id": dataset["id"]})
    assert "`Km` in line 2 of `april.csv` must be a number" in refusal


def test_a_slip_does_not_change_how_other_cells_are_read(api, ref, script):
    rows = [{"Day": "25.03.2022", "Km": km, "Weight": "7 kgs", "Shop": "Nord"} for km in ("245.636", "66.87")]
    complaints = api.refusal("POST", f"/checkpoints/{ref}/predict", {"rows": rows}), script(*table(rows))
    assert all("`245.636`, whose mark could be for decimals" in each for each in complaints)
    assert values(api.predict(ref, rows=rows[1:])) == values(api.predict(ref, rows=[rows[1] | {"Km": 66.87}]))


def test_a_later_file_does_not_settle_the_mark_of_one_with_semicolons(api, tmp_path):
    dataset = api.dataset(table([{"a": n + 0.5, "b": n % 7, "y": n / 4} for n in range(40)]))
    ref = api.train(api.model(linear_model()), dataset, "y", epochs=1)["last_checkpoint_id"]
    zipfile.ZipFile(io.BytesIO(api.download(ref, format="pytorch"))).extractall(tmp_path)
    (tmp_path / "model.onnx").write_bytes(api.download(ref, format="onnx"))
    (tmp_path / "first.csv").write_text("a;b\n1,234;2\n")
    (tmp_path / "second.json").write_text('[{"a": 3, "b": 2}]')
    with outsider("torch", "safetensors") as run:
        complaint = run(tmp_path, "--onnx", "model.onnx", "first.csv", "second.json")
    assert "`1,234`, whose mark could be for decimals" in complaint
