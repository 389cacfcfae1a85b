import codecs
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.data import chain, layer

GRAPH = chain(
    layer("x", "Input", shape=[4]),
    layer("fc", "Linear", out_features=4, bias=False),
    layer("relu", "ReLU"),
    layer("sum", "Add") | {"inputs": ["relu", "fc"]},
)


@pytest.fixture
def path(api):
    return f"/models/{api.model(GRAPH)['id']}"


def test_a_model_comes_back_as_it_was_sent_with_its_report(api):
    model = api.model(GRAPH, "<b>Réseau 网</b>")
    assert (model["name"], model["version"], model["graph"]) == ("<b>Réseau 网</b>", 1, GRAPH)
    assert model["report"]["parameter_count"] == 16
    assert api.get(f"/models/{model['id']}") == model


def test_a_faulty_draft_is_saved(api):
    model = api.model(chain(layer("x", "Inptu")))
    assert not model["report"]["valid"]
    assert api.get(f"/models/{model['id']}")["graph"] == model["graph"]


def test_old_versions_stay_and_a_stale_edit_is_refused(api, path):
    changed = api.request("PUT", path, 200, json={"graph": chain(), "version": 1, "name": "renamed"})
    assert (changed["version"], changed["name"]) == (2, "renamed")
    assert "at version 2" in api.refusal("PUT", path, {"graph": GRAPH, "version": 1}, 409)
    assert api.get(path)["graph"] == chain()
    assert api.get(f"{path}/versions/1")["graph"] == GRAPH
    assert [each["version"] for each in api.get(f"{path}/versions")["items"]] == [2, 1]
    assert "no version 3" in api.refusal("GET", f"{path}/versions/3", status=404)


def test_of_simultaneous_saves_one_wins_but_layer_edits_all_land(api, path):
    with ThreadPoolExecutor(8) as pool:
        saves = pool.map(
            lambda _: api.http.put(path, json={"graph": GRAPH, "version": 1}).status_code, range(8)
        )
        assert sorted(saves) == [200] + [409] * 7
        list(pool.map(lambda n: api.create(f"{path}/layers", layer(f"r{n}", "ReLU")), range(8)))
    assert len(api.get(path)["graph"]["layers"]) == 4 + 8


def test_lists_are_paged_newest_first_and_ids_are_never_reused(api):
    ids = [api.model(GRAPH)["id"] for _ in range(3)]
    page = api.get("/models", limit=2, offset=1)
    assert [model["id"] for model in page["items"]] == [ids[1], ids[0]]
    api.delete(f"/models/{ids[2]}")
    assert api.get("/models")["total"] == page["total"] - 1
    api.refusal("GET", f"/models/{ids[2]}", status=404)
    assert api.model(GRAPH)["id"] > ids[2]


def test_adding_a_layer(api, path):
    model = api.create(f"{path}/layers", layer("head", "Linear", out_features=2))
    assert model["version"] == 2
    assert model["report"]["layers"][-1]["output_shapes"] == [[2]]
    assert "already has" in api.refusal("POST", f"{path}/layers", layer("head", "ReLU"), 409)
    assert "`config`?" in api.refusal("POST", f"{path}/layers", {"name": "a", "type": "ReLU", "confg": {}})
    assert api.get(path)["version"] == 2


def test_a_patch_merges_config_and_a_new_name_is_followed(api, path):
    model = api.patch(f"{path}/layers/fc", {"name": "dense", "config": {"bias": None}})
    assert api.get(f"{path}/layers/dense") == layer("dense", "Linear", out_features=4)
    assert model["graph"]["layers"][3]["inputs"] == ["relu", "dense"]
    assert model["report"]["parameter_count"] == 20
    assert api.get(f"{path}/versions/1")["graph"] == GRAPH
    assert "Did you mean `relu`?" in api.refusal("PATCH", f"{path}/layers/rellu", {}, 404)


def test_deleting_a_layer_joins_its_neighbours(api, path):
    model = api.request("DELETE", f"{path}/layers/fc", 200)
    assert model["graph"]["layers"][1:] == [
        layer("relu", "ReLU"),
        layer("sum", "Add") | {"inputs": ["relu", "x"]},
    ]
    assert model["report"]["valid"]


def test_deleting_a_branch_never_rewires_its_follower_to_a_stranger(api):
    branch = layer("b", "ReLU") | {"inputs": ["x"]}
    model = api.model(chain(GRAPH["layers"][0], layer("a", "ReLU"), branch, layer("c", "ReLU")))
    after = api.request("DELETE", f"/models/{model['id']}/layers/b", 200)
    assert after["graph"]["layers"][2]["inputs"] == ["x"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("count.json", {"layers": 3}, "`layers` has the wrong type"),
        ("style.json", {"layers": [{"id": "water", "type": "fill"}]}, "`layers[0].name` is missing"),
        ("map.json", {"layers": [{"name": "ground", "type": "tilelayer"}]}, "nor an Input layer"),
        ("config.json", {"class_name": "Sequential", "config": {"layers": []}}, "model.export("),
        ("best.KERAS", {}, "model.export("),
        ("weights.h5", {}, "model.export("),
        ("saved_model.pb", {}, "tf2onnx"),
    ],
)
def test_what_is_no_model_document_makes_no_model(api, name, content, cause):
    assert cause in api.refusal("POST", "/models/import", files={"file": (name, json.dumps(content))})


