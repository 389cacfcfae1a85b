import numpy as np
import pytest

from engine.backends.cpu.backend import CpuBackend
from engine.backends.numpy import NumpyBackend
from engine.checks.training import build
from engine.core.session import Session
from engine.document.binding import Binding
from engine.document.catalogue import templates
from engine.ops import attention
from engine.train import Examples, Predictor, Trainer, length_buckets, make_loss, make_optimizer
from engine.train.replica import Replica
from tests.engine.conftest import BACKENDS
from tests.engine.support.networks import wired
from tests.engine.support.replicas import on_mesh
from tests.support.data import assert_identical, assert_within, chain, layer
from tests.support.sweeping import sampled

LENGTH = 21
TOKENS = layer("tokens", "Input", shape=[LENGTH], dtype="int64")
EMBED = layer("embed", "Embedding", num_embeddings=9, embedding_dim=4, padding_idx=0)
POOL, HEAD = layer("pool", "Mean"), layer("head", "Linear", out_features=2)
POSITIONS = layer("positions", "PositionalEmbedding")
ENCODER = layer("encoder", "TransformerEncoderLayer", nhead=2, dim_feedforward=4, dropout=0)
SMALL = chain(TOKENS, EMBED, POSITIONS, layer("drop", "Dropout", p=0.1), layer("tanh", "Tanh"), POOL, HEAD)
DOCUMENTS = {each["name"]: each["graph"] for each in templates() if each["name"].startswith("text-")} | {
    "lstm": chain(
        TOKENS, EMBED, layer("rnn", "LSTM", hidden_size=3, bidirectional=True), HEAD | {"inputs": ["rnn:1"]}
    ),
    "class token": chain(
        TOKENS, EMBED, POSITIONS, ENCODER, layer("first", "Slice", stop=1), layer("flat", "Flatten"), HEAD
    ),
}


@pytest.fixture(autouse=True)
def free_compiling(monkeypatch):
    monkeypatch.setattr(length_buckets, "WORK_PER_COMPILE", 0)
    monkeypatch.setattr(length_buckets, "WORK_PER_UPDATE", 0)


def texts(rows=45):
    """Most are short. One is empty, one has padding in its middle, and the long ones are of one class."""
    random = np.random.default_rng(0)
    lengths = random.choice([3, 8, 9, 16, LENGTH], rows, p=[0.3, 0.3, 0.1, 0.1, 0.2])
    tokens = np.where(np.arange(LENGTH) < lengths[:, None], random.integers(1, 9, (rows, LENGTH)), 0)
    tokens[0], tokens[1, 1:-1], tokens[1, -1] = 0, 0, 5
    return Examples({"tokens": tokens}, {"head": (lengths > 8).astype(np.int64)})


def trainer_of(document=SMALL, examples=None, mesh=None, **settings):
    arguments = build(document), examples or texts()
    settings = {
        "loss": make_loss({"type": "CrossEntropyLoss"}),
        "optimizer": make_optimizer({"type": "SGD", "lr": 0.1, "momentum": 0.9}),
        "batch_size": 6,
        "device": "numpy",
        "length_buckets": True,
    } | settings
    return Replica(mesh, *arguments, **settings) if mesh else Trainer(*arguments, **settings)


def trained(trainer, steps):
    while trainer.step < steps:
        trainer.advance(steps - trainer.step)
    return trainer.weights()


def lengths_of(trainer):
    return sorted({dict(shape.lengths).get("tokens", LENGTH) for shape in trainer.shapes})


@pytest.mark.parametrize("name", DOCUMENTS)
def test_bucketed_logits_are_the_padded_ones(name, monkeypatch):
    network = build(DOCUMENTS[name], Binding({"tokens": (LENGTH,)}, vocabularies={"tokens": 9}))
    examples = Examples(texts().inputs, rows=np.arange(45)[::-1])
    padded = Predictor(network, "numpy", length_buckets=False).run(examples, 16)
    seen, calls = set(), network.calls
    predictor = Predictor(network, "numpy")
    monkeypatch.setattr(network, "calls", lambda x: (x.shape[0] <= 16 and seen.add(x.shape[1]), calls(x))[1])
    assert_within(predictor.run(examples, 16)["head"], padded["head"], 1e-5)
    assert seen == {LENGTH} if name == "text-cnn" else seen >= {8, LENGTH}


