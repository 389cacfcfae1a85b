"""Seeded documents that grow one valid layer at a time, with branches, blocks, repeats and sharing."""

import math
import random

from engine.document import setup
from tests.engine.formats.exports import node

NAMES = "train forward 0 7 a-b class x self F torch _modules mask state batch layer None -".split()  # noqa: SIM905
ACTIVATIONS = "ReLU GELU SiLU Tanh Mish ELU PReLU Hardswish Sigmoid Softplus Abs Dropout".split()  # noqa: SIM905
START = {"flat": [6], "signal": [4, 13], "image": [2, 9, 10], "volume": [2, 4, 5, 6], "tokens": [7]}


def _choices(pick, shape):
    """Types with settings that may suit an input of this shape."""
    rank, axis = len(shape) - 1, pick(range(-len(shape), len(shape)))
    window = {"kernel_size": pick([1, 2, 3, 4]), "stride": pick([1, 2, 3]), "padding": pick([0, 1, "same"])}
    flag = [True, False]
    yield pick(ACTIVATIONS), {}
    yield "Linear", {"out_features": pick([2, 4, 6]), "bias": pick(flag)}
    yield pick(["LayerNorm", "RMSNorm"]), {"eps": 0.01}
    yield f"BatchNorm{max(rank, 1)}d", {"affine": pick(flag)}
    yield pick(["Softmax", "Mean", "Max", "Concat"]), {"axis": axis}
    yield "Slice", {"axis": axis, "start": pick([0, 1, -2])}
    yield "Split", {"axis": axis, "sizes": [1, shape[axis] - 1]}
    yield pick(["Add", "Subtract", "Multiply", "Maximum"]), {}
    yield "Gate", {"width": shape[-1], "inner": pick([3, 5])}
    if rank:
        yield f"Conv{rank}d", window | {"out_channels": pick([2, 4]), "dilation": pick([1, 2])}
        yield f"MaxPool{rank}d", window | {"ceil_mode": pick(flag), "dilation": pick([1, 1, 2])}
        yield f"AvgPool{rank}d", window | {"ceil_mode": pick(flag), "count_include_pad": pick(flag)}
        yield f"ConvTranspose{rank}d", window | {"out_channels": 2, "output_padding": pick([0, 1])}
        yield f"AdaptiveAvgPool{rank}d", {"output_size": pick([1, 2, 5])}
        yield f"{pick(['Zero', 'Reflection'])}Pad{rank}d", {"padding": 1}
        yield "Upsample", {"scale_factor": pick([2, 1.5]), "mode": pick(["nearest", "linear", "bilinear"])}
        yield "GroupNorm", {"num_groups": 2, "eps": 0.01}
        yield "Permute", {"axes": [*range(1, rank + 1), 0]}
    if rank == 1:
        for _ in range(3):
            stack = {"hidden_size": 4, "bidirectional": pick(flag), "num_layers": pick([1, 2])}
            yield pick(["RNN", "LSTM", "GRU"]), stack
            yield "MultiheadAttention", {"num_heads": 2, "is_causal": pick(flag)}
        encoder = {"nhead": 2, "dim_feedforward": 5, "is_causal": pick(flag), "norm_first": pick(flag)}
        yield "TransformerEncoderLayer", encoder
        yield "PositionalEmbedding", {"kind": pick(["learned", "sinusoidal"])}
        yield "Mean", {"axis": 0}


GATE = {
    "args": {"width": 1, "inner": 1},
    "layers": [
        node("in", "Input"),
        node("0", "Linear", out_features="$inner"),
        node("eval", "Linear", out_features="$width"),
        node("gate", "Sigmoid"),
        node("out", "Multiply", "gate", "in"),
    ],
}


def random_graph(seed, size=9):
    chance = random.Random(seed)
    pick, kind = chance.choice, chance.choice([*START, "tokens"])
    names = chance.sample(NAMES + [f"n{number}" for number in range(size + 2)], size + 2)
    layers = [node(names.pop(), "Input", shape=START[kind], dtype="int64" if kind == "tokens" else "float32")]
    if kind == "tokens":
        layers.append(node(names.pop(), "Embedding", num_embeddings=9, embedding_dim=4, padding_idx=0))
    graph = {"layers": layers, "blocks": {"Gate": GATE}}
    last = layers[-1]["name"]
    shapes = {last: (7, 4) if kind == "tokens" else tuple(START[kind])}
    while names:
        source = pick([last, last, last, *shapes][: 3 if chance.random() < 0.7 else None])
        kind, config = pick([*_choices(pick, shapes[source])])
        new = node(names[-1], kind, source, **config)
        if kind in ("Add", "Subtract", "Multiply", "Maximum", "Concat"):
            new["inputs"].append(pick([*shapes]))
        elif chance.random() < 0.2:
            new["repeat"] = pick([1, 2, 3])
        elif chance.random() < 0.15:
            owner = pick(layers[1:] or [new])
            new = owner | {"name": names[-1], "inputs": [source], "share": owner["name"]}
        report = setup(graph | {"layers": [*layers, new]}).report
        found = report.valid and next(each for each in report.layers if each.path == names[-1]).output_shapes
        if found and all(shape and math.prod(shape) < 2000 for shape in found):
            layers.append(new)
            links = {f"{new['name']}:{number}": shape for number, shape in enumerate(found)}
            shapes, last, _ = shapes | links, pick([*links]), names.pop()
    return graph | {"outputs": [*dict.fromkeys([last, *chance.sample([*shapes], 3)])]}
