"""Whole tasks in the editor, with the mouse and the keyboard."""

import re

from playwright.sync_api import expect

from tests.browser.drawing import IMAGE, MLP, answer, drag, draw, grip, layer, middle, saved
from tests.browser.workbench import Workbench


def test_building_a_residual_block(bench, api):
    keyboard = bench.page.keyboard
    stem = layer("stem", "Conv2d", out_channels=8, kernel_size=1)
    model = draw(bench, api, IMAGE, stem, layer("pool", "GlobalAvgPool"))

    drag(bench, grip(bench.button("Conv2d")), middle(bench.wire("stem", "pool")))
    expect(bench.wire("conv1", "pool")).to_be_attached()
    bench.type("Out channels", "8")
    bench.type("Padding", "same")
    bench.add_layer("ReLU")
    bench.add_layer("Add")
    expect(bench.problem("add1")).to_be_visible()
    bench.connect("stem", "add1")
    expect(bench.shape("add1")).to_have_text("8×8×8")
    expect(bench.layer("conv1")).to_contain_text(f"{8 * 8 * 9 + 8} params")

    first, last = bench.layer("conv1").bounding_box(), bench.layer("add1").bounding_box()
    keyboard.down("Shift")
    drag(
        bench,
        (first["x"] - 50, first["y"] - 5),
        (last["x"] + last["width"] + 9, last["y"] + last["height"] + 5),
    )
    keyboard.up("Shift")
    answer(bench, "ControlOrMeta+G", "Residual")
    expect(bench.wire("residual", "pool")).to_be_attached()
    bench.type("Repeat", "3")
    expect(bench.totals()).to_contain_text(f"{3 * 8 + 8 + 3 * (8 * 8 * 9 + 8):,} parameters")

    bench.layer("residual").dblclick()
    bench.layer("conv1").click()
    bench.button("Turn Kernel size into an argument").click()
    bench.type("Argument name", "reach\n")
    expect(bench.field("Kernel size")).to_have_value("$reach")
    bench.wait_until_saved()
    bench.page.reload()
    bench.layer("conv1").click()
    bench.type("Name", "mix\n")
    expect(bench.field("Name of weight")).to_have_value("residual.0.mix.weight")

    bench.link("Model").click()
    bench.layer("residual").click()
    bench.type("Reach", "5")
    count = 3 * 8 + 8 + 3 * (8 * 8 * 25 + 8)
    expect(bench.totals()).to_contain_text(f"{count:,} parameters")
    bench.layer("stem").click()
    bench.type("Name of weight", "filters\n")
    bench.page.keyboard.press("Escape")
    bench.button("names in the checkpoint").click()
    names = [
        "filters",
        "stem.bias",
        *(f"residual.{n}.mix.{key}" for n in range(3) for key in ("weight", "bias")),
    ]
    expect(bench.page.get_by_role("dialog").locator("td:first-child")).to_have_text(names)

    assert list(saved(bench, api, model)) == ["x", "stem", "residual", "pool"]
    stored = api.get(model)
    assert stored["graph"]["blocks"]["Residual"]["layers"][-1]["inputs"] == ["relu1", "x"]
    assert stored["report"]["parameter_count"] == count


def test_fixing_a_broken_graph(bench, api):
    model = draw(
        bench,
        api,
        IMAGE,
        layer("conv", "Conv2d", out_channels=6, kernel_size=3, padding=1),
        layer("sum", "Add", ["conv", "x"]),
        layer("act", "Relu"),
        layer("act", "Flatten"),
        layer("the head", "Linear", out_features=2),
    )
    expect(bench.page.get_by_role("alert")).to_contain_text("named act, so the later one is now act2")
    expect(bench.totals()).to_have_text("3 errors")

    expect(bench.problem("act")).to_contain_text("Did you mean ReLU?")
    bench.problem("act").get_by_role("button").click()
    expect(bench.totals()).to_have_text("2 errors")
    bench.page.keyboard.press("ControlOrMeta+Z")
    expect(bench.totals()).to_have_text("3 errors")
    bench.page.keyboard.press("ControlOrMeta+Shift+Z")

    expect(bench.problem("the head")).to_contain_text("Rename this layer")
    bench.layer("the head").click()
    bench.page.keyboard.press("F2")
    bench.page.keyboard.type("head\n")
    expect(bench.totals()).to_have_text("1 error")

    bench.page.keyboard.press("n")
    expect(bench.field("Name")).to_have_value("sum")
    answer(bench, "f", "Pass x")
    expect(bench.shape("act2")).to_have_text("384")
    expect(bench.page.get_by_role("note")).to_have_count(0)
    bench.wait_until_saved()
    assert api.get(model)["report"]["problems"] == []


def test_two_tabs(bench, api):
    bench.expected_refusals.append("409")
    model = draw(bench, api, *MLP)
    other = Workbench(bench.page.context.new_page(), bench.url)
    other.open(model)
    other.layer("head").click()
    bench.layer("fc").click()
    bench.type("Out features", "7")
    expect(other.shape("fc")).to_have_text("7")
    expect(other.page.get_by_role("alert")).to_contain_text("The canvas shows the new version")

    # Both now edit one version, and the second tab's save is slow to arrive.
    held = other.hold(f"**/api{model}")
    other.page.keyboard.press("Enter")
    other.page.keyboard.type("5")
    save = held()
    bench.type("Out features", "9")
    bench.wait_until_saved()
    save.continue_()
    expect(other.page.get_by_role("alert")).to_contain_text("your edits are not saved")

    def widths():
        return [one["config"]["out_features"] for one in api.get(model)["graph"]["layers"][1::2]]

    assert widths() == [9, 3]
    other.button("Keep mine").click()
    expect(bench.shape("head")).to_have_text("5")
    assert widths() == [7, 5]

    bench.button("History").click()
    bench.page.get_by_role("button", name=re.compile("^Version")).nth(1).click()
    expect(bench.page.get_by_role("dialog")).to_contain_text("differs from the canvas in 2 layers")
    bench.button("Restore this version").click()
    expect(other.shape("fc")).to_have_text("9")
    assert widths() == [9, 3]


def test_a_network_by_keyboard_alone(bench, api):
    keyboard = bench.page.keyboard
    model = bench.open_model(api, {"format": 1, "layers": []})
    expect(bench.text("Start with an Input")).to_be_visible()
    answer(bench, "a", "Input")
    keyboard.type("\n6\n")
    answer(bench, "ControlOrMeta+K", "add linear")
    keyboard.type("\n6\n")
    answer(bench, "a", "ReLU")
    answer(bench, "t", "Tanh")
    for keys in ("Shift+ArrowUp", "ControlOrMeta+C", "ArrowDown", "ControlOrMeta+V"):
        keyboard.press(keys)
    expect(bench.wire("relu1", "linear2")).to_be_attached()
    answer(bench, "a", "Add")
    answer(bench, "i", "input1")
    expect(bench.totals()).to_contain_text("84 parameters")

    answer(bench, "g", "linear2")
    keyboard.press("s")
    expect(bench.layer("linear3")).to_contain_text("shares linear2")
    expect(bench.layer("linear2")).to_contain_text("shared")
    answer(bench, "c", "add1")
    answer(bench, "g", "relu2")
    keyboard.press("Delete")
    keyboard.press("l")
    layers = saved(bench, api, model)
    assert layers["relu1"]["type"] == "Tanh"
    assert layers["add1"]["inputs"] == ["linear2", "input1", "linear3"]
    assert layers["linear2"]["position"][1] == layers["linear3"]["position"][1]
    assert api.get(model)["report"]["parameter_count"] == 84
