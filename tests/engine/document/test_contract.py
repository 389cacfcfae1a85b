"""The parts of the document's format that programs are written against, and no other test pins."""

import inspect

import pytest
import torch

from engine.document import catalogue, setup
from tests.support.data import chain, layer

KEYS = {kind["type"]: kind["config"]["properties"] for kind in catalogue()}
BEYOND_PYTORCH = {
    "Input": "shape dtype",
    "Parameter": "shape",
    "Add": "",
    "Subtract": "",
    "Multiply": "",
    "MatMul": "",
    "Abs": "",
    "Scale": "factor",
    "Concat": "axis",
    "Split": "sizes axis",
    "Slice": "axis start stop",
    "Reshape": "shape",
    "Permute": "axes",
    "Mean": "axis",
    "GlobalAvgPool": "",
    "PositionalEmbedding": "kind",
    "Cast": "dtype",
}


def output_shapes(*layers):
    return setup(chain(*layers)).report.layers[-1].output_shapes


def test_the_layers_beyond_pytorch_s_have_their_keys():
    for kind, keys in BEYOND_PYTORCH.items():
        assert set(keys.split()) <= set(KEYS[kind]), kind


def test_axes_are_a_sample_s_and_have_no_other_name():
    assert not any({"dim", "batch_first"} & set(keys) for keys in KEYS.values())
    assert KEYS["Softmax"]["axis"]["default"] == -1


@pytest.mark.parametrize("kind", sorted(set(KEYS) & set(dir(torch.nn)) - {"Parameter"}))
def test_defaults_are_pytorch_s(kind):
    theirs = getattr(torch.nn, kind)
    theirs = torch.nn.RNNBase if issubclass(theirs, torch.nn.RNNBase) else theirs
    for key, parameter in inspect.signature(theirs).parameters.items():
        if key in KEYS[kind] and parameter.default is not parameter.empty:
            assert KEYS[kind][key]["default"] == getattr(parameter.default, "__name__", parameter.default), (
                key
            )


@pytest.mark.parametrize("kind", ["Add", "Subtract", "Multiply"])
def test_sizes_of_one_broadcast_but_ranks_must_be_equal(kind):
    for other, result in (([1, 3], [(2, 3)]), ([3], None), ([2, 2], None)):
        ports = [layer("a", "Input", shape=[2, 3]), layer("b", "Parameter", shape=other)]
        shapes = output_shapes(*ports, layer("c", kind) | {"inputs": ["a", "b"]})
        assert (shapes and [*map(tuple, shapes)]) == result


def test_an_arg_has_no_minus_in_its_name_so_one_subtracts():
    graph = chain(layer("x", "Input", shape=[2]), layer("fc", "Linear", out_features="$a-1"))
    assert setup(graph | {"args": {"a": 4}}).network.output_shapes == {"fc": (3,)}
    assert not setup(graph | {"args": {"a": 4, "a-1": 9}}).report.valid


def test_an_unknown_key_offers_the_nearest_at_every_level():
    port = layer("x", "Input", shape=[2]) | {"position": [10, -2.5]}
    assert setup(chain(port)).report.valid
    for extra, nearest in (
        ({"output": []}, "outputs"),
        ({"blocks": {"B": {"layers": [port], "arg": {}}}}, "args"),
    ):
        (problem,) = setup(
            chain(port, layer("b", "B" if "blocks" in extra else "ReLU")) | extra
        ).report.problems
        assert f"Did you mean `{nearest}`?" in problem.message
