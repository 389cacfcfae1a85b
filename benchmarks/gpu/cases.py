"""The models whose whole steps are compared and timed, each at the batch size that it trains with."""

from typing import Any, NamedTuple

import numpy as np

from benchmarks.workloads import BATCH_SIZES, BINDINGS, document
from engine.checks.training import build, made_up
from engine.document import Binding
from engine.layers.network import Network
from engine.train import Examples
from engine.train.step import Objective

PADDING = 0  # the token that fills short rows


class Case(NamedTuple):
    graph: Any
    batch_size: int
    binding: Binding | None = None
    max_rounding: float = 0.2  # the most that tf32 or bf16 alone may change any tensor's gradient by

    def network(self) -> Network:
        return build(self.graph, self.binding)


def padded_examples(network: Network, rows: int) -> tuple[Examples, Objective]:
    """Returns made-up data whose rows of tokens have every length from none to all, so that masks matter."""
    examples, objective = made_up(network, rows)
    for name in network.token_counts:
        tokens = examples.inputs[name]
        assert isinstance(tokens, np.ndarray)
        length = tokens.shape[1]
        lengths = np.random.default_rng(0).integers(length + 1, size=(rows, 1))
        tokens[np.arange(length) >= lengths] = PADDING
    return examples, objective


def _attention(*, is_masked: bool, is_causal: bool) -> Case:
    embedding = {"num_embeddings": 1000, "embedding_dim": 256, "padding_idx": PADDING if is_masked else None}
    encoder = {"nhead": 4, "dim_feedforward": 512, "dropout": 0.0, "is_causal": is_causal}
    layers = [
        {"name": "tokens", "type": "Input", "config": {"shape": [128], "dtype": "int64"}},
        {"name": "embed", "type": "Embedding", "config": embedding},
        {"name": "encoder", "type": "TransformerEncoderLayer", "repeat": 2, "config": encoder},
        {"name": "pool", "type": "Mean", "config": {"axis": 0}},
        {"name": "head", "type": "Linear", "config": {"out_features": 4}},
    ]
    return Case({"format": 1, "layers": layers}, 32)


CASES = {name: Case(document(name), rows, BINDINGS.get(name)) for name, rows in BATCH_SIZES.items()} | {
    # Rounding flips their ReLUs, and batch norm spreads each flip over the whole batch. In bf16 that
    # changes the gradient of a small tensor by up to 0.7.
    **{name: Case(document(name), BATCH_SIZES[name], max_rounding=1.5) for name in ("resnet20", "resnet18")},
    "attention": _attention(is_masked=False, is_causal=False),
    "attention-masked": _attention(is_masked=True, is_causal=False),
    "attention-causal": _attention(is_masked=False, is_causal=True),
    "attention-masked-causal": _attention(is_masked=True, is_causal=True),
}
