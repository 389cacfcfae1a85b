import copy

import jsonpatch
import pytest

from engine.document import Binding, ports, setup
from tests.engine.support.networks import wired
from tests.support.data import chain, layer

IMAGE = layer("x", "Input", shape=[3, 8, 8])
ROW = layer("x", "Input", shape=[10])
SERIES = layer("x", "Input", shape=[12, 6])
WORDS = [
    layer("x", "Input", shape=[12], dtype="int64"),
    layer("embed", "Embedding", num_embeddings=9, embedding_dim=6),
]
HEAD = layer("head", "Linear", out_features="$outputs")


def conv(name="a", out_channels=4, kernel_size=3, kind="Conv2d", **config):
    return layer(name, kind, out_channels=out_channels, kernel_size=kernel_size, **config)


def linear(name="a", size=4):
    return layer(name, "Linear", out_features=size)


def case(code, first_fix, *layers, kind=None, outputs=5, **keys):
    return pytest.param({**chain(*layers), **keys}, code, first_fix, kind, outputs, id=f"{code}: {first_fix}")


def problems(graph, kind, outputs):
    names = ports(graph).outputs if kind else []
    return setup(
        graph, binding=Binding({}, dict.fromkeys(names, outputs), kinds=dict.fromkeys(names, kind))
    ).report.problems


