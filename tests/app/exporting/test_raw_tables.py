"""An `onnx-raw` file of a table's model gives what the server does, from the same raw rows."""

import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from tests.app.exporting.raw_files import check_against_server
from tests.app.exporting.test_downloads import HOSTILE, SALES, csv_file
from tests.engine.formats.exports import node
from tests.engine.test_docs import examples
from tests.support.data import chain, linear_model


def visit(n):
    return {
        HOSTILE: ("red", HOSTILE, "007", "crimson")[n % 4],
        "label": None if n % 11 == 0 else -99 if n % 19 == 0 else n % 17 / 4,
        "value": 1.7e9 + n % 23,
        "network/head.weight": n % 4,
        "seen at": f"{date(2023, 1, 1) + timedelta(n * 7 % 450)}T{n % 4 * 6:02}:00+02:00",
        "outcome": (HOSTILE, "well")[n % 17 > 4],
        "ward": "abc"[n % 17 // 7],
        "high": n % 17 > 12,
        "wide": n % 23 < 9,
        "cost": 500.5 + (n % 17) * (n % 13),
        "stay": max(0, n % 17 - 6) * (1 + n % 3 / 2),
    }


VISITS = [visit(n) for n in range(400)]
INPUTS = [*VISITS[0]][:5]
NEW = [
    *VISITS[:60],
    visit(1) | {HOSTILE: "mauve", "label": 40, "seen at": "2031-01-01T05:00Z"},
    visit(2) | {HOSTILE: " CRIMSON", "label": -1e9},
    visit(3) | {"label": -5},
    dict.fromkeys(INPUTS),
]


@pytest.fixture(scope="module")
def visits(api):
    return api.dataset(csv_file(VISITS), gaps="-99", classes=json.dumps({HOSTILE: {"crimson": "red"}}))


HEADS = {
    "weighted": {"target": "ward", "loss": {"type": "CrossEntropyLoss", "weight": [1, 2, 9]}},
    "balanced": {"target": "ward", "threshold": "balanced"},
    "two": {"target": "outcome"},
    "logit": {"target": "outcome", "loss": {"type": "BCEWithLogitsLoss", "pos_weight": [3]}},
    "flags": {"target": ["high", "wide"], "loss": {"type": "BCEWithLogitsLoss", "pos_weight": [3, 0.5]}},
    "rare": {"target": ["high", "wide"], "threshold": "balanced"},
    "number": {"target": "stay"},
    "numbers": {"target": ["cost", "stay"]},
}


def test_every_kind_of_head_agrees_with_and_without_a_kept_threshold(api, visits):
    heads = [node(name, "Linear", "x", out_features="$outputs") for name in HEADS]
    model = api.model(chain(node("x", "Input"), *heads) | {"outputs": [*HEADS]})
    data = {"inputs": {"x": INPUTS}, "targets": HEADS, "validation": 0.4}
    ref = api.train(model, visits, None, data, epochs=8, optimizer={"lr": 0.05})["last_checkpoint_id"]
    file = check_against_server(api, ref, NEW)
    assert [each.name for each in file.session.get_inputs()] == INPUTS
    before = file.run(NEW)
    assert (before["number.low"].shape, before["numbers.high"].shape) == ((len(NEW),), (len(NEW), 2))

    api.request("PUT", f"/checkpoints/{ref}/threshold", 200, json={"threshold": 0.02})
    after = check_against_server(api, ref, NEW).run(NEW)
    assert all((before[name] != after[name]).any() for name in ("two.label", "logit.label", "flags.labels"))


def test_a_suggested_ensemble_agrees_and_an_output_gives_way_to_a_column(api, visits):
    unused = [name for name in VISITS[0] if name not in (*INPUTS, "cost")]
    asked = {"dataset_id": visits["id"], "target": "cost", "exclude": unused, "effort": "quick"}
    suggestion = api.post("/suggestions", asked)
    settings = {"model_id": api.model(suggestion["graph"])["id"], "epochs": 3, "folds": 2, "device": "cpu"}
    ref = api.finish(api.create("/jobs", suggestion["job"] | settings))["best_checkpoint_id"]
    assert api.get(f"/checkpoints/{ref}")["members"] == 2
    file = check_against_server(api, ref, NEW)
    assert [each.name for each in file.session.get_outputs()] == ["output_value", "low", "high"]


def test_the_example_in_the_manual_runs(api, tmp_path, monkeypatch):
    rows = [
        {"island": ("Biscoe", "Dream")[n % 2], "sex": ("female", "male")[n % 3 % 2]}
        | {
            "bill_length_mm": 35.5 + n / 4,
            "body_mass_g": 3000 + 41 * n,
            "species": ("Adelie", "Gentoo")[n > 29],
        }
        for n in range(60)
    ]
    job = api.train(api.model(linear_model()), api.dataset(csv_file(rows)), "species", epochs=1)
    (tmp_path / "penguins-raw.onnx").write_bytes(api.download(job["last_checkpoint_id"], format="onnx-raw"))
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples("onnx-raw.md"):
        if "curl" not in example:
            exec(example, names)
    row = {"island": "Biscoe", "sex": "female", "bill_length_mm": 47, "body_mass_g": 5200}
    (served,) = api.predict(job["last_checkpoint_id"], rows=[row])["predictions"]
    assert names["label"][0] == served["label"]
    assert names["first_row"] == pytest.approx(served["probabilities"], abs=1e-4)

    rows = [row, dict.fromkeys(row)]
    frame = pd.DataFrame(rows).astype(
        {"island": "category", "bill_length_mm": "float32", "body_mass_g": "Int64"}
    )
    (found,) = names["session"].run(["probabilities"], names["inputs_of"](frame.assign(other=1)))
    expected = api.predict(job["last_checkpoint_id"], rows=rows)["predictions"]
    np.testing.assert_allclose(found[:, 0], [each["probabilities"]["Adelie"] for each in expected], atol=1e-4)


def test_a_forecast_and_bare_weights_are_refused_with_the_cause(api):
    data = {"task": "forecasting", "time": "day", "series": "shop", "window": 4, "horizon": 2}
    graph = chain(node("x", "Input"), node("flat", "Flatten"), node("y", "Linear", out_features="$outputs"))
    forecast = api.train(api.model(graph), api.dataset(csv_file(SALES)), "sales", data, epochs=1)
    weights = {"head.weight": np.ones((2, 3), np.float32), "head.bias": np.ones(2, np.float32)}
    bare = api.checkpoint(api.model(linear_model()), weights)
    for ref, cause in ((forecast["last_checkpoint_id"], "forecast"), (bare["id"], "without preprocessing")):
        assert cause in (refusal := api.refusal("GET", f"/checkpoints/{ref}/download?format=onnx-raw"))
        assert api.get(f"/checkpoints/{ref}/signature")["onnx_raw"] == {"suffix": None, "refusal": refusal}
