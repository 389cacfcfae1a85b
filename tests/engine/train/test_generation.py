"""Decoding with a cache, against PyTorch's pass over the whole window."""

import numpy as np
import pytest
import torch

from engine.document.catalogue import template_graph
from engine.errors import EngineError
from engine.train import Examples, Predictor, Trainer, make_loss, make_optimizer
from engine.train.generation import Generator, check_causal, generator, probe_causal
from engine.train.generation.sampling import sample_tokens
from engine.train.losses import LossMeter, SequenceLoss
from tests.engine.formats.exports import assert_exports_agree, loaded_module, node, shaken
from tests.support.data import assert_within, chain

CONTEXT, VOCABULARY = 12, 9
TOKENS = node("tokens", "Input", shape=[CONTEXT], dtype="int64")
EMBED = node("embed", "Embedding", num_embeddings=VOCABULARY, embedding_dim=8)
HEAD = node("head", "Linear", out_features=VOCABULARY)
ATTENTION = node("attention", "MultiheadAttention", num_heads=2, is_causal=True)
SIZES = {
    "width": 8,
    "depth": 2,
    "heads": 2,
    "dropout": 0.1,
    "tokens_shape": [CONTEXT],
    "vocabulary": VOCABULARY,
}
GPT = template_graph("gpt") | {"args": SIZES}
TIED = chain(
    TOKENS,
    EMBED,
    node("positions", "PositionalEmbedding", kind="sinusoidal"),
    ATTENTION,
    node("head", "Linear", out_features=VOCABULARY, bias=False, share="embed"),
)


def convolution(padding):
    return chain(
        TOKENS,
        EMBED,
        node("turn", "Permute", axes=[1, 0]),
        node("pad", "ZeroPad1d", padding=padding),
        node("conv", "Conv1d", out_channels=4, kernel_size=3),
        node("back", "Permute", axes=[1, 0]),
        HEAD,
    )


MODELS = {
    "gpt": GPT,
    "tied": TIED,
    "recurrent": chain(
        TOKENS,
        EMBED,
        node("lstm", "LSTM", hidden_size=5, num_layers=2),
        node("gru", "GRU", hidden_size=4),
        HEAD,
    ),
    "padded": chain(TOKENS, EMBED | {"config": EMBED["config"] | {"padding_idx": 0}}, ATTENTION, HEAD),
    "convolution": convolution([2, 0]),
}


def assert_follows_pytorch(graph, device, prompt):
    network = shaken(graph)
    ours, module = Generator(Predictor(network, device)), loaded_module(graph, network)
    windows = []

    def both(window):
        windows.append(len(window))
        with torch.no_grad():
            wanted = module(torch.tensor([window + [1] * (CONTEXT - len(window))]))[0, len(window) - 1]
        logits = ours.next_logits(window)
        assert_within(logits, wanted, 1e-4)
        return logits

    list(sample_tokens(both, CONTEXT, prompt, 20, temperature=3, seed=0))
    assert (max(windows), min(windows[-8:])) == (CONTEXT, 9)  # The window has moved on.
    return ours


@pytest.mark.parametrize("name", MODELS)
def test_each_token_has_the_logits_of_a_whole_pass(name):
    assert assert_follows_pytorch(MODELS[name], "numpy", [3]).has_cache == (name != "convolution")


@pytest.mark.parametrize("name", ["gpt", "recurrent"])
def test_a_long_prompt_is_read_in_chunks_on_every_backend(name, backend, monkeypatch):
    monkeypatch.setattr(generator, "MAX_CHUNK", 4)
    assert_follows_pytorch(MODELS[name], backend, [n % VOCABULARY for n in range(17)])


def test_lora_s_adapters_take_part():
    network = shaken(chain(TOKENS, EMBED, ATTENTION | {"lora": {"rank": 2}}, HEAD))
    cached, whole = Generator(Predictor(network, "numpy")), Generator(Predictor(network, "numpy"))
    whole.has_cache = False
    for window in ([1, 2, 3], [1, 2, 3, 4]):
        assert_within(cached.next_logits(window), whole.next_logits(window), 1e-5)


