"""Networks of awkward sizes, on which a compiler that only likes round numbers would fall behind."""

from typing import Any

from engine.kernels.dtypes import Shape

Layer = tuple[str, dict[str, Any]]


def _chain(shape: Shape, *layers: Layer) -> dict[str, Any]:
    every = [("Input", {"shape": list(shape)}), *layers, ("Linear", {"out_features": 10})]
    entries = [
        {"name": f"{kind.lower()}{number}", "type": kind, "config": config}
        for number, (kind, config) in enumerate(every)
    ]
    return {"format": 1, "layers": entries}


def _conv(channels: int, size: int = 3, **config: Any) -> list[Layer]:
    config = {"out_channels": channels, "kernel_size": size, "padding": size // 2, "bias": False, **config}
    return [("Conv2d", config), ("BatchNorm2d", {}), ("ReLU", {})]


def _images(shape: Shape, *convolutions: list[Layer]) -> dict[str, Any]:
    return _chain(shape, *(layer for each in convolutions for layer in each), ("GlobalAvgPool", {}))


_RELU: Layer = ("ReLU", {})
_POOL: Layer = ("MaxPool2d", {"kernel_size": 2})

AWKWARD = {
    **{f"channels-{count}": _images((3, 32, 32), *[_conv(count)] * 3) for count in (3, 20, 50)},
    "lenet": _chain(
        (1, 28, 28),
        *(("Conv2d", {"out_channels": 20, "kernel_size": 5}), _RELU, _POOL),
        *(("Conv2d", {"out_channels": 50, "kernel_size": 5}), _RELU, _POOL),
        *(("Flatten", {}), ("Linear", {"out_features": 500}), _RELU),
    ),
    "odd-widths": _chain(
        (301,), ("Linear", {"out_features": 250}), _RELU, ("Linear", {"out_features": 50}), _RELU
    ),
    "odd-image": _images((3, 37, 45), _conv(32), [_POOL], _conv(64), [_POOL], _conv(64)),
    "strides": _images((3, 65, 65), _conv(32, 5, stride=3), _conv(64, stride=2), _conv(96, 1, stride=2)),
    "depthwise": _images(
        (3, 32, 32),
        *(_conv(48, 1), _conv(48, groups=48), _conv(72, 1), _conv(72, 5, groups=72, stride=2), _conv(72, 1)),
    ),
    "dilated": _images((3, 32, 32), _conv(32), *(_conv(32, dilation=gap, padding=gap) for gap in (2, 4))),
}
