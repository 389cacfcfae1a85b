"""Cuts the bins of piecewise-linear embeddings from the training rows, before the first step."""

import math
from collections.abc import Collection

import numpy as np

from engine.backends.numpy import NumpyBackend
from engine.core.graph import Graph
from engine.core.session import Session
from engine.core.variable import Variable
from engine.layers.network import Network
from engine.layers.tabular import PiecewiseLinearEmbedding
from engine.train.examples import Examples

_MAX_ROWS = 50_000
_MAX_INPUT_VALUES = 2**20  # Whatever comes before such a layer runs on the slow reference.


def cut_bins(network: Network, examples: Examples, frozen: Collection[Variable]) -> None:
    """Cuts the bins that are still as they began. Those that were loaded or are frozen stay."""
    uncut = {
        layer
        for _, layer in network.named_layers()
        if isinstance(layer, PiecewiseLinearEmbedding) and layer.edges not in frozen and layer.uncut.any()
    }
    if not uncut:
        return
    rows, width = examples.row_numbers(), sum(map(math.prod, network.input_shapes.values()))
    count = min(len(rows), _MAX_ROWS, max(2, _MAX_INPUT_VALUES // width))
    rows = np.sort(np.random.default_rng(0).choice(rows, count, replace=False))
    with Graph().as_default():
        feeds = network.placeholders(count)
        inputs = {call.layer: call.inputs[0] for call in network.eval().calls(*feeds) if call.layer in uncut}
    given = {feed: examples.inputs[name][rows] for feed, name in zip(feeds, network.inputs, strict=True)}
    samples = Session(NumpyBackend()).compile(list(inputs.values()), feeds).run(given)
    for layer, sample in zip(inputs, samples, strict=True):
        assert isinstance(layer, PiecewiseLinearEmbedding)
        layer.cut(sample)
