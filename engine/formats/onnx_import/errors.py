"""Says why a node, or a file, cannot be imported."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from engine.errors import EngineError

MIXES_ROWS = "works across the rows of a batch, and a layer sees one sample at a time"
DIFFERS_BY_ROW = "has a constant that differs from one row of the batch to the next"
NO_LAYER = "has no matching layer"
COUNTS_ACROSS_ROWS = "has positions that count across the rows of a batch, and a layer sees one sample"
SHAPED_BY_VALUES = "has a shape that depends on the values of the inputs, and a layer's shapes are fixed"
STEERED_BY_VALUES = "chooses what to run from the values of the inputs, and a model runs all its layers"
RANDOM = "draws random numbers in prediction"
NOT_TENSORS = "works on sequences, optional values or text, and layers take tensors of numbers"
QUANTISED = "works on quantised or packed numbers, or on a type's bits, and layers take float32"
OPTIMIZER = "is a step of training, which a job's settings give"
MALFORMED = "is malformed: its inputs and attributes do not fit together"
TOO_LARGE = "needs constants that are too large for a file of this size"
EMPTY = "gives a tensor with no values"

# Why no graph of layers could say an op, by a pattern for its name.
UNSUPPORTED_REASONS = {
    "NonZero|Unique|NonMaxSuppression|ImageDecoder": SHAPED_BY_VALUES,
    "Random.*|Bernoulli|Multinomial": RANDOM,
    "Sequence.*|.*(To|From)Sequence|Optional.*|String.*|RegexFullMatch": NOT_TENSORS,
    ".*[qQ]uantize.*|QLinear.*|.*Integer|Pack|Unpack|BitCast": QUANTISED,
    r"ai\.onnx\.preview\.training\..*": OPTIMIZER,
}

MAX_NAMES = 8  # for one op and reason
MAX_REASONS = 30


class Unsupported(Exception):
    """A node cannot be imported. The text goes on from its name: "has no matching layer"."""


def require(condition: object, reason: str = MALFORMED) -> None:
    if not condition:
        raise Unsupported(reason)


def why_no_layer(op: str) -> str:
    return next(
        (reason for names, reason in UNSUPPORTED_REASONS.items() if re.fullmatch(names, op[:100])), NO_LAYER
    )


class Fault(NamedTuple):
    name: str
    op: str
    reason: str


class NodesRefused(EngineError):
    def __init__(self, faults: Sequence[Fault]) -> None:
        self.faults = faults
        groups = defaultdict(list)
        for name, op, reason in faults:
            groups[op, reason].append(name)
        self.sentences = [_sentence(names, *key) for key, names in groups.items()][:MAX_REASONS]
        if len(groups) > MAX_REASONS:
            self.sentences.append(f"There are {len(groups) - MAX_REASONS:,} more kinds of fault.")
        super().__init__(" ".join(["This ONNX model cannot be imported.", *self.sentences]))


def _sentence(names: Sequence[str], op: str, reason: str) -> str:
    listed = ", ".join(quoted(name) for name in names[:MAX_NAMES])
    more = f" and {len(names) - MAX_NAMES:,} more" if len(names) > MAX_NAMES else ""
    return f"{'Each of ' * (len(names) > 1)}{listed}{more} ({quoted(op)[1:-1]}) {reason}."


def quoted(name: str) -> str:
    """Returns a name from the file fit for a message, though it may be of any length and hold anything."""
    text = "".join(letter if letter.isprintable() and letter != "`" else "?" for letter in name[:100])
    return f"`{text}{'…' * (len(name) > 100)}`"
