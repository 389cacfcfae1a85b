"""Why a node, or a file, cannot be imported."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from engine.errors import EngineError

MIXES_ROWS = "works across the rows of a batch, and a layer sees one sample at a time"
DIFFERS_BY_ROW = "has a constant that differs from one row of the batch to the next"
NO_LAYER = "has no matching layer"
MALFORMED = "is malformed: its inputs and attributes do not fit together"
TOO_LARGE = "needs constants that are too large for a file of this size"
EMPTY = "gives a tensor with no values"

MOST_NAMES = 8  # for one op and reason
MOST_REASONS = 30


class Unsupported(Exception):
    """Its text goes on from the name of a node: "has no matching layer"."""


def require(condition: object, reason: str = MALFORMED) -> None:
    if not condition:
        raise Unsupported(reason)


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
        self.sentences = [_sentence(names, *key) for key, names in groups.items()][:MOST_REASONS]
        if len(groups) > MOST_REASONS:
            self.sentences.append(f"There are {len(groups) - MOST_REASONS:,} more kinds of fault.")
        super().__init__(" ".join(["This ONNX model cannot be imported.", *self.sentences]))


def _sentence(names: Sequence[str], op: str, reason: str) -> str:
    listed = ", ".join(quoted(name) for name in names[:MOST_NAMES])
    more = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return f"{'Each of ' * (len(names) > 1)}{listed}{more} ({quoted(op)[1:-1]}) {reason}."


def quoted(name: str) -> str:
    """A name from the file may be of any length, and hold anything."""
    text = "".join(letter if letter.isprintable() and letter != "`" else "?" for letter in name[:100])
    return f"`{text}{'…' * (len(name) > 100)}`"
