"""Blocks, repeats, args, sharing and parameter names."""

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.workloads import document, random_data, trainer_for
from engine.checks.training import build
from engine.document import Binding, setup
from tests.engine.support.networks import wired
from tests.engine.support.oracle import assert_layer_agrees
from tests.engine.support.twin import twin_of
from tests.support.data import chain, layer

X = layer("x", "Input", shape=[6])
UNIT = {
    "args": {"width": 4},
    "layers": [
        layer("in", "Input"),
        layer("fc", "Linear", out_features="$width"),
        layer("act", "Tanh"),
        layer("norm", "BatchNorm1d"),
    ],
}


def model(*layers, **keys):
    return {**chain(X, *layers), "blocks": {"Unit": UNIT}, **keys}


def weights(graph, **options):
    return {
        name: param.shape for name, param in setup(graph, **options).network.named_params() if param.ndim == 2
    }


def test_repeat_always_numbers_its_copies():
    graph = model(
        {**layer("one", "Unit"), "repeat": 1},
        {**layer("two", "Unit", width=3), "repeat": "$depth - 1"},
        args={"depth": 3},
    )
    assert weights(graph) == {"one.0.fc.weight": (4, 6), "two.0.fc.weight": (3, 4), "two.1.fc.weight": (3, 3)}
    assert len(weights(graph, args={"depth": 5})) == 5


@pytest.mark.parametrize(
    ("text", "value"),
    [("$n", 7), ("2 * ($n + 1) // 3", 5), ("$n % 4 - -1", 4), ("$n*$n-40", 9), (" 3 + 4 * 2 ", 11)],
)
def test_integer_arithmetic(text, value):
    assert weights(model(layer("fc", "Linear", out_features=text), args={"n": 7})) == {
        "fc.weight": (value, 6)
    }


@pytest.mark.parametrize(
    "text", ["$n / 2", "$n ** 9", "$n // 0", "$p * 2", "$n.real", "$n(1)", "__import__('os') + $n", "$n +"]
)
def test_anything_else_is_refused(text):
    (problem,) = setup(
        model(layer("fc", "Linear", out_features=text), args={"n": 7, "p": 0.5})
    ).report.problems
    assert (problem.layer, problem.code) == ("fc", "bad_expression")


def test_an_arg_holds_any_json_value_and_a_type_too():
    args = {"kind": "Reshape", "shape": [2, -1], "flag": False}
    graph = model(
        layer("r", "$kind", shape="$shape"), layer("fc", "Linear", out_features=5, bias="$flag"), args=args
    )
    assert {name: param.shape for name, param in setup(graph).network.named_params()} == {"fc.weight": (5, 3)}


def test_outputs_and_vocabulary_come_from_the_data_that_a_layer_meets():
    def branch(name):
        return [
            layer(name, "Input", dtype="int64"),
            layer(f"{name}_embed", "Embedding", num_embeddings="$vocabulary", embedding_dim=2),
            layer(f"{name}_pool", "Mean"),
            layer(f"{name}_head", "Linear", out_features="$outputs"),
        ]

    graph = {**chain(*branch("a"), *branch("b")), "outputs": ["a_head", "b_head"]}
    binding = Binding({"a": (5,), "b": (7,)}, {"a_head": 3, "b_head": 1}, {"a": 10, "b": 20})
    assert list(weights(graph, binding=binding).values()) == [(10, 2), (3, 2), (20, 2), (1, 2)]


def test_a_block_takes_several_inputs_and_gives_several_outputs(backend):
    block = {
        "layers": [
            layer("a", "Input"),
            layer("b", "Input"),
            wired("less", "Subtract", ["a", "b"]),
            wired("more", "Multiply", ["a", "less"]),
        ],
        "outputs": ["less", "more"],
    }
    graph = model(
        layer("token", "Parameter", shape=[6]),
        {**wired("pair", "Pair", ["x", "token"]), "repeat": 2},
        wired("join", "Concat", ["pair:1", "token"]),
        blocks={"Pair": block},
        outputs=["join", "pair"],
    )
    network = build(graph)
    assert network.output_shapes == {"join": (12,), "pair": (6,)}
    assert_layer_agrees(backend, network, [(3, 6)])


def test_a_sharing_layer_has_no_names_of_its_own_and_trains_the_same_tensors(backend):
    graph = model(
        {**layer("early", "Unit", width=6), "share": "owner"},
        layer("owner", "Unit", width=6),
        layer("act", "Tanh"),
        {**layer("late", "Unit", width=6), "share": "owner"},
    )
    result = setup(graph)
    assert {name.partition(".")[0] for name in result.network.get_states()} == {"owner"}
    assert result.report.parameter_count == 6 * 6 + 3 * 6
    assert_layer_agrees(backend, result.network, [(9, 6)])


