"""The catalogue. Settings, defaults and parameter names are `torch.nn`'s, less the input sizes."""

from engine.layers.activation import ReLU
from engine.layers.convolution import Conv2d
from engine.layers.dense import Linear
from engine.layers.dropout import Dropout
from engine.layers.input import Input
from engine.layers.merge import Add
from engine.layers.normalization import BatchNorm1d, BatchNorm2d
from engine.layers.pooling import GlobalAvgPool, MaxPool2d
from engine.layers.shape import Flatten

__all__ = [
    "Add",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv2d",
    "Dropout",
    "Flatten",
    "GlobalAvgPool",
    "Input",
    "Linear",
    "MaxPool2d",
    "ReLU",
]
