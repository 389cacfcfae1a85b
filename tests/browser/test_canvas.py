"""What the canvas shows, on the screen and in files."""

import json
from xml.etree import ElementTree

from PIL import Image
from playwright.sync_api import expect

from tests.browser.accessibility import AXE, BESIDE_THE_PALETTE, violations
from tests.browser.drawing import IMAGE, MLP, ROW, drag, draw, grip, layer, middle, save_file, saved


def test_where_the_costs_go(bench, api):
    conv = layer("conv", "Conv2d", out_channels=4, kernel_size=3)
    draw(bench, api, IMAGE, conv, layer("flat", "Flatten"), layer("head", "Linear", out_features=2))
    rows = bench.region("Where the costs go").get_by_role("button")
    expect(rows).to_have_text(["head 290 params 72%", "conv 112 params 28%"])
    bench.totals().get_by_text("multiply-adds").click()
    expect(rows).to_have_text(["conv 3.89K mult-adds 93%", "head 288 mult-adds 7%"])
    expect(bench.layer("head")).to_contain_text("288 mult-adds")
    rows.first.click()
    expect(bench.field("Name")).to_have_value("conv")


def test_a_narrow_window_fits_the_layers_at_a_size_that_can_be_read(bench, api):
    bench.page.set_viewport_size({"width": 900, "height": 720})
    draw(bench, api, *MLP)
    card = bench.page.locator(".react-flow__node").first.bounding_box()
    canvas = bench.page.get_by_label("Canvas", exact=True).bounding_box()
    assert canvas["width"] / 3 < card["width"] < canvas["x"] + canvas["width"] - card["x"]


def test_in_a_narrow_window_a_long_name_gives_way_to_the_tools(bench, api):
    bench.page.set_viewport_size({"width": 900, "height": 720})
    draw(bench, api, *MLP)
    bench.field("Model name").fill("penguins_raw: Species, trial 7")
    more, theme = (bench.button(name).bounding_box() for name in ("More actions", "Dark theme"))
    assert more["x"] + more["width"] <= theme["x"] <= 900 - theme["width"]


def test_a_loose_layer_drops_onto_a_link_and_a_loose_link_asks_for_a_layer(bench, api):
    model = draw(bench, api, *MLP)
    x, y = middle(bench.layer("fc"))
    drag(bench, grip(bench.button("Dropout")), (x + 280, y))
    drag(bench, middle(bench.layer("dropout1")), middle(bench.wire("act", "head")))
    expect(bench.wire("dropout1", "head")).to_be_attached()

    drag(bench, middle(bench.layer("x").locator(".source")), (x + 280, y))
    bench.type("Add a layer after x", "tanh\n")
    expect(bench.shape("tanh1")).to_have_text("10")
    layers = saved(bench, api, model)
    assert layers["dropout1"]["position"][0] == layers["act"]["position"][0]


def test_a_document_is_exported_and_imported(bench, api, tmp_path):
    draw(bench, api, *MLP)
    exported = save_file(bench, "Export the document", tmp_path)
    layers = json.loads(exported.read_text())["layers"]
    assert [{key: one[key] for key in ("name", "type", "config")} for one in layers] == MLP

    model = bench.open_model(api, {"format": 1, "layers": []})
    (tmp_path / "table.json").write_text("a,b\n1,2\n")
    bench.choose_files(bench.button("Import a document"), tmp_path / "table.json")
    expect(bench.text("It is not JSON")).to_be_visible()
    bench.drop_files(bench.page.get_by_label("Canvas", exact=True), exported)
    expect(bench.shape("head")).to_have_text("3")
    assert list(saved(bench, api, model).values()) == layers


def test_names_are_text_on_the_canvas_and_in_the_image(bench, api, tmp_path):
    names = ["<script>x()</script>", '"it\'s" & <img src=x>', "卷积层"]
    draw(bench, api, ROW, *(layer(name, "ReLU") for name in names), layer("odd", "<b>苔\x07", p="<i>"))
    expect(bench.page.locator(".layer-name")).to_have_text(["x", *names, "odd"])
    expect(bench.problem("odd")).to_contain_text("<b>苔")
    assert bench.page.locator("body script, img[src=x]").count() == 0

    svg = ElementTree.parse(save_file(bench, "SVG", tmp_path)).getroot()
    assert {*names, "<b>苔 (p=<i>)"} <= set(svg.itertext())
    assert {each.tag.partition("}")[2] for each in svg.iter()} == {
        "svg",
        "title",
        "rect",
        "path",
        "g",
        "text",
    }
    with Image.open(save_file(bench, "PNG", tmp_path)) as image:
        assert image.size == (2 * int(svg.get("width")), 2 * int(svg.get("height")))
        darkest, lightest = image.convert("L").getextrema()
    assert darkest < 64 < 192 < lightest


