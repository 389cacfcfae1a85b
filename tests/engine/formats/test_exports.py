"""The ONNX file and the generated module compute what the engine does."""

import ast
import tracemalloc

import numpy as np
import pytest
import torch

from engine.document import Binding, ports, setup, templates
from engine.errors import EngineError
from engine.formats import StreamedTensor
from engine.formats.onnx_export import write_onnx
from engine.formats.pytorch import pytorch_source
from tests.engine.formats.exports import (
    assert_exports_agree,
    called,
    loaded_module,
    made_up,
    module_of,
    node,
    one_layer,
    onnx_file,
    session_of,
    shaken,
)
from tests.engine.formats.random_graphs import random_graph
from tests.engine.layers.test_against_pytorch import CASES, case
from tests.support.data import chain
from tests.support.sweeping import sampled

TEMPLATES = {template["name"]: template["graph"] for template in templates()}
SAME = {"padding": "same", "stride": 2}
MORE_CASES = [
    case("Conv2d", (2, 1, 5, 5), out_channels=1, kernel_size=4, **SAME),
    case("Conv2d", (2, 2, 8, 7), out_channels=3, kernel_size=3, **SAME),
    case("MaxPool2d", (2, 2, 8, 7), kernel_size=3, ceil_mode=True, **SAME),
    case("MaxPool1d", (2, 2, 9), kernel_size=2, dilation=4, **SAME),
    case("AvgPool2d", (2, 2, 8, 7), kernel_size=3, **SAME),
    case("AvgPool2d", (2, 2, 8, 7), kernel_size=3, count_include_pad=False, **SAME),
    case("AvgPool2d", (2, 2, 6, 7), kernel_size=3, stride=2, padding="valid", ceil_mode=True),
    case("Upsample", (2, 2, 4, 5), scale_factor=3, mode="bilinear", align_corners=True),
    case("Upsample", (2, 2, 9, 7), scale_factor=0.6, mode="bilinear"),
    case("LSTM", (2, 4, 3), hidden_size=2, dropout=0.5),
    case("AvgPool3d", (2, 1, 2, 5, 6), kernel_size=3, stride=2, padding=1, ceil_mode=True),
    case("AvgPool3d", (2, 1, 2, 5, 6), kernel_size=3, count_include_pad=False, **SAME),
    case("GroupNorm", (1, 2, 1), num_groups=2, eps=0.01),
    case("Split", (2, 3), sizes=[3]),
    case("Clamp", (2, 3)),
    case("Flatten", (3,)),
    case("IndexSelect", (2, 3, 5), axis=1, indices=[4, 0, 2] * 30),  # too long for one line of source
]


def last_of_each_type(cases):
    """The others are left to the full run."""
    last = {each.values[0]: each for each in cases}
    return [sampled(*each.values, id=each.id, quick=each is last[each.values[0]]) for each in cases]


@pytest.mark.parametrize(("kind", "inputs", "config"), last_of_each_type(CASES) + MORE_CASES)
def test_each_layer(kind, inputs, config, record_property):
    graph, batches = one_layer(kind, inputs, config)
    record_property("difference", assert_exports_agree(graph, batches=batches))


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["float64", "int64", "int32"])
@pytest.mark.parametrize(("kind", "inputs", "config"), CASES + MORE_CASES)
def test_each_layer_that_takes_another_dtype(kind, inputs, config, dtype):
    graph, batches = one_layer(kind, inputs, config, dtype)
    if setup(graph).report.valid:
        assert_exports_agree(graph, batches=batches)
    else:
        with pytest.raises(EngineError, match="The model has a problem"):
            pytorch_source(graph)


def small(name):
    """Bound to small inputs of odd sizes."""
    drawn, sizes = setup(TEMPLATES[name]).network, {1: (9,), 2: (11, 3), 3: (3, 6, 7)}
    inputs = {port: sizes[len(shape)] for port, shape in drawn.input_shapes.items()}
    wanted = (9, 77) if name == "gpt" else (6,)
    return Binding(inputs, dict.fromkeys(ports(TEMPLATES[name]).outputs, wanted), dict.fromkeys(inputs, 77))


@pytest.mark.parametrize("name", ["text-transformer", "lstm-forecaster"])
def test_templates_on_small_data(name):
    assert_exports_agree(TEMPLATES[name], small(name))


@pytest.mark.full
@pytest.mark.parametrize("name", TEMPLATES)
def test_each_template_as_it_is_drawn(name, record_property):
    record_property("difference", assert_exports_agree(TEMPLATES[name]))


@pytest.mark.parametrize("seed", [sampled(seed, quick=seed < 3) for seed in range(300)])
def test_random_graphs(seed, record_property):
    record_property("difference", assert_exports_agree(random_graph(seed)))


