"""Builds the documents of the ResNets, with the names that timm and torchvision give their tensors."""

from app.pretrained.architectures.blocks import Json, layer
from engine.document import templates

_STAGES = {"layer1": (3, 64, 1), "layer2": (4, 128, 2), "layer3": (6, 256, 2), "layer4": (3, 512, 2)}
"""Gives each stage of ResNet-50 its number of bottlenecks, their width, and the stride of the first."""
_WIDTH = {"width": "$width"}
_WIDTH_AND_STRIDE = {**_WIDTH, "stride": "$stride"}


def resnet18() -> Json:
    graph: Json = next(each["graph"] for each in templates() if each["name"] == "resnet-18")
    return graph


def resnet50() -> Json:
    """Returns ResNet-18's stem and head, around stages of bottlenecks."""
    graph = resnet18()
    stages = {
        name: layer(name, f"Stage{depth}", width=width, stride=stride)
        for name, (depth, width, stride) in _STAGES.items()
    }
    shortcut = layer("downsample", "Project", **_WIDTH_AND_STRIDE) | {"inputs": ["x"]}
    graph["layers"] = [stages.get(each["name"], each) for each in graph["layers"]]
    graph["blocks"] = {
        "Bottleneck": _block(_WIDTH, *_branch(1), *_joined("x")),
        "Project": _block(_WIDTH_AND_STRIDE, *_convolved("0", "1", "4 * $width", 1, "$stride")),
        "Down": _block(_WIDTH_AND_STRIDE, *_branch("$stride"), shortcut, *_joined("downsample")),
        **{f"Stage{depth}": _stage(depth) for depth, _, _ in _STAGES.values()},
    }
    return graph


def _stage(depth: int) -> Json:
    # Written out, since a repeat would number its copies from 0 again.
    others = (layer(str(number), "Bottleneck", **_WIDTH) for number in range(1, depth))
    return _block(_WIDTH_AND_STRIDE, layer("0", "Down", **_WIDTH_AND_STRIDE), *others)


def _branch(stride: int | str) -> list[Json]:
    return [
        *_convolved("conv1", "bn1", "$width", 1, 1),
        layer("relu1", "ReLU"),
        *_convolved("conv2", "bn2", "$width", 3, stride),
        layer("relu2", "ReLU"),
        *_convolved("conv3", "bn3", "4 * $width", 1, 1),
    ]


def _joined(shortcut: str) -> list[Json]:
    return [layer("sum", "Add") | {"inputs": ["bn3", shortcut]}, layer("relu3", "ReLU")]


def _convolved(name: str, norm: str, channels: str, kernel: int, stride: int | str) -> list[Json]:
    sizes = {"out_channels": channels, "kernel_size": kernel, "stride": stride, "padding": kernel // 2}
    return [layer(name, "Conv2d", **sizes, bias=False), layer(norm, "BatchNorm2d")]


def _block(args: Json, *layers: Json) -> Json:
    defaults = {"width": 64, "stride": 1}
    return {"args": {name: defaults[name] for name in args}, "layers": [layer("x", "Input"), *layers]}
