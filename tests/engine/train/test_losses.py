import numpy as np
import pytest
import torch

from engine import ops
from engine.train import make_loss
from engine.train.examples import IGNORE_INDEX, IGNORE_VALUE
from engine.train.losses import LossMeter, MaskedLoss
from tests.engine.support.oracle import assert_op_agrees

LABELS = np.array([2, 0, 1, 1, 2, 2, 0])
MASKS = np.random.default_rng(0).integers(3, size=(2, 5, 4))
WITH_VOID = np.where(np.random.default_rng(1).random(MASKS.shape) < 0.3, IGNORE_INDEX, MASKS)
LOGITS = np.linspace(-120, 120, 21, dtype=np.float32).reshape(7, 3)
SHARES = np.resize([0, 1, 0.3, 1], (7, 3)).astype(np.float32)

CASES = [
    ({"type": "CrossEntropyLoss"}, [(7, 3), LABELS]),
    ({"type": "CrossEntropyLoss", "label_smoothing": 0.2}, [(7, 21), LABELS]),
    ({"type": "CrossEntropyLoss", "weight": [1, 0.2, 3], "label_smoothing": 0.1}, [(7, 3), LABELS]),
    ({"type": "CrossEntropyLoss", "weight": [1, 0.2, 3]}, [(2, 3, 5, 4), MASKS]),
    ({"type": "MSELoss"}, [(7, 3), (7, 3)]),
    ({"type": "L1Loss"}, [(7, 3), (7, 3)]),
    ({"type": "HuberLoss", "delta": 0.7}, [(7, 19), (7, 19)]),
    ({"type": "QuantileLoss"}, [(7, 19, 3), (7, 19)]),
    ({"type": "BCEWithLogitsLoss"}, [LOGITS, SHARES]),
    ({"type": "BCEWithLogitsLoss", "weight": [1, 2, 0.5], "pos_weight": [3, 1, 0.2]}, [(7, 3), SHARES]),
    ({"type": "DiceLoss", "smooth": 0.5}, [(2, 4, 5, 4), MASKS]),
    ({"type": "DiceLoss", "smooth": 2}, [(2, 3, 5, 4), WITH_VOID]),
    ({"type": "CrossEntropyLoss", "label_smoothing": 0.1}, [(2, 3, 5, 4), WITH_VOID]),
    ({"type": "CrossEntropyLoss", "weight": [2, 0.2, 3], "label_smoothing": 0.1}, [(2, 3, 5, 4), WITH_VOID]),
]


def dice(logits, masks, smooth):
    scores = []
    for number, shares in enumerate(logits.softmax(1).unbind(1)):
        truth = masks == number
        scores.append((2 * shares[truth].sum() + smooth) / (shares[masks >= 0].sum() + truth.sum() + smooth))
    return 1 - torch.stack(scores).mean()


def pinball(outputs, targets):
    errors, shares = targets[..., None] - outputs, torch.tensor([0.1, 0.5, 0.9])
    return torch.maximum(shares * errors, (shares - 1) * errors).mean()


def torch_loss(config):
    if config["type"] == "QuantileLoss":
        return pinball
    if config["type"] == "DiceLoss":
        return lambda logits, masks: dice(logits, masks, config["smooth"])
    settings = {key: torch.tensor(v).float() if isinstance(v, list) else v for key, v in config.items()}
    return getattr(torch.nn, settings.pop("type"))(**settings)


@pytest.mark.parametrize(("config", "inputs"), CASES, ids=[str(config) for config, _ in CASES])
def test_values_and_gradients_agree_with_pytorch(backend, config, inputs):
    assert_op_agrees(backend, inputs, make_loss(config), torch_loss(config))


@pytest.mark.parametrize("config", [config for config, inputs in CASES if inputs[1] is WITH_VOID], ids=str)
def test_a_batch_of_nothing_but_void_has_no_loss(config):
    logits = np.ones((2, 3, 5, 4), np.float32)
    assert LossMeter(make_loss(config))(logits, np.full_like(MASKS, IGNORE_INDEX)) == 0


def test_measure_survives_huge_logits():
    logits = np.array([[1e4, 0, -1e4]] * 7, np.float32)
    expected = torch.nn.functional.cross_entropy(torch.from_numpy(logits), torch.from_numpy(LABELS)).item()
    assert LossMeter(make_loss({"type": "CrossEntropyLoss"}))(logits, LABELS) == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["MSELoss", "L1Loss", "HuberLoss", "QuantileLoss"])
def test_a_masked_loss_is_that_of_the_targets_that_count(backend, kind):
    config, counts = {"type": kind}, np.random.default_rng(0).random((7, 3)) < 0.7
    masked, targets = MaskedLoss(make_loss(config)), np.where(counts, SHARES, np.float32(IGNORE_VALUE))
    assert_op_agrees(
        backend,
        [(7, 3, 3) if kind == "QuantileLoss" else (7, 3)],
        lambda output: masked(output, ops.constant(targets, output.dtype)),
        lambda output: torch_loss(config)(output[counts], torch.tensor(SHARES[counts], dtype=output.dtype)),
    )
    assert masked.divisor(targets) == counts.sum()
