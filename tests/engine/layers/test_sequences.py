"""Padding masks, and the size of a recurrent plan."""

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from benchmarks.workloads import random_data, trainer_for
from engine import EngineError, layers, tensor
from engine.backends.cpu.backend import CpuBackend
from engine.backends.numpy import NumpyBackend
from engine.checks.training import build
from engine.train import Examples, Predictor
from tests.engine.support.networks import wired
from tests.engine.support.oracle import compare
from tests.engine.support.twin import twin_of
from tests.support.data import assert_within, chain, layer

TOKENS = np.array([[4, 2, 7, 1, 3], [5, 5, 0, 0, 0], [0, 0, 0, 0, 0], [6, 1, 2, 0, 0]])
LENGTHS = torch.tensor([5, 2, 1, 3])  # a row that is all padding keeps one position
PADDING = torch.arange(5) >= LENGTHS[:, None]


def text_model(*rest, outputs=None, length=5):
    start = [
        layer("tokens", "Input", shape=[length], dtype="int64"),
        layer("embed", "Embedding", num_embeddings=8, embedding_dim=6, padding_idx=0),
    ]
    return build({**chain(*start, *rest), "outputs": outputs})


def assert_agrees(backend, network, theirs, tokens=TOKENS):
    tensors = {}
    twin = twin_of(network, tensors)
    compare(backend, [tokens], [(network, lambda tokens: theirs(twin, twin.embed(tokens)))], tensors)


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_recurrence_equals_pytorchs_on_packed_sequences(backend, kind):
    def theirs(twin, x):
        packed = pack_padded_sequence(x, LENGTHS, batch_first=True, enforce_sorted=False)
        sequence, final = getattr(torch.nn, kind).forward(twin.rnn, packed)
        final = final[0] if kind == "LSTM" else final
        return pad_packed_sequence(sequence, batch_first=True)[0], torch.cat([final[-2], final[-1]], 1)

    recurrent = layer("rnn", kind, hidden_size=3, num_layers=2, bidirectional=True)
    assert_agrees(backend, text_model(recurrent, outputs=["rnn", "rnn:1"]), theirs)


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_and_mean_obey_the_mask(backend, is_causal):
    def theirs(twin, x):
        future = torch.ones(5, 5, dtype=torch.bool).triu(1) if is_causal else None
        y = torch.nn.TransformerEncoderLayer.forward(twin.encoder, twin.positions(x), future, PADDING)
        return (y * ~PADDING[..., None]).sum(1) / LENGTHS[:, None]

    encoder = layer(
        "encoder", "TransformerEncoderLayer", nhead=2, dim_feedforward=7, dropout=0, is_causal=is_causal
    )
    assert_agrees(
        backend, text_model(layer("positions", "PositionalEmbedding"), encoder, layer("pool", "Mean")), theirs
    )


def test_padding_changes_nothing_wherever_it_stands():
    def predict(tokens):
        network = text_model(
            layer("fc", "Linear", out_features=4),
            layer("gelu", "GELU"),
            layer("norm", "LayerNorm"),
            layer("attend", "MultiheadAttention", num_heads=2, is_causal=True),
            wired("sum", "Add", ["attend", "norm"]),
            wired("join", "Concat", ["sum", "embed"], axis=-1),
            layer("gru", "GRU", hidden_size=3, bidirectional=True),
            layer("drop", "Dropout"),
            layer("pool", "Mean"),
            length=len(tokens),
        )
        return Predictor(network, "numpy").run(Examples({"tokens": np.array([tokens])}))["pool"]

    assert_within(predict([0, 0, 3, 0, 5, 1, 0]), predict([3, 5, 1]), 1e-5)


def test_other_layers_drop_the_mask():
    x = layers.Embedding(8, 5, padding_idx=0)(tensor(TOKENS))
    assert x.mask.numpy().tolist() == (~PADDING).tolist()
    dropping = (layers.Permute([1, 0]), layers.Conv1d(5, 1), layers.Softmax(axis=0), layers.BatchNorm1d())
    assert [one(x).mask for one in dropping] == [None] * 4


def test_the_padding_row_starts_at_zero_and_is_never_trained():
    network = text_model(layer("flat", "Flatten"), layer("head", "Linear", out_features=2))
    trainer = trainer_for(network, (TOKENS, np.array([0, 1, 0, 1])), 4, "cpu")
    before = trainer.weights()["embed.weight"]
    trainer.advance(1)
    after = trainer.weights()["embed.weight"]
    assert (after[0] == 0).all()
    assert (after[1:] != before[1:]).all()


@pytest.mark.parametrize("token", [-1, 8])
def test_a_token_outside_the_table_is_refused(token):
    with pytest.raises(EngineError, match="`tokens` must run from 0 to 7"):
        Predictor(text_model()).run(Examples({"tokens": np.full((1, 5), token)}))
    with pytest.raises(EngineError, match="must run from 0 to 7"):
        layers.Embedding(8, 2)(tensor([[token]]))


def test_a_computed_token_outside_the_table_is_never_taken_for_another(backend):
    embed = layer("embed", "Embedding", num_embeddings=8, embedding_dim=2)
    network = build(chain(layer("x", "Input", shape=[4]), layer("ids", "Cast", dtype="int64"), embed))
    vectors = Predictor(network, backend).run(Examples({"x": np.array([[0, 7, 8, -1]], np.float32)}))["embed"]
    assert np.isnan(vectors[0]).all(1).tolist() == [False, False, True, True]


def test_an_lstm_has_as_many_kernels_at_500_steps_as_at_50():
    def kernels(steps):
        network = build(
            chain(
                layer("series", "Input", shape=[steps, 32]),
                layer("lstm", "LSTM", hidden_size=128),
                wired("head", "Linear", ["lstm:1"], out_features=4),
            )
        )
        trainer = trainer_for(network, random_data(network, 64), 64, NumpyBackend(CpuBackend.target))
        return len(trainer.compiled(64).plan.kernels)

    assert kernels(50) == kernels(500)
