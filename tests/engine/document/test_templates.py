"""Every template and every benchmark model can learn."""

import copy

import numpy as np
import pytest

from benchmarks.workloads import BINDINGS, MODELS, document
from engine.checks.training import build
from engine.document import Binding, ports, setup, templates
from engine.train import Examples, Trainer, make_loss, make_optimizer
from engine.train.losses import SequenceLoss
from tests.support.sweeping import sampled

GRAPHS = {template["name"]: template["graph"] for template in templates()}
GRAPHS |= {f"{path.stem}.json": document(path.stem) for path in sorted(MODELS.glob("*.json"))}
REGRESSIONS = ("autoencoder", "vae", "forecaster", "lstm-forecaster", "temporal-cnn")
LOSSES = {"detector": "DetectionLoss"}
# The benchmarks' models, and these, are made as other templates are.
ALIKE = (
    "audio-and-table",
    "resnet-18",
    "photo-cnn",
    "picture-and-table",
    "vision-transformer",
    "u-net",
    "detector",
)


def small_and_without_dropout(graph):
    graph = copy.deepcopy(graph)
    for layer in graph["layers"]:
        config = layer.setdefault("config", {})
        config |= {key: 0 for key in ("p", "dropout") if key in config}
        for holder, key in ((config, "shape"), (graph.get("args", {}), f"{layer['name']}_shape")):
            if layer["type"] == "Input" and len(holder.get(key, ())) == 3:
                holder[key] = [min(size, 64) for size in holder[key]]
    return graph


def eight_samples(name, network):
    random, ((output, shape),) = np.random.default_rng(0), network.output_shapes.items()
    inputs = {
        port: random.integers(network.token_counts[port], size=(8, *sizes))
        if port in network.token_counts
        else random.standard_normal((8, *sizes), np.float32)
        for port, sizes in network.input_shapes.items()
    }
    if name in REGRESSIONS:
        target = (
            inputs["features"]
            if name in ("autoencoder", "vae")
            else random.standard_normal((8, *shape), np.float32)
        )
    elif name == "gpt":
        target = np.roll(inputs["tokens"], -1, 1)
    elif name == "detector":
        starts = random.uniform(0, 0.5, (8, 1, 2))
        target = np.concatenate([starts, starts + 0.4, np.zeros((8, 1, 1))], 2, dtype=np.float32)
    elif name == "u-net":
        target = (inputs["image"].sum(1) > 0).astype(np.int64)
    else:
        target = np.arange(8) % shape[0]
    return Examples(inputs, {output: target})


@pytest.mark.parametrize(
    "name", [sampled(name, quick=name not in ALIKE and not name.endswith(".json")) for name in GRAPHS]
)
def test_adam_brings_the_loss_under_a_tenth_within_300_steps(name):
    network = build(small_and_without_dropout(GRAPHS[name]), BINDINGS.get(name.removesuffix(".json")))
    loss = make_loss({"type": "MSELoss" if name in REGRESSIONS else LOSSES.get(name, "CrossEntropyLoss")})
    trainer = Trainer(
        network,
        eight_samples(name, network),
        loss=SequenceLoss(loss) if name == "gpt" else loss,
        optimizer=make_optimizer({"type": "Adam"}),
        device="cpu",
    )
    first = trainer.advance(1).loss
    steps = (trainer.advance(1) for _ in range(299))
    # A term need not vanish: a code that tells the samples apart keeps some divergence.
    assert any(each.parts.get("head", each.loss) < first / 10 for each in steps)


@pytest.mark.parametrize("template", templates(), ids=lambda template: template["name"])
def test_a_template_adapts_to_other_data(template):
    graph = template["graph"]
    drawn = setup(graph).network
    other = {1: (9,), 2: (11, 3), 3: (2, 20, 28)}
    inputs = {name: other[len(shape)] for name, shape in drawn.input_shapes.items()}
    wanted, args = (6, 20, 28) if template["name"] == "u-net" else (6,), {}
    if template["name"] == "gpt":
        wanted = (9, 77)
    if template["name"] == "forecaster":  # It has two targets here.
        inputs["future"], wanted, args = (3, 5), (6, 3), {"horizon": 3}
    if template["name"] == "detector":
        inputs["image"], wanted = (2, 32, 96), (7, 4, 12)
    result = setup(
        graph,
        binding=Binding(
            inputs, dict.fromkeys(ports(graph).outputs, wanted), dict.fromkeys(inputs, 77), args=args
        ),
    )
    assert result.report.problems == []
    assert (result.network.input_shapes, result.network.output_shape()) == (inputs, wanted)
    assert set(result.network.token_counts.values()) <= {77}