@pytest.mark.parametrize(("path", "lengths"), [("pool", {8, LENGTH}), ("tanh", {LENGTH})])
def test_embeddings_keep_their_buckets_and_nothing_after_them_runs(path, lengths, monkeypatch):
    network, examples, planned = build(SMALL), Examples(texts().inputs), []
    padded = Predictor(network, "numpy", length_buckets=False).run(examples, 16, [path])[path]
    session = Session(NumpyBackend())
    compile_plan = session.compile

    def spy(outputs, feeds, **options):
        planned.append((len(outputs), feeds[0].shape[1]))
        return compile_plan(outputs, feeds, **options)

    monkeypatch.setattr(session, "compile", spy)
    assert_within(Predictor(network, session).embed(examples, 16, path), padded.reshape(45, -1), 1e-5)
    assert {count for count, _ in planned} == {1}
    assert {length for _, length in planned} - {16} == lengths


def test_two_texts_of_different_lengths_share_their_buckets():
    document = chain(
        TOKENS,
        EMBED,
        layer("title", "Input", shape=[10], dtype="int64"),
        EMBED | {"name": "words"},
        wired("cross", "MultiheadAttention", ["words", "embed", "embed"], num_heads=2),
        POOL,
        HEAD,
    )
    body = texts()
    examples = Examples({**body.inputs, "title": body.inputs["tokens"][::-1, :10].copy()}, body.targets)
    trainer = trainer_of(document, examples)
    assert (("tokens", 8), ("title", 8)) in [shape.lengths for shape in trainer.shapes]
    padded = Predictor(trainer.network, "numpy", length_buckets=False).run(examples)
    assert_within(trainer.predictor.run(examples)["head"], padded["head"], 1e-5)