C, R = {"kind": "logits"}, {"kind": "unbounded"}
CASES = [
    case("missing_flatten", "Insert a Flatten before `head`", IMAGE, conv(), HEAD, **C),
    case(
        "missing_flatten",
        "Insert a Flatten before `fc`",
        IMAGE,
        conv(),
        linear("fc"),
        layer("r", "ReLU"),
        HEAD,
        **C,
    ),
    case("missing_flatten", "Insert a Flatten before `b`", IMAGE, conv(), layer("r", "ReLU"), linear("b")),
    case(
        "missing_flatten", "Read the final state of `a`", SERIES, layer("a", "GRU", hidden_size=3), HEAD, **C
    ),
    case("missing_flatten", "Insert a Mean", *WORDS, HEAD, **C),
    case("shape", "Insert a Flatten before `n`", IMAGE, conv(), layer("n", "BatchNorm1d"), linear("b")),
    case("missing_permute", "Insert a Permute", *WORDS, layer("d", "Dropout"), conv(kind="Conv1d")),
    case(
        "missing_permute", "Insert a Permute", SERIES, conv(kind="Conv1d"), layer("b", "LSTM", hidden_size=3)
    ),
    case("missing_permute", "Insert a Permute", layer("x", "Input", shape=[32, 32, 3]), conv()),
    case("shape", "Insert a Permute", *WORDS, conv(kind="Conv1d", kernel_size=9)),
    case("shape", "Insert a Reshape and a Permute", IMAGE, layer("a", "LSTM", hidden_size=3)),
    case("shape", "Insert a Reshape", layer("x", "Input", shape=[8, 8]), conv()),
    case("shape", "Change the type to BatchNorm1d", ROW, linear(), layer("b", "BatchNorm2d")),
    case("shape", "Pass `x` through a Conv2d", IMAGE, conv(padding=1), wired("s", "Add", ["a", "x"])),
    case(
        "shape", "Pass `x` through a Conv2d", IMAGE, conv(padding=1, stride=2), wired("s", "Add", ["x", "a"])
    ),
    case(
        "shape",
        "Pass `x` through an AdaptiveAvgPool2d and a Conv2d",
        IMAGE,
        conv(),
        wired("s", "Add", ["a", "x"]),
    ),
    case("shape", "Pass `x` through an Upsample", IMAGE, conv(padding=2), wired("s", "Concat", ["a", "x"])),
    case("shape", "Pass `x` through a Linear", ROW, linear(), wired("s", "Multiply", ["a", "x"])),
    case(
        "shape",
        "Pass `embed` through a Linear",
        *WORDS,
        layer("a", "GRU", hidden_size=3),
        wired("s", "Add", ["a", "embed"]),
    ),
    case(
        "shape",
        "Pass `x` through a Permute",
        SERIES,
        layer("a", "Permute", axes=[1, 0]),
        wired("s", "Add", ["a", "x"]),
    ),
    case("shape", "Set `padding` of `a` to same", IMAGE, conv(kernel_size=11)),
    case("shape", "Set `kernel_size` of `p` to 6", IMAGE, conv(), layer("p", "MaxPool2d", kernel_size=7)),
    case("shape", "Set `groups` of `b` to 2", IMAGE, conv(), conv("b", 6, groups=3)),
    case("bad_value", "Set `groups` of `b` to 2", IMAGE, conv(), conv("b", 4, groups=3)),
    case("bad_value", "Use the default for `groups`", IMAGE, conv(groups=3)),
    case("shape", "Set `num_groups` of `a` to 3", IMAGE, layer("a", "GroupNorm", num_groups=8)),
    case("shape", "Set `num_heads` of `a` to 3", SERIES, layer("a", "MultiheadAttention", num_heads=4)),
    case("shape", "Set `nhead` of `a` to 6", SERIES, layer("a", "TransformerEncoderLayer", nhead=8)),
    case("output_mismatch", "Set `out_features` of `a` to $outputs", ROW, linear(), **C),
    case("output_mismatch", "End with a Flatten and a Linear", IMAGE, conv(), **C),
    case(
        "output_mismatch",
        "End with a Permute",
        IMAGE,
        conv("a", 2, padding=1),
        layer("last", "Permute", axes=[1, 2, 0]),
        kind="logits",
        outputs=(2, 8, 8),
    ),
    case("output_mismatch", "End with a Linear", ROW, layer("a", "ReLU"), **R),
    case(
        "output_mismatch",
        "Set `out_channels`",
        IMAGE,
        conv(padding=1),
        kind="logits",
        outputs=(2, 8, 8),
    ),
    case("shape", "Set `padding` of `b` to same", IMAGE, conv(), conv("b"), wired("s", "Add", ["b", "a"])),
    case(
        "shape",
        "Pass `p` through an Upsample",
        IMAGE,
        layer("p", "MaxPool2d", kernel_size=2),
        wired("s", "Concat", ["p", "x"]),
    ),
    case(
        "shape",
        "Set `shape` of `p` to [1, 6]",
        SERIES,
        layer("p", "Parameter", shape=[1, 64]),
        wired("s", "Concat", ["p", "x"]),
    ),
    case("shape", "Set `sizes` of `a` to [4, 3, 3]", ROW, layer("a", "Split", sizes=[1, 1, 1])),
    case("shape", "Set `axes` of `a` to [1, 2, 0]", IMAGE, layer("a", "Permute", axes=[1, 0])),
    case("shape", "Transpose its second input", SERIES, wired("a", "MatMul", ["x", "x"])),
    case(
        "shape", "Use `x` as the value too", SERIES, wired("a", "MultiheadAttention", ["x", "x"], num_heads=2)
    ),
    case(
        "unknown_input",
        "Read from `a:1`",
        SERIES,
        layer("a", "GRU", hidden_size=3),
        wired("b", "ReLU", ["a:2"]),
    ),
    case("dtype", "Set `dtype` of `x` to int64", ROW, WORDS[1]),
    case("unknown_type", "Change the type to Linear", ROW, layer("a", "Liner", out_features=3)),
    case("unknown_type", "then set `out_features` to 128", ROW, layer("a", "linear")),
    case("unknown_key", "Rename `kernelsize` to `kernel_size`", IMAGE, layer("a", "MaxPool2d", kernelsize=2)),
    case("unknown_key", "Remove `inplace`", ROW, layer("a", "ReLU", inplace=True)),
    case("unknown_key", "Remove `a/b~`", ROW, layer("a", "ReLU", **{"a/b~": 1})),
    case("unknown_key", "Rename `input` to `inputs`", ROW, {**linear(), "input": ["x"]}),
    case("unknown_key", "Rename `output` to `outputs`", ROW, linear(), output=["a"]),
    case("unknown_input", "Read from `first`", ROW, linear("first"), wired("b", "ReLU", ["frist"])),
    case("unknown_input", "Read from `a`", ROW, linear(), wired("b", "ReLU", ["a:1"])),
    case("unknown_arg", "Use `$width`", ROW, linear(size="2 * $widht"), args={"width": 2}),
    case("duplicate_name", "Rename the later one to `a2`", ROW, linear(), layer("a", "ReLU"), linear("b")),
    case("unconnected", "Read from `a`", ROW, linear(), wired("b", "ReLU", [])),
    case("squashed_logits", "Remove `s`", ROW, HEAD, layer("s", "Softmax"), **C),
    case("squashed_logits", "Remove `s`", ROW, linear(), layer("s", "LogSoftmax")),
    case("squashed_logits", "Remove `s`", ROW, HEAD, layer("s", "Sigmoid"), kind="logits"),
    case("softmax_of_one", "Remove `s`", ROW, linear(size=1), layer("s", "Softmax")),
    case("bounded_output", "Remove `s`", ROW, HEAD, layer("s", "Tanh"), **R),
    case("stacked_linears", "Insert a ReLU before `b`", ROW, linear(), linear("b")),
    case("unused_layer", "Remove `a`", ROW, linear(), wired("b", "ReLU", ["x"])),
    case("unused_layer", "Remove `a` and `b`", ROW, linear(), layer("b", "ReLU"), wired("c", "ReLU", ["x"])),
    case(
        "huge_linear",
        "Change `f` to a GlobalAvgPool",
        layer("x", "Input", shape=[64, 56, 56]),
        layer("f", "Flatten"),
        linear(size=99),
    ),
]
WARNINGS = {
    "missing_permute",
    "squashed_logits",
    "softmax_of_one",
    "bounded_output",
    "stacked_linears",
    "unused_layer",
    "huge_linear",
}


