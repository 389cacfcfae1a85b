"""Drawing networks that are more than a chain, and fixing them. The full run tries more layers."""

import pytest
from playwright.sync_api import expect

from tests.browser.drawing import IMAGE, ROW, draw, layer, saved

SEQUENCE = layer("x", "Input", shape=[5, 8])
MISFIT = [
    IMAGE,
    layer("conv", "Conv2d", out_channels=6, kernel_size=3, padding=1),
    layer("sum", "Add", ["conv", "x"]),
]


def test_a_fix_on_the_canvas_repairs_a_shortcut_and_undo_takes_it_back(bench, api):
    model = draw(bench, api, *MISFIT)
    expect(bench.problem("sum").get_by_role("img", name="Error")).to_be_visible()
    bench.problem("sum").get_by_role("button").click()
    expect(bench.shape("sum")).to_have_text("6×8×8")
    layers = saved(bench, api, model)
    (added,) = layers.keys() - {"x", "conv", "sum"}
    assert layers["sum"]["inputs"] == ["conv", added]
    assert layers["x"]["position"][1] < layers[added]["position"][1] < layers["sum"]["position"][1]
    bench.button("Undo").click()
    expect(bench.problem("sum")).to_be_visible()
    assert list(saved(bench, api, model)) == ["x", "conv", "sum"]


def test_a_fix_waits_for_the_report_of_the_present_document(bench, api):
    draw(bench, api, *MISFIT)
    fix = bench.problem("sum").get_by_role("button")
    expect(fix).to_be_enabled()
    held = bench.hold("**/api/validate")
    bench.layer("conv").click()
    bench.add_layer("ReLU")
    check = held()
    expect(fix).to_be_disabled()
    check.continue_()
    fix.click()
    expect(bench.shape("sum")).to_have_text("6×8×8")
    expect(bench.wire("relu1", "sum")).to_be_attached()


def test_a_warning_leaves_the_totals_and_is_fixed_from_the_panel(bench, api):
    draw(bench, api, ROW, layer("a", "Linear", out_features=4), layer("b", "Linear", out_features=2))
    expect(bench.problem("b").get_by_role("img", name="Warning")).to_be_visible()
    for text in ("1 warning", "54 parameters", "48 multiply-adds", "4.8 KB to train"):
        expect(bench.totals()).to_contain_text(text)
    bench.page.get_by_role("tabpanel").get_by_role("button", name="Insert a ReLU").click()
    expect(bench.problem("b")).to_be_hidden()
    expect(bench.wire("relu", "b")).to_be_attached()


@pytest.mark.full
def test_a_head_reads_the_final_state(bench, api):
    model = draw(bench, api, SEQUENCE)
    bench.add_layer("LSTM")
    bench.add_layer("Linear")
    expect(bench.shape("linear1")).to_have_text("5×128")
    bench.select("Input", "lstm1:1 (final state)")
    expect(bench.shape("linear1")).to_have_text("128")
    assert saved(bench, api, model)["linear1"]["inputs"] == ["lstm1:1"]
    bench.page.reload()
    bench.connect("lstm1", "linear1", output=0)
    expect(bench.shape("linear1")).to_have_text("5×128")


def test_attention_takes_each_input_at_its_own_dot(bench, api):
    query = layer("query", "Parameter", shape=[2, 8])
    model = draw(bench, api, SEQUENCE, query, layer("attend", "MultiheadAttention", ["x"], num_heads=2))
    bench.connect("query", "attend", slot=0)
    bench.connect("x", "attend", slot=1)
    bench.layer("attend").click()
    bench.select("Value input", "x")
    expect(bench.shape("attend")).to_have_text("2×8")
    assert saved(bench, api, model)["attend"]["inputs"] == ["query", "x", "x"]


@pytest.mark.full
def test_a_split_is_joined_the_other_way_round(bench, api):
    model = draw(bench, api, ROW)
    bench.add_layer("Split")
    bench.type("Sizes", "4, 6")
    bench.add_layer("Concat")
    bench.select("Input 2", "split1:1")
    bench.button("Swap the inputs").click()
    expect(bench.shape("concat1")).to_have_text("10")
    assert saved(bench, api, model)["concat1"]["inputs"] == ["split1:1", "split1"]


def test_two_heads_share_their_weights(bench, api):
    heads = layer("a", "Linear", out_features=4), layer("b", "Linear", ["x"], out_features=2)
    model = draw(bench, api, ROW, *heads)
    bench.layer("a").click()
    bench.button("Add to the outputs").click()
    bench.layer("b").click()
    bench.select("Weights", "Those of a")
    expect(bench.totals()).to_contain_text("44 parameters")
    assert saved(bench, api, model)["b"]["share"] == "a"
    assert api.get(model)["graph"]["outputs"] == ["b", "a"]


def test_fractions_a_nullable_switch_and_none(bench, api):
    model = draw(bench, api, IMAGE)
    bench.add_layer("Upsample")
    expect(bench.shape("upsample1")).to_have_text("3×16×16")
    bench.type("Scale factor", "1.5 x 2")
    bench.select("Mode", "bilinear")
    bench.select("Align corners", "No")
    bench.add_layer("BatchNorm2d")
    bench.type("Momentum", "none")
    expect(bench.shape("batchnorm1")).to_have_text("3×12×16")
    layers = saved(bench, api, model)
    assert layers["upsample1"]["config"] == {
        "scale_factor": [1.5, 2],
        "mode": "bilinear",
        "align_corners": False,
    }
    assert layers["batchnorm1"]["config"] == {"momentum": None}


@pytest.mark.full
def test_an_embedding_keeps_its_size_as_the_stand_in_vocabulary(bench, api):
    model = draw(bench, api, layer("x", "Input", shape=[5], dtype="int64"))
    bench.add_layer("Embedding")
    bench.button("Choices for Num embeddings").click()
    bench.page.get_by_role("menuitem", name="$vocabulary").click()
    assert saved(bench, api, model)["embedding1"]["config"]["num_embeddings"] == "$vocabulary"
    assert api.get(model)["report"]["parameter_count"] == 64_000


# Between them the two have blocks, joins, two inputs and shared weights.
@pytest.mark.parametrize(
    "names", [["u-net", "siamese"], pytest.param(None, marks=pytest.mark.full)], ids=["two", "all"]
)
def test_a_template_draws_all_its_links_and_keeps_its_wiring(bench, api, names):
    graphs = {template["name"]: template["graph"] for template in api.get("/templates")["items"]}
    for name in names or graphs:
        graph = graphs[name]
        model = bench.open_model(api, graph)
        count = api.get(model)["report"]["parameter_count"]
        expect(bench.totals()).to_contain_text(f"{count:,} parameters")
        readers = (one for one in graph["layers"] if one["type"] not in ("Input", "TargetInput"))
        links = sum(len(one.get("inputs", [""])) for one in readers)
        expect(bench.page.get_by_label("Link from")).to_have_count(links)
        bench.type("Model name", "renamed")
        layers = saved(bench, api, model).values()
        assert all(one.pop("position") for one in layers)
        assert list(layers) == graph["layers"]