@pytest.mark.parametrize(
    ("sharer", "message"),
    [
        ({**layer("b", "Linear", out_features=6), "share": "fcc"}, "Did you mean `fc`"),
        ({**layer("b", "LayerNorm"), "share": "fc"}, "only with the same type"),
        (
            {**layer("b", "Linear", out_features=5), "share": "fc"},
            "tensor of 6×6, but its settings and input call for 5×6",
        ),
        (
            {**layer("b", "Linear", out_features=6), "share": "fc", "param_names": {"weight": "W"}},
            "no names of its own",
        ),
        ({**layer("b", "Linear", out_features=6), "param_names": {"wieght": "W"}}, "Did you mean `weight`"),
        (
            {**layer("b", "Linear", out_features=6), "param_names": {"bias": "fc.bias"}},
            "both named `fc.bias`",
        ),
    ],
)
def test_sharing_and_naming_that_cannot_work_are_problems(sharer, message):
    (problem,) = setup(
        model(layer("fc", "Linear", out_features=6), layer("act", "ReLU"), sharer)
    ).report.problems
    assert message in problem.message


def test_param_names_are_kept_with_no_prefix():
    named = {
        **UNIT,
        "layers": [UNIT["layers"][0], {**UNIT["layers"][1], "param_names": {"weight": "Weight"}}],
    }
    result = setup(model(layer("body", "Unit"), blocks={"Unit": named}))
    assert list(result.network.get_states()) == ["Weight", "body.fc.bias"]
    assert [spec.name for spec in result.report.layers[-1].parameters] == ["Weight", "body.fc.bias"]


def test_a_block_hides_a_layer_type_of_its_name():
    assert weights(model(layer("body", "GRU"), blocks={"GRU": UNIT})) == {"body.fc.weight": (4, 6)}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"blocks": {"Unit": {"layers": [layer("in", "Input"), layer("again", "Unit")]}}}, "contains itself"),
        ({"layers": [X, {**layer("body", "ReLU"), "repeat": 10**9}]}, "limit of 10,000 layers"),
    ],
)
def test_blocks_that_never_end_are_refused(keys, message):
    assert message in setup(model(layer("body", "Unit"), **keys)).report.problems[0].message


def test_all_independent_problems_come_at_once_and_none_that_follows():
    broken = {**UNIT, "layers": [*UNIT["layers"], layer("drop", "Dropout", p=2)]}
    graph = model(
        layer("conv", "Conv2d", out_channels=2, kernel_size=3),
        layer("waits", "MaxPool2d", kernel_size=99),
        layer("two", "Linear", out_featurs=3, bias="no"),
        {**layer("body", "Unit"), "repeat": 3},
        layer("sum", "Add"),
        blocks={"Unit": broken},
    )
    assert sorted((problem.layer, problem.code) for problem in setup(graph).report.problems) == [
        ("body.0.drop", "bad_value"),
        ("conv", "shape"),
        ("sum", "input_count"),
        ("two", "bad_value"),
        ("two", "unknown_key"),
    ]


@pytest.mark.parametrize("name", ["cnn", "resnet20", "transformer"])
def test_multiply_adds_agree_with_pytorchs_counter(name):
    result = setup(document(name))
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        twin_of(result.network)(torch.zeros(2, *result.network.input_shape()))
    assert result.report.multiply_adds == counter.get_total_flops() // 4
    assert result.report.multiply_adds == sum(
        entry.multiply_adds for entry in result.report.layers if "." not in entry.path
    )


def test_each_layer_reports_its_costs():
    _, lstm, head = setup(document("lstm")).report.layers
    assert (lstm.multiply_adds, head.multiply_adds) == (64 * 4 * 128 * (32 + 128), 128 * 4)
    assert head.activation_bytes == 4 * 4


@pytest.mark.parametrize("name", ["mlp-wide", "cnn", "resnet20", "lstm", "transformer"])
def test_the_memory_estimate_is_near_what_the_plan_takes(name):
    result = setup(document(name), batch_size=32)
    plan = trainer_for(result.network, random_data(result.network, 32), 32, "numpy").compiled(32).plan
    taken = plan.arena_bytes + sum(buffer.nbytes for buffer in plan.externals)
    assert taken / 2 < result.report.training_bytes < taken * 3


def test_the_memory_estimate_follows_the_plan_when_all_but_the_head_is_frozen():
    graph = document("resnet20")
    *body, head = graph["layers"]
    frozen = [each | {"frozen": each["type"] != "Input"} for each in body]
    result = setup(graph | {"layers": [*frozen, head]}, batch_size=32)
    plan = trainer_for(result.network, random_data(result.network, 32), 32, "numpy").compiled(32).plan
    taken, report = plan.arena_bytes + sum(buffer.nbytes for buffer in plan.externals), result.report
    assert taken / 2 < report.training_bytes < taken * 3
    assert report.training_bytes == sum(each.training_bytes for each in report.layers if "." not in each.path)