@pytest.mark.parametrize(("graph", "code", "first_fix", "kind", "outputs"), CASES)
def test_every_fix_removes_its_problem_and_adds_no_other(graph, code, first_fix, kind, outputs):
    untouched = copy.deepcopy(graph)
    (problem,) = problems(graph, kind, outputs)
    assert graph == untouched
    assert problem.code == code
    assert (problem.severity == "warning") == (code in WARNINGS or (code == "missing_flatten" and not kind))
    assert first_fix in problem.fixes[0].label
    for fix in problem.to_json()["fixes"]:
        assert problems(jsonpatch.apply_patch(graph, fix["patch"]), kind, outputs) == []


def test_a_convolution_of_a_flat_row_can_be_removed():
    graph = chain(layer("x", "Input", shape=[7]), conv(), layer("head", "Linear", out_features=2))
    (problem,) = setup(graph).report.to_json()["problems"]
    assert [fix["label"] for fix in problem["fixes"]] == ["Remove `a`"]


def test_a_fix_inside_a_repeated_block_edits_the_block():
    block = {"layers": [layer("in", "Input"), conv(padding=1), wired("sum", "Add", ["a", "in"])]}
    graph = {**chain(IMAGE, {**layer("body", "Block"), "repeat": 3}), "blocks": {"Block": block}}
    (problem,) = setup(graph).report.problems
    fixed = jsonpatch.apply_patch(graph, problem.fixes[0].patch)
    assert (problem.layer, fixed["layers"]) == ("body.0.sum", graph["layers"])
    assert setup(fixed).report.problems == []


def test_a_fix_leaves_other_problems_as_they_are():
    graph = chain(
        ROW, layer("a", "Liner", out_features=3), layer("b", "ReLU"), layer("c", "Dropout", prob=0.1)
    )
    first, second = setup(graph).report.problems
    assert [p.message for p in setup(jsonpatch.apply_patch(graph, first.fixes[0].patch)).report.problems] == [
        second.message
    ]


@pytest.mark.parametrize(
    ("graph", "kind"),
    [
        (chain(ROW, HEAD, layer("s", "Sigmoid")), "any"),
        ({**chain(ROW, linear(size=5), HEAD), "outputs": ["a", "head"]}, "unbounded"),
        (chain(*WORDS, linear(), layer("r", "ReLU"), layer("m", "Mean"), HEAD), "logits"),
        (
            chain(IMAGE, conv(kernel_size=3), conv("b", kernel_size=6), layer("f", "Flatten"), HEAD),
            "logits",
        ),
    ],
)
def test_sound_networks_get_no_warning(graph, kind):
    assert problems(graph, kind, 5) == []
