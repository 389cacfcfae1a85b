"""Gives a language model's next logits, and keeps the work that it did for the tokens before."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from engine import ops
from engine.core.graph import Graph
from engine.core.tensor import Tensor
from engine.errors import check_row_numbers
from engine.kernels.dtypes import INT64, Array
from engine.layers.embedding import Embedding
from engine.train.generation.causality import can_step, check_causal, sizes_of
from engine.train.generation.sampling import kept_length, sample_tokens
from engine.train.generation.stepping import Cache, Step
from engine.train.predictor import Predictor

MAX_CHUNK = 64  # tokens of a prompt that are read at once

Plan = Callable[[Sequence[int], int], list[Array]]
"""Runs the network on some tokens, given the position of the first."""


class Generator:
    def __init__(self, predictor: Predictor) -> None:
        """It shares the predictor's device and weights, so a trainer's gives text as training goes on."""
        self._predictor = predictor
        network = self.network = predictor.network
        check_causal(network)
        self.context, vocabulary = sizes_of(network)
        self.has_cache = can_step(network)
        """Tells whether a token takes one step. Otherwise, as with a convolution, it takes a whole window."""
        self._vocabulary = min([vocabulary, *network.token_counts.values()])
        # A padding token is masked, which a step does not know of.
        layers = (layer for _, layer in network.named_layers() if isinstance(layer, Embedding))
        self._padding = {layer.padding_token for layer in layers} - {None}
        self._cache: Cache = {}
        self._read: list[int] = []

    def tokens(self, prompt: Sequence[int], length: int, **settings: Any) -> Iterator[int]:
        """Returns the tokens after a prompt, as they come. The settings are those of `sample_tokens`."""
        check_row_numbers("The prompt's tokens", np.array([0, *prompt]), self._vocabulary)
        self._read = []  # The weights may have changed.
        return sample_tokens(self.next_logits, self.context, prompt, length, **settings)

    def next_logits(self, window: list[int]) -> Array:
        if not self.has_cache or not self._padding.isdisjoint(window):
            return self._whole_pass(window, 0)[0]
        *earlier, last = window
        is_read, self._read = earlier == self._read, []
        for start in () if is_read else range(0, len(earlier), self._chunk):
            self._prefill(earlier[start : start + self._chunk], start)
        (logits,) = self._step([last], len(earlier))
        self._read = list(window)
        return logits

    @property
    def _chunk(self) -> int:
        return min(MAX_CHUNK, kept_length(self.context))

    @cached_property
    def _step(self) -> Plan:
        def trace(tokens: Tensor, step: Step) -> list[Tensor]:
            return [step.trace(self.network, tokens).reshape((-1,))]

        return self._compile(1, trace)

    @cached_property
    def _prefill(self) -> Plan:
        """Returns a plan that only fills the cache, so that nothing after the last keys is computed."""

        def trace(tokens: Tensor, step: Step) -> list[Tensor]:
            step.trace(self.network, tokens)
            return []

        return self._compile(self._chunk, trace)

    @cached_property
    def _whole_pass(self) -> Plan:
        def trace(tokens: Tensor, step: Step) -> list[Tensor]:
            (logits,) = self.network.eval().activations(tokens)[""]
            return [ops.gather(logits.reshape(logits.shape[1:]), step.count - 1)]

        return self._compile(self.context, trace)

    def _compile(self, length: int, trace: Callable[[Tensor, Step], list[Tensor]]) -> Plan:
        with Graph().as_default() as graph:
            feed = ops.placeholder((length + 2,), INT64)  # One feed costs less to pass than three.
            start, count, tokens = ops.split(feed, [1, 1, length])
            step = Step(self._cache, self.context, start.reshape(()), count.reshape(()))
            outputs = trace(tokens.reshape((1, length)), step)
        for node in graph.nodes.values():
            node.replace_inputs(self._predictor.stand_ins)
        compiled = self._predictor.session.compile(outputs, [feed], step.updates)

        def run(tokens: Sequence[int], start: int) -> list[Array]:
            padding = [tokens[-1]] * (length - len(tokens))
            return compiled.run({feed: np.array([start, len(tokens), *tokens, *padding], INT64)})

        return run
