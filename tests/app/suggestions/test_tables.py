"""The network and the job that a table gets, and what they learn."""

import numpy as np
import onnxruntime
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error

from app.errors import Refusal
from app.jobs.resolve import resolve
from app.jobs.spec import JobSettings
from app.suggestions.suggesting import SuggestionRequest, suggestion_for
from engine.document.catalogue import template_graph
from tests.support.data import assert_within
from tests.support.learning import table, texts

ROWS = 2400
RANDOM = np.random.default_rng(0)
COLUMNS = {
    "size": RANDOM.normal(size=ROWS),
    "rooms": RANDOM.integers(1, 6, ROWS),
    "built": np.datetime64("1990-01-01") + RANDOM.integers(0, 9000, ROWS),
    "area": RANDOM.choice(["near the bay", "far from it", "on an island"], ROWS).tolist(),
    "zip_code": RANDOM.integers(10_000, 10_050, ROWS),
    "street": [f"s{number}" for number in RANDOM.permutation(ROWS) % 1200],
    "note": texts("note", [" ".join(RANDOM.choice([*"abcdefgh"], 6)) for _ in range(ROWS)]),
}
Y = RANDOM.normal(size=ROWS)


def suggested(dataset, **asked):
    return suggestion_for(dataset, SuggestionRequest(dataset_id=1, target="y", **asked))


def resolved(graph, dataset, job=None):
    return resolve(JobSettings(**job or {"data": {"dataset_id": 1, "target": "y"}}), graph, dataset)


@pytest.mark.parametrize(
    "inputs",
    [
        {"numbers": ["size", "rooms", "built"]},
        {"categories": ["area", "zip_code"]},
        {"categories": ["area"], "text": ["note"]},
        {"numbers": ["size"], "categories": ["area"], "others": ["street"], "text": ["note"]},
    ],
    ids="+".join,
)
def test_each_kind_of_column_gets_a_branch(inputs):
    dataset = table(**{name: COLUMNS[name] for names in inputs.values() for name in names}, y=Y)
    suggestion = suggested(dataset)
    assert resolved(suggestion.graph, dataset, suggestion.job).settings.data.inputs == inputs


def test_an_embedding_gets_plain_numbers_and_whole_categories():
    dataset = table(rooms=COLUMNS["rooms"], area=COLUMNS["area"], y=Y)
    recipe = resolved(template_graph("table-resnet"), dataset).recipe
    assert (recipe.input_shapes, recipe.vocabularies) == (
        {"numbers": (1,), "categories": (1,)},
        {"categories": 4},
    )


def test_an_embedding_inside_a_block_still_gets_its_columns():
    graph = template_graph("table-resnet")
    inner = [{"name": "x", "type": "Input"}, graph["layers"][1]]
    graph["blocks"] |= {
        "Outer": {"layers": [inner[0], {"name": "in", "type": "Inner"}]},
        "Inner": {"layers": inner},
    }
    graph["layers"][1] = {"name": "curves", "type": "Outer"}
    dataset = table(rooms=COLUMNS["rooms"], area=COLUMNS["area"], y=Y)
    assert resolved(graph, dataset).settings.data.inputs == {"numbers": ["rooms"], "categories": ["area"]}


def test_a_branch_with_no_columns_is_refused():
    with pytest.raises(Refusal, match="No column is of a type for the Input `categories`"):
        resolved(template_graph("table-resnet"), table(size=COLUMNS["size"], y=Y))


@pytest.mark.parametrize("x", [COLUMNS["size"], RANDOM.normal(size=(ROWS, 3, 2))], ids=["table", "sequence"])
def test_more_effort_is_more_work(x, monkeypatch):
    monkeypatch.setattr("app.suggestions.duration.multiply_adds_per_second", lambda: 1e9)
    quick, good, best = (suggested(table(x=x, y=Y), effort=each) for each in ("quick", "good", "best"))
    assert quick.job["epochs"] < good.job["epochs"] < best.job["epochs"]
    assert quick.seconds == best.seconds
    assert 0 < quick.seconds["quick"] < quick.seconds["good"] < quick.seconds["best"]
    assert suggested(table(x=x, y=Y)) == good


