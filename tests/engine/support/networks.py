"""Small documents that tests share."""

from tests.support.data import chain, layer


def wired(name, kind, inputs, **config):
    return {**layer(name, kind, **config), "inputs": inputs}


def every_part(dropout=0.25):
    """Odd sizes, a residual branch, batch norm in both forms, and dropout."""
    return chain(
        layer("image", "Input", shape=[3, 9, 7]),
        layer("conv", "Conv2d", out_channels=5, kernel_size=3, padding=1),
        layer("norm", "BatchNorm2d"),
        layer("relu", "ReLU"),
        layer("inner", "Conv2d", out_channels=5, kernel_size=3, padding="same"),
        wired("sum", "Add", ["inner", "relu"]),
        layer("pool", "MaxPool2d", kernel_size=3, stride=2, padding=1),
        layer("flat", "Flatten"),
        layer("fc", "Linear", out_features=19),
        layer("norm2", "BatchNorm1d"),
        layer("drop", "Dropout", p=dropout),
        layer("head", "Linear", out_features=4),
    )