TOKENS = node("tokens", "Input", shape=[6], dtype="int64")
EMBED = node("embed", "Embedding", num_embeddings=9, embedding_dim=4, padding_idx=-9)
PORT, ROW = node("x", "Input"), node("x", "Input", shape=[4])
PAIR = [PORT, node("a", "Linear", out_features=4), node("b", "Linear", out_features=4, share="a")]
STRUCTURES = {
    "masks pass out of blocks, into them and through repeats": chain(
        TOKENS,
        node("words", "Words"),
        node("mask", "Reader", repeat=2),
        node("query", "Parameter", shape=[2, 4]),
        node("cross", "MultiheadAttention", "query", "mask", "mask", num_heads=2, is_causal=True),
        node("mean", "Mean", "mask"),
        node("unmasked", "Reader", "query"),
    )
    | {
        "outputs": ["cross", "mean", "unmasked"],
        "blocks": {
            "Words": {"layers": [PORT, EMBED]},
            "Reader": {"layers": [PORT, node("rnn", "GRU", hidden_size=2, bidirectional=True)]},
        },
    },
    "a long position table, and a mask that is applied": chain(
        TOKENS, EMBED, node("positions", "PositionalEmbedding", max_length=9), node("zeros", "ApplyMask")
    ),
    "a shared layer with other settings": chain(
        node("x", "Input", shape=[2, 9]),
        node("twin", "Conv1d", out_channels=2, kernel_size=3, stride=2, bias=False, share="conv"),
        node("conv", "Conv1d", out_channels=2, kernel_size=3),
    ),
    "a shared block that shares inside": chain(ROW, node("one", "Pair"), node("two", "Pair", share="one"))
    | {"blocks": {"Pair": {"layers": PAIR}}},
    "a shared block with and without a mask": chain(
        TOKENS,
        EMBED,
        node("one", "Read"),
        node("other", "Input", shape=[3, 4]),
        node("1", "Read", share="one"),
    )
    | {"outputs": ["one", "1"], "blocks": {"Read": {"layers": [PORT, node("0", "RNN", hidden_size=3)]}}},
    "parameters named as inputs and outputs": chain(
        ROW, node("fc", "Linear", out_features=2, param_names={"weight": "x", "bias": "fc"})
    ),
    "outputs that are inputs, or each other": chain(
        ROW, node("same", "Identity"), node("fc", "Linear", out_features=2), node("drop", "Dropout")
    )
    | {"outputs": ["drop", "x", "fc", "same"]},
    "a block with no input, and a layer that leads nowhere": chain(
        ROW,
        node("idle", "Linear", out_features=3),
        node("token", "Token") | {"inputs": []},
        node("joined", "Concat", "x", "token"),
    )
    | {"blocks": {"Token": {"layers": [node("p", "Parameter", shape=[2]), node("tanh", "Tanh")]}}},
    "a repeated block of two inputs and outputs": chain(
        ROW, node("y", "Input", shape=[4]), node("swap", "Swap", "x", "y", repeat=3)
    )
    | {
        "outputs": ["swap:1", "x"],
        "blocks": {"Swap": {"layers": [node("y", "Input"), *PAIR], "outputs": ["b", "y"]}},
    },
    "repeats whose padding differs": chain(
        node("x", "Input", shape=[2, 22]),
        node("conv", "Conv1d", out_channels=3, kernel_size=3, repeat=3, **SAME),
        node("scale", "Scale", factor=1.5, repeat=2),
    ),
    "zeros around what is then pooled": chain(
        node("x", "Input", shape=[2, 5, 5]),
        node("pad", "ZeroPad2d", padding=1),
        node("max", "MaxPool2d", kernel_size=2),
        node("again", "ZeroPad2d", padding=1),
        node("mean", "AvgPool2d", kernel_size=3, padding=1, count_include_pad=False),
    ),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_structures(name):
    assert_exports_agree(STRUCTURES[name])


def test_same_padding_of_an_even_kernel_has_its_extra_at_the_end():
    for side, kernel, stride, counts in ((4, 2, 1, [2, 2, 2, 1]), (5, 4, 2, [3, 4, 2])):
        settings = {
            "out_channels": 1,
            "kernel_size": kernel,
            "stride": stride,
            "padding": "same",
            "bias": False,
        }
        graph = chain(node("x", "Input", shape=[1, side, side]), node("conv", "Conv2d", **settings))
        network, ones = shaken(graph), {"x": np.ones((1, 1, side, side), np.float32)}
        network.set_states({"conv.weight": np.ones((1, 1, kernel, kernel), np.float32)})
        for (found,) in (
            session_of(onnx_file(graph, network)).run(None, ones),
            called(loaded_module(graph, network), ones),
        ):
            assert found.tolist() == [[np.outer(counts, counts).tolist()]]


# Taken before any test runs, as transformers adds to the class when it first makes a model.
MODULE_ATTRIBUTES = dir(torch.nn.Module())


def test_any_name_will_do_for_a_layer_a_block_or_an_arg():
    words = "class None self nn F torch super range Model masked_mean Learned batch 0 1e3 - _ __x a-b a_b"
    names = dict.fromkeys([*words.split(), "train_layer", *MODULE_ATTRIBUTES])
    blocks = {
        name: {
            "args": {arg: 1},
            "layers": [node(name, "Input"), node("fc", "Linear", out_features=f"${arg}")],
        }
        for name in words.split()
        if (arg := name.replace("-", "_"))
    }
    layers = [node(name, "PReLU", init=0.99) for name in names]
    layers += [
        node(f"use{name}-{size}", name) | {"config": dict.fromkeys(block["args"], size)}
        for name, block in blocks.items()
        for size in (2, 3)
    ]
    assert_exports_agree(chain(node("lambda", "Input", shape=[3]), *layers) | {"blocks": blocks, "outputs": [
        *words.split(), layers[-1]["name"]
    ]})  # fmt: skip


@pytest.mark.parametrize("name", ["resnet-18", "vision-transformer", "text-transformer", "text-cnn"])
def test_a_module_has_the_names_of_the_checkpoint_and_no_long_line(name):
    source = pytorch_source(TEMPLATES[name])
    sources = source.checkpoint_names
    assert max(map(len, source.text.splitlines())) <= 110
    assert [*sources] == [*sources.values()]
    assert set(sources) == set(setup(TEMPLATES[name]).network.named_states())


def test_blocks_become_classes_and_there_are_no_idle_helpers():
    def defined(name):
        return [
            each.name for each in ast.parse(pytorch_source(TEMPLATES[name]).text).body if "name" in vars(each)
        ]

    assert defined("resnet-18") == ["Basic", "Project", "Down", "Stage", "Model"]
    assert defined("text-average") == ["real_positions", "masked_mean", "Model"]
    assert "self.layer1 = nn.Sequential(*(Basic(width=64) for _ in range(2)))" in (
        pytorch_source(TEMPLATES["resnet-18"]).text
    )
    assert pytorch_source(TEMPLATES["siamese"]).text.count("self.encoder(") == 2


@pytest.mark.parametrize("name", ["text-transformer", "siamese"])
def test_a_fresh_module_learns(name):
    torch.manual_seed(0)
    module = module_of(pytorch_source(TEMPLATES[name], binding=small(name)).text)
    inputs = made_up(setup(TEMPLATES[name], binding=small(name)).network, 4)
    losses = []
    for _ in range(8):
        module.zero_grad()
        losses.append(torch.nn.functional.cross_entropy(*called(module, inputs), torch.arange(4)))
        losses[-1].backward()
        for parameter in module.parameters():
            parameter.data -= 0.02 * parameter.grad
    assert losses[-1] < losses[0]


def test_dropout_and_batch_norm_follow_the_mode():
    graph = chain(
        node("x", "Input", shape=[50]), node("train", "BatchNorm1d"), node("drop", "Dropout", p=0.25)
    )
    module, x = loaded_module(graph, shaken(graph)), torch.randn(200, 50) + 10
    assert module(x).all() and module(x).mean() > 5
    y = module.train()(x)
    assert (y == 0).float().mean() == pytest.approx(0.25, abs=0.03)
    assert y.mean().abs() < 0.5 < module.train_layer.running_mean.min()


def test_a_frozen_layer_takes_no_gradient():
    graph = chain(
        ROW, node("0", "Linear", out_features=4, frozen=True), node("head", "Linear", out_features=2)
    )
    module = module_of(pytorch_source(graph).text)
    assert [name for name, each in module.named_parameters() if each.requires_grad] == [
        "head.weight",
        "head.bias",
    ]


def test_weights_pass_through_an_onnx_file_chunk_by_chunk_and_too_many_are_refused():
    def written(rows):
        graph = chain(
            node("x", "Input", shape=[1 << 16]), node("fc", "Linear", out_features=rows, bias=False)
        )
        chunks = (bytes(4 << 16) for _ in range(rows))
        return write_onnx(graph, [StreamedTensor("fc.weight", (rows, 1 << 16), "float32", chunks)])

    chunks = written(1024)
    tracemalloc.start()
    size, (_, peak) = sum(map(len, chunks)), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < size / 50
    with pytest.raises(EngineError, match="at most 2 GiB"):
        written(8192)
