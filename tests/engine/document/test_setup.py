import json

import pytest

from benchmarks.workloads import document
from engine.document import Binding, catalogue, ports, setup, templates
from tests.engine.support.networks import wired
from tests.support.data import chain, layer

IMAGE = layer("image", "Input", shape=[3, 8, 8])


def shapes(report):
    return {entry.path: entry.output_shapes and entry.output_shapes[0] for entry in report.layers}


def only_problem(graph, **options):
    result = setup(graph, **options)
    (problem,) = result.report.problems
    assert result.network is None
    return problem


def test_the_report_gives_every_shape_and_parameter():
    report = json.loads(json.dumps(setup(document("cnn")).report.to_json()))
    assert (report["valid"], report["parameter_count"], report["problems"]) == (True, 421_642, [])
    assert [entry["output_shapes"] for entry in report["layers"]][2:8:2] == [
        [[32, 28, 28]],
        [[64, 14, 14]],
        [[64, 7, 7]],
    ]
    assert report["layers"][1]["parameters"][0] == {
        "name": "conv1.weight", "shape": [32, 1, 3, 3], "dtype": "float32", "trainable": True,
    }  # fmt: skip


def test_resnet18_has_pytorchs_names_and_takes_no_memory():
    result = setup(document("resnet18"))
    states = result.network.named_states()
    assert (result.report.parameter_count, len(states)) == (11_689_512, 122)
    assert states["layer2.0.downsample.1.running_var"].shape == (128,)
    assert list(states) == [spec.name for entry in result.report.layers for spec in entry.parameters]
    assert not any(variable.is_allocated for variable in states.values())


def test_data_supplies_the_input_shape_and_the_outputs():
    graph = document("table")
    assert vars(ports(graph)) == {"inputs": {"features": None}, "outputs": ["head"]}
    assert {problem.code for problem in setup(graph).report.problems} == {"needs_data"}
    report = setup(graph, {"width": 5}, Binding({"features": (7,)}, {"head": 3})).report
    assert list(shapes(report).values()) == [(7,), (5,), (5,), (5,), (5,), (3,)]


@pytest.mark.parametrize("template", templates(), ids=lambda template: template["name"])
def test_templates_are_sound_as_they_stand(template):
    assert setup(template["graph"]).report.problems == []


def test_stand_ins_give_way_to_data():
    graph = next(template["graph"] for template in templates() if template["name"] == "small-cnn")
    network = setup(graph, binding=Binding({"image": (3, 9, 11)}, {"head": 4})).network
    assert (network.input_shapes, network.output_shapes) == ({"image": (3, 9, 11)}, {"head": (4,)})


@pytest.mark.parametrize("kind", catalogue(), ids=lambda kind: kind["type"])
def test_the_catalogue_describes_each_layer_and_offers_starting_values(kind):
    properties = json.loads(json.dumps(kind["config"]))["properties"]
    assert kind["summary"].endswith(".")
    assert all(properties[key]["examples"] != [None] for key in kind["config"]["required"])


def test_any_name_works_and_order_does_not_matter():
    names = ["train", "forward", "children", "inputs", "_members", "0", "a-b"]
    layers = [
        wired(name, "Linear", [before], out_features=2)
        for before, name in zip(["image", *names], names, strict=False)
    ]
    network = setup({"layers": [*reversed(layers), IMAGE], "outputs": ["a-b"]}).network
    assert set(network.get_states()) == {f"{name}.{key}" for name in names for key in ("weight", "bias")}
    assert network.setup((3, 8, 8)).eval().output_shape() == (3, 8, 2)


