"""Losses as people would draw them, each after a Linear named `head`."""

from tests.engine.support.networks import wired
from tests.support.data import chain, layer


def with_loss(*layers):
    start = layer("x", "Input"), layer("head", "Linear", out_features="$outputs")
    return chain(*start, *layers) | {
        "outputs": ["head"],
        "args": {"x_shape": [3], "outputs": 1, "weight": 1.0},
    }


TRUTH = layer("truth", "TargetInput")
TERM = layer("own", "LossTerm", weight="$weight")
PINBALL = with_loss(
    TRUTH,
    wired("error", "Subtract", ["truth", "head"]),
    layer("under", "Scale", factor=0.9),
    wired("over", "Scale", ["error"], factor=-0.1),
    wired("larger", "Maximum", ["under", "over"]),
    TERM,
)
FOCAL = with_loss(
    layer("log_shares", "LogSoftmax"),
    TRUTH,
    wired("picked", "Multiply", ["truth", "log_shares"]),
    layer("log_p", "Sum"),
    layer("p", "Exp"),
    layer("doubt", "Shift", offset=-1),
    layer("focus", "Power", exponent=2),
    wired("product", "Multiply", ["focus", "log_p"]),
    layer("negated", "Scale", factor=-1),
    TERM,
)
PENALTY = with_loss(layer("size", "Abs"), TERM)
