import re

import numpy as np
import pytest

from engine.layers.standard import LAYER_TYPES
from tests.engine.conftest import BACKENDS
from tests.engine.support.oracle import assert_layer_agrees
from tests.support.sweeping import sampled

# PyTorch warns that it copies its input for an even kernel with "same" padding.
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def case(kind, /, *inputs, **config):
    shapes = ["×".join(map(str, getattr(given, "shape", given))) for given in inputs]
    return pytest.param(
        kind, inputs, config, id="-".join([kind, *shapes, *(f"{k}={v}" for k, v in config.items())])
    )


# Every bend and bound of an activation, and values that would overflow a careless one.
WIDE = (
    np.concatenate([np.arange(-8, 8.1, 0.25), [-100, -20, 20, 100, 1e-3]]).astype(np.float32).reshape(2, 35)
)
POSITIVE = np.abs(WIDE) + 0.01
TOKENS = np.array([[1, 3, 3, 6, 0], [3, 3, 3, 3, 3], [2, 1, 1, 5, 3]])
PLAIN_ACTIVATIONS = (
    "ReLU6 PReLU SELU GELU SiLU Mish Hardsigmoid Hardswish Softplus Sigmoid Tanh Softmax LogSoftmax Identity"
)
RELATIONS = "greater greater_equal less less_equal equal not_equal"
GPT_STYLE = {"norm_first": True, "is_causal": True, "activation": "gelu", "bias": False}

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
    case("Subtract", (3, 5, 7), (3, 1, 7)),
    case("Multiply", (3, 5, 1), (3, 5, 7), (3, 1, 1)),
    case("MatMul", (2, 3, 9, 5), (2, 1, 5, 11)),
    case("Concat", (2, 3, 5, 4), (2, 18, 5, 4), (2, 1, 5, 4)),
    case("Concat", (2, 3, 5), (2, 3, 19), axis=-1),
    case("Split", (3, 5, 21), sizes=[1, 17, 3], axis=1),
    case("Slice", (3, 9, 5), start=2, stop=-3),
    case("Slice", (3, 9, 5), axis=-1, start=-1),
    case("Reshape", (3, 6, 5), shape=[2, -1, 3]),
    case("Permute", (2, 5, 19, 7), axes=[1, -1, 0]),
    case("Mean", (3, 5, 7), axis=0),
    case("Mean", (3, 5, 7), axis=-1),
    case("Abs", WIDE),
    case("Scale", (3, 5), factor=-1.5),
    case("Exp", (3, 5)),
    case("Log", POSITIVE),
    case("Sqrt", POSITIVE),
    case("Erf", WIDE),
    *(case(kind, WIDE) for kind in ("Sin", "Cos", "Atan", "Floor", "Round")),
    case("Fmod", WIDE, np.array([[0.7], [-2]], np.float32)),
    case("Pow", POSITIVE, (2, 1)),
    case("ArgMax", np.round(WIDE).clip(-3, 3).reshape(2, 5, 7), axis=-1),
    case("ArgSort", (3, 37, 2)),
    case("ArgSort", np.round(WIDE), descending=True),
    case("Gather", (3, 7), TOKENS),
    case("Gather", (3, 7, 19), TOKENS[..., None] - 3),
    case("ScatterAdd", (3, 7, 19), TOKENS[..., None] - 3, (3, 5, 19)),
    case("Shift", (3, 5), offset=-1.5),
    case("Power", (3, 5), exponent=3),
    case("Power", POSITIVE, exponent=-0.7),
    case("Clamp", WIDE, min=-1.1, max=2.6),
    case("Clamp", WIDE, max=0.1),
    case("Divide", (2, 1), POSITIVE),
    case("Maximum", WIDE, np.abs(WIDE), (2, 1)),
    case("Minimum", (3, 5, 7), (3, 1, 7)),
    *(case("Compare", WIDE, np.clip(WIDE, -2, 3), relation=name) for name in RELATIONS.split()),
    case("Where", np.maximum(WIDE, 0), (2, 1), (2, 35)),
    case("Sum", (3, 5, 7), axis=-1),
    case("Max", (3, 5, 7)),
    case("IndexSelect", (3, 5, 7, 2), indices=[6, 0, 0, 3], axis=1),
    case("Constant", shape=[3, 5]),
    case("CELU", WIDE, alpha=0.5),
    case("Threshold", WIDE, threshold=1, value=-2),
    case("Softsign", WIDE),
    case("LocalResponseNorm", (2, 7, 3, 4), size=4, alpha=0.5, k=2),
    case("ConvTranspose3d", (2, 3, 2, 3, 2), out_channels=2, kernel_size=2, stride=(1, 2, 1)),
    case("AvgPool3d", (2, 3, 4, 5, 4), kernel_size=2),
    case("ConstantPad1d", (2, 3, 5), padding=[2, 0], value=1.5),
    case("ConstantPad2d", (2, 3, 5, 4), padding=[1, 2, 0, 3], value=-2),
    case("ConstantPad3d", (2, 3, 2, 3, 4), padding=1, value=0.5),
    case("ReflectionPad1d", (2, 3, 5), padding=[4, 1]),
    case("ReflectionPad2d", (2, 3, 5, 4), padding=[1, 2, 0, 3]),
    case("ReplicationPad1d", (2, 3, 5), padding=[0, 7]),
    case("ReplicationPad2d", (2, 3, 5, 4), padding=2),
    case("Cast", WIDE, dtype="int64"),
    case("Cast", TOKENS, dtype="float32"),
    case("Cast", WIDE, dtype="float64"),
    case("Parameter", shape=[3, 5]),
    case("Embedding", TOKENS, num_embeddings=7, embedding_dim=19),
    case("Embedding", TOKENS, num_embeddings=7, embedding_dim=70, padding_idx=-4),
    case("Embedding", TOKENS[:1, 0], num_embeddings=7, embedding_dim=1),
    case("PiecewiseLinearEmbedding", (9, 5), bins=7, embedding_dim=3),
    case("PeriodicEmbedding", (9, 5), waves=7, embedding_dim=3),
    case("CategoryEmbedding", TOKENS, num_embeddings=7),
    case("PatchTokens", (3, 5, 4, 4), grid=4),
    case("PatchTokens", (2, 5, 3, 7), grid=5),
    case("LayerScale", (3, 5, 7)),
    case("LastPosition", (3, 5, 7)),
    case("LearnedScale", (3, 19)),
    case("LearnedScale", (3, 5, 7), init=0.1),
    case("ApplyMask", (3, 5, 7)),
    case("PositionalEmbedding", (3, 5, 7)),
    case("PositionalEmbedding", (3, 5, 7), max_length=8),
    case("PositionalEmbedding", (3, 9, 7), kind="sinusoidal"),
    case("Conv1d", (3, 5, 23), out_channels=7, kernel_size=3, stride=2, dilation=3, padding=2),
    case("Conv1d", (3, 6, 11), out_channels=18, kernel_size=4, padding="same", groups=2),
    case("Conv3d", (2, 3, 5, 6, 7), out_channels=5, kernel_size=3, padding="same"),
    case("Conv3d", (2, 4, 5, 6, 7), out_channels=6, kernel_size=2, stride=(1, 2, 3), groups=2, dilation=2),
    case("ConvTranspose1d", (3, 4, 7), out_channels=6, kernel_size=3, stride=3, padding=2, groups=2),
    case("ConvTranspose1d", (3, 4, 7), out_channels=5, kernel_size=2, dilation=3, output_padding=2),
    case("ConvTranspose2d", (2, 19, 3, 5), out_channels=5, kernel_size=2, stride=2),
    case("ConvTranspose2d", (2, 3, 3, 3), out_channels=5, kernel_size=2, stride=2, output_padding=1),
    case("ConvTranspose2d", (2, 3, 4, 5), out_channels=17, kernel_size=3, stride=2, output_padding=1),
    case("Upsample", (2, 3, 4, 5), scale_factor=2),
    case("Upsample", (2, 3, 6, 5), size=[14, 3]),
    case("Upsample", (2, 3, 7), scale_factor=1.7),
    case("Upsample", (2, 3, 7), scale_factor=3, mode="linear"),
    case("Upsample", (2, 3, 4, 5), scale_factor=[2, 1.5], mode="bilinear"),
    case("Upsample", (2, 3, 4, 5), size=9, mode="bilinear", align_corners=True),
    case("ZeroPad1d", (2, 3, 5), padding=[4, 0]),
    case("ZeroPad2d", (2, 3, 5, 4), padding=[1, 2, 0, 3]),
    case("ZeroPad3d", (2, 3, 2, 3, 4), padding=1),
    case("MaxPool1d", (3, 5, 23), kernel_size=3, stride=2, dilation=2),
    case("MaxPool3d", (2, 3, 5, 6, 7), kernel_size=2, stride=(2, 1, 2)),
    case("AvgPool1d", (3, 5, 23), kernel_size=4, stride=3, padding=2, ceil_mode=True),
    case("AvgPool2d", (2, 19, 7, 8), kernel_size=2),
    case("AvgPool2d", (2, 3, 7, 8), kernel_size=3, stride=2, padding=1, count_include_pad=False),
    case("AvgPool2d", (2, 3, 7, 8), kernel_size=3, stride=2, padding=1, ceil_mode=True),
    case("AdaptiveAvgPool1d", (3, 5, 23), output_size=7),
    case("AdaptiveAvgPool2d", (2, 3, 6, 8), output_size=[3, 1]),
    case("AdaptiveAvgPool2d", (2, 3, 7, 3), output_size=5),
    case("BatchNorm3d", (2, 5, 3, 4, 3)),
    case("InstanceNorm2d", (3, 5, 4, 7)),
    case("InstanceNorm2d", (3, 5, 4, 7), affine=True, track_running_stats=True),
    case("GroupNorm", (3, 18, 4, 5), num_groups=3),
    case("GroupNorm", (3, 12), num_groups=2, affine=False),
    case("LayerNorm", (3, 5, 37)),
    case("LayerNorm", (3, 2, 5, 7), normalized_shape=[5, 7], bias=False),
    case("LayerNorm", (3, 9), elementwise_affine=False, eps=0.1),
    case("RMSNorm", (3, 5, 37)),
    case("RMSNorm", (3, 5, 7), normalized_shape=[5, 7], eps=0.1, elementwise_affine=False),
    case("Dropout2d", (2, 3, 4, 5), p=0),
    case("GaussianNoise", (3, 5), (3, 5), std=0),
    case("Normalize", (3, 5, 7)),
    case("KLDivergence", (3, 2, 5), (3, 2, 5), divisor=4),
    case("StopGradient", (3, 5)),
    case("EmbeddingOutput", (3, 5)),
    *(case(kind, WIDE) for kind in PLAIN_ACTIVATIONS.split()),
    case("LeakyReLU", WIDE, negative_slope=0.2),
    case("PReLU", (3, 5, 7), num_parameters=5),
    case("ELU", WIDE, alpha=0.5),
    case("GELU", WIDE, approximate="tanh"),
    case("Softplus", WIDE, beta=2, threshold=3),
    case("Softmax", (3, 5, 7), axis=0),
    case("RNN", (3, 5, 7), hidden_size=9),
    case("RNN", (3, 1, 7), hidden_size=9, nonlinearity="relu", bias=False, bidirectional=True),
    case("LSTM", (3, 6, 5), hidden_size=19),
    case("LSTM", (1, 4, 5), hidden_size=3, num_layers=2, bidirectional=True),
    case("GRU", (5, 4, 3), hidden_size=7, num_layers=2),
    case("GRU", (2, 5, 3), hidden_size=17, bidirectional=True, bias=False),
    case("MultiheadAttention", (2, 9, 12), num_heads=3),
    case("MultiheadAttention", (2, 5, 6), (2, 7, 6), (2, 7, 6), num_heads=2, bias=False, is_causal=True),
    case("MultiheadAttention", (2, 5, 6), (2, 7, 3), (2, 7, 4), num_heads=1),
    case("TransformerEncoderLayer", (2, 7, 10), nhead=2, dim_feedforward=19, dropout=0),
    case("TransformerEncoderLayer", (3, 5, 9), nhead=3, dim_feedforward=5, dropout=0, **GPT_STYLE),
]  # fmt: skip
# No prediction may depend on these, so they have no export.
LOSS_CASES = [
    case("TargetInput", (3, 5)),
    case("LossTerm", (3, 5, 2), weight=2),
    case("ContrastiveLoss", (1, 5), np.array([3])),
    case("ContrastiveLoss", (3, 5), np.array([0, 1, 2])),
    case("ContrastiveLoss", (7, 5), np.array([[0, 1], [0, 1], [1, 1], [2, 0], [0, 1], [2, 0], [0, 0]])),
]

# CUDA sources take longest to build, and differ little within a type, or with its number of dimensions.
_LAST_OF_EACH = {re.sub("[123]d$", "", each.values[0]): each for each in CASES + LOSS_CASES}


@pytest.mark.parametrize(
    ("backend", "kind", "inputs", "config"),
    [
        sampled(
            backend,
            *each.values,
            quick=backend != "cuda-source" or any(each is last for last in _LAST_OF_EACH.values()),
            id=f"{backend}-{each.id}",
        )
        for backend in BACKENDS
        for each in CASES + LOSS_CASES
    ],
    indirect=["backend"],
)
def test_values_gradients_and_state(backend, kind, inputs, config):
    layer = LAYER_TYPES[kind](**config)
    twin = assert_layer_agrees(backend, layer, inputs)
    assert sorted(layer.get_states()) == sorted(twin.state_dict())


def test_every_layer_has_a_case():
    assert {case.values[0] for case in CASES + LOSS_CASES} == set(LAYER_TYPES)
