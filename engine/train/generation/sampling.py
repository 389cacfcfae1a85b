"""Draws tokens one after another. It needs only NumPy, since exports hold it too."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from engine.errors import EngineError
from engine.kernels.dtypes import Array

NextLogits = Callable[[list[int]], Array]
"""Gives the logits of the token that follows a window of tokens."""


def kept_length(context: int) -> int:
    """Returns how many tokens a full window keeps.

    A window that moved on by one token would change every position, and so spoil every cached key.
    """
    return max(1, context * 3 // 4)


def sample_tokens(
    next_logits: NextLogits,
    context: int,
    prompt: Sequence[int],
    length: int,
    *,
    temperature: float = 1.0,
    top_k: int | None = None,
    seed: int | None = None,
    banned: Sequence[int] = (),
) -> Iterator[int]:
    """Yields `length` tokens after the prompt. A temperature of 0 takes the likeliest each time."""
    if not len(prompt):
        raise EngineError("The prompt needs at least one token.")
    if not temperature >= 0 or (top_k is not None and top_k < 1):
        raise EngineError(f"`temperature` starts at 0 and `top_k` at 1, but they are {temperature}, {top_k}.")
    window, random = [int(token) for token in prompt[-context:]], np.random.default_rng(seed)
    never = np.array(banned, np.int64)
    for _ in range(length):
        logits = next_logits(window).astype(np.float64)
        logits[never] = -np.inf
        token = _draw(logits, temperature, top_k, random)
        yield token
        window = [*window, token]
        if len(window) > context:
            window = window[-kept_length(context) :]


def _draw(logits: Array, temperature: float, top_k: int | None, random: np.random.Generator) -> int:
    best = int(logits.argmax())  # A NaN counts as the greatest.
    if not np.isfinite(logits[best]):
        raise EngineError("The model's scores for the next token are not finite.")
    if temperature == 0 or top_k == 1:
        return best
    tokens = None
    if top_k is not None and top_k < len(logits):
        tokens = np.flatnonzero(logits >= np.partition(logits, -top_k)[-top_k])
    with np.errstate(over="ignore"):  # A tiny temperature sends all but the best to minus infinity.
        totals = np.exp(
            ((logits if tokens is None else logits[tokens]) - logits[best]) / temperature
        ).cumsum()
    place = int(totals.searchsorted(random.random() * totals[-1], "right"))
    return place if tokens is None else int(tokens[place])
