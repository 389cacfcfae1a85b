import numpy as np
import pytest

from engine.layers.standard import LAYER_TYPES
from tests.engine.support.oracle import assert_layer_agrees

# PyTorch warns that it copies its input for an even kernel with "same" padding.
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def case(kind, *inputs, **config):
    shapes = ["×".join(map(str, getattr(given, "shape", given))) for given in inputs]
    return pytest.param(
        kind, inputs, config, id="-".join([kind, *shapes, *(f"{k}={v}" for k, v in config.items())])
    )


CASES = [
    case("Input", (3, 5)),
    case("Linear", (7, 13), out_features=5),
    case("Linear", (1, 1), out_features=1),
    case("Linear", (127, 50), out_features=67, bias=False),
    case("Linear", (3, 5, 20), out_features=17),
    case("Conv2d", (3, 1, 9, 11), out_channels=5, kernel_size=3, padding=1),
    case("Conv2d", (2, 20, 7, 6), out_channels=50, kernel_size=3, bias=False),
    case("Conv2d", (5, 3, 15, 13), out_channels=17, kernel_size=7, stride=2, padding=3),
    case("Conv2d", (1, 7, 8, 9), out_channels=3, kernel_size=1, stride=2),
    case("Conv2d", (2, 3, 13, 14), out_channels=9, kernel_size=4, stride=4),
    case("Conv2d", (2, 5, 12, 11), out_channels=4, kernel_size=2, stride=(3, 2), padding=(3, 0), dilation=2),
    case("Conv2d", (2, 4, 6, 7), out_channels=6, kernel_size=(2, 4), padding="same"),
    case("Conv2d", (3, 6, 7, 7), out_channels=9, kernel_size=3, groups=3, padding="valid"),
    case("Conv2d", (3, 19, 9, 5), out_channels=19, kernel_size=3, groups=19, padding=1, stride=2),
    case("MaxPool2d", (3, 5, 9, 11), kernel_size=2),
    case("MaxPool2d", (2, 19, 12, 9), kernel_size=3, stride=2, padding=1),
    case("MaxPool2d", (2, 3, 10, 11), kernel_size=(2, 3), stride=(3, 1), dilation=2),
    case("MaxPool2d", (2, 3, 5, 6), kernel_size=2, padding=1, ceil_mode=True),
    case("MaxPool2d", (2, 3, 7, 8), kernel_size=3, ceil_mode=True),
    case("MaxPool2d", np.zeros((1, 2, 4, 4), np.float32), kernel_size=2),
    case("GlobalAvgPool", (3, 21, 5, 7)),
    case("GlobalAvgPool", (2, 3, 41)),
    case("BatchNorm1d", (9, 21)),
    case("BatchNorm1d", (3, 5, 7), momentum=None, affine=False),
    case("BatchNorm2d", (5, 19, 3, 7), eps=1e-3, momentum=0.3),
    case("BatchNorm2d", (1, 3, 9, 9), track_running_stats=False),
    case("Dropout", (3, 7), p=0),
    case("ReLU", (5, 3, 7)),
    case("Flatten", (3, 5, 7, 2)),
    case("Flatten", (4, 1)),
    case("Add", (3, 5, 7), (3, 5, 1), (3, 1, 7)),
]  # fmt: skip


@pytest.mark.parametrize(("kind", "inputs", "config"), CASES)
def test_values_gradients_and_state(backend, kind, inputs, config):
    layer = LAYER_TYPES[kind](**config)
    twin = assert_layer_agrees(backend, layer, inputs)
    assert list(layer.get_states()) == list(twin.state_dict())


def test_every_layer_has_a_case():
    assert {case.values[0] for case in CASES} == set(LAYER_TYPES)