def test_folds_are_left_out_where_the_rows_cannot_fill_them():
    assert "folds" not in suggested(table(x=Y[:12], y=Y[12:24])).job
    days = np.datetime64("2020-01-01") + np.arange(ROWS)
    assert "folds" in suggested(table(when=days, x=COLUMNS["size"], y=Y), time="when").job
    assert (
        "folds"
        not in suggested(table(when=days[np.arange(ROWS) % 5], x=COLUMNS["size"], y=Y), time="when").job
    )


def test_a_quick_suggestion_learns_thresholds_categories_and_words_as_trees_do(api):
    random = np.random.default_rng(1)
    x, noise = random.uniform(0, 10, (2, 1500))
    kind, is_praised = random.integers(0, 6, 1500), random.random(1500) < 0.5
    y = np.floor(x) % 2 + (kind % 3 == 0) + is_praised + random.normal(0, 0.2, 1500)
    fillers = (" ".join(random.choice(["a", "the", "flat", "with", "view", "door", "town"], 6)) for _ in y)
    notes = [
        f"{filler} {'lovely' if flag else 'damp'}" for filler, flag in zip(fillers, is_praised, strict=True)
    ]
    rows = [
        {"x": a, "noise": b, "kind": f"k{c}", "note": d}
        for a, b, c, d in zip(x, noise, kind, notes, strict=True)
    ]
    lines = [",".join(map(str, [*row.values(), value])) for row, value in zip(rows[:1000], y, strict=False)]
    dataset = api.dataset(("flats.csv", "\n".join(["x,noise,kind,note,y", *lines]).encode()))
    suggestion = api.post("/suggestions", {"dataset_id": dataset["id"], "target": "y", "effort": "quick"})
    job = api.finish(
        api.create("/jobs", suggestion["job"] | {"model_id": api.model(suggestion["graph"])["id"]})
    )
    inputs, ref = list(job["data"]["inputs"]), job["best_checkpoint_id"]
    assert inputs == ["numbers", "categories", "text"]
    reply = api.predict(ref, rows=rows[1000:], layers=inputs)

    known = np.stack([x, noise, kind, is_praised], axis=1)
    trees = HistGradientBoostingRegressor(categorical_features=[2]).fit(known[:1000], y[:1000])
    ours = root_mean_squared_error(y[1000:], [each["value"] for each in reply["predictions"]])
    assert ours < 1.3 * root_mean_squared_error(y[1000:], trees.predict(known[1000:]))

    tensors = {name: reply["activations"][name] for name in inputs}
    session = onnxruntime.InferenceSession(api.download(ref, format="onnx"))
    feeds = {
        name: np.array(each, "float32" if name == "numbers" else "int64") for name, each in tensors.items()
    }
    assert_within(session.run(None, feeds)[0], api.predict(ref, tensors=tensors)["outputs"]["head"], 1e-4)


def test_a_group_is_no_input_and_limits_the_folds():
    dataset = table(size=COLUMNS["size"], area=COLUMNS["area"], y=Y)
    suggestion = suggested(dataset, group="area")
    assert suggestion.job["folds"] == 3
    assert resolved(suggestion.graph, dataset, suggestion.job).settings.data.inputs == {"numbers": ["size"]}


def test_a_warm_start_keeps_each_columns_curve_whatever_their_order(api):
    def uploaded(*names):
        rows = zip(
            *({"a": Y, "b": Y**2, "c": -Y, "y": COLUMNS["size"]}[name][:60] for name in names), strict=True
        )
        return api.dataset(("t.csv", "\n".join(",".join(map(str, row)) for row in [names, *rows]).encode()))

    model = api.model(template_graph("table-periodic"))
    first = api.train(model, uploaded(*"aby"), "y", epochs=1, calibrate=False)["last_checkpoint_id"]
    still = {"epochs": 1, "optimizer": {"lr": 0}, "init_from": {"checkpoint": first}}
    second = api.train(model, uploaded(*"bya"), "y", **still)["last_checkpoint_id"]
    np.testing.assert_equal(api.weights(second), api.weights(first))
    still["init_from"]["strict"] = False
    wider = api.train(model, uploaded(*"caby"), "y", **still)
    assert "body.0.fc.weight" in wider["init_report"]["misshapen"]
