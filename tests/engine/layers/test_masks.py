"""What layers declare about padding masks, the warning for those that lose one, and position tables."""

from dataclasses import dataclass

import numpy as np
import pytest

from engine import EngineError, layers, ops, tensor
from engine.checks.training import build
from engine.document import setup
from engine.document.edits import apply_patch
from engine.layers.masks import padding_tokens
from engine.layers.standard import LAYER_TYPES, PerPosition, StandardLayer
from engine.train import Examples, Predictor
from tests.engine.layers.test_against_pytorch import CASES
from tests.engine.support.networks import wired
from tests.support.data import assert_within, chain, layer

TOKENS = layer("tokens", "Input", shape=[6], dtype="int64")
TABLE = {"num_embeddings": 8, "embedding_dim": 4}
EMBED = layer("embed", "Embedding", **TABLE, padding_idx=0)
OTHER_TEXT = [TOKENS | {"name": "other"}, EMBED | {"name": "second"}]
POOL = layer("pool", "Mean")


def text(*rest):
    return chain(TOKENS, EMBED, *rest)


def dropping(document):
    report = setup(document).report
    assert report.valid
    return [problem for problem in report.problems if problem.code == "dropped_mask"]


def test_no_layer_that_claims_to_carry_or_consume_a_mask_lets_padding_through():
    random, checked = np.random.default_rng(0), set()

    def masked(values):
        x = tensor(values)
        x.mask = tensor(np.broadcast_to(np.arange(x.shape[1]) < 2, x.shape[:2]))
        return x

    for kind, shapes, config in (case.values for case in CASES):
        if not all(isinstance(shape, tuple) and len(shape) > 1 and shape[1] > 2 for shape in shapes):
            shapes = [(2, 5, 3)] * len(shapes) if issubclass(LAYER_TYPES[kind], PerPosition) else []
        if not shapes or kind in checked:
            continue
        one = LAYER_TYPES[kind](**config).eval()
        clean = [random.uniform(0.5, 1, shape).astype(np.float32) for shape in shapes]
        dirty = [np.concatenate([x[:, :2], x[:, 2:] + 3], 1) for x in clean]
        if one.mask_use(*map(masked, clean)) == "drops":
            continue
        one.setup([shape[1:] for shape in shapes]).initialize(0)
        first, second = (one.calls(*map(masked, given))[-1].outputs for given in (clean, dirty))
        for ours, theirs in zip(first, second, strict=True):
            real = np.s_[:] if ours.mask is None else np.s_[:, :2]
            np.testing.assert_array_equal(ours.numpy()[real], theirs.numpy()[real], kind)
        checked.add(kind)
    assert checked >= {"Linear", "GELU", "LayerNorm", "Add", "LSTM", "MultiheadAttention", "ApplyMask"}


LOSING = {
    "flatten": [layer("loser", "Flatten")],
    "max": [layer("loser", "Max")],
    "sum": [layer("loser", "Sum")],
    "last position": [layer("loser", "Slice", start=-1)],
    "softmax over positions": [layer("loser", "Softmax", axis=0), POOL],
    "norm over positions": [layer("loser", "LayerNorm", normalized_shape=[6, 4]), POOL],
    "linear over positions": [layer("sum", "Sum", axis=1), layer("loser", "Linear", out_features=6), POOL],
    "two masks merged": [*OTHER_TEXT, wired("loser", "Add", ["embed", "second"]), POOL],
    "a value with its own mask": [
        *OTHER_TEXT,
        wired("loser", "MultiheadAttention", ["embed", "embed", "second"], num_heads=1),
        POOL,
    ],
}


@pytest.mark.parametrize("rest", LOSING.values(), ids=LOSING)
def test_a_layer_that_loses_a_mask_is_named_and_keeps_its_network_padded(rest):
    (warning,) = dropping(document := text(*rest))
    assert (warning.layer, warning.severity) == ("loser", "warning")
    assert padding_tokens(build(document)) == {}
    fixed = apply_patch(document, warning.fixes[0].patch)
    assert not dropping(fixed)
    assert padding_tokens(build(fixed)) == {}


def test_a_new_layer_with_no_thought_of_masks_is_safe(monkeypatch):
    class Centred(StandardLayer):
        def forward(self, x):
            return x - ops.mean(x, 1, keepdims=True)

    monkeypatch.setitem(LAYER_TYPES, "Centred", dataclass(eq=False)(Centred))
    document = text(layer("new", "Centred"), POOL)
    assert [problem.layer for problem in dropping(document)] == ["new"]
    assert padding_tokens(build(document)) == {}


BOTH = {"tokens": 0, "other": 0}
SILENT = {
    "mean": ([POOL], {"tokens": 0}),
    "class token": ([layer("first", "Slice", stop=1), layer("flat", "Flatten")], {"tokens": 0}),
    "final state": ([layer("rnn", "GRU", hidden_size=2), wired("end", "Tanh", ["rnn:1"])], {"tokens": 0}),
    "two tables": (
        [EMBED | {"name": "b", "inputs": ["tokens"]}, wired("sum", "Add", ["embed", "b"]), POOL],
        {"tokens": 0},
    ),
    "cross attention": (
        [*OTHER_TEXT, wired("cross", "MultiheadAttention", ["embed", "second", "second"], num_heads=2), POOL],
        BOTH,
    ),
    "a padded output": ([layer("tags", "Linear", out_features=2)], {}),
    "a weight for each position": (
        [layer("table", "Parameter", shape=[6, 4]), wired("sum", "Add", ["embed", "table"]), POOL],
        {},
    ),
    "tokens read without a mask": (
        [
            POOL,
            wired("plain", "Embedding", ["tokens"], **TABLE),
            layer("mean", "Mean"),
            wired("sum", "Add", ["pool", "mean"]),
        ],
        {},
    ),
}


@pytest.mark.parametrize(("rest", "expected"), SILENT.values(), ids=SILENT)
def test_padding_may_be_cut_only_where_nothing_depends_on_it(rest, expected):
    assert not dropping(text(*rest))
    network = build(text(*rest))
    assert padding_tokens(network) == expected
    assert network.input_shapes["tokens"] == network.children["embed"].input_shape() == (6,)


def test_apply_mask_zeroes_the_padding():
    network = build(text(layer("shift", "Shift", offset=1), layer("zeros", "ApplyMask")))
    found = Predictor(network, "numpy").run(Examples({"tokens": np.array([[3, 1, 0, 0, 0, 0]])}))["zeros"]
    assert_within(found[0, :2], network.get_states()["embed.weight"][[3, 1]] + 1, 1e-6)
    assert not found[0, 2:].any()


def test_a_position_table_has_its_own_length():
    for config, rows in (({}, 6), ({"max_length": 9}, 9)):
        positions = layers.PositionalEmbedding(**config).setup((6, 4))
        positions.initialize(0)
        assert positions.weight.shape == (rows, 4)
        assert_within(positions(ops.zeros((1, 3, 4))).numpy()[0], positions.weight.numpy()[:3], 1e-7)
        with pytest.raises(EngineError, match=f"at most {rows} positions.*`max_length` to 10"):
            positions(ops.zeros((1, 10, 4)))
