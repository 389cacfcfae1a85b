"""Terms of the loss that are drawn in a document, and the noise that a variational autoencoder needs."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import stats

from engine import Graph, ops
from engine.checks.training import build
from engine.core.session import Session
from engine.document import Binding, setup
from engine.document.catalogue import template_graph
from engine.errors import EngineError
from engine.train import Examples, Trainer, make_loss, make_optimizer
from engine.train.accumulation import AccumulatingTrainer
from engine.train.examples import IGNORE_VALUE
from engine.train.losses import MaskedLoss
from engine.train.replica import Replica
from tests.engine.support.drawn_losses import FOCAL, PENALTY, PINBALL, TERM, TRUTH, with_loss
from tests.engine.support.networks import wired
from tests.engine.support.replicas import on_mesh
from tests.support.data import assert_within, layer

RATE = 1024  # A step this large shows the gradient with little rounding.
MSE, ENTROPY = (make_loss({"type": name}) for name in ("MSELoss", "CrossEntropyLoss"))
X = np.random.default_rng(0).standard_normal((45, 21), np.float32)
LABELS = np.array([5, *np.arange(44) % 5])  # The first row has no partner.


def network_of(graph, outputs):
    if isinstance(graph, str):
        graph = template_graph(graph)
        graph["args"]["width"] = 19
    network = build(graph, Binding({graph["layers"][0]["name"]: (21,)}, {"head": outputs}))
    network.initialize(0)
    return network


def trainer_of(network, targets, loss, device="numpy", kind=Trainer, lr=RATE, batch_size=64, **settings):
    examples = Examples(dict.fromkeys(network.inputs, X), {"head": targets})
    optimizer = make_optimizer({"type": "SGD", "lr": lr})
    settings |= {"device": device, "batch_size": batch_size, "shuffle": False}
    return kind(network, examples, loss=loss, optimizer=optimizer, **settings)


def differences(trainer, loss_of):
    """Returns how far a step's loss and its worst gradient are from PyTorch's, which must be within 1e-4."""
    theirs = {name: torch.tensor(each).double().requires_grad_() for name, each in trainer.weights().items()}
    loss = loss_of(lambda name, x: F.linear(x, theirs[f"{name}.weight"], theirs[f"{name}.bias"]))
    loss.backward()
    of_loss = assert_within(trainer.advance(1).loss, loss.item(), 1e-4)
    steps = {name: (theirs[name].data.numpy() - each) / RATE for name, each in trainer.weights().items()}
    of_gradients = max(assert_within(steps[name], each.grad, 1e-4) for name, each in theirs.items())
    return float(of_loss), float(of_gradients)


def noise(shape, seed=0, step=0):
    with Graph(seed).as_default() as graph, graph.layer_scope("sample"):
        graph.step.set_value(step)
        return ops.random_normal(shape)


def test_noise_is_standard_normal_and_alike_on_all_backends(backend):
    drawn = [noise((200, 100), *key) for key in ((0, 0), (0, 1), (1, 0))]
    ours = [Session(backend).compile([each]).run()[0] for each in drawn]
    np.testing.assert_allclose(ours[0], drawn[0].node.graph.run(drawn[0]), atol=1e-5)
    assert stats.kstest(ours[0].ravel(), "norm").pvalue > 0.01
    rows = [*(each.ravel() for each in ours), np.roll(ours[0], 1)]
    assert np.abs(np.corrcoef([each.ravel() for each in rows]) - np.eye(4)).max() < 0.03


def test_the_vae_has_pytorchs_loss_and_gradients(backend, record_property):
    x, drawn = torch.tensor(X).double(), noise((45, 16))

    def elbo(linear):
        mean, log_variance = linear("code", linear("encode", x).relu()).chunk(2, 1)
        code = torch.distributions.Normal(mean, (log_variance / 2).exp())
        sample = mean + code.scale * torch.tensor(drawn.node.graph.run(drawn))
        divergence = torch.distributions.kl_divergence(code, torch.distributions.Normal(0, 1)).sum(1).mean()
        return F.mse_loss(linear("head", linear("decode", sample).relu()), x) + 0.5 * divergence / 21

    record_property("differences", differences(trainer_of(network_of("vae", 21), X, MSE, backend), elbo))


def test_contrastive_embeddings_have_pytorchs_loss_and_gradients(backend, record_property):
    x, labels = torch.tensor(X).double(), torch.tensor(LABELS)

    def total(linear):
        unit = F.normalize(linear("project", linear("fc2", linear("fc1", x).relu()).relu()))
        others = ~torch.eye(45, dtype=torch.bool)
        logits = (unit @ unit.T / 0.1)[others].reshape(45, 44)[1:]
        partners = (labels[:, None] == labels)[others].reshape(45, 44)[1:].double()
        contrast = F.cross_entropy(logits, partners / partners.sum(1, keepdim=True))
        return contrast + F.cross_entropy(linear("head", unit.detach() * 10), labels)

    trainer = trainer_of(network_of("contrastive", 6), LABELS, ENTROPY, backend)
    record_property("differences", differences(trainer, total))


def pinball(outputs):
    error = torch.tensor(X[:, :6]) - outputs
    return (error * (0.9 - (error < 0).double())).mean()


def focal(outputs):
    entropy = F.cross_entropy(outputs, torch.tensor(LABELS), reduction="none")
    return ((1 - (-entropy).exp()) ** 2 * entropy).mean()


@pytest.mark.parametrize(
    ("graph", "targets", "loss", "theirs"),
    [
        (PINBALL, X[:, :6].copy(), (MSE, 0), pinball),
        (FOCAL, LABELS, (ENTROPY, 0), focal),
        (
            PENALTY,
            LABELS,
            (ENTROPY, 2),
            lambda y: y.abs().mean() + 2 * F.cross_entropy(y, torch.tensor(LABELS)),
        ),
    ],
    ids=["pinball", "focal", "penalty"],
)
def test_the_usual_losses_can_be_drawn(graph, targets, loss, theirs):
    assert setup(graph, binding=Binding(outputs={"head": 6})).report.problems == []
    trainer = trainer_of(network_of(graph, 6), targets, {"head": loss})
    differences(trainer, lambda linear: theirs(linear("head", torch.tensor(X).double())))


def test_parts_of_a_batch_and_a_resumed_run_give_the_same_terms_and_weights():
    def start(kind=Trainer, **settings):
        return trainer_of(network_of("vae", 21), X, MSE, kind=kind, lr=0.1, batch_size=16, **settings)

    def finish(trainer):
        return trainer.advance(3), trainer.weights()

    first, resumed = start(), start()
    first.advance(1)
    resumed.network.set_states(first.weights())
    resumed.restore(first.state())
    whole, weights = finish(first)
    assert whole.loss == pytest.approx(whole.parts["head"] + 0.5 * whole.parts["kl"])
    replicas = on_mesh(2, lambda mesh: finish(start(partial(Replica, mesh))))
    for progress, own in (finish(resumed), finish(start(AccumulatingTrainer, micro_batches=3)), *replicas):
        assert progress.parts == pytest.approx(whole.parts, rel=1e-5)
        for name, values in weights.items():
            assert_within(own[name], values, 1e-5)


def test_terms_are_measured_on_every_row_once_without_noise(backend):
    trainer = trainer_of(network_of("vae", 21), X, MSE, backend, batch_size=16)
    examples = Examples({"features": X}, {"head": X})
    seen = trainer.predictor.run(examples, layers=["mean", "halves:1", "sample"])
    mean, log_variance = seen["mean"], seen["halves:1"]
    assert (seen["sample"] == mean).all()
    divergence = (mean**2 + np.exp(log_variance) - log_variance - 1).mean() * 16 / 2 / 21
    assert trainer.measure_terms(examples) == pytest.approx({"kl": divergence}, rel=1e-5)


def test_contrast_is_measured_in_whole_batches_of_mixed_rows():
    def measured(order, batch_size):
        trainer = trainer_of(network_of("contrastive", 6), LABELS, ENTROPY, batch_size=batch_size)
        found = trainer.measure_terms(Examples({"features": X}, {"head": LABELS}, order))["contrast"]
        return found, trainer.advance(1).parts["contrast"]

    found, trained_on = measured(None, 64)
    assert found == pytest.approx(trained_on, rel=1e-5)
    # In the order of their classes, or alone in a last batch, rows would look far better.
    assert measured(np.argsort(LABELS), 11)[0] > np.log(10)


def test_a_last_batch_of_one_row_adds_no_contrast():
    trainer = trainer_of(network_of("contrastive", 6), LABELS, ENTROPY, lr=0.1, batch_size=44)
    first, both = (trainer.advance(1).parts["contrast"] for _ in range(2))
    assert both == pytest.approx(first * 44 / 45)
    assert all(np.isfinite(each).all() for each in trainer.weights().values())


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"kind": AccumulatingTrainer, "micro_batches": 2}, "cannot run in parts"),
        ({"batch_size": 2}, "a `batch_size` of at least 3"),
    ],
)
def test_batches_that_cannot_be_compared_are_refused(settings, cause):
    with pytest.raises(EngineError, match=f"`pairs` .* compares the rows of a batch.*{cause}"):
        trainer_of(network_of("contrastive", 6), LABELS, ENTROPY, **settings)


def test_a_missing_target_makes_no_error():
    squared = with_loss(
        TRUTH, wired("error", "Subtract", ["truth", "head"]), layer("square", "Power", exponent=2), TERM
    )
    targets, x = np.where(X > 1, np.float32(IGNORE_VALUE), X), torch.tensor(X).double()
    trainer = trainer_of(network_of(squared, 21), targets, {"head": (MaskedLoss(MSE), 0)})
    differences(trainer, lambda linear: ((linear("head", x) - x) ** 2 * (x <= 1)).mean())


def test_a_target_of_unknown_meaning_is_not_given():
    with pytest.raises(EngineError, match=r"`truth` .* gives plain classes or numbers"):
        trainer_of(network_of(PINBALL, 21), X, {"head": (lambda output, target: ops.mean(output), 1)})


LEAK = [TRUTH, wired("sum", "Add", ["head", "truth"])]
IN_BLOCK = {"blocks": {"Inner": {"layers": [layer("in", "Input"), layer("own", "LossTerm")]}}}


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (
            with_loss(*LEAK) | {"outputs": ["head", "sum"]},
            "The output `sum` depends on `truth`, the true answer",
        ),
        (with_loss(*LEAK, layer("vector", "EmbeddingOutput")), "The output `vector` depends on `truth`"),
        (with_loss(TERM) | {"outputs": None}, "`own` is an output, but it is part of the loss"),
        (with_loss(layer("truth", "TargetInput", output=1), TERM), "the model has 1 output."),
        (with_loss(layer("inner", "Inner")) | IN_BLOCK, "Move it out of the block"),
        (
            with_loss(layer("own", "$kind")) | {"args": {"kind": "LossTerm", "x_shape": [3], "outputs": 1}},
            "An arg cannot",
        ),
        (with_loss(TERM | {"repeat": 2}), "Clear its `repeat`"),
    ],
)
def test_a_misplaced_loss_layer_is_refused_by_name(graph, message):
    (error,) = (each for each in setup(graph).report.problems if each.severity == "error")
    assert message in error.message
