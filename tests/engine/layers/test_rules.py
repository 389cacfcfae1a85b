"""What PyTorch cannot be asked: our own differences from it, and randomness."""

from functools import partial

import numpy as np
import pytest
import torch

from engine import Graph, gradients, layers, ops, tensor
from engine.core.session import Session
from tests.engine.support.oracle import compare
from tests.engine.support.twin import twin_of
from tests.support.data import assert_within


def convolve_ones(size, kernel_size, stride):
    conv = layers.Conv2d(1, kernel_size, stride, "same", bias=False).setup((1, size, size))
    conv.set_states({"weight": np.ones((1, 1, kernel_size, kernel_size))})
    result = conv(tensor(np.ones((1, 1, size, size), np.float32))).numpy()[0]
    assert conv.setup((1, size, size)).output_shape() == result.shape
    return result[0]


def test_same_padding_puts_the_extra_at_the_end():
    assert convolve_ones(4, 2, 1).tolist() == [[4, 4, 4, 2]] * 3 + [[2, 2, 2, 1]]
    assert convolve_ones(5, 4, 2).tolist() == np.outer([3, 4, 2], [3, 4, 2]).tolist()


def test_dropout_keeps_its_rate_and_its_gradient_follows_its_mask(backend):
    x = np.random.default_rng(0).standard_normal((101, 3, 67)).astype(np.float32)
    with Graph(seed=5).as_default() as graph:
        feed = ops.placeholder(x.shape)
        y = layers.Dropout(0.3)(feed)
        step = Session(backend).compile([y, *gradients(ops.sum(y * y), [feed])], [feed])
    value, grad = step.run({feed: x})
    kept = value != 0
    assert kept.mean() == pytest.approx(0.7, abs=0.015)
    assert np.abs(kept.mean((1, 2)) - 0.7).max() < 0.15
    theirs = torch.tensor(x, requires_grad=True)
    masked = theirs * torch.from_numpy(kept) / 0.7
    masked.square().sum().backward()
    assert_within(value, masked.detach(), 1e-4)
    assert_within(grad, theirs.grad, 1e-4)

    graph.step.set_value(1)
    assert ((step.run({feed: x})[0] != 0) == kept).mean() == pytest.approx(0.7**2 + 0.3**2, abs=0.015)


def compare_given_our_masks(backend, layer, shape, p, theirs):
    """`theirs(twin, x, drop)` calls `drop` wherever we draw, in the same order. Gives the masks."""
    x, tensors = np.random.default_rng(0).standard_normal(shape).astype(np.float32), {}
    layer.setup(shape[1:]).initialize(0)
    twin = twin_of(layer, tensors)
    with Graph().as_default() as graph:
        layer(ops.placeholder(shape))
    draws = graph.run([node.output() for node in graph.nodes.values() if node.op.name == "RandomUniform"])
    masks = iter([torch.from_numpy(draw >= p) for draw in draws])

    def drop(x, *_, **__):
        mask = next(masks)
        return x * (mask.reshape(x.shape) if mask.numel() == x.numel() else mask) / (1 - p)

    compare(backend, [x], [(layer, lambda x: theirs(twin, x, drop))], tensors)
    assert next(masks, None) is None
    return [draw >= p for draw in draws]


def test_dropout2d_drops_whole_channels(backend):
    (mask,) = compare_given_our_masks(
        backend, layers.Dropout2d(0.3), (41, 53, 2, 3), 0.3, lambda _, x, drop: drop(x)
    )
    assert (mask.shape, mask.mean()) == ((41, 53, 1, 1), pytest.approx(0.7, abs=0.04))


def test_a_transformer_drops_out_where_pytorchs_does(backend, monkeypatch):
    def theirs(twin, x, drop):
        monkeypatch.setattr(torch.nn.functional, "dropout", drop)
        # Asking for the weights takes the path on which that function is called.
        attend = partial(torch.nn.MultiheadAttention.forward, twin.self_attn)
        twin.self_attn.forward = lambda *inputs, **_: attend(*inputs, need_weights=True)
        return twin(x)

    masks = compare_given_our_masks(
        backend, layers.TransformerEncoderLayer(2, 9, 0.25), (3, 5, 6), 0.25, theirs
    )
    assert len(masks) == 4


def test_a_stacked_gru_drops_out_between_its_layers(backend):
    def theirs(twin, x, drop):
        def level(number, steps):
            return torch.gru(
                steps, torch.zeros(1, 3, 4), twin.all_weights[number], True, 1, 0, True, False, False
            )

        sequence, final = level(1, drop(level(0, x.transpose(0, 1))[0]))
        return sequence.transpose(0, 1), final[0]

    compare_given_our_masks(backend, layers.GRU(4, num_layers=2, dropout=0.4), (3, 5, 6), 0.4, theirs)


def test_dropout_does_nothing_in_evaluation_and_all_at_one():
    x = tensor(np.ones((2, 9), np.float32))
    assert (layers.Dropout().eval()(x).numpy() == 1).all()
    assert (layers.Dropout(1)(x).numpy() == 0).all()


def test_batch_norm_is_accurate_far_from_zero(backend):
    x = (np.random.default_rng(0).standard_normal((64, 3)) + 1000).astype(np.float32)
    with Graph().as_default():
        feed = ops.placeholder(x.shape)
        (y,) = Session(backend).compile([layers.BatchNorm1d()(feed)], [feed]).run({feed: x})
    np.testing.assert_allclose(y.std(0), 1, atol=1e-3)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [(layers.Linear(300), (200,)), (layers.Conv2d(300, 3), (20, 5, 5)), (layers.BatchNorm1d(), (9,))],
    ids=lambda value: type(value).__name__,
)
def test_initial_values_are_distributed_as_pytorchs(layer, shape):
    layer.setup(shape).initialize(0)
    torch.manual_seed(0)
    twin = twin_of(layer)
    twin.reset_parameters()
    for ours, theirs in zip(layer.get_states().values(), twin.state_dict().values(), strict=True):
        spread = float(theirs.numpy().std())
        assert ours.std() == pytest.approx(spread, rel=0.15)
        assert ours.mean() == pytest.approx(theirs.numpy().mean(), abs=0.3 * spread)