@pytest.mark.parametrize(
    ("layers", "at", "code", "message"),
    [
        ([layer("a", "Conv2D")], "a", "unknown_type", "Did you mean `Conv2d`?"),
        ([layer("a", "Linear", out_feature=2)], "a", "unknown_key", "Did you mean `out_features`?"),
        ([layer("a", "Linear")], "a", "missing_key", "needs a value for `out_features`"),
        ([layer("a", "Linear", out_features=0)], "a", "bad_value", "a whole number from 1"),
        ([layer("a", "Linear", out_features=True)], "a", "bad_value", "not True"),
        ([layer("a", "Linear", out_features="$wide")], "a", "unknown_arg", "no arg `wide`"),
        ([layer("a", "Linear", out_features=10**9)], "a", "limit", "past the limit"),
        ([{**layer("a", "ReLU"), "input": ["image"]}], "a", "unknown_key", "Did you mean `inputs`?"),
        ([wired("a", "ReLU", ["imgae"])], "a", "unknown_input", "Did you mean `image`?"),
        ([wired("a", "ReLU", ["image:1"])], "a", "unknown_input", "has 1 output"),
        ([wired("a", "ReLU", [])], "a", "unconnected", "has no input"),
        ([wired("a", "ReLU", ["image", "image"])], "a", "input_count", "takes 1 input, but has 2"),
        ([layer("a", "Add")], "a", "input_count", "2 or more inputs"),
        ([wired("a", "Add", ["image", "a"])], "a", "cycle", "`a` → `a`"),
        ([wired("a", "Add", ["image", "b"]), layer("b", "ReLU")], "a", "cycle", "`a` → `b` → `a`"),
        ([layer("a", "ReLU"), layer("a", "ReLU")], "a", "duplicate_name", "Two layers are named `a`"),
        ([layer("a b", "ReLU")], None, "bad_name", "cannot be named 'a b'"),
        ([layer("a", "MaxPool2d", kernel_size=9)], "a", "shape", "9×9 for its kernel, but got 3×8×8"),
        ([layer("f", "Flatten"), layer("a", "BatchNorm2d")], "a", "shape", "height × width, but got 192"),
        ([layer("f", "Flatten"), wired("a", "Add", ["f", "image"])], "a", "shape", "192 and 3×8×8"),
    ],
)  # fmt: skip
def test_a_fault_is_one_problem_that_names_its_cause(layers, at, code, message):
    report = setup(chain(IMAGE, *layers, layer("after", "ReLU"))).report
    (problem,) = [problem for problem in report.problems if problem.severity == "error"]
    assert (problem.layer, problem.code) == (at, code)
    assert message in problem.message
    assert (shapes(report)["image"], shapes(report)["after"], report.valid) == ((3, 8, 8), None, False)


def test_an_input_with_no_shape_is_one_problem_however_many_wait():
    graph = chain(
        layer("x", "Input"), *(wired(name, "ReLU", ["x"]) for name in "abc"), wired("sum", "Add", [*"abc"])
    )
    assert only_problem(graph).layer == "x"


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (None, "must be an object"),
        ({"layers": []}, "no layers yet"),
        ({"layers": [IMAGE], "format": 2}, "reads `format` 1"),
        ({"layers": [IMAGE], "output": ["image"]}, "Did you mean `outputs`?"),
        ({"layers": [IMAGE], "outputs": []}, "one or more"),
        ({"layers": [3]}, "Layer 1 must be an object"),
    ],
)
def test_a_malformed_document_is_a_problem(graph, message):
    assert message in only_problem(graph).message


def test_a_model_that_does_not_fit_its_data_is_told_how_to():
    graph = chain(IMAGE, layer("head", "Linear", out_features=5))
    assert "Insert a Flatten" in only_problem(graph, binding=Binding({}, {"head": 5})).message
    assert "the data gives 4" in only_problem(graph, binding=Binding({"image": (4,)})).message
    assert "no arg `width`" in only_problem(chain(IMAGE), args={"width": 3}).message


@pytest.mark.parametrize("source", ["missing{}", "n{}"], ids=["links", "loops"])
def test_hundreds_of_faulty_links_end_in_one_refusal(source):
    layers = [wired(f"n{number}", "ReLU", [source.format(number)]) for number in range(300)]
    problems = setup(chain(IMAGE, *layers)).report.problems
    assert "more than 100" in problems[-1].message
    assert len(problems) < 110