def test_a_tied_head_exports():
    assert_exports_agree(TIED)


def test_tokens_are_drawn_by_their_probabilities():
    logits = np.log(np.array([0.5, 0.25, 0.15, 0.1], np.float32))

    def shares(**settings):
        tokens = list(sample_tokens(lambda window: logits, 4, [0], 4000, seed=1, **settings))
        return np.bincount(tokens, minlength=4) / len(tokens)

    assert np.allclose(shares(), [0.5, 0.25, 0.15, 0.1], atol=0.03)
    assert np.allclose(shares(temperature=0.5), torch.softmax(torch.tensor(logits) * 2, 0), atol=0.03)
    assert np.allclose(shares(top_k=2, banned=[0]), [0, 0.625, 0.375, 0], atol=0.03)
    assert shares(temperature=0).tolist() == shares(temperature=1e-320).tolist() == [1, 0, 0, 0]


def test_a_seed_repeats_a_text_and_bad_requests_are_refused():
    writer = Generator(Predictor(shaken(GPT), "numpy"))
    first, other, again = (list(writer.tokens([1, 2], 15, seed=seed)) for seed in (4, 5, 4))
    assert first == again != other
    for prompt, settings, cause in (
        ([], {}, "at least one"),
        ([9], {}, "0 to 8"),
        ([1], {"top_k": 0}, "top_k"),
    ):
        with pytest.raises(EngineError, match=cause):
            list(writer.tokens(prompt, 1, **settings))


@pytest.mark.parametrize(
    ("inner", "cause"),
    [
        (node("block", "TransformerEncoderLayer", nhead=2), "`block` sees later positions"),
        (node("rnn", "GRU", hidden_size=3, bidirectional=True), "`rnn` also reads backwards"),
        (node("pool", "Mean"), "takes 12 and gives 9"),
    ],
)
def test_a_layer_that_looks_ahead_is_named(inner, cause):
    with pytest.raises(EngineError, match=cause):
        check_causal(shaken(chain(TOKENS, EMBED, inner, HEAD)))


def test_other_ways_of_looking_ahead_are_found_by_trying():
    probe_causal(shaken(MODELS["convolution"]), "numpy")
    centred = shaken(convolution([1, 1]))
    centred.set_states({name: values * 0 for name, values in centred.get_states().items()})
    for network in (centred, shaken(chain(TOKENS, EMBED, node("shares", "Softmax", axis=0), HEAD))):
        with pytest.raises(EngineError, match="change with those after them"):
            probe_causal(network, "numpy")


def test_the_loss_is_pytorch_s_and_teaches_a_cycle():
    random, loss = np.random.default_rng(0), SequenceLoss(make_loss({"type": "CrossEntropyLoss"}))
    logits = random.standard_normal((3, CONTEXT, VOCABULARY), np.float32)
    targets = np.where(
        random.random((3, CONTEXT)) < 0.2, -100, random.integers(VOCABULARY, size=(3, CONTEXT))
    )
    wanted = torch.nn.functional.cross_entropy(
        torch.tensor(logits).flatten(0, 1), torch.tensor(targets).flatten()
    )
    assert_within(LossMeter(loss)(logits, targets), wanted, 1e-5)

    network, tokens = shaken(GPT), (np.arange(VOCABULARY)[:, None] + np.arange(CONTEXT + 1)) % VOCABULARY
    examples = Examples({"tokens": tokens[:, :-1].copy()}, {"head": tokens[:, 1:].copy()})
    optimizer = make_optimizer({"type": "Adam", "lr": 0.02})
    trainer = Trainer(network, examples, loss=loss, optimizer=optimizer, batch_size=9, device="numpy")
    for _ in range(60):
        trainer.advance(1)
    assert list(Generator(trainer.predictor).tokens([4], 20, temperature=0)) == [n % 9 for n in range(5, 25)]
