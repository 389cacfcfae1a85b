import numpy as np
import pytest
import torch

from engine.train import make_loss
from tests.engine.support.oracle import assert_op_agrees

LABELS = np.array([2, 0, 1, 1, 2, 2, 0])
MASKS = np.random.default_rng(0).integers(3, size=(2, 5, 4))

CASES = [
    ({"type": "CrossEntropyLoss"}, [(7, 3), LABELS]),
    ({"type": "CrossEntropyLoss", "label_smoothing": 0.2}, [(7, 21), LABELS]),
    ({"type": "CrossEntropyLoss", "weight": [1, 0.2, 3], "label_smoothing": 0.1}, [(7, 3), LABELS]),
    ({"type": "CrossEntropyLoss", "weight": [1, 0.2, 3]}, [(2, 3, 5, 4), MASKS]),
    ({"type": "MSELoss"}, [(7, 3), (7, 3)]),
]


def torch_loss(config):
    settings = {key: torch.tensor(v).float() if isinstance(v, list) else v for key, v in config.items()}
    return getattr(torch.nn, settings.pop("type"))(**settings)


@pytest.mark.parametrize(("config", "inputs"), CASES, ids=[str(config) for config, _ in CASES])
def test_values_and_gradients_agree_with_pytorch(backend, config, inputs):
    assert_op_agrees(backend, inputs, make_loss(config), torch_loss(config))


def test_measure_survives_huge_logits():
    logits = np.array([[1e4, 0, -1e4]] * 7, np.float32)
    expected = torch.nn.functional.cross_entropy(torch.from_numpy(logits), torch.from_numpy(LABELS)).item()
    assert make_loss({"type": "CrossEntropyLoss"}).measure(logits, LABELS) == pytest.approx(expected)
