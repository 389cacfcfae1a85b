"""Editing on the canvas, and never losing an edit."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser import made_data
from tests.browser.workbench import Workbench
from tests.support.data import noisy_model

CHAIN = {
    "format": 1,
    "args": {"width": 16},
    "layers": [
        {"name": "x", "type": "Input", "config": {"shape": [4]}},
        {"name": "fc", "type": "Linear", "config": {"out_features": "$width"}},
        {"name": "act", "type": "ReLU"},
        {"name": "head", "type": "Linear", "config": {"out_features": 3}},
    ],
}


@pytest.fixture
def model(bench, api):
    address = bench.open_model(api, CHAIN)
    expect(bench.shape("head")).to_have_text("3")
    return address


def set_head(bench, width):
    bench.layer("head").click()
    bench.type("Out features", str(width))
    expect(bench.shape("head")).to_have_text(str(width))


def fail_saves(route):
    return route.abort() if route.request.method == "PUT" else route.fallback()


def stored_head(api, model):
    return api.get(model)["graph"]["layers"][-1]["config"]["out_features"]


def test_disconnect_delete_undo_and_redo(bench, api, model):
    bench.click_wire("fc", "act")
    bench.button("Disconnect").click()
    expect(bench.problem("act")).to_be_visible()
    bench.button("Undo").click()
    expect(bench.problem("act")).to_be_hidden()

    bench.layer("act").click()
    bench.page.keyboard.press("Delete")
    expect(bench.wire("fc", "head")).to_be_attached()
    bench.page.keyboard.press("ControlOrMeta+Z")
    expect(bench.wire("act", "head")).to_be_attached()
    bench.page.keyboard.press("ControlOrMeta+Shift+Z")
    expect(bench.layer("act")).to_be_hidden()
    bench.wait_until_saved()
    assert [layer["name"] for layer in api.get(model)["graph"]["layers"]] == ["x", "fc", "head"]


def test_a_field_takes_a_whole_value_or_none(bench, api, model):
    bench.field("Width").press("End")
    for _ in "16":
        bench.field("Width").press("Backspace")
    expect(bench.text("Enter a value.")).to_be_visible()
    set_head(bench, 5)
    bench.type("Out features", "7")
    bench.type("Out features", "12,5")
    expect(bench.text("Enter a whole number.")).to_be_visible()
    bench.type("Out features", "0")
    expect(bench.text("It must be at least 1.")).to_be_visible()
    bench.layer("act").click()
    expect(bench.text("Out features is still 7")).to_be_visible()
    bench.wait_until_saved()
    assert (stored_head(api, model), api.get(model)["graph"]["args"]) == (7, {"width": 16})
    bench.layer("head").click()
    bench.type("Out features", "1,024")
    expect(bench.shape("head")).to_have_text("1024")


def test_undo_in_a_picker_leaves_the_model_alone(bench, model):
    bench.type("Width", "24")
    expect(bench.shape("act")).to_have_text("24")
    bench.page.keyboard.press("ControlOrMeta+K")
    expect(bench.page.get_by_placeholder("Type a command")).to_be_focused()
    bench.page.keyboard.press("ControlOrMeta+Z")
    bench.page.keyboard.press("Escape")
    expect(bench.field("Width")).to_have_value("24")


def test_search_a_join_an_argument_and_a_move(bench, api, model):
    bench.type("Width", "24")
    expect(bench.shape("act")).to_have_text("24")
    bench.layer("act").click()
    bench.page.keyboard.press("/")
    bench.page.keyboard.type("add")
    expect(bench.button("Conv2d")).to_be_hidden()
    bench.page.keyboard.press("Enter")
    expect(bench.problem("add1")).to_be_visible()
    bench.connect("fc", "add1")
    expect(bench.shape("add1")).to_have_text("24")

    bench.layer("x").drag_to(
        bench.page.get_by_label("Canvas", exact=True), target_position={"x": 600, "y": 60}, steps=4
    )
    bench.wait_until_saved()
    layers = {layer["name"]: layer for layer in api.get(model)["graph"]["layers"]}
    assert layers["add1"]["inputs"] == ["act", "fc"]
    assert layers["x"]["position"][0] > layers["fc"]["position"][0] + 100


def test_what_the_page_does_not_edit_survives(bench, api):
    block = {"args": {"n": 2}, "layers": [{"name": "x", "type": "Input"}, {"name": "act", "type": "ReLU"}]}
    body = {
        "name": "body",
        "type": "Block",
        "repeat": "$depth",
        "config": {"n": 5},
        "param_names": {"a": "b"},
    }
    first, *_, last = CHAIN["layers"]
    graph = {
        "format": 1,
        "args": {"depth": 2},
        "blocks": {"Block": block},
        "later": [None],
        "layers": [first, body, last],
    }
    model = bench.open_model(api, graph)
    bench.layer("body").click()
    bench.type("Name", "trunk\n")
    expect(bench.layer("trunk")).to_contain_text("Block ×$depth")
    bench.wait_until_saved()
    saved = api.get(model)["graph"]
    for layer in saved["layers"]:
        del layer["position"]
    assert saved == {**graph, "layers": [first, {**body, "name": "trunk"}, last]}


def set_aside_heads(api, model):
    versions = [each["version"] for each in api.get(f"{model}/versions")["items"] if each["set_aside"]]
    return [stored_head(api, f"{model}/versions/{version}") for version in versions]


@pytest.mark.parametrize(("choice", "width", "other"), [("Keep mine", 5, 8), ("Load theirs", 8, 5)])
def test_a_change_made_elsewhere_is_not_overwritten(bench, api, model, choice, width, other):
    bench.expected_refusals.append("409")
    theirs = api.patch(f"{model}/layers/head", {"config": {"out_features": 7}})
    set_head(bench, 5)
    expect(bench.page.get_by_role("alert")).to_contain_text("changed elsewhere")
    assert stored_head(api, model) == 7
    # The other side goes on while the question is open.
    api.request("PUT", model, 200, json={"graph": theirs["graph"], "version": 2, "name": "Renamed"})
    api.patch(f"{model}/layers/head", {"config": {"out_features": 8}})
    bench.button(choice).click()
    expect(bench.page.get_by_role("alert")).to_contain_text("edits are in History")
    expect(bench.shape("head")).to_have_text(str(width))
    expect(bench.field("Model name")).to_have_value("Renamed")
    bench.wait_until_saved()
    assert (stored_head(api, model), api.get(model)["name"]) == (width, "Renamed")
    assert set_aside_heads(api, model) == [other]


def test_the_draft_of_a_closed_tab_is_saved_too(bench, api, model):
    bench.expected_refusals.append("ERR_FAILED")
    context = bench.page.context
    other = Workbench(context.new_page(), bench.url)
    other.open(model)
    context.route(f"**/api{model}", fail_saves)
    set_head(other, 7)
    set_head(bench, 9)
    expect(bench.page.get_by_role("alert")).to_contain_text("kept in this browser")
    other.page.close()
    context.unroute_all(behavior="wait")
    expect(bench.page.get_by_role("alert")).to_contain_text("a closed tab had not saved are in History")
    bench.wait_until_saved()
    assert (stored_head(api, model), set_aside_heads(api, model)) == (9, [7])
    assert not any("draft" in key for key in bench.page.evaluate("Object.keys(localStorage)"))


def test_edits_to_a_deleted_model_become_a_new_one(bench, api, model):
    bench.expected_refusals.append("404")
    bench.page.on("dialog", lambda question: question.accept())
    for width, reloads in ((5, False), (6, True)):
        api.delete(model)
        set_head(bench, width)
        expect(bench.page.get_by_role("alert")).to_contain_text("deleted elsewhere")
        if reloads:
            bench.page.reload()
        bench.button("Save as a new model").dblclick()
        bench.wait_until_saved()
        assert len(api.get("/models")["items"]) == 1
        model = f"/models/{bench.model_id()}"
        assert stored_head(api, model) == width
    assert not any("draft" in key for key in bench.page.evaluate("Object.keys(localStorage)"))


def test_a_save_that_hangs_is_retried_and_undo_skips_no_value(bench, api, model):
    bench.page.clock.install()
    held = bench.hold(f"**/api{model}")
    set_head(bench, 9)
    held()
    bench.page.clock.fast_forward(10_000)
    expect(bench.page.get_by_role("alert")).to_contain_text("no answer in 10 seconds")
    bench.page.clock.fast_forward(3000)
    bench.wait_until_saved()
    assert stored_head(api, model) == 9

    for width in (12, 34):
        bench.type("Out features", f"{width}\n")
        expect(bench.shape("head")).to_have_text(str(width))
    for width in (12, 9, 3):
        bench.button("Undo").click()
        expect(bench.shape("head")).to_have_text(str(width))


def test_edits_outlast_a_failed_save_and_a_reload(bench, api, model):
    bench.expected_refusals.append("ERR_FAILED")
    bench.page.route(f"**/api{model}", fail_saves)
    set_head(bench, 9)
    expect(bench.page.get_by_role("alert")).to_contain_text("kept in this browser")
    bench.page.on("dialog", lambda question: question.accept())
    bench.page.reload()
    expect(bench.shape("head")).to_have_text("9")
    assert stored_head(api, model) == 3
    bench.page.unroute_all(behavior="wait")
    bench.wait_until_saved()
    assert stored_head(api, model) == 9


@pytest.mark.parametrize(("width", "reloads"), [(9, True), (5, True), (5, False)])
def test_a_save_whose_answer_is_lost_is_no_conflict(bench, api, model, width, reloads):
    """A width of 5 is a further edit, made while the answer is awaited."""
    held = bench.hold(f"**/api{model}")
    set_head(bench, 9)
    save = held()
    assert save.fetch().ok
    if width != 9:
        set_head(bench, width)
        bench.expected_refusals += ["ERR_FAILED", "409"]
    if reloads:
        bench.page.on("dialog", lambda question: question.accept())
        bench.page.reload()
    else:
        save.abort()
    expect(bench.shape("head")).to_have_text(str(width))
    bench.wait_until_saved()
    assert stored_head(api, model) == width


def test_history_draws_a_version_with_the_shapes_of_the_data(bench, api):
    graph = noisy_model("$width") | {"args": {"width": 8}}
    dataset = api.dataset(("greenhouse.csv", made_data.plants()))
    model = f"/models/{api.model(graph)['id']}"
    api.request("PUT", model, 200, json={"graph": graph | {"args": {"width": 12}}, "version": 1})
    bench.open(f"{model}/data")
    bench.page.get_by_role("button", name=dataset["name"]).first.click()
    bench.button("Use this data").click()
    bench.select("Column to predict", "kind")
    bench.button("History").click()
    bench.page.get_by_role("button", name="Version 1").click()
    version = bench.region("Version 1")
    expect(version).to_contain_text("$width is 8 here, and 12 on the canvas")
    expect(version.locator(".layer-shape")).to_have_text([re.compile(r"^\d+$")] * 6)


def test_leaving_saves_and_deleting_asks(bench, api, model):
    name = '<img src=x onerror="alert(1)"> 模型'
    bench.type("Model name", name)
    bench.link("Layersmith").click()
    expect(bench.page.get_by_text(name)).to_be_visible()

    bench.button(f"Delete “{name}”").click()
    bench.button("Keep it").click()
    assert api.get(model)["name"] == name
    bench.button(f"Delete “{name}”").click()
    bench.button("Delete").click()
    expect(bench.page.get_by_text(name)).to_have_count(0)

    bench.expected_refusals.append("404")
    bench.page.go_back()
    expect(bench.page.get_by_text("This model cannot be opened")).to_be_visible()


def test_the_search_shortcut_adds_one_layer_after_another(bench, model):
    bench.page.keyboard.type("/relu\n/dropout\n", delay=30)
    expect(bench.wire("relu1", "dropout1")).to_be_attached()


def test_a_name_is_taken_when_the_focus_leaves(bench, model):
    bench.layer("fc").click()
    bench.type("Name", "head")
    expect(bench.page.get_by_text("Another layer is already called head.")).to_be_visible()
    bench.type("Name", "hidden")
    bench.type("Out features", "6")
    expect(bench.shape("hidden")).to_have_text("6")
    bench.type("Name", "first")
    bench.layer("act").click()
    expect(bench.field("Name")).to_have_value("act")
    expect(bench.wire("first", "act")).to_be_attached()


def test_a_taken_checkpoint_name_moves_only_when_asked(bench, api):
    bench.expected_refusals.append("409")
    model = api.model({"layers": [CHAIN["layers"][0], CHAIN["layers"][-1]]})
    weights = {"head.weight": np.ones((3, 4), np.float32), "head.bias": np.ones(3, np.float32)}
    holder, other = api.checkpoint(model, weights, name="the keeper"), api.checkpoint(model, weights)
    bench.open(f"/models/{model['id']}/checkpoints")
    bench.button("Name").click()
    bench.type("Checkpoint name", "the keeper\n")
    expect(bench.text("Another checkpoint has this name")).to_contain_text(
        f"Checkpoint {holder['id']} of “model”. If you move the name here, that one loses it, "
        "and stays in the name\u2019s history."
    )
    assert api.get("/checkpoints/the keeper")["id"] == holder["id"]
    bench.button("Move the name here").click()
    expect(bench.page.get_by_role("article", name=f"Checkpoint {holder['id']}")).to_be_visible()
    assert api.get("/checkpoints/the keeper")["id"] == other["id"]

    bench.open("/checkpoints/the%20keeper/tensors")
    bench.button("Rename").click()
    bench.type("Checkpoint name", "the heir\n")
    expect(bench.page).to_have_url(f"{bench.url}/#/checkpoints/{other['id']}/tensors")
    expect(bench.page.get_by_role("heading", name="the heir")).to_be_visible()

    bench.expected_refusals.append("404")
    saved = []
    bench.page.on("download", lambda download: saved.append(download.suggested_filename))
    bench.button("Download").click()
    api.delete(f"/checkpoints/{other['id']}")
    bench.page.get_by_role("menuitem", name=".npz").click()
    refusal = bench.page.get_by_role("alert").filter(has_text="Could not download “the heir”")
    expect(refusal).to_contain_text(f"There is no checkpoint {other['id']}.")
    assert not saved