def test_a_brief_tells_of_the_latest_version_however_faulty(api):
    model, faulty = api.model(GRAPH), api.model({"layers": "none"})
    change = {"graph": {"layers": GRAPH["layers"][:1]}, "version": 1, "name": "cut"}
    edited = api.request("PUT", f"/models/{model['id']}", 200, json=change)
    briefs = {each.pop("id"): each for each in api.get("/model-briefs", limit=1000)["items"]}
    assert briefs[model["id"]] == {
        "name": "cut",
        "layers": 1,
        "updated_at": edited["updated_at"],
        "job_id": None,
        "job_status": None,
    }
    assert briefs[faulty["id"]]["layers"] == 0


def test_a_document_is_imported_with_no_checkpoint(api):
    imported = api.create(
        "/models/import", files={"file": ("mine.json", codecs.BOM_UTF8 + json.dumps(GRAPH).encode())}
    )
    assert (imported["model"]["name"], imported["model"]["graph"], imported["checkpoint"]) == (
        "mine",
        GRAPH,
        None,
    )
    assert "no `layers`" in api.refusal("POST", "/models/import", files={"file": ("other.json", b"{}")})


def test_later_outputs_follow_a_new_name_and_bridge_a_deletion(api):
    layers = layer("x", "Input", shape=[5, 2]), layer("rnn", "GRU", hidden_size=3)
    ends = layer("act", "ReLU") | {"inputs": ["rnn:1"]}, layer("head", "Linear", out_features=2)
    path = f"/models/{api.model(chain(*layers, *ends) | {'outputs': ['rnn:1', 'act', 'head']})['id']}/layers"
    api.patch(f"{path}/rnn", {"name": "gru"})
    model = api.request("DELETE", f"{path}/act", 200)
    assert (model["graph"]["layers"][2]["inputs"], model["graph"]["outputs"]) == (
        ["gru:1"],
        ["gru:1", "head"],
    )
    assert model["report"]["problems"] == []


def test_shared_blocks_follow_a_new_name_and_outlive_their_owner(api):
    graph = next(each["graph"] for each in api.get("/templates")["items"] if each["name"] == "siamese")
    model = api.model(graph)
    path = f"/models/{model['id']}/layers"
    api.create(path, {"name": "third", "type": "Encoder", "share": "encoder", "inputs": ["left"]})
    assert api.patch(f"{path}/encoder", {"name": "tower"})["report"]["valid"]
    assert "inside `tower`" in api.refusal("PATCH", f"{path}/tower.fc1", {}, 404)
    after = api.request("DELETE", f"{path}/tower", 200)["graph"]
    assert {each["name"]: each["share"] for each in after["layers"] if "share" in each} == {"third": "twin"}
    assert after["blocks"] == graph["blocks"]


def test_the_history_says_what_each_version_changed(api):
    x, fc = {"name": "x", "type": "Input"}, {"name": "fc", "type": "Linear"}
    acts = [{"name": f"act{number}", "type": "ReLU"} for number in range(5)]
    path = f"/models/{api.model({'layers': [x, fc]})['id']}"
    drafts = [
        {"layers": [{**x, "position": [0, 0]}, fc]},
        {"layers": [x, {**fc, "config": {"bias": False}}], "args": {"width": 3}},
        {"layers": [x, *acts], "args": {"width": 3}},
        {"layers": 7, "args": {"width": 3}, "blocks": {"Odd": []}},
    ]
    for version, graph in enumerate(drafts, 1):
        api.request("PUT", path, 200, json={"graph": graph, "version": version})
    pages = [api.get(f"{path}/versions", limit=3, offset=offset)["items"] for offset in (0, 3)]
    assert [item["summary"] for page in pages for item in page] == [
        "Added the block `Odd`; removed `x`, `act0`, `act1` and 3 more",
        "Added `act0`, `act1`, `act2` and 2 more; removed `fc`",
        "Added `$width`; changed `fc`",
        "Moved or rewired layers",
        "Created",
    ]


def test_the_history_names_a_change_of_an_argument_of_freezing_or_of_the_output(api):
    x, fc = {"name": "x", "type": "Input"}, {"name": "fc", "type": "Linear"}
    graph = {"layers": [x, fc], "args": {"width": 3}, "blocks": {"Pair": {"layers": [x, fc]}}}
    path = f"/models/{api.model(graph)['id']}"
    changes = [
        ({"args": {"width": 4}}, "Changed `$width`"),
        ({"layers": [x, {**fc, "frozen": True}]}, "Froze `fc`"),
        ({"layers": [x, fc]}, "Unfroze `fc`"),
        ({"outputs": ["x"]}, "Changed the output"),
        ({"outputs": None}, "Changed the output"),
        ({"blocks": {"Pair": {"layers": [x, fc], "outputs": ["x"]}}}, "Changed the block `Pair`"),
    ]
    for version, (change, summary) in enumerate(changes, 1):
        graph |= change
        api.request("PUT", path, 200, json={"graph": graph, "version": version})
        assert api.get(f"{path}/versions")["items"][0]["summary"] == summary


def test_a_graph_that_is_set_aside_joins_the_history_once_and_leaves_the_model_alone(api):
    path, other = f"/models/{api.model(GRAPH)['id']}", {"layers": []}
    for _ in range(2):
        kept = api.request("POST", f"{path}/versions", 200, json={"graph": other})
        assert (kept["version"], kept["model"]["version"], kept["model"]["graph"]) == (2, 3, GRAPH)
    assert api.get(f"{path}/versions/2")["graph"] == other
    assert api.request("POST", f"{path}/versions", 200, json={"graph": GRAPH})["version"] == 3
    assert [each["set_aside"] for each in api.get(f"{path}/versions")["items"]] == [True, True, False]
    api.delete(path)
    api.request("POST", f"{path}/versions", 404, json={"graph": other})
