import numpy as np
import pytest
import torch

from engine.backends import open_backend
from engine.document import setup, templates
from engine.train import Examples, Predictor
from engine.train.gradcam import default_layer, feature_maps, grad_cam
from engine.train.patch_maps import patch_maps
from tests.engine.support.twin import outputs_of, twin_of
from tests.support.data import chain, layer

TEMPLATES = {template["name"]: template["graph"] for template in templates()}
RESIDUAL = {
    "layers": [
        layer("x", "Input"),
        layer("conv", "Conv2d", out_channels=4, kernel_size=3, padding=1),
        layer("norm", "BatchNorm2d"),
        layer("sum", "Add") | {"inputs": ["norm", "x"]},
        layer("relu", "ReLU"),
    ]
}
BLOCKS = chain(
    layer("image", "Input", shape=[3, 10, 12]),
    layer("stem", "Conv2d", out_channels=4, kernel_size=3, padding=1),
    layer("body", "Residual") | {"repeat": 2},
    layer("pool", "MaxPool2d", kernel_size=3),
    layer("flat", "Flatten"),
    layer("head", "Linear", out_features=3),
) | {"blocks": {"Residual": RESIDUAL}}


def made(graph):
    """With running statistics that differ from a batch's."""
    network, random = setup(graph).network, np.random.default_rng(0)
    network.initialize(0)
    states = network.get_states()
    for name in (name for name in states if "running_" in name):
        states[name] = states[name] + random.uniform(-0.1, 0.1, states[name].shape)
    network.set_states(states)
    return network


def inputs_for(network, rows=2):
    random = np.random.default_rng(1)
    return {
        name: random.normal(size=(rows, *shape)).astype(np.float32)
        if network.inputs[name].dtype == "float32"
        else random.integers(1, network.token_counts[name], (rows, *shape))
        for name, shape in network.input_shapes.items()
    }


def hooked(network, inputs, paths):
    """PyTorch's first output, and the outputs of these layers."""
    twin, seen = twin_of(network).eval(), {}
    for path in paths:
        twin.get_submodule(path).register_forward_hook(
            lambda module, given, result, path=path: seen.update({path: outputs_of(result)})
        )
    return outputs_of(twin(*map(torch.from_numpy, inputs.values())))[0], seen


def check_against_pytorch(network, backend, paths, grid=None):
    predictor, inputs = Predictor(network, backend), inputs_for(network)
    (output, (classes,)), *_ = network.output_shapes.items()
    # Against the class too, since an untrained network may find nothing for it anywhere.
    weights = np.eye(classes, dtype=np.float32)[[-1, -1]] * np.float32([[1], [-1]])
    logits, seen = hooked(network, inputs, paths)
    peaks = []
    for path in paths:
        maps = seen[path][0]
        (gradient,) = torch.autograd.grad(logits[0, -1] - logits[1, -1], maps, retain_graph=True)
        if grid:
            maps, gradient = (
                each[:, -grid[0] * grid[1] :].mT.unflatten(2, grid) for each in (maps, gradient)
            )
        heat = (gradient.mean((2, 3), keepdim=True) * maps).sum(1).relu().detach()
        theirs = (heat / heat.amax((1, 2), keepdim=True)).nan_to_num().numpy()
        np.testing.assert_allclose(grad_cam(predictor, inputs, output, weights, path, grid), theirs, 0, 1e-3)
        peaks.append(theirs.max())
    assert min(peaks) == 1


def test_every_map_in_blocks_with_batch_norm_agrees_with_pytorch():
    network = made(BLOCKS)
    maps = feature_maps(network, "image", (3, 10, 12), "head")
    inside = [f"body.{copy}{name}" for copy in "01" for name in (".conv", ".norm", ".sum", ".relu", "")]
    assert list(maps) == ["stem", *inside, "body", "pool"]
    assert default_layer(maps) == "body"
    check_against_pytorch(network, open_backend("numpy"), list(maps))
    check_against_pytorch(network, "cpu", ["body.0.norm"])


@pytest.mark.full
@pytest.mark.parametrize(
    "name", ["small-cnn", "photo-cnn", "resnet-20", "mobilenet", "vision-transformer", "picture-and-table"]
)
def test_templates_agree_with_pytorch(name):
    network = made(TEMPLATES[name])
    source, shape = max(network.input_shapes.items(), key=lambda each: len(each[1]))
    maps = feature_maps(network, source, shape, next(iter(network.output_shapes)))
    check_against_pytorch(network, "cpu", [next(iter(maps)), default_layer(maps)])


def test_a_vision_transformers_tokens_are_put_back_on_their_grid():
    # As many patches as features, so that only the layers' meaning tells the two axes apart.
    args = {"width": 16, "depth": 2, "patch": 2, "image_shape": [3, 4, 16], "outputs": 3}
    network = made(TEMPLATES["vision-transformer"] | {"args": args})
    patches = patch_maps(network, feature_maps(network, "image", (3, 4, 16), "head"), "head")
    assert (patches.default, set(patches.grids.values())) == (None, {(2, 8)})
    assert "row" not in patches.grids
    check_against_pytorch(network, open_backend("numpy"), ["tokens", "encoder.1.norm1", "norm"], (2, 8))


def test_only_layers_that_lie_over_the_image_and_reach_the_output_are_maps():
    conv = {"out_channels": 2, "kernel_size": 1}
    graph = chain(
        layer("flat", "Input", shape=[16]),
        layer("square", "Reshape", shape=[1, 4, 4]),
        layer("aside", "Conv2d", **conv),
        layer("conv", "Conv2d", **conv) | {"inputs": ["square"]},
        layer("turn", "Permute", axes=[0, 2, 1]),
        layer("turned", "Conv2d", **conv),
        layer("pool", "GlobalAvgPool"),
    )
    assert list(feature_maps(made(graph), "flat", (1, 4, 4), "pool")) == ["conv"]


SEQUENCES = chain(
    layer("x", "Input", shape=[5, 4]),
    layer("aside", "Tanh"),
    layer("halves", "Split", sizes=[1, 3], axis=1) | {"inputs": ["x"]},
    layer("lstm", "LSTM", hidden_size=3),
    layer("head", "Linear", out_features=2),
)
LOOKED_INTO = {"blocks": BLOCKS, "sequences": SEQUENCES}


@pytest.mark.parametrize(
    "name", [*LOOKED_INTO, *(pytest.param(name, marks=pytest.mark.full) for name in TEMPLATES)]
)
def test_every_output_of_every_layer_in_the_report_can_be_looked_at(name):
    graph = (LOOKED_INTO | TEMPLATES)[name]
    network, shapes = made(graph), {}
    for each in (each for each in setup(graph).report.layers if each.path not in network.loss_wiring):
        shapes |= {
            f"{each.path}:{n}" if n else each.path: shape for n, shape in enumerate(each.output_shapes)
        }
    inputs = inputs_for(network)
    ours = Predictor(network, open_backend("numpy")).run(Examples(inputs), layers=list(shapes))
    assert {path: ours[path].shape[1:] for path in shapes} == shapes
    if name in LOOKED_INTO:
        _, seen = hooked(network, inputs, [path for path in shapes if ":" not in path and path not in inputs])
        for path, tensors in seen.items():
            for n, theirs in enumerate(tensors):
                np.testing.assert_allclose(ours[f"{path}:{n}" if n else path], theirs.detach(), 0, 1e-5)