def test_a_running_job_shows_its_health_on_the_layers(bench, api):
    # The second ReLU gets nothing above zero.
    dying = [layer("first", "ReLU"), layer("turn", "Scale", factor=-1), layer("second", "ReLU")]
    layers = [layer("x", "Input"), layer("fc", "Linear", out_features=8), *dying, MLP[-1]]
    model = api.model({"format": 1, "layers": layers})
    bench.page.add_init_script(path=AXE)
    bench.open(f"/models/{model['id']}")
    expect(bench.layer("fc")).to_be_visible()
    job = api.submit(model, api.create("/datasets/samples/wine"), "cultivar", epochs=100_000)

    expect(bench.layer("second")).to_contain_text("ø 100%")
    expect(bench.problem("second")).to_contain_text("no longer learn")
    expect(bench.layer("head").get_by_title("gradient")).to_contain_text("∇")
    expect(bench.layer("head").get_by_title("update to weight")).to_contain_text("Δ")
    api.post(f"/jobs/{job['id']}/cancel")
    expect(bench.layer("fc")).to_contain_text("params")

    bench.open(f"/models/{model['id']}/runs/{job['id']}")
    sample = next(one for one in api.get(f"/jobs/{job['id']}/health")["layers"] if one["path"] == "fc")
    expect(bench.layer("fc").get_by_title("spread")).to_contain_text(f"{sample['spread']:.2g}")
    assert violations(bench, BESIDE_THE_PALETTE) == []


def test_the_editor_and_its_dialogs_are_accessible(bench, api):
    bench.page.add_init_script(path=AXE)
    keyboard, dialog = bench.page.keyboard, bench.page.get_by_role("dialog")
    twin = layer("twin", "Linear", ["x"], out_features=16) | {"share": "fc"}
    draw(bench, api, *MLP[:2], twin, layer("sum", "Add", ["fc", "twin"]), MLP[-1], layer("act", "Relu"))
    found = violations(bench)
    bench.layer("head").click()
    found += violations(bench, BESIDE_THE_PALETTE)
    for keys in ("ControlOrMeta+K", "?", "h", "ControlOrMeta+G"):
        keyboard.press(keys)
        expect(dialog.locator("input, dl, .layer").first).to_be_visible()
        found += violations(bench)
        keyboard.press("Escape")
        expect(dialog).to_be_hidden()

    bench.layer("sum").click(modifiers=["Shift"])
    bench.layer("sum").click(button="right")
    expect(bench.page.get_by_role("menu")).to_be_visible()
    found += violations(bench, "[role=menu]")
    bench.page.get_by_role("menuitem", name="Repeat").click()
    bench.button("Group").click()
    bench.button("Open the block").click()
    expect(bench.field("Block name")).to_have_value("Block1")
    found += violations(bench, BESIDE_THE_PALETTE)

    bench.button("More actions").click()
    bench.page.get_by_role("menuitem", name="Names in the checkpoint").click()
    expect(dialog).to_contain_text("fc.weight")
    found += violations(bench)
    assert not found, "\n".join(found)


def test_a_long_model_is_drawn_wherever_the_view_goes(bench, api):
    layers = [layer(f"act{row}", "ReLU") | {"position": [0, 72 * row]} for row in range(1, 70)]
    draw(bench, api, ROW | {"position": [0, 0]}, *layers)
    expect(bench.layer("act1")).to_be_visible()
    expect(bench.layer("act50")).to_have_count(0)
    bench.button("Fit View").click()
    expect(bench.page.locator(".react-flow__node")).to_have_count(70)
    expect(bench.shape("act50")).to_have_text("10")
    expect(bench.wire("act49", "act50")).to_be_attached()