@pytest.mark.parametrize(("rows", "batch_size"), [(45, 6), (48, 6), (45, 44), (300, 7)])
def test_an_epoch_has_every_row_once_and_whole_in_as_many_steps(rows, batch_size):
    examples = texts(rows)
    order = trainer_of(examples=examples, batch_size=batch_size)._order
    assert order.steps_per_epoch == -(-rows // batch_size)
    for number in range(5):
        epoch = order.epoch(number)
        steps = [(shape, step) for shape, run in epoch.between(0, 999) for step in run]
        batches = [epoch.rows[step, : shape.rows] for shape, step in steps]
        assert sorted(np.concatenate(batches)) == list(range(rows))
        assert [epoch.rows_before(n + 1) for n in range(len(steps))] == np.cumsum(
            [*map(len, batches)]
        ).tolist()
        for (shape, _), batch in zip(steps, batches, strict=True):
            assert not examples.inputs["tokens"][batch, dict(shape.lengths).get("tokens", LENGTH) :].any()
    assert not np.array_equal(order.epoch(0).rows, order.epoch(1).rows)


def test_every_part_of_an_epoch_has_its_share_of_each_class():
    examples = texts(1200)
    rows = trainer_of(examples=examples)._order.epoch(0).rows
    shares = examples.targets["head"][rows].reshape(10, -1).mean(1)
    assert np.abs(shares - examples.targets["head"].mean()).max() < 0.11


@pytest.mark.parametrize(
    "backend", [sampled(name, quick=name != "cuda-source") for name in BACKENDS], indirect=True
)
def test_an_epoch_trains_as_the_same_batches_would_padded(backend):
    document = chain(TOKENS, EMBED, POSITIONS, layer("tanh", "Tanh"), POOL, HEAD)
    examples = texts(48)
    bucketed = trainer_of(document, examples, device=backend)
    assert lengths_of(bucketed) == [8, 16, LENGTH]
    in_order = Examples(examples.inputs, examples.targets, bucketed._order.epoch(0).rows.ravel())
    padded = trainer_of(document, in_order, shuffle=False)
    assert lengths_of(padded) == [LENGTH]
    ours, theirs = bucketed.advance(8), padded.advance(8)
    assert (ours.rows, ours.accuracy) == pytest.approx((48, theirs.accuracy))
    assert_within(ours.losses, theirs.losses, 1e-5)
    for name, expected in padded.weights().items():
        assert_within(bucketed.weights()[name], expected, 1e-5)


def test_a_run_that_stops_within_an_epoch_ends_with_the_same_weights():
    first = trainer_of()
    weights, state = trained(first, 11), first.state()
    second = trainer_of()
    second.network.set_states(weights)
    second.restore(state)
    second.health()
    assert_identical(trained(second, 20), trained(trainer_of(), 20))


def test_replicas_train_as_one_trainer_does():
    first, second = on_mesh(2, lambda mesh: trained(trainer_of(mesh=mesh), 10))
    assert_identical(first, second)
    for name, expected in trained(trainer_of(), 10).items():
        assert_within(first[name], expected, 1e-5)


def test_batches_stay_padded_with_batch_norm_with_few_rows_or_when_asked(monkeypatch):
    assert lengths_of(trainer_of(chain(TOKENS, EMBED, POOL, layer("norm", "BatchNorm1d"), HEAD))) == [LENGTH]
    assert lengths_of(trainer_of(length_buckets=False)) == [LENGTH]
    monkeypatch.undo()
    assert lengths_of(trainer_of()) == [LENGTH]


def test_a_bucket_needs_no_more_memory_than_the_full_length(monkeypatch):
    monkeypatch.setattr(attention, "MAX_SCORES_KEPT", 200**2)
    monkeypatch.setattr(attention, "BLOCK_LENGTH", 16)
    document = chain(layer("tokens", "Input", shape=[201], dtype="int64"), EMBED, ENCODER, POOL, HEAD)
    examples = Examples({"tokens": np.ones((1, 201), np.int64)}, {"head": np.array([0])})
    trainer = trainer_of(document, examples, device=NumpyBackend(CpuBackend.target))
    assert trainer.plan(1, (("tokens", 192),)).arena_bytes <= trainer.plan(1).arena_bytes


def test_all_buckets_share_one_arena_whichever_comes_first(monkeypatch):
    backend, reserved = NumpyBackend(), []
    reserve = backend.reserve
    monkeypatch.setattr(backend, "reserve", lambda nbytes: (reserved.append(nbytes), reserve(nbytes)))
    trainer = trainer_of(device=backend)
    for shape in trainer.shapes[::-1][1:]:
        trainer.runner(*shape)
    assert len(reserved) == 1


def test_a_large_network_follows_the_lengths_closely_however_long_its_input_may_be(monkeypatch):
    monkeypatch.setattr(length_buckets, "MIN_LARGE_POSITION_WORK", 1)
    monkeypatch.setattr(length_buckets, "MIN_SAVED_WORK", 10**4)
    monkeypatch.setattr(length_buckets, "WORK_PER_BATCH", 10**5)
    network = build(chain(layer("tokens", "Input", shape=[512], dtype="int64"), EMBED, POOL, HEAD))
    random = np.random.default_rng(0)
    lengths = random.gamma(4, 4, (600, 1)).astype(int) + 3
    examples = Examples({"tokens": np.where(np.arange(512) < lengths, random.integers(1, 9, (600, 512)), 0)})
    buckets = length_buckets.Bucketer(network).buckets(examples, 1)
    padded = np.array([length for ((_, length),) in buckets.lengths])[buckets.of_rows]
    assert (padded >= lengths[:, 0]).all()
    assert padded.sum() < 1.15 * lengths.sum()
    whole = Predictor(network, "numpy", length_buckets=False).run(examples)
    assert_within(Predictor(network, "numpy").run(examples)["head"], whole["head"], 1e-5)
